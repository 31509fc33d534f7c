if not ibverbs.found()
  subdir_done()
endif

libmlx5 = dependency('libmlx5')
mlx5_rings = files('mlx5/completion_ring.cpp', 'mlx5/send_ring.cpp')

transports += shared_module('weir-verbs',
  'adapter.cpp', 'address.cpp', 'address_handles.cpp', 'cold_link.cpp', 'completion_queue.cpp', 'connection.cpp',
  'courier.cpp', 'deferred_datagrams.cpp', 'device.cpp', 'domain.cpp', 'endpoint.cpp', 'lasting_endpoint.cpp',
  'link.cpp', 'live_port.cpp', 'mailbox.cpp', 'packet_stream.cpp', 'pinned.cpp', 'port.cpp', 'queue_pair.cpp',
  'ranking.cpp', 'rc_link.cpp', 'receive_queue.cpp', 'send_queue.cpp', 'sizes.cpp', 'slots.cpp', 'survey.cpp',
  'transport.cpp', 'xrc_link.cpp', 'xrc_route.cpp', mlx5_rings,
  dependencies: [support, ibverbs, libmlx5, dependency('numa'), dependency('dl')],
  kwargs: transport_module)

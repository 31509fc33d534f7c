tcp_parser = files('inbox.cpp')
transports += shared_module('weir-tcp', tcp_parser,
  'address.cpp', 'backlog.cpp', 'endpoint.cpp', 'interfaces.cpp', 'lender.cpp', 'link.cpp', 'listeners.cpp',
  'outbox.cpp', 'pulse.cpp', 'routes.cpp', 'shared_port.cpp', 'socket.cpp', 'transport.cpp',
  dependencies: stream, kwargs: transport_module)

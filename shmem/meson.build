numa = dependency('numa')
shmem_parser = files('copy.cpp', 'reader.cpp')
transports += shared_module('weir-shmem', shmem_parser,
  'endpoint.cpp', 'link.cpp', 'mapping.cpp', 'socket.cpp', 'transport.cpp', 'writer.cpp',
  dependencies: [stream, numa], kwargs: transport_module)

numa = dependency('numa')
shmem_parser = files('copy.cpp', 'intake.cpp', 'reader.cpp')
transports += shared_module('weir-shmem', shmem_parser,
  'cold_link.cpp', 'deposits.cpp', 'endpoint.cpp', 'inbox_reader.cpp', 'inbox_writer.cpp', 'link.cpp',
  'mapping.cpp', 'socket.cpp', 'transport.cpp', 'writer.cpp',
  dependencies: [stream, numa], kwargs: transport_module)

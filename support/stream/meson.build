# What shmem and tcp share: listening, greeting and a link's life over a stream socket.
stream = declare_dependency(dependencies: support,
  link_with: static_library('stream', 'endpoint.cpp', 'greeting.cpp', 'link.cpp',
    dependencies: support, pic: true, gnu_symbol_visibility: 'inlineshidden'))

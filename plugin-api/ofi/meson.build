libfabric = dependency('libfabric', version: '>= 1.17', required: get_option('provider'))
if not libfabric.found()
  subdir_done()
endif

provider = shared_module('weir-fi',
  'address_vector.cpp', 'atomics.cpp', 'completion_queue.cpp', 'completions.cpp', 'counter.cpp', 'domain.cpp',
  'endpoint.cpp', 'event_queue.cpp', 'host.cpp', 'info.cpp', 'messages.cpp', 'names.cpp', 'object.cpp',
  'provider.cpp', 'region.cpp', 'rma.cpp', 'unused.cpp', 'waitable.cpp',
  # libfabric's headers alone: host.hpp says why.
  dependencies: [support, weir_dep, dependency('dl'), libfabric.partial_dependency(compile_args: true, includes: true)],
  # No detour through the procedure linkage table on the way into libweir.so.
  cpp_args: scalar_code + ['-fno-plt'],
  gnu_symbol_visibility: 'inlineshidden',
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map', '-Wl,--no-undefined',
    '-Wl,-z,nodelete'],
  install: true,
  install_dir: libdir / 'libfabric',
  install_rpath: '$ORIGIN/..')
provider_folder = meson.current_build_dir()

project('weir', 'c', 'cpp',
  version: '1.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>= 1.0',
  default_options: ['cpp_std=c++20', 'c_std=gnu11', 'warning_level=2', 'buildtype=release', 'b_ndebug=if-release',
    # One translation unit for each target compiles several times faster.
    'unity=on', 'unity_size=1000'])

cpp = meson.get_compiler('cpp')
# Designated initialisers leave the rest zero on purpose, as the C ABIs here expect.
add_project_arguments('-Wno-missing-field-initializers', language: ['c', 'cpp'])

threads = dependency('threads')
fmt = dependency('fmt')
ibverbs = dependency('libibverbs', required: get_option('verbs'))

libdir = get_option('libdir')
public_headers = include_directories('plugin-api')
# For the project's own code: <weir/...>, "support/..." and fmt.
support = declare_dependency(include_directories: [public_headers, include_directories('.')],
  dependencies: [fmt, threads])
install_headers('plugin-api/weir/weir.h', 'plugin-api/weir/transport.h', subdir: 'weir')

# Packing the small-message path's few scalars into vectors lengthens it, and stalls loads behind stores.
# And `rep stos` takes longer to start than a small struct takes to clear.
scalar_code = ['-fno-tree-vectorize'] + cpp.get_supported_arguments('-mstringop-strategy=libcall')

# What every transport is built with. It lands in <libdir>/weir/, where libweir.so looks.
transport_exports = meson.current_source_dir() / 'plugin-api/transport.map'
transport_module = {
  'cpp_args': scalar_code,
  'gnu_symbol_visibility': 'inlineshidden',
  'link_args': ['-Wl,--version-script=' + transport_exports, '-Wl,-z,nodelete', '-Wl,--no-undefined'],
  'install': true,
  'install_dir': libdir / 'weir',
}
transports = []
subdir('verbs')
subdir('support/stream')
subdir('shmem')
subdir('tcp')

subdir('lib')
subdir('plugin-api/ofi')
subdir('plugin-api/ompi')
subdir('alloc')
subdir('tools')
subdir('man')
if get_option('tests')
  subdir('docs/examples')
  subdir('tests')
endif

project('weir', 'c', 'cpp',
  version: '1.0.0',
  license: 'BSD-3-Clause',
  meson_version: '>= 1.0',
  default_options: ['cpp_std=c++20', 'c_std=gnu11', 'warning_level=2', 'buildtype=release', 'b_ndebug=if-release'])

cpp = meson.get_compiler('cpp')
# Designated initialisers leave the rest zero on purpose, as the C ABIs here expect.
add_project_arguments('-Wno-missing-field-initializers', language: ['c', 'cpp'])

threads = dependency('threads')
fmt = dependency('fmt')
ibverbs = dependency('libibverbs', required: get_option('verbs'))

subdir('tools')
if get_option('tests')
  subdir('tests')
endif

jemalloc = dependency('jemalloc', required: get_option('allocator'))
if not jemalloc.found()
  subdir_done()
endif

# The C++ library must be loaded ahead of jemalloc. Otherwise a C program gets jemalloc's operator new with
# libc's free().
weir_alloc = shared_library('weir-alloc', 'alloc.cpp', 'arena.cpp', 'block.cpp',
  dependencies: [support, weir_dep, cpp.find_library('stdc++'), jemalloc, numa],
  gnu_symbol_visibility: 'inlineshidden',
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  link_depends: 'exports.map',
  version: meson.project_version(),
  install: true,
  install_rpath: '$ORIGIN')
install_headers('../plugin-api/weir/alloc.h', subdir: 'weir')

weir_alloc_dep = declare_dependency(link_with: weir_alloc, dependencies: weir_dep)
meson.override_dependency('weir-alloc', weir_alloc_dep)
import('pkgconfig').generate(weir_alloc, description: 'Registered, NUMA-local memory for weir', requires: 'weir')

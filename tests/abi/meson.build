if not is_variable('weir_alloc')
  subdir_done()
endif

# The types are read from debugging information. So the files that define the interfaces are built again with it,
# whatever the rest is built with.
interfaces = []
foreach name, parts : {
  'weir': [api_sources, exports, core_dependencies],
  'transport': ['../../tcp/transport.cpp', transport_exports, support],
  'alloc': ['../../alloc/alloc.cpp', meson.project_source_root() / 'alloc/exports.map', [support, jemalloc, numa]],
}
  interfaces += shared_module('abi-' + name, parts[0],
    dependencies: parts[2],
    cpp_args: core_args + ['-g2', '-O0', '-fno-sanitize=all'],
    link_args: '-Wl,--version-script=' + parts[1])
endforeach
test('abi', find_program('check'), args: interfaces, suite: 'native', timeout: 300)

harness = declare_dependency(
  # UBSan is for weir's code. In these tests it would take over a third of the time to compile.
  compile_args: '-fno-sanitize=undefined',
  link_with: static_library('harness', 'harness.cpp', 'child.cpp', dependencies: [support, weir_dep]),
  dependencies: [support, weir_dep, gtest])

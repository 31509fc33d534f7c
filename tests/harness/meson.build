harness = declare_dependency(
  link_with: static_library('harness', 'harness.cpp', 'child.cpp', dependencies: [support, weir_dep]),
  dependencies: [support, weir_dep, gtest])

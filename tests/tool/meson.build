test('tool', executable('tool-test', 'logic_test.cpp', link_with: tool_logic, dependencies: [support, gtest]),
  suite: 'native')

# Preloaded by the pytest files here.
shared_module('tool-faults', 'faults.c', include_directories: public_headers,
  dependencies: meson.get_compiler('c').find_library('dl'))

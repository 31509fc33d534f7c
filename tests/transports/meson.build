transport_tests = executable('transport-tests',
  'rig.cpp', 'both_test.cpp', 'copy_test.cpp', 'evidence_test.cpp', 'shmem_test.cpp', 'tcp_test.cpp',
  shmem_parser, '../../lib/protocol/copy_choice.cpp',
  dependencies: [stream, gtest, dependency('dl')])
test('transports', transport_tests, suite: 'native', depends: transports, timeout: 300,
  env: {'WEIRTEST_BUILD': meson.project_build_root()})

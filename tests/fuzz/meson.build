script = declare_dependency(
  link_with: shared_library('weir-script', 'script.cpp', dependencies: support),
  compile_args: '-DSCRIPT_FOLDER="@0@"'.format(meson.current_build_dir()),
  dependencies: [support, weir_dep])

relay = declare_dependency(
  link_with: static_library('relay', 'relay.cpp', dependencies: [script, harness]),
  dependencies: [script, harness, dependency('gmock')])
script_tests = {
  'lies': ['lies_test.cpp', 'session_lies_test.cpp', 'stripe_lies_test.cpp'],
  'replay': ['replay_test.cpp'],
  'retention': ['retention_test.cpp', '../../lib/session/retention.cpp'],
}
foreach name, sources : script_tests
  test(name, executable(name, sources, dependencies: relay), suite: 'native', timeout: 300)
endforeach

conversation = static_library('conversation', 'conversation.cpp', dependencies: script, build_by_default: false)
fuzz_targets = {
  'address': {'dependencies': script},
  'settings': {'dependencies': script},
  'handshake': {'dependencies': script, 'link_with': conversation},
  'frames': {'dependencies': script, 'link_with': conversation},
  'tcp_stream': {'dependencies': support, 'sources': tcp_parser},
  'shmem_ring': {'dependencies': support, 'sources': shmem_parser},
}
# Only the build that ./run sets up can link these.
foreach name, arguments : fuzz_targets
  executable(name, name + '.cpp', link_args: '-fsanitize=fuzzer', build_by_default: false, kwargs: arguments)
endforeach

script = declare_dependency(
  link_with: shared_library('weir-script', 'script.cpp', dependencies: support),
  compile_args: '-DSCRIPT_FOLDER="@0@"'.format(meson.current_build_dir()),
  dependencies: [support, weir_dep])

test('lies', executable('lies', 'lies_test.cpp', dependencies: [script, harness, dependency('gmock')]),
  suite: 'native', timeout: 300)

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

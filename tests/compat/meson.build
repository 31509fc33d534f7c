test('compat',
  executable('compat', 'compat_test.cpp', 'transports_test.cpp', '../../support/stream/greeting.cpp',
    dependencies: [script, harness, dependency('libsodium'), dependency('gmock')],
    cpp_args: ['-DCOMPAT_FOLDER="@0@"'.format(meson.current_source_dir()),
      '-DWEIRTEST_VERBS=@0@'.format(ibverbs.found().to_int())]),
  suite: 'native', timeout: 300)

wire_samples = executable('wire-samples', 'wire_samples.cpp', dependencies: support)
test('wire', find_program('check-wire'), args: [wire_samples], suite: 'native')

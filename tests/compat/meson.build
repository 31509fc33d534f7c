test('compat',
  executable('compat', 'compat_test.cpp', 'transports_test.cpp', '../../support/stream/greeting.cpp',
    dependencies: [script, harness, dependency('libsodium')],
    cpp_args: ['-DCOMPAT_FOLDER="@0@"'.format(meson.current_source_dir()),
      '-DWEIRTEST_VERBS=@0@'.format(ibverbs.found().to_int())]),
  suite: 'native', timeout: 300)

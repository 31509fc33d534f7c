test('compat',
  executable('compat', 'compat_test.cpp', dependencies: [script, harness, dependency('libsodium')],
    cpp_args: '-DCOMPAT_FOLDER="@0@"'.format(meson.current_source_dir())),
  suite: 'native', timeout: 300)

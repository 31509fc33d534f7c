provider_env = test_env
provider_env.set('FI_PROVIDER_PATH', provider_folder)
provider_env.set('FI_PROVIDER', 'weir')
provider_env.set('WEIR_TRANSPORTS', 'shmem')

provider_test = executable('provider-test', 'exits_test.cpp', 'messages_test.cpp', 'one_sided_test.cpp', 'setup_test.cpp',
  dependencies: [harness, libfabric, dependency('dl')])

test('provider', provider_test, args: '--gtest_filter=-*Exits.*',
  suite: 'native', env: provider_env, depends: [provider, transports], timeout: 300)

# These processes end with their endpoints open.
exits_env = provider_env
exits_env.set('ASAN_OPTIONS', 'detect_leaks=0')
test('provider-exits', provider_test, args: '--gtest_filter=*Exits.*',
  suite: 'native', env: exits_env, depends: [provider, transports], timeout: 300)

provider_env = test_env
provider_env.set('FI_PROVIDER_PATH', provider_folder)
provider_env.set('FI_PROVIDER', 'weir')
provider_env.set('WEIR_TRANSPORTS', 'shmem')

test('provider',
  executable('provider-test', 'messages_test.cpp', 'one_sided_test.cpp', 'setup_test.cpp',
    dependencies: [gtest, libfabric, threads]),
  suite: 'native', env: provider_env, depends: [provider, transports], timeout: 300)

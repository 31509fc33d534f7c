scenarios = static_library('scenarios', 'scenarios.cpp', 'sandbox.cpp', dependencies: [support, gtest])

test('registrar',
  executable('registrar_test', 'registrar_test.cpp', 'invalidation_test.cpp', memory_sources, link_with: scenarios,
    dependencies: [support, gtest]),
  suite: 'native', timeout: 120)

if not ibverbs.found()
  subdir_done()
endif

test('pinning',
  executable('pinning_test', 'pinning_test.cpp', 'unprivileged.cpp', link_with: scenarios, dependencies: harness),
  suite: 'rxe', env: test_env, depends: transports, timeout: 600)

if is_variable('weir_alloc_dep')
  alloc_test = executable('alloc_test', 'alloc_test.cpp', dependencies: [harness, weir_alloc_dep, numa])
  test('alloc', alloc_test, suite: 'model', env: verbs_model_env + {'WEIR_TRANSPORT_PATH': ':'.join(transport_folders)},
    depends: [verbs_model, transports], timeout: 120)
  test('alloc-rxe', alloc_test, suite: 'rxe', env: test_env, depends: transports, timeout: 300)
endif

rig_dependencies = [verbs_model_control, dependency('gtest'), threads]
rig = static_library('device-rig', 'rig.cpp', dependencies: rig_dependencies)

behaviour = executable('device-behaviour', 'behaviour_test.cpp', link_with: rig, dependencies: rig_dependencies)
test('device-behaviour', behaviour, suite: 'model', env: verbs_model_env, depends: verbs_model, timeout: 120)
test('device-behaviour-rxe', behaviour, suite: 'rxe', timeout: 300)

features = executable('model-features', 'control_test.cpp', 'survival_test.cpp', 'xrc_test.cpp',
  link_with: rig, dependencies: rig_dependencies)
test('model-features', features, suite: 'model', env: verbs_model_env, depends: verbs_model, timeout: 300)

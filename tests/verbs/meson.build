fabric = declare_dependency(
  link_with: static_library('verbs-fabric', 'fabric.cpp', dependencies: [harness, verbs_model_control]),
  dependencies: [harness, verbs_model_control, dependency('nlohmann_json')])
on_model = {
  'env': verbs_model_env + {'WEIR_TRANSPORT_PATH': ':'.join(transport_folders), 'WEIR_TCP_INTERFACE': 'lo'},
  'depends': [verbs_model, transports],
  'timeout': 600,
}

test('verbs', executable('verbs-tests',
    'addressing_test.cpp', 'failure_test.cpp', 'pacer_test.cpp', 'packet_stream_test.cpp', 'ports_test.cpp',
    'queues_test.cpp', 'reset_test.cpp', 'xrc_test.cpp', '../../verbs/packet_stream.cpp',
    dependencies: fabric),
  suite: 'model', kwargs: on_model)
test('verbs-rails', executable('verbs-rails-tests', 'rails_test.cpp', dependencies: fabric),
  suite: 'model', kwargs: on_model)
# It makes up addresses, for which weir.h has no call.
test('verbs-scale', executable('verbs-scale-tests', 'scale_test.cpp', '../../lib/base/address.cpp',
    dependencies: [fabric, dependency('libsodium')]),
  suite: 'slow', kwargs: on_model)
test('verbs-crowd', executable('verbs-crowd-tests', 'crowd_test.cpp', dependencies: fabric), suite: 'slow', kwargs: on_model)
benchmark('verbs-all-pairs', executable('verbs-all-pairs', 'all_pairs_bench.cpp', dependencies: fabric),
  kwargs: on_model)

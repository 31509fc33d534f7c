# It stands in for hardware and is preloaded into ordinary programs, so it is never instrumented.
verbs_model = shared_library('verbs-model',
  'buffers.cpp', 'claims.cpp', 'completions.cpp', 'control.cpp', 'device.cpp', 'events.cpp', 'fabric.cpp',
  'network.cpp', 'process.cpp', 'qp.cpp', 'qp_states.cpp', 'queues.cpp', 'requester.cpp', 'resources.cpp',
  'responder.cpp', 'settings.cpp', 'unsupported.cpp',
  dependencies: [threads, ibverbs.partial_dependency(compile_args: true)],
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  link_depends: 'exports.map',
  override_options: ['b_sanitize=none'])

# For test(..., suite: 'model', env: verbs_model_env, depends: verbs_model).
verbs_model_env = {'LD_PRELOAD': verbs_model.full_path()}
verbs_model_control = declare_dependency(include_directories: '..', dependencies: [ibverbs, dependency('dl')])

subdir('checks')

# It stands in for the kernel and is preloaded, so it is never instrumented.
mlx5_rig = shared_library('mlx5-rig', 'adapter.cpp', 'kernel.cpp', 'machine.cpp', 'system_calls.cpp', 'taps.cpp',
  dependencies: [support, dependency('dl'), ibverbs.partial_dependency(compile_args: true)],
  override_options: ['b_sanitize=none', 'optimization=1'])
mlx5_sysfs = custom_target('mlx5-sysfs', output: 'sys', command: [find_program('make-sysfs'), '@OUTPUT@'])

on_mlx5 = {
  'LD_PRELOAD': mlx5_rig.full_path(),
  'SYSFS_PATH': mlx5_sysfs.full_path(),
  'WEIR_TRANSPORT_PATH': ':'.join(transport_folders),
  'WEIR_TRANSPORTS': 'verbs',
  'WEIR_VERBS_DEVICE': 'mlx5_0',
  'WEIR_MAX_PINNED': '8M',
  'WEIRTEST_SCALE': '10',
}
with_rig = {'suite': 'model', 'depends': [mlx5_rig, mlx5_sysfs, transports], 'timeout': 600}

# Each process has an adapter of its own, and these need a peer in another.
but_other_processes = '-Remote.*'

# Name: [GoogleTest filter, variables].
foreach name, run : {
  # That one sleeps for 4 s on timers of the core's, which are the same on the model.
  'rc': [but_other_processes + ':ColdPeers.ADormantSession*', {}],
  # Datagrams take the same calls on the other rigs.
  'rc-by-libmlx5': [but_other_processes + ':ColdPeers.*', {'WEIR_VERBS_DIRECT': 'no'}],
  # ColdPeers sets ceilings of a few connections, and is left out with XRC on the model too.
  'xrc': [but_other_processes + ':ColdPeers.*', {'WEIR_XRC_DOMAIN': meson.current_source_dir() / 'meson.build'}],
}
  test('conformance-mlx5-' + name, conformance, args: ['--gtest_brief=1', '--gtest_filter=' + run[0]],
    env: on_mlx5 + run[1], kwargs: with_rig)
endforeach

test('providers', executable('providers-tests', 'providers_test.cpp', dependencies: [harness, ibverbs, dependency('dl')]),
  env: on_mlx5, kwargs: with_rig)
test('mlx5-rings',
  executable('rings-tests', 'rings_test.cpp', mlx5_rings, dependencies: [support, gtest, dependency('dl'), ibverbs, libmlx5]),
  env: on_mlx5, kwargs: with_rig)

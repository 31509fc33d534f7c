rig = declare_dependency(dependencies: harness,
  link_with: static_library('rig', 'rig.cpp', dependencies: harness))

conformance = executable('conformance',
  'budgets.cpp', 'endings.cpp', 'flow.cpp', 'matching.cpp', 'messages.cpp', 'one_sided.cpp', 'peers.cpp',
  'steady_path.cpp', 'threads.cpp',
  dependencies: rig)
guards = executable('guards', 'bad_input.cpp', 'exits.cpp', 'manners.cpp', 'mixed_job.cpp',
  dependencies: rig)

least = {
  'WEIR_MAX_CONNECTIONS': '2',
  'WEIR_MAX_CQ_ENTRIES': '64',
  'WEIR_MAX_PINNED': '64K',
  'WEIR_MAX_UNEXPECTED': '0',
  'WEIR_MAX_RETAINED': '0',
  'WEIR_MAX_ENVELOPES': '1024',
  'WEIR_MAX_OPERATIONS': '1024',
}

# Name: [suite, program, GoogleTest filter, variables].
runs = {'guards': ['native', guards, '-MixedJob.*:*Exits.*', {'WEIR_TRANSPORTS': 'shmem'}]}
foreach name : ['shmem', 'tcp']
  chosen = {'WEIR_TRANSPORTS': name}
  runs += {
    'conformance-' + name: ['native', conformance, '*', chosen],
    'conformance-' + name + '-least': ['native', conformance, '*', chosen + least],
    # These processes end with their workers open.
    'exits-' + name: ['native', guards, '*Exits.*', chosen + {'ASAN_OPTIONS': 'detect_leaks=0'}],
  }
endforeach
runs += {'manners-tcp': ['native', guards, 'Manners.*', {'WEIR_TRANSPORTS': 'tcp'}]}

if ibverbs.found()
  verbs = {'WEIR_TRANSPORTS': 'verbs', 'WEIR_MAX_PINNED': '8M'}
  rc = verbs + verbs_model_env + {'VERBS_MODEL_MEMLOCK': 'unlimited', 'VERBS_MODEL_STRICT_CQ': '1'}
  xrc = rc + {'WEIR_XRC_DOMAIN': meson.current_source_dir() / 'meson.build'}
  # Faults that an adapter and its transport must hide.
  faults = {
    'VERBS_MODEL_SEED': '7',
    'VERBS_MODEL_DELAY_US': '20',
    'VERBS_MODEL_UD_LOSS': '0.1',
    'VERBS_MODEL_UD_DUPLICATE': '0.1',
    'VERBS_MODEL_UD_REORDER': '0.1',
    'VERBS_MODEL_RC_LOSS': '0.0002',
    'WEIRTEST_SCALE': '20',
  }
  # With less than this, some workers fall back to RC. Its few receive buffers make it slow.
  least_for_xrc = {'WEIR_MAX_CONNECTIONS': '4', 'WEIR_MAX_PINNED': '128K', 'WEIRTEST_SCALE': '20'}
  least_for = {'rc': least, 'xrc': least + least_for_xrc}
  foreach name, chosen : {'rc': rc, 'xrc': xrc}
    runs += {
      'conformance-' + name: ['model', conformance, '*', chosen],
      'conformance-' + name + '-least': ['model', conformance, '*', chosen + least_for[name]],
      # Delaying a send costs the model itself allocations and a system call.
      'conformance-' + name + '-faults': ['model', conformance, '-SteadyPath.*', chosen + faults],
    }
  endforeach
  runs += {
    'mixed-job': ['model', guards, 'MixedJob.*', rc + {'WEIR_MAX_PINNED': '16M'}],
    # Soft-RoCE makes a system call for every send.
    'conformance-rxe': ['rxe', conformance, '-SteadyPath.MakesNoSystemCall*', verbs + {'WEIRTEST_SCALE': '2'}],
    'manners-rxe': ['rxe', guards, 'Manners.*', verbs],
  }
endif

foreach name, run : runs
  variables = test_env
  variables.set('WEIR_TCP_INTERFACE', 'lo')
  foreach variable, value : run[3]
    variables.set(variable, value)
  endforeach
  test(name, run[1], args: ['--gtest_brief=1', '--gtest_filter=' + run[2]], suite: run[0], env: variables,
    depends: transports + (run[0] == 'model' ? [verbs_model] : []), timeout: 600)
endforeach

test('exports', find_program('check-exports'), args: [libweir, transports], suite: 'native')
test('exit-handlers', find_program('check-exit-handlers'),
  args: [libweir, transports, get_variable('provider', []), get_variable('weir_alloc', [])], suite: 'native')

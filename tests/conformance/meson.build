rig = declare_dependency(dependencies: harness,
  link_with: static_library('rig', 'rig.cpp', dependencies: harness))

conformance = executable('conformance',
  'budgets.cpp', 'cold_peers.cpp', 'endings.cpp', 'flow.cpp', 'matching.cpp', 'messages.cpp', 'one_sided.cpp', 'peers.cpp',
  'steady_path.cpp', 'threads.cpp',
  dependencies: rig)
guards = executable('guards', 'bad_input.cpp', 'exits.cpp', 'manners.cpp', 'mixed_job.cpp',
  dependencies: rig)

least = {
  'WEIR_MAX_CONNECTIONS': '2',
  'WEIR_MAX_COLD_PEERS': '2',
  'WEIR_MAX_CQ_ENTRIES': '64',
  'WEIR_MAX_PINNED': '64K',
  'WEIR_MAX_UNEXPECTED': '0',
  'WEIR_MAX_RETAINED': '0',
  'WEIR_MAX_ENVELOPES': '1024',
  'WEIR_MAX_OPERATIONS': '1024',
}

cold = {'WEIR_MAX_CONNECTIONS': '0'}
# Each peer begins cold, and the one connection goes to whichever is busiest.
promoting = {'WEIR_MAX_CONNECTIONS': '1'}
# Those set budgets of their own, and tcp has no cold links.
but_cold_peers = '-ColdPeers.*'

# Name: [suite, program, GoogleTest filter, variables].
runs = {'guards': ['native', guards, '-MixedJob.*:*Exits.*', {'WEIR_TRANSPORTS': 'shmem'}]}
foreach name : ['shmem', 'tcp']
  chosen = {'WEIR_TRANSPORTS': name}
  runs += {
    'conformance-' + name: ['native', conformance, name == 'tcp' ? but_cold_peers : '*', chosen],
    'conformance-' + name + '-least': ['native', conformance, but_cold_peers, chosen + least],
    # These processes end with their workers open.
    'exits-' + name: ['native', guards, '*Exits.*', chosen + {'ASAN_OPTIONS': 'detect_leaks=0'}],
  }
endforeach
runs += {
  'conformance-shmem-cold': ['native', conformance, but_cold_peers, cold + {'WEIR_TRANSPORTS': 'shmem'}],
  'manners-tcp': ['native', guards, 'Manners.*', {'WEIR_TRANSPORTS': 'tcp'}],
}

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
      'conformance-' + name: ['model', conformance, name == 'xrc' ? but_cold_peers : '*', chosen],
      'conformance-' + name + '-least': ['model', conformance, but_cold_peers, chosen + least_for[name]],
      # Delaying a send costs the model itself allocations and a system call.
      'conformance-' + name + '-faults': ['model', conformance, but_cold_peers + ':SteadyPath.*', chosen + faults],
    }
  endforeach
  # Soft-RoCE makes a system call for every send.
  but_system_calls = '-SteadyPath.MakesNoSystemCall*'
  in_the_guest = verbs + {'WEIRTEST_SCALE': '2'}
  runs += {
    'conformance-rc-cold': ['model', conformance, but_cold_peers, rc + cold],
    # The floods would only repeat one kind of loss for half a minute.
    'conformance-rc-cold-faults': ['model', conformance, but_cold_peers + ':SteadyPath.*:Budgets.*', rc + cold + faults],
    'mixed-job': ['model', guards, 'MixedJob.*', rc + {'WEIR_MAX_PINNED': '16M'}],
    'conformance-rxe': ['rxe', conformance, but_system_calls, in_the_guest],
    'conformance-rxe-cold': ['rxe', conformance, but_system_calls + ':ColdPeers.*', in_the_guest + cold],
    'conformance-rxe-promoting': ['rxe', conformance, '-SteadyPath.*:ColdPeers.*', in_the_guest + promoting],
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

sessions_with = {
  'cpp_args': '-DWEIRTEST_VERBS=@0@'.format(ibverbs.found().to_int()),
  'dependencies': [harness, ibverbs.found() ? verbs_model_control : []],
}
sessions_rig = static_library('sessions-rig',
  '../service/hosts.cpp', '../service/rig.cpp', 'faults.cpp', 'relay.cpp', 'rig.cpp', kwargs: sessions_with)
ledger = executable('ledger',
  'accesses.cpp', 'cancels.cpp', 'member.cpp', 'messages.cpp', 'mix.cpp', 'mix_test.cpp',
  link_with: sessions_rig, kwargs: sessions_with)
sessions = executable('sessions',
  'addresses_test.cpp', 'close_test.cpp', 'ends_test.cpp', 'memory_test.cpp', 'outages_test.cpp',
  'rails_test.cpp', 'stops_test.cpp', 'transfers_test.cpp',
  link_with: sessions_rig, kwargs: sessions_with)

# Name: [program, GoogleTest filter]. Those whose names begin with "sessions" mostly sleep.
everywhere = {
  'ledger': [ledger, 'Ledger.*'],
  'sessions-closes': [sessions, 'Close.*'],
  'sessions-ends': [sessions, '*/Departed.*:DeadPeers.*:Gap.*'],
  'sessions-transfers': [sessions, '*/ClosingRegion.*:*/GivenUp.*:*Retained*:Flood.*:Traffic.*'],
  'sessions-stopped-ledger': [ledger, 'StoppedLedger.*'],
  'sessions-stops': [sessions, 'Stop.*'],
}
# In a process of its own, whose heap no earlier test has grown. The verbs model needs a heap itself.
on_streams = {}
if get_option('b_sanitize') == 'none'
  on_streams += {'sessions-heap': [sessions, '*/HeapRunsOut.*']}
endif
between_hosts = everywhere + {
  'sessions-lasting-outages': [sessions, 'LastingOutage.*'],
  'sessions-outages': [sessions, 'Outage.*'],
}
on_tcp = between_hosts + on_streams + {
  'ledger': [ledger, 'Ledger.*:RelayedLedger.*'],
  'sessions-networks': [sessions, 'Relayed*:VanishedHost.*'],
  'sessions-rails': [sessions, 'Rails.*'],
  'sessions-rails-ledger': [ledger, 'RailsLedger.*'],
}
on_verbs = between_hosts + {
  'sessions-failover': [sessions, 'BlockedPort.*:EveryTransport.*:Failover.*'],
  'sessions-failover-ledger': [ledger, 'FailoverLedger.*'],
  'sessions-rails-ledger': [ledger, 'AdaptersLedger.*'],
}

# Name: [suite, runs, variables].
paths = {
  'shmem': ['native', everywhere + on_streams, {'WEIRTEST_TRANSPORT': 'shmem'}],
  'tcp': ['native', on_tcp, {'WEIRTEST_TRANSPORT': 'tcp'}],
}
if ibverbs.found()
  rc = verbs_model_env + {
    'WEIRTEST_TRANSPORT': 'verbs',
    'VERBS_MODEL_MEMLOCK': 'unlimited',
    'WEIR_MAX_PINNED': '256M',
  }
  xrc = rc + {'WEIR_XRC_DOMAIN': meson.current_source_dir() / 'meson.build'}
  paths += {'rc': ['model', on_verbs, rc], 'xrc': ['model', on_verbs, xrc]}
endif

foreach path_name, path : paths
  variables = test_env
  foreach variable, value : path[2]
    variables.set(variable, value)
  endforeach
  foreach name, run : path[1]
    test(name + '-' + path_name, run[0], args: ['--gtest_brief=1', '--gtest_filter=' + run[1]], suite: path[0],
      env: variables, depends: transports + (path[0] == 'model' ? [verbs_model] : []), timeout: 600)
  endforeach
endforeach

if ibverbs.found()
  variables = test_env
  variables.set('WEIRTEST_TRANSPORT', 'verbs')
  variables.set('WEIRTEST_OPERATIONS', '300')
  variables.set('WEIRTEST_RXE_RAILS', meson.project_source_root() / 'tests/rxe-rails')
  test('rails-rxe', ledger, args: ['--gtest_brief=1', '--gtest_filter=SoftRoceLedger.*'], suite: 'rxe', env: variables,
    depends: transports, timeout: 600)
endif

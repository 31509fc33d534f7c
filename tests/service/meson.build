service = executable('service',
  'rig.cpp', 'hosts.cpp',
  'bursts_test.cpp', 'chaos_test.cpp', 'churn_test.cpp', 'clients_test.cpp', 'containers_test.cpp',
  'descriptors_test.cpp', 'endings_test.cpp', 'evicted_test.cpp', 'fairness_test.cpp', 'inbox_test.cpp',
  'names_test.cpp', 'networks_test.cpp', 'noise_test.cpp', 'patience_test.cpp', 'regions_test.cpp',
  'shared_copy_test.cpp', 'single_copy_test.cpp', 'waiting_test.cpp', 'warnings_test.cpp',
  export_dynamic: true,  # some tests stand in for libc's functions
  cpp_args: '-DWEIRTEST_VERBS=@0@'.format(ibverbs.found().to_int()),
  dependencies: [harness, dependency('libseccomp'), ibverbs.found() ? verbs_model_control : []])

# Built here to be checked with the rest; the test of the examples builds its own.
executable('store_client', 'store_client.c', dependencies: weir_dep)

short = {'WEIRTEST_SCALE': '3'}
long = {'WEIRTEST_SCALE': '30'}
long_runs = 'Churn.*:Chaos.*:In/Waiting.No*:*.AHundredIdle*/weir_wait:Names.AClientMayStartBeforeItsServer'
in_the_guest = 'StoppedUpload.GivesIts*:Churn.*:Chaos.Each*:During/*.AKill*:During/*.ACancel*:Endings.*:Names.AHandle*:*.NoWakeUp*/epoll'
# These need only one run.
once = 'Container.*:Networks.*:Noise.*:Patience.*:Door*:StoppedProcess.*:Blackout.*'
of_shmem = 'In/SharedInbox.*:On/SingleCopy.*:SharedCopy.*:By/InterruptedDeposit.*:LoneReceive.*:Spinning.*:*.ASenderThatNeverPolls*'

# Name: [suite, GoogleTest filter, variables].
runs = {
  'containers': ['native', 'Container.*:Networks.*', {}],
  'service-once': ['native', 'Noise.*:Patience.*:Door*', {}],
  'service-shmem': ['native', '-VanishedHost.*:SecondRail.*:' + once, short],
  'service-tcp': ['native', '-SecondRail.*:' + once + ':' + of_shmem, short + {'WEIRTEST_TRANSPORT': 'tcp'}],
  'service-shmem-long': ['slow', long_runs, long],
  'service-tcp-long': ['slow', long_runs + ':Blackout.*', long + {'WEIRTEST_TRANSPORT': 'tcp'}],
}
every_transport = {}
if ibverbs.found()
  verbs = {'WEIRTEST_TRANSPORT': 'verbs'}
  every_transport = verbs + verbs_model_env + {'VERBS_MODEL_MEMLOCK': 'unlimited'}
  runs += {
    'service-verbs': ['model', '-Container.*:Networks.*:Noise.*:Patience.*:Door*:Storage.*:Blackout.*:Descriptors.*:Warnings.*:' + of_shmem, short + every_transport],
    'service-verbs-long': ['slow', long_runs, long + every_transport],
    'service-rxe': ['rxe', in_the_guest, verbs + {'WEIRTEST_SCALE': '1'}],
  }
endif
runs += {'stopped-process': ['slow', 'StoppedProcess.*', every_transport]}

foreach name, run : runs
  variables = test_env
  foreach variable, value : run[2]
    variables.set(variable, value)
  endforeach
  test(name, service, args: ['--gtest_brief=1', '--gtest_filter=' + run[1]], suite: run[0], env: variables,
    depends: transports + (ibverbs.found() ? [verbs_model] : []), timeout: 900)
endforeach

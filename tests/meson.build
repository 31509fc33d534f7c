# The work is done in weir and the harness, so the tests themselves are built for a quick compile.
gtest = declare_dependency(dependencies: dependency('gtest', main: true), compile_args: '-O0')

# In the build tree each transport lies in a folder of its own.
transport_folders = []
foreach transport : transports
  transport_folders += import('fs').parent(transport.full_path())
endforeach
# Tests keep their traffic on loopback, unless they make a network of their own.
test_env = environment({'WEIR_TRANSPORT_PATH': ':'.join(transport_folders), 'WEIR_TCP_INTERFACE': 'lo'})

subdir('spin')
subdir('transports')

if ibverbs.found()
  subdir('verbs-model')
endif

if is_variable('weir_dep')
  subdir('harness')
  subdir('conformance')
  if ibverbs.found()
    subdir('verbs')
    subdir('arp')
    subdir('mlx5')
  endif
  subdir('tool')
  subdir('memory')
  subdir('bench')
  subdir('abi')
  subdir('service')
  subdir('sessions')
  subdir('fuzz')
  subdir('compat')
endif

if is_variable('provider')
  subdir('ofi')
  subdir('mpi')
endif

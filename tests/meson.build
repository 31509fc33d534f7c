gtest = dependency('gtest', main: true)

subdir('spin')
subdir('transports')

if ibverbs.found()
  subdir('verbs-model')
endif

if is_variable('weir_dep')
  subdir('harness')
  subdir('conformance')
endif

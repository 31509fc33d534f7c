gtest = dependency('gtest', main: true)

if ibverbs.found()
  subdir('verbs-model')
endif

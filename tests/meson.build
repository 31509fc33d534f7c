gtest = dependency('gtest', main: true)

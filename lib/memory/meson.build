memory_sources = files('mappings.cpp', 'memory_watcher.cpp', 'pin_budget.cpp', 'registrar.cpp',
  'registration_index.cpp')

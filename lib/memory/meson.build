memory_sources = files('guard_pages.cpp', 'mappings.cpp', 'memory_watcher.cpp', 'pin_budget.cpp', 'registrar.cpp',
  'registration_index.cpp')

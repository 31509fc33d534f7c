# The MPI programs here are built by `run`, for the MPI library that it fetches.
executable('small-messages', 'small_messages.cpp', dependencies: weir_dep)
executable('crowded-latency', 'crowded_latency.cpp', '../../lib/base/address.cpp',
  dependencies: [weir_dep, core_dependencies])
executable('distance', 'distance.cpp', dependencies: support)

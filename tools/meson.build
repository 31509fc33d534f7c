ibnetdisc = dependency('libibnetdisc', required: get_option('fabric'))
ibmad = dependency('libibmad', required: get_option('fabric'))
has_fabric = ibnetdisc.found() and ibmad.found()

# The way from the program to its libraries, so that an installed tree works wherever it lies.
libdir_from_bindir = run_command('realpath', '--canonicalize-missing', '--no-symlinks',
  '--relative-to', get_option('prefix') / get_option('bindir'), get_option('prefix') / libdir,
  check: true).stdout().strip()

# What needs neither the library nor JSON, and has unit tests.
tool_logic = static_library('tool-logic', 'text.cpp', 'perf/payload.cpp', 'perf/perftest_flags.cpp', 'perf/timing.cpp',
  'sweep/survey.cpp',
  dependencies: support)

# The loops that are timed, which keep the build's full optimisation.
tool_loops = static_library('tool-loops', 'perf/bench.cpp', 'perf/latency.cpp', 'perf/stream.cpp',
  dependencies: support)

weir_command = executable('weir',
  'main.cpp', 'adapter.cpp', 'library.cpp', 'meeting.cpp', 'mpi.cpp', 'mpi_library.cpp', 'open_mpi_command.cpp',
  'ports.cpp', 'process.cpp', 'report.cpp', 'saved_run.cpp',
  'doctor.cpp', 'plan.cpp', 'run.cpp',
  'perf/display.cpp', 'perf/perf.cpp', 'perf/perftest_results.cpp', 'perf/plot.cpp', 'perf/results.cpp',
  'stat/culprits.cpp', 'stat/cycle.cpp', 'stat/gather.cpp', 'stat/prometheus.cpp', 'stat/stat.cpp',
  'sweep/baseline.cpp', 'sweep/heat_map.cpp', 'sweep/rank.cpp', 'sweep/results.cpp', 'sweep/sweep.cpp',
  has_fabric ? ['fabric/baseline.cpp', 'fabric/draw.cpp', 'fabric/fabric.cpp', 'fabric/missing.cpp', 'fabric/survey.cpp',
                'fabric/usage.cpp'] : 'fabric/absent.cpp',
  cpp_args: '-DLIBDIR_FROM_BINDIR="@0@"'.format(libdir_from_bindir),
  link_with: [tool_loops, tool_logic],
  # The work is done in the library, and more would double the time that the whole project takes to compile.
  # So would building file by file, as a parent project may, since nearly every file reads the JSON header.
  override_options: ['unity=on', 'unity_size=1000'] + (get_option('optimization') in ['2', '3'] ? ['optimization=1'] : []),
  dependencies: [support, weir_dep, dependency('CLI11'), dependency('nlohmann_json'), ibnetdisc, ibmad],
  install: true,
  install_rpath: '$ORIGIN' / libdir_from_bindir)

# perftest's names lie in a folder of their own, so that both can be installed.
perftest_links = get_option('libexecdir') / 'weir/perftest'
bindir_from_links = run_command('realpath', '--canonicalize-missing', '--no-symlinks',
  '--relative-to', get_option('prefix') / perftest_links, get_option('prefix') / get_option('bindir'),
  check: true).stdout().strip()
foreach operation : ['send', 'write', 'read', 'atomic']
  foreach figure : ['bw', 'lat']
    install_symlink('ib_@0@_@1@'.format(operation, figure), pointing_to: bindir_from_links / 'weir',
      install_dir: perftest_links)
  endforeach
endforeach

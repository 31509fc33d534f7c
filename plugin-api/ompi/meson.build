# Open MPI is told of this folder. The hook in it adds the folder of the components that fit, if any do.
open_mpi_folder = libdir / 'weir/openmpi'
shared_module('mca_hook_weir', 'hook.c',
  name_prefix: '',
  c_args: '-D_GNU_SOURCE',
  include_directories: public_headers,
  dependencies: dependency('dl'),
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: open_mpi_folder)

open_mpi = dependency('ompi-c', include_type: 'system', required: get_option('open_mpi'))
if not open_mpi.found()
  subdir_done()
endif

cc = meson.get_compiler('c')
pmix = dependency('pmix', include_type: 'system', required: false).partial_dependency(compile_args: true)
# Its name is the same in versions 4 and 5. Naming it finds Open MPI's symbols even where they were loaded as local.
libmpi = open_mpi.partial_dependency(link_args: true)

# Open MPI's headers name a type that Clang 14 lacks. Nothing here depends on more than its size.
stand_ins = cc.has_type('_Float16') ? [] : ['-D_Float16=short']

built = []
foreach source : ['installed'] + get_option('open_mpi_headers') + ['fetched']
  if source == 'installed'
    headers = open_mpi.partial_dependency(compile_args: true)
  else
    folder = source
    if source == 'fetched'
      if '5' in built
        continue
      endif
      fetch = run_command('../../tools/open-mpi-5-headers',
        get_option('wrap_mode') == 'nodownload' ? ['--no-download'] : [], check: false)
      if fetch.returncode() != 0
        warning('Open MPI 5 will use the libfabric provider: ' + fetch.stderr().strip())
        continue
      endif
      folder = fetch.stdout().strip()
    endif
    headers = declare_dependency(compile_args: ['-isystem' + folder, '-isystem' + folder / 'openmpi'])
  endif

  major = cc.get_define('OMPI_MAJOR_VERSION', prefix: '#include <mpi.h>', dependencies: headers)
  if major in built or major not in ['4', '5']
    continue
  endif
  if not cc.check_header('ompi/request/request.h', args: stand_ins, dependencies: [headers, pmix])
    warning('The ' + source + ' Open MPI ' + major + ' lacks internal headers that its components need')
    continue
  endif
  built += major

  components = shared_module('weir-ompi' + major,
    'accumulate.c', 'atomics.c', 'batch.c', 'data.c', 'epochs.c', 'lock.c', 'misfit.c', 'osc.c', 'peers.c', 'pml.c',
    'probe.c', 'progress.c', 'receive.c', 'request.c', 'send.c', 'transfer.c', 'waits.c', 'window.c',
    'worker.c',
    # Open MPI's free lists swap 16 bytes at a time, and its tables fix each function's parameters.
    c_args: cc.get_supported_arguments('-mcx16') + scalar_code + stand_ins +
      ['-D_GNU_SOURCE', '-fno-plt', '-Wno-unused-parameter'],
    dependencies: [headers, pmix, libmpi, weir_dep, threads],
    gnu_symbol_visibility: 'hidden',
    link_args: ['-Wl,-z,now', '-Wl,-z,nodelete'],
    install: true,
    install_dir: open_mpi_folder / major,
    install_rpath: '$ORIGIN/../../..')
  foreach framework : ['pml', 'osc']
    install_symlink('mca_' + framework + '_weir.so', pointing_to: 'libweir-ompi' + major + '.so',
      install_dir: open_mpi_folder / major)
  endforeach
endforeach

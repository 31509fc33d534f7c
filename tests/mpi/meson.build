# For Debian's Open MPI, which also runs in the guest, where compiling is slow. hosts.py builds the others.
open_mpi = dependency('ompi-c', required: false)
if open_mpi.found()
  with_model = is_variable('verbs_model_control')
  executable('cases',
    'cases/crowd.c', 'cases/epochs.c', 'cases/groups.c', 'cases/join.c', 'cases/main.c', 'cases/matching.c',
    'cases/one_sided.c', 'cases/outage.c', 'cases/rails.c', 'cases/reductions.c', 'cases/requests.c',
    'cases/volume.c',
    c_args: with_model ? ['-DWITH_VERBS_MODEL'] : [],
    dependencies: [open_mpi, threads, with_model ? verbs_model_control : []])
endif

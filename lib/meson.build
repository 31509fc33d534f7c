subdir('memory')

api_sources = files(
  'api/boundary.cpp',
  'api/messages.cpp',
  'api/objects.cpp',
  'api/one_sided.cpp',
  'api/polling.cpp',
  'api/reports.cpp',
)
core_sources = api_sources + memory_sources + files(
  'base/address.cpp',
  'base/log.cpp',
  'base/pace.cpp',
  'base/rivals.cpp',
  'base/settings.cpp',
  'base/settings_table.cpp',
  'context.cpp',
  'link/descriptor_share.cpp',
  'link/driver.cpp',
  'link/drivers.cpp',
  'link/handshake.cpp',
  'link/host.cpp',
  'link/links.cpp',
  'link/loopback.cpp',
  'link/presence.cpp',
  'link/rail.cpp',
  'link/rails.cpp',
  'link/slots.cpp',
  'link/watches.cpp',
  'progress/dispatcher.cpp',
  'progress/engine.cpp',
  'progress/gate.cpp',
  'progress/progress_thread.cpp',
  'progress/sleep.cpp',
  'protocol/completions.cpp',
  'protocol/copy_choice.cpp',
  'protocol/credits.cpp',
  'protocol/endings.cpp',
  'protocol/envelopes.cpp',
  'protocol/holds.cpp',
  'protocol/losses.cpp',
  'protocol/mark.cpp',
  'protocol/operations.cpp',
  'protocol/placements.cpp',
  'protocol/posted.cpp',
  'protocol/receiver.cpp',
  'protocol/replay.cpp',
  'protocol/sender.cpp',
  'protocol/set_aside.cpp',
  'protocol/stalls.cpp',
  'protocol/striping.cpp',
  'protocol/transfers.cpp',
  'protocol/unexpected.cpp',
  'report/counters.cpp',
  'report/host_report.cpp',
  'report/inquiry.cpp',
  'report/peer_report.cpp',
  'report/plan_report.cpp',
  'report/process_report.cpp',
  'report/waits.cpp',
  'rma/atomics.cpp',
  'rma/closings.cpp',
  'rma/initiator.cpp',
  'rma/regions.cpp',
  'session/admission.cpp',
  'session/connection.cpp',
  'session/connections.cpp',
  'session/departure.cpp',
  'session/dialer.cpp',
  'session/exchange.cpp',
  'session/keep_alives.cpp',
  'session/liveness.cpp',
  'session/names.cpp',
  'session/paths.cpp',
  'session/peers.cpp',
  'session/probes.cpp',
  'session/promotions.cpp',
  'session/retention.cpp',
  'session/sessions.cpp',
  'session/stripes.cpp',
  'worker.cpp',
  'worker_close.cpp',
)
core_dependencies = [
  support,
  dependency('libsodium'),
  dependency('nlohmann_json'),
  dependency('dl'),
]
core_args = ['-DWEIR_VERSION_TEXT="@0@"'.format(meson.project_version())]

exports = meson.current_source_dir() / 'weir.map'

libweir = shared_library('weir', core_sources,
  dependencies: core_dependencies,
  cpp_args: core_args + scalar_code + ['-fno-semantic-interposition'],
  link_args: ['-Wl,--version-script=' + exports, '-Wl,-z,nodelete'],
  link_depends: exports,
  # Even under a parent project that builds file by file: the layers are inlined into each other.
  override_options: ['unity=on', 'unity_size=1000'],
  gnu_symbol_visibility: 'inlineshidden',
  version: meson.project_version(),
  install: true)

weir_dep = declare_dependency(link_with: libweir, include_directories: public_headers)
meson.override_dependency('weir', weir_dep)
import('pkgconfig').generate(libweir, description: 'RDMA transport over verbs, shared memory and TCP')

relative = run_command('realpath', '-ms', '--relative-to', get_option('prefix') / libdir,
  get_option('prefix') / get_option('includedir'), check: true)
foreach name : ['weir-config.cmake', 'weir-config-version.cmake']
  configure_file(input: name + '.in', output: name, format: 'cmake@', install_dir: libdir / 'cmake/weir',
    configuration: {
      'INCLUDEDIR_FROM_LIBDIR': relative.stdout().strip(),
      'VERSION': meson.project_version(),
      'MAJOR': meson.project_version().split('.')[0],
    })
endforeach

# A parent project's programs run from its build folder, where libweir.so must find the transports too.
if meson.is_subproject()
  custom_target(output: 'weir', input: transports, build_by_default: true,
    command: ['sh', '-c', 'mkdir -p "$0" && ln -sfr -t "$0" "$@" && touch "$0"', '@OUTPUT@', '@INPUT@'])
endif

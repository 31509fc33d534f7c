# Installs every page here, with a link for each further name in its NAME section.
pages = run_command('sh', '-c', 'cd "$0" && ls -- *.[1-8]', meson.current_source_dir(), check: true).stdout().split()
install_man(pages)

foreach page : pages
  section = page.split('.')[-1]
  foreach line : import('fs').read(page).split('.Nd')[0].split('\n')
    if line.startswith('.Nm ') and line.split()[1] + '.' + section != page
      install_symlink(line.split()[1] + '.' + section, pointing_to: page,
        install_dir: get_option('mandir') / 'man' + section)
    endif
  endforeach
endforeach
install_symlink('weir_transport_v1.3', pointing_to: '../man7/weir-transport.7', install_dir: get_option('mandir') / 'man3')

"""tests/rxe-vm itself, with a stand-in for QEMU."""

import os
import select
import signal
import subprocess
from pathlib import Path

import pytest
from weir_command import PATIENCE


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_the_guest_ends_with_the_script(tmp_path, ending):
    (tmp_path / "initrd").touch()
    qemu = tmp_path / "qemu-system-x86_64"
    qemu.write_text("#!/bin/sh\necho $$\nexec sleep 3600\n")
    qemu.chmod(0o755)
    here = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "RXE_VM_CACHE": tmp_path, "TMPDIR": tmp_path}
    command = [Path(__file__).parents[1] / "rxe-vm", "true"]
    with subprocess.Popen(command, env=os.environ | here, stdout=subprocess.PIPE) as script:
        guest = os.pidfd_open(int(script.stdout.readline()))
        script.send_signal(ending)
        ended, _, _ = select.select([guest], [], [], PATIENCE)
        if not ended:
            signal.pidfd_send_signal(guest, signal.SIGKILL)
        os.close(guest)
    assert ended

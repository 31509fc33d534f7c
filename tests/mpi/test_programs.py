"""Debian's own programs, unmodified."""

import shlex
import shutil
from pathlib import Path

import pytest
from jobs import MiB, Stack, each_transport, with_libraries


def installed(program, package):
    return shutil.which(program) or pytest.skip(f"{program} is missing: install {package}")


@pytest.mark.slow
@each_transport
def test_hpcc(transport, tmp_path):
    stack = Stack("ompi4", transport)
    shutil.copy("/usr/share/doc/hpcc/examples/_hpccinf.txt", tmp_path / "hpccinf.txt")
    job = stack.run(stack.command(4, installed("hpcc", "hpcc")), folder=tmp_path)
    assert "Success=1" in (tmp_path / "hpccoutf.txt").read_text().split()
    job.assert_carried(100 * MiB)


@each_transport
def test_netpipe_integrity(transport, tmp_path):
    stack = Stack("ompi4", transport)
    netpipe = [installed("NPopenmpi", "netpipe-openmpi"), "-i", "-n", "10", "-u", str(8 * MiB)]
    job = stack.run(stack.command(2, *netpipe), folder=tmp_path)
    assert job.output.count("Integrity check passed") >= 40
    assert "Integrity check failed" not in job.output
    job.assert_carried(100 * MiB)


@each_transport
def test_mpi4py(transport):
    pytest.importorskip("mpi4py", reason="install python3-mpi4py")
    stack = Stack("ompi4", transport)
    job = stack.run(stack.command(3, "/usr/bin/python3", "-m", "mpi4py", Path(__file__).with_name("ring.py")))
    assert job.figures["sum"] == 6 * MiB
    job.assert_carried(8 * MiB)


@each_transport
@pytest.mark.parametrize("mode", ["msg", "tagged"])
def test_fi_pingpong(transport, mode):
    program = [installed("fi_pingpong", "libfabric-bin"), *f"-p weir -e rdm -m {mode} -c -I 2".split()]
    line = shlex.join(with_libraries(program))
    await_server = "until ss -Hltn 'sport = 47592' | grep -q .; do sleep 0.02; done"
    script = f"{line} & {await_server}; {line} 127.0.0.1 && wait $!"
    job = Stack("ompi4", transport).run(["sh", "-c", script])
    assert job.processes() == 2
    job.assert_carried(4 * MiB)

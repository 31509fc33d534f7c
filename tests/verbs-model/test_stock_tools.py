"""Unmodified rdma-core examples and perftest run on the verbs model, as two processes on two nodes."""

import os
import socket
import subprocess
import time
from pathlib import Path

import pytest

COMMANDS = [
    "ibv_rc_pingpong -c -n 50",
    "ibv_rc_pingpong -e -n 50",
    "ibv_srq_pingpong -c -n 50",
    "ibv_ud_pingpong -c -n 50",
    "ibv_xsrq_pingpong -n 50",
    "ib_write_bw -F -n 50",
    "ib_write_bw -F -n 50 -c XRC",
    "ib_read_bw -F -n 50",
    "ib_atomic_bw -F -n 50",
    "ib_send_bw -F -n 50 --use-srq",
    "ib_send_lat -F -n 50 -c UD",
    "ib_write_lat -F -n 50",
]
ROCE_COMMANDS = [
    "ibv_rc_pingpong -c -n 50 -g 3",
    "ibv_ud_pingpong -c -n 50 -g 3",
    "ib_write_bw -F -n 50 -x 3",
]


@pytest.fixture
def environment():
    library = Path(os.environ["WEIRTEST_BUILD"], "tests/verbs-model/libverbs-model.so").resolve()
    assert library.exists()
    with open(os.memfd_create("fabric")) as fabric:
        yield os.environ | {
            "LD_PRELOAD": str(library),
            "VERBS_MODEL_FABRIC": f"/proc/{os.getpid()}/fd/{fabric.fileno()}",
            "VERBS_MODEL_MEMLOCK": "unlimited",
            "VERBS_MODEL_LOG": "1",
        }


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    rows = [row.split() for table in Path("/proc/net").glob("tcp*") for row in table.read_text().splitlines()]
    return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)


def start(command, environment):
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


@pytest.mark.parametrize(
    ("link", "command"), [("ib", c) for c in COMMANDS] + [("roce", c) for c in ROCE_COMMANDS]
)
def test_a_pair_runs(environment, link, command):
    port = free_port()
    arguments = [*command.split(), "-p", str(port)]
    environment["VERBS_MODEL_LINK"] = link
    pair = [start(arguments, environment | {"VERBS_MODEL_NODE": "1"})]
    try:
        deadline = time.monotonic() + 30
        while not is_listening(port):
            assert pair[0].poll() is None, pair[0].communicate()[0]
            assert time.monotonic() < deadline
            time.sleep(0.01)
        pair.append(start([*arguments, "127.0.0.1"], environment))
        outputs = [process.communicate(timeout=60)[0] for process in pair]
        assert [process.returncode for process in pair] == [0, 0], outputs
        assert not any("invalid data" in output or "send failed" in output for output in outputs), outputs
    finally:
        for process in pair:
            process.kill()
            process.wait()


def test_the_node_follows_the_mpi_rank(environment):
    environment |= {"VERBS_MODEL_RANKS_PER_NODE": "4", "PMIX_RANK": "9"}
    words = subprocess.check_output(["ibv_devinfo", "-v"], env=environment, text=True, timeout=30).split()
    assert words[words.index("port_lid:") + 1] == "3"


def test_a_misspelt_setting_is_named(environment):
    environment["VERBS_MODEL_MUT"] = "1024"
    result = subprocess.run(
        ["ibv_devinfo"], env=environment, capture_output=True, text=True, timeout=30, check=False
    )
    assert result.returncode != 0
    assert "MUT=1024: no such setting" in result.stderr


def test_the_memlock_limit_binds_without_the_capability(environment):
    del environment["VERBS_MODEL_MEMLOCK"]
    incapable = ["setpriv", "--bounding-set=-ipc_lock", "--inh-caps=-ipc_lock"] if os.geteuid() == 0 else []
    command = [*incapable, "prlimit", "--memlock=65536", "ibv_rc_pingpong", "-s", "65537"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=30, check=False)
    assert "the memlock limit is reached" in result.stderr

"""A job whose connections are reset gets every message in order. One that stays cut off ends with the cause."""

import re

import hosts
import pytest
from jobs import Stack

CASES = ["midway", "last", "answered", "unheeded", "probed", "put"]
TIMED_OUT = (124, 137)


def each_case(*chosen):
    """The other cases, and the other hosts, are left to the long run. Open MPI 5 ends a job as 4 does."""
    pairs = [(host, case) for host in ("ompi4", "mpich") for case in CASES] + [("ompi5", chosen[0])]
    return pytest.mark.parametrize(
        ("host", "case"),
        [
            pytest.param(host, case, marks=[] if host == "ompi4" and case in chosen else [pytest.mark.slow])
            for host, case in pairs
        ],
    )


def attempt(host, case, milliseconds, **settings):
    stack = Stack(host, "tcp")
    result = stack.attempt(
        stack.case_command(2, f"outage-{case} {milliseconds}"),
        seconds=30,
        OUTAGE_ADDRESS=hosts.ADDRESS,
        WEIR_TCP_INTERFACE=hosts.INTERFACE,
        **settings,
    )
    print(result.stdout, result.stderr)
    assert "not true" not in result.stderr
    return result


def assert_ended_with_the_cause(result):
    assert result.returncode not in (0, *TIMED_OUT)
    assert re.search(r"weir: .*worker [0-9a-f]{16} \(pid \d+", result.stderr)
    assert "Segmentation fault" not in result.stdout + result.stderr


@each_case("midway", "last", "put")
def test_a_brief_outage_fails_nothing(host, case):
    assert attempt(host, case, 300).returncode == 0


@each_case("answered", "unheeded", "probed")
def test_a_lasting_outage_ends_the_job(host, case):
    assert_ended_with_the_cause(attempt(host, case, 0, WEIR_PEER_TIMEOUT="1s", WEIR_CONNECT_TIMEOUT="1s"))


@pytest.mark.slow
def test_the_cause_is_read_before_the_job_ends(tmp_path):
    """The launcher kills this slow reader with the job, as it would drop what it had not read itself."""
    reader = f'until read -t 0; do sleep 0.02; done; sleep 0.3; touch "{tmp_path}/read"; cat'
    stack = Stack("mpich", "tcp")
    *launcher, program, case, milliseconds = stack.case_command(2, "outage-answered 0")
    wrapper = ["bash", "-c", f'exec "$@" 2> >({reader})', "bash"]
    settings = {
        "WEIR_PEER_TIMEOUT": "1s",
        "WEIR_CONNECT_TIMEOUT": "1s",
        "WEIR_TCP_INTERFACE": hosts.INTERFACE,
    }
    command = [*launcher, *wrapper, program, case, milliseconds]
    result = stack.attempt(command, seconds=30, OUTAGE_ADDRESS=hosts.ADDRESS, **settings)
    assert result.returncode not in (0, *TIMED_OUT)
    assert (tmp_path / "read").exists()

"""Runs jobs over weir and reads weir's own counters, because MPI libraries fall back in silence."""

import functools
import os
import re
import subprocess
from pathlib import Path

import hosts
import pytest

KiB = 1 << 10
MiB = 1 << 20
TRANSPORTS = ["shmem", "tcp"]


def build_folder():
    return Path(os.environ["WEIRTEST_BUILD"]).resolve()


def prefix():
    return Path(os.environ["WEIRTEST_PREFIX"]).resolve()


@functools.cache
def provider():
    found = next(prefix().glob("lib*/**/libfabric/libweir-fi.so"), None)
    return found or pytest.skip("libweir-fi.so was not built: install libfabric-dev")


@functools.cache
def sanitizer_runtimes():
    """Those of a sanitized build, which must be the first libraries of the process that loads it."""
    return re.findall(r"=> (\S+/lib[at]san\S+)", subprocess.check_output(["ldd", provider()], text=True))


def with_libraries(command, libraries=()):
    preload = " ".join(map(str, [*sanitizer_runtimes(), *libraries]))
    return ["env", f"LD_PRELOAD={preload}", "ASAN_OPTIONS=detect_leaks=0", *command] if preload else command


@functools.cache
def cases_for(host):
    program = build_folder() / "tests/mpi/cases"
    if host.package:
        sources = sorted((Path(__file__).parent / "cases").glob("*.c"))
        return host.build(sources, program.with_name(f"cases-{host.name}"))
    return program if program.exists() else pytest.skip("the cases were not built: install libopenmpi-dev")


class Job:
    """A job that ended well. `figures` are what it printed as "name value"."""

    def __init__(self, result, transport):
        self.output = result.stdout + result.stderr
        print(self.output)
        assert result.returncode == 0
        self.transport = transport
        pairs = re.findall(r"^(\S+) ([-+.e\d]+)$", result.stdout, re.MULTILINE)
        self.figures = {name: float(value) for name, value in pairs}
        self.workers = [
            {name: int(value) for name, value in re.findall(r"(\S+)=(\d+)", line)}
            for line in re.findall(r"weir: stats (.*)", result.stderr)
        ]
        assert self.workers, "weir was not used"

    def total(self, counter):
        """One of the transport's counters, over all workers."""
        return sum(worker[f"{self.transport}.{counter}"] for worker in self.workers)

    def largest(self, counter):
        return max(worker[counter] for worker in self.workers)

    def processes(self):
        return len({worker["pid"] for worker in self.workers})

    def assert_carried(self, least_bytes):
        assert self.total("bytes_sent") >= least_bytes
        assert self.total("bytes_received") >= least_bytes


@functools.cache
def variables_of(host, transport):
    try:
        return host.over_weir(prefix(), transport) | {"WEIR_STATS": "1"}
    except hosts.Missing as reason:
        pytest.skip(str(reason))


class Stack:
    """One MPI library over one of weir's transports, as under `weir run`."""

    def __init__(self, host, transport, private_network=True):
        self.host = hosts.HOSTS[host]
        self.transport = transport
        self.private_network = private_network
        self.variables = dict(variables_of(self.host, transport))
        self.libraries = []

    def command(self, ranks, *program):
        return [*self.host.launcher(ranks), *with_libraries(program, self.libraries)]

    def case_command(self, ranks, words):
        return self.command(ranks, cases_for(self.host), *words.split())

    def attempt(self, command, seconds=240, folder=None, **variables):
        command = hosts.in_private_network(command) if self.private_network else command
        return hosts.run(command, self.variables | variables, seconds, folder)

    def run(self, command, **options):
        return Job(self.attempt(command, **options), self.transport)

    def cases(self, ranks, words, **options):
        job = self.run(self.case_command(ranks, words), **options)
        assert job.processes() == len(job.workers) == ranks
        return job


def each_stack(slow=(), among=tuple(hosts.HOSTS)):
    """Runs a test on every host and transport. Those whose names are in `slow` are left to the long run."""
    return pytest.mark.parametrize(
        ("host", "transport"),
        [
            pytest.param(host, transport, marks=[pytest.mark.slow] if {host, transport} & set(slow) else [])
            for host in among
            for transport in TRANSPORTS
        ],
    )


# Those from conda-forge are fetched on first use, so the short run keeps to Debian's.
each_host = pytest.mark.parametrize(
    "host",
    [
        pytest.param(name, marks=[pytest.mark.slow] if host.package else [])
        for name, host in hosts.HOSTS.items()
    ],
)
each_open_mpi = pytest.mark.parametrize("host", ["ompi4", pytest.param("ompi5", marks=pytest.mark.slow)])
each_transport = pytest.mark.parametrize("transport", TRANSPORTS)

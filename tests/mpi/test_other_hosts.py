"""MPICH's older versions and its relatives each carry a job under `weir run`.

They first ask libfabric for version 0. Intel MPI and MVAPICH bring their own, and MPICH 4.1 has it built in.
"""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hosts
import pytest
from jobs import Job, MiB, cases_for, each_transport, provider, with_libraries

pytestmark = pytest.mark.slow

INTEL = hosts.Host("intel", "impi_rt", companions=())
MVAPICH = hosts.Host("mvapich", "mvapich", companions=())
MPICH_4_3 = hosts.Host("mpich43", "mpich=4.3.2", companions=())
MPICH_4_1 = hosts.Host("mpich41", "mpich=4.1.2", companions=())
ALL = [INTEL, MVAPICH, MPICH_4_3, MPICH_4_1]


@pytest.fixture(scope="module", autouse=True)
def installed():
    provider()
    try:
        with ThreadPoolExecutor(len(ALL)) as pool:
            list(pool.map(hosts.Host.install, ALL))
    except hosts.Missing as reason:
        pytest.skip(str(reason))


def run(host, transport, ranks, *program, **variables):
    weir = Path(os.environ["WEIRTEST_PREFIX"]) / "bin/weir"
    command = [weir, "run", "--transport", transport, "--set", "STATS=1", "--"]
    command += [host.tool("mpiexec"), "-n", str(ranks), *with_libraries(program)]
    variables |= {"MPIR_CVAR_NOLOCAL": "1"}
    if host == INTEL:
        variables |= {"I_MPI_ROOT": str(host.folder), "LD_LIBRARY_PATH": str(host.folder / "lib")}
        variables |= {"I_MPI_DEBUG": "1"}
    job = Job(hosts.run(hosts.in_private_network(command), variables, seconds=60), transport)
    assert job.processes() == ranks
    assert host != INTEL or "libfabric provider: weir" in job.output
    return job


@each_transport
@pytest.mark.parametrize("host", ALL, ids=lambda host: host.name)
def test_two_sided_and_one_sided_cases(host, transport):
    # Intel's package has no headers, and keeps to MPICH's ABI.
    cases = cases_for(MPICH_4_1 if host == INTEL else host)
    words = "neighbours matching transpose 16 put-get contend 20 accumulate"
    job = run(host, transport, 2, cases, *words.split())
    job.assert_carried(16 * MiB)
    assert job.total("rma_bytes") >= 2 * 2 * 2 * MiB
    assert re.findall(r"^weir: (?!stats ).*", job.output, re.MULTILINE) == []


@each_transport
def test_intels_own_benchmarks(transport):
    options = ["-msglog", "19:20", "-iter", "4", "-iter_policy", "off"]
    benchmark = INTEL.folder / "bin/IMB-MPI1"
    run(INTEL, transport, 2, benchmark, "PingPong", "Allreduce", *options).assert_carried(8 * MiB)


def test_the_provider_logs_where_libfabric_is_built_in():
    job = run(MPICH_4_1, "shmem", 2, cases_for(MPICH_4_1), "barriers", "1", FI_LOG_LEVEL="info")
    assert "weir: cannot serve the requested endpoint type" in job.output

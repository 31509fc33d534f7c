"""Open MPI 4 on a real verbs device, as a user with the usual limit on locked memory."""

import os
import shutil
import tempfile

import pytest
from jobs import KiB, MiB, Stack, cases_for, provider

pytestmark = pytest.mark.rxe

UNPRIVILEGED = f"prlimit --memlock={8 * MiB} setpriv --reuid=65534 --regid=65534 --clear-groups".split()


@pytest.fixture(scope="module")
def run():
    stack = Stack("ompi4", "verbs", private_network=False)
    # That user may not be able to enter the folders in which weir was built.
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        shutil.copytree(provider().parent.parent, f"{folder}/lib", symlinks=True)
        stack.variables = {
            name: value.replace(str(provider().parent.parent), f"{folder}/lib")
            for name, value in stack.variables.items()
        }
        program = shutil.copy(cases_for(stack.host), folder)

        def run_cases(ranks, words):
            command = [*UNPRIVILEGED, *stack.command(ranks, program, *words.split())]
            job = stack.run(command, folder=folder)
            assert job.processes() == len(job.workers) == ranks
            return job

        yield run_cases


def test_large_messages_move_by_rdma(run):
    job = run(2, "huge 32 remap 6 matching 20000")
    job.assert_carried(38 * MiB)
    assert job.total("rdma_bytes") >= 32 * MiB


def test_collectives_and_windows(run):
    job = run(4, "transpose 8 neighbours flood 500 put-get 40000 contend 10 epochs 2000 mixed-accumulates 5")
    job.assert_carried(4 * 6 * MiB)
    assert job.total("rma_bytes") >= 4 * 2 * 2 * 256 * KiB
    assert job.total("rma_operations") >= 3 * 10 * 5


@pytest.mark.slow
def test_many_threads(run):
    run(2, "threads 10").assert_carried(2 * 4 * 2 * 160_000)


@pytest.mark.slow
def test_all_pairs_of_8_ranks_pin_little(run):
    job = run(8, "preconnect")
    job.assert_carried(8 * 7 * 16 * KiB)
    assert 0 < job.figures["pinned_KiB"] * KiB <= 4 * MiB

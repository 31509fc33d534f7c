"""Every part of MPI that weir's own components for Open MPI serve."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from jobs import MiB, Stack, each_open_mpi, each_stack, each_transport

each_open_mpi_stack = each_stack(slow=["ompi5"], among=["ompi4", "ompi5"])
MESSAGES = (
    "send-modes abandon tight-buffer wildcards wait-for-a-mix fail-beside-pending claim-strided "
    "claim-synchronous cancel-send"
)
WINDOWS = (
    "epochs every-accumulate accumulate-run mixed-accumulates tickets-among-sums unaligned accumulate-pair "
    "window-errors spin-beside-collective flush-after-atomics"
)


@each_open_mpi_stack
def test_messages_in_every_mode(host, transport):
    Stack(host, transport).cases(2, MESSAGES).assert_carried(80 * MiB)


@each_open_mpi_stack
def test_windows_of_every_kind(host, transport):
    job = Stack(host, transport).cases(2, f"{WINDOWS} absent-target share-window leave-window")
    assert job.total("rma_bytes") >= 2 * 3 * 6 * MiB


@each_open_mpi_stack
def test_rivals_in_one_window(host, transport):
    in_windows = "threads-in-window 10 readers-and-writers mixed-accumulates 30 tickets-among-sums 30"
    job = Stack(host, transport).cases(4, f"{in_windows} wildcards wait-for-a-mix")
    assert job.total("rma_operations") >= 3 * 30 * 4


@each_open_mpi
def test_one_rank_alone(host):
    job = Stack(host, "shmem").cases(1, "send-modes 4096 abandon epochs 2000 every-accumulate 100")
    assert job.largest("self.rma_operations") > 0


@pytest.mark.parametrize("variables", [{}, {"WEIR_XRC_DOMAIN": __file__}], ids=["rc", "xrc"])
def test_messages_and_windows_on_the_verbs_model(model, variables):
    job = model.cases(2, f"{MESSAGES} {WINDOWS}", **variables)
    assert job.total("rdma_bytes") >= 80 * MiB


@each_open_mpi
def test_spawned_programs_connect_again(host):
    stack = Stack(host, "tcp")
    job = stack.run(stack.case_command(2, "spawn 2"), seconds=60)
    assert job.processes() == len(job.workers) == 4
    assert job.total("rma_bytes") >= 2 * 4 * 240_000


@pytest.mark.slow
@each_transport
def test_sessions_and_partitions(transport):
    Stack("ompi5", transport).cases(3, "partitions session").assert_carried(3 * MiB)


@pytest.mark.slow
def test_a_session_needs_no_world():
    assert Stack("ompi5", "shmem").cases(3, "session").total("rma_bytes") >= 3 * MiB


def test_a_program_that_has_disconnected_may_die():
    job = Stack("ompi4", "shmem").cases(1, "lose-child", OMPI_MCA_orte_allowed_exit_without_sync="1")
    assert job.largest("peers.lost") == 1


@pytest.mark.slow
def test_receives_past_the_budget_end_the_job_and_name_the_setting():
    """MPICH stands for the provider. Each waits 10 s for room, so they wait together."""

    def post_many(stack):
        return stack.attempt(stack.case_command(2, "post-many 2000"), seconds=60, WEIR_MAX_OPERATIONS="1024")

    with ThreadPoolExecutor() as pool:
        for result in pool.map(post_many, [Stack("ompi4", "shmem"), Stack("mpich", "shmem")]):
            assert result.returncode not in (0, 124)
            assert "raise WEIR_MAX_OPERATIONS" in result.stderr

"""Every MPI library, over shared memory and over TCP."""

import shlex

import pytest
from jobs import MiB, Stack, each_stack, each_transport

# They are fetched on first use, so the short run keeps to Debian's.
CONDA = ("ompi5", "mpich")


@each_stack(slow=CONDA)
def test_two_sided_cases(host, transport):
    job = Stack(host, transport).cases(4, "preconnect neighbours matching transpose flood remap")
    job.assert_carried(3 * 20000 * 4096 + 600 * MiB)


@pytest.mark.slow
def test_a_message_longer_than_32_bits_through_the_provider():
    Stack("mpich", "tcp").cases(2, "huge").assert_carried(4200 * MiB)


@each_stack(slow=CONDA)
def test_puts_and_gets(host, transport):
    job = Stack(host, transport).cases(4, "put-get")
    assert job.total("rma_bytes") >= 4 * 2 * 2 * MiB


@each_stack(slow=CONDA)
def test_totals_are_exact_under_contention(host, transport):
    job = Stack(host, transport).cases(4, "contend 200")
    # Each round of each remote rank has a get, a put and three atomics, which MPICH sends as messages.
    assert job.total("rma_operations") >= 3 * 200 * (2 if host == "mpich" else 5)


@each_stack(slow=CONDA)
def test_many_threads(host, transport):
    Stack(host, transport).cases(2, "threads 100").assert_carried(2 * 4 * 20 * 160_000)


@pytest.mark.slow
@each_stack()
def test_a_receive_may_be_cancelled_after_its_peer_has_finished(host, transport):
    assert Stack(host, transport).cases(4, "outlive").total("messages_sent") > 0


@pytest.mark.slow
@each_transport
def test_programs_started_separately_join(transport, tmp_path):
    stack = Stack("mpich", transport)

    def line(words):
        return shlex.join(map(str, stack.case_command(1, words)))

    visits = [line(f"visit {number}") for number in range(8)]
    script = f"{line('serve 8')} & {' && '.join(visits)} && wait $!"
    job = stack.run(["sh", "-c", script], folder=tmp_path)
    assert job.processes() == 9
    job.assert_carried(8 * 2 * 400_000)


def test_a_bad_setting_stops_the_job_and_is_named():
    stack = Stack("ompi4", "shmem")
    result = stack.attempt(stack.case_command(2, "barriers 1"), WEIR_MAX_UNEXPECTED="plenty")
    assert result.returncode not in (0, 124)
    assert "MAX_UNEXPECTED" in result.stderr

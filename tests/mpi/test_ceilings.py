"""Resources stay bounded, as the kernel and the verbs model count them."""

import os

import pytest
from jobs import KiB, MiB, Stack, each_transport, sanitizer_runtimes

FEW_CONNECTIONS = {"WEIR_MAX_CONNECTIONS": "4"}


def assert_memory(kibibytes, most_bytes):
    """A sanitizer's own memory would swamp the figure."""
    assert sanitizer_runtimes() or kibibytes * KiB <= most_bytes


@pytest.mark.slow
@each_transport
def test_all_pairs_of_64_ranks_cost_what_those_of_8_do(transport):
    stack = Stack("ompi4", transport)
    small = stack.cases(8, "preconnect", **FEW_CONNECTIONS)
    large = stack.cases(64, "preconnect", **FEW_CONNECTIONS)
    large.assert_carried(64 * 63 * 16 * KiB)
    assert large.largest(f"{transport}.connections.peak") <= 4
    assert large.figures["open_files"] <= small.figures["open_files"] + 4
    assert_memory(large.figures["memory_KiB"] - small.figures["memory_KiB"], 512 * KiB)


@each_transport
def test_18_ranks_transpose_through_4_connections(transport):
    job = Stack("ompi4", transport).cases(18, "transpose 16", **FEW_CONNECTIONS)
    job.assert_carried(18 * 14 * MiB)
    assert job.largest(f"{transport}.connections.peak") <= 4
    assert job.total("evictions" if transport == "tcp" else "cold.opened") > 0


@pytest.mark.slow
def test_all_pairs_of_64_ranks_keep_to_16_queue_pairs(model):
    job = model.cases(64, "alltoall", WEIR_MAX_CONNECTIONS="16", VERBS_MODEL_MAX_CQE="1024")
    job.assert_carried(64 * 63 * 2 * KiB)
    assert job.figures["peak_queue_pairs"] <= 16 + 1  # one for datagrams, to set up the others


@each_transport
def test_a_flood_stays_at_its_senders(transport):
    job = Stack("ompi4", transport).cases(4, "flood")
    job.assert_carried(3 * 20000 * 4 * KiB)
    assert_memory(job.figures["root_growth_KiB"], 24 * MiB)
    assert_memory(job.figures["sender_growth_KiB"], 40 * MiB)


@pytest.mark.slow
@each_transport
def test_a_slow_receiver_holds_its_sender_back(transport):
    job = Stack("ompi4", transport).cases(2, "outrun 3000000")
    job.assert_carried(24_000_000)
    assert_memory(job.figures["root_growth_KiB"], 24 * MiB)
    assert_memory(job.figures["sender_growth_KiB"], 24 * MiB)


@each_transport
def test_the_last_of_100000_sends_may_be_received_first(transport):
    job = Stack("ompi4", transport).cases(2, "last-first 100000")
    assert job.total("messages_received") > 100_000


PAST_POWERS = "past-power 31 past-power 32"


@pytest.mark.slow
def test_lengths_just_past_31_and_32_bits():
    Stack("ompi4", "shmem").cases(2, PAST_POWERS).assert_carried(2 * (2**31 + 2**32))


@pytest.mark.slow
def test_lengths_just_past_31_and_32_bits_on_verbs(model):
    assert model.cases(2, PAST_POWERS).total("rdma_bytes") >= 2 * (2**31 + 2**32)


@each_transport
def test_8_ranks_share_2_cores(transport):
    """Ranks that spin need a time slice for each step of a barrier: many minutes in all."""
    stack = Stack("ompi4", transport)
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    command = ["taskset", "-c", cores, *stack.case_command(8, "barriers 3000")]
    assert stack.run(command, OMPI_MCA_mpi_yield_when_idle="0").total("messages_sent") >= 8 * 3000

"""However an MPI process ends, weir neither crashes nor hangs it."""

import functools
from pathlib import Path

import pytest
from jobs import MiB, Stack, build_folder, each_open_mpi, provider

each_host = pytest.mark.parametrize("host", ["ompi4", pytest.param("mpich", marks=pytest.mark.slow)])


@functools.cache
def endings_for(host):
    return host.build(
        [Path(__file__).with_name("endings.c")], build_folder() / f"tests/mpi/endings-{host.name}"
    )


def over_provider(host):
    stack = Stack(host, "shmem")
    ours = {"FI_PROVIDER_PATH": str(provider().parent), "WEIR_TRANSPORTS": "shmem", "WEIR_STATS": "1"}
    stack.variables = stack.host.over_provider("weir") | ours | {"OMPI_MCA_btl": "self"}
    return stack


@each_host
@pytest.mark.parametrize("how", ["handler", "children"])
def test_the_job_ends_well(host, how):
    stack = over_provider(host)
    stack.run(stack.command(2, endings_for(stack.host), how), seconds=30).assert_carried(4 * MiB)


@each_host
@pytest.mark.parametrize("how", ["thread", "signal"])
def test_a_rank_that_calls_exit_ends_with_its_status(host, how, tmp_path):
    stack = over_provider(host)
    # A launcher may report the other rank's end instead.
    note_status = 'trap "" TERM; "$0" "$1"; echo $? >"status$PMI_RANK$OMPI_COMM_WORLD_RANK"; exit 1'
    command = stack.command(2, "sh", "-c", note_status, endings_for(stack.host), how)
    result = stack.attempt(command, seconds=30, folder=tmp_path)
    assert (tmp_path / "status0").read_text() == "7\n", result.stderr


@each_open_mpi
@pytest.mark.parametrize("how", ["unmet", "unmet-probed"])
def test_a_rank_that_dies_before_any_contact_ends_the_job(host, how, tmp_path):
    stack = Stack(host, "tcp")
    # The launcher sees only the shell, which outlives the rank.
    linger = '"$0" "$1"; [ $? = 7 ] && touch dead && exec sleep 60'
    command = stack.command(2, "sh", "-c", linger, endings_for(stack.host), how)
    result = stack.attempt(command, seconds=30, folder=tmp_path)
    assert result.returncode != 0
    assert "weir: rank 1: " in result.stderr, result.stderr

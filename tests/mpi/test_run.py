"""Correct programs give the right results under `weir run`, or with the options that docs/mpi.md names."""

import os
from pathlib import Path

import pytest
from jobs import Stack, each_host


def run(host, words, options="", **variables):
    stack = Stack(host, "tcp")
    stack.variables = {}
    launcher, *rest = stack.case_command(2, words)
    weir = Path(os.environ["WEIRTEST_PREFIX"]) / "bin/weir"
    command = [weir, "run", "--transport", "tcp", "--set", "STATS=1", "--", launcher, *options.split(), *rest]
    return stack.run(command, seconds=60, **variables)


@each_host
def test_shared_windows_and_every_accumulate(host):
    job = run(host, "share-window accumulate accumulate-pair")
    assert job.processes() == 2
    assert host == "mpich" or job.total("rma_operations") >= 2 * 10 * 2


@each_host
def test_atomics_need_no_alignment(host):
    options = "--mca osc sm,pt2pt" if host == "ompi4" else ""
    job = run(host, "unaligned accumulate", options, MPIR_CVAR_NOLOCAL="1")
    assert job.total("messages_sent") + job.total("rma_operations") >= 2 * 10 * 2


@pytest.mark.parametrize("host", ["ompi4", pytest.param("ompi5", marks=pytest.mark.slow)])
def test_claimed_messages_and_cancelled_sends_through_ob1(host):
    job = run(host, "claim-strided claim-synchronous cancel-send", "--mca pml ob1 --mca btl_ofi_mode 2")
    job.assert_carried(2 * 2 * 800)

"""weir run and weir stat, around real MPI jobs."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from test_sweep import BRIEF, NOTHING_IS_SLOW, all_routes, free_name, routes
from weir_command import document, eventually, finish, program, started, weir, weir_json, workers_of

AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": 1, "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1}
ON_LOOPBACK = ["--oversubscribe", "--mca", "oob_tcp_if_include", "lo", "--mca", "if_base_retain_loopback", 1]

# Each rank sends with one tag and waits for another.
DEADLOCK = """
import os
from mpi4py import MPI
world = MPI.COMM_WORLD
other = 1 - world.rank
world.Send(b"hello", other, tag=7)
os.write(1, b"%d\\n" % os.getpid())
world.Recv(bytearray(4321), other, tag=8)
"""

# The others wait for rank 5: its successor directly, and the rest in a barrier.
STRAGGLER = """
import os, time
from mpi4py import MPI
world = MPI.COMM_WORLD
world.Barrier()
os.write(1, b"%d %d\\n" % (world.rank, os.getpid()))
if world.rank == 5:
    time.sleep(600)
if world.rank == 6:
    world.Recv(bytearray(8), 5, tag=42)
world.Barrier()
"""


@pytest.fixture
def mpirun():
    found = shutil.which("mpirun.openmpi")
    if not found:
        pytest.skip("needs openmpi-bin")
    return [found, *ON_LOOPBACK]


def test_stat_explains_a_deadlocked_job(mpirun):
    with started("run", "--", *mpirun, "-n", 2, sys.executable, "-c", DEADLOCK, **AS_ROOT) as job:
        pids = [int(job.stdout.readline()) for _ in range(2)]

        def stuck(pid):
            return any(
                worker["unexpected"] and any(wait["bytes"] == 4321 for wait in worker["waits"])
                for worker in workers_of(pid)
            )

        try:
            eventually(lambda: all(map(stuck, pids)))
            report = weir_json("stat", *pids, status=1)
            text = weir("stat", *pids, status=1).stdout
        finally:
            job.terminate()
            job.communicate()

    assert {(step["pid"], step["waits_for"]) for step in report["cycle"]} == {tuple(pids), tuple(pids[::-1])}
    for step in report["cycle"]:
        assert step["wait"]["operation"] == "receive"
        assert step["wait"]["tag"] & 0xFFFF == 8  # Open MPI keeps its own tag in the low bits
        assert f"pid {step['waits_for']} " in step["wait"]["peer"]
    for process in report["processes"]:
        messages = [message for worker in process["workers"] for message in worker["unexpected"]]
        assert [(message["tag"] & 0xFFFF, message["bytes"]) for message in messages] == [(7, 5)]
    assert "deadlock" in text
    assert "with no receive for it" in text
    assert "in a receive with tag 8\n" in text


def test_stat_names_the_rank_that_the_others_wait_for(mpirun, tmp_path):
    with started("run", "--", *mpirun, "-n", 12, sys.executable, "-c", STRAGGLER, **AS_ROOT) as job:
        pids = dict(sorted(tuple(map(int, job.stdout.readline().split())) for _ in range(12)))

        def awaited(*words, status=0):
            return [
                (each.get("rank"), each["waiters"])
                for each in weir_json("stat", *words, status=status)["awaited"]
            ]

        try:
            eventually(lambda: awaited(*pids.values()) == [(5, 11)])
            text = weir("stat", *pids.values()).stdout
            with started("stat", "--json") as search:  # it may find other processes too
                found = json.loads(search.communicate()[0])["processes"]
            for name, ranks in ("first", range(6)), ("second", range(6, 12)):
                (tmp_path / name).write_text(weir("stat", "--json", *(pids[rank] for rank in ranks)).stdout)
            os.kill(pids[5], signal.SIGSTOP)
            eventually(lambda: "T (stopped)" in Path(f"/proc/{pids[5]}/status").read_text())
            assert awaited(*pids.values(), status=1) == [(5, 11)]
        finally:
            os.kill(pids[5], signal.SIGCONT)
            job.terminate()
            job.communicate()

    assert len(text.splitlines()) <= 6
    assert re.search(rf"^rank 5 \(pid {pids[5]} on .*\) waits for nothing", text, re.MULTILINE)
    assert "ranks 0-4, 6-11" in text
    assert pids.items() <= {(each.get("rank"), each["pid"]) for each in found}
    assert awaited("--merge", tmp_path / "first", tmp_path / "second") == [(5, 11)]
    assert "was not asked" in weir("stat", "--merge", tmp_path / "second").stdout
    (tmp_path / "both").write_text(
        (tmp_path / "first").read_text() + (tmp_path / "second").read_text(), newline="\r\n"
    )
    assert awaited("--merge", tmp_path / "both") == [(5, 11)]


@pytest.mark.parametrize("listed", [{}, {"OMPI_MCA_mca_base_env_list": "MINE=1"}], ids=["-x", "env-list"])
def test_settings_reach_ranks_on_other_hosts(mpirun, tmp_path, listed):
    # Like ssh, this keeps nothing of the environment; unlike it, it stays on this host.
    agent = tmp_path / "agent"
    agent.write_text(
        f'#!/bin/sh\nshift\ntouch "$0.used"\nexec env -i PATH="$PATH" HOME={tmp_path} sh -c "$*"\n'
    )
    agent.chmod(0o755)
    remote = ["--mca", "plm_rsh_agent", agent, "--mca", "if_base_do_not_resolve", 1, "-H", "elsewhere:2"]
    script = 'echo "$FI_PROVIDER $OMPI_MCA_pml $WEIR_LOG $WEIR_KEY"; ls "$FI_PROVIDER_PATH"'
    show = ["-n", 1, "sh", "-c", script]
    command = ["run", "--set", "log=info", "--", *mpirun, *remote, *show, ":", *show]
    lines = weir(*command, WEIR_KEY="a b;c d;e", **AS_ROOT, **listed).stdout.splitlines()
    assert (tmp_path / "agent.used").exists()
    assert sorted(lines) == ["libweir-fi.so"] * 2 + ["weir ^cm,ucx info a b;c d;e"] * 2


def test_run_leaves_the_command_alone_and_exits_as_it_does():
    words = ["two words", "--json", "$HOME", "'", "", "a\nb"]
    command = ["sh", "-c", 'printf "%s|" "$FI_PROVIDER" "$@"; exit 7', "sh", *words]
    expected = "|".join(["weir", *words, ""])
    assert weir("run", "--", *command, status=7, FI_PROVIDER="tcp").stdout == expected
    assert weir("run", *command, status=7).stdout == expected
    script = weir("run", "--dry-run", "--", *command).stdout
    assert (
        subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=False).stdout == expected
    )
    assert "no-such-launcher" in weir("run", "--", "no-such-launcher", status=1).stderr


def test_run_hides_no_ranks_from_each_other_unless_asked():
    show = ["run", "--", "sh", "-c", 'echo "${MPIR_CVAR_NOLOCAL-unset}"']
    assert weir(*show).stdout == "unset\n"
    assert weir(*show, MPIR_CVAR_NOLOCAL=1).stdout == "1\n"


def test_doctor_prints_what_run_applies():
    groups = weir_json("doctor", "--transport", "tcp")["mpi"]
    applied = weir_json("run", "--", "true")["environment"]
    assert applied == groups["all"] | groups["open_mpi"] | groups["mpich"] | groups["intel_mpi"]


def test_run_keeps_the_users_own_folders_and_adds_its_own_once():
    own = {"FI_PROVIDER_PATH": "/mine", "OMPI_MCA_mca_base_component_path": "SYSTEM_DEFAULT:/mine"}
    once = weir_json("run", "--", "true", **own)["environment"]
    assert all(once[name].endswith(f":{folders}") for name, folders in own.items())
    assert weir_json("run", "--", "true", **once)["environment"] == once


def test_sweep_under_mpirun(mpirun):
    sweep = [program(), "sweep", "--meet", free_name(), *BRIEF, *NOTHING_IS_SLOW, "--json"]
    with started("run", "--", *mpirun, "-n", 3, *sweep, **AS_ROOT) as job:
        assert routes(document(finish(job))["results"]) == all_routes(3)

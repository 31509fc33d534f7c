"""weir doctor, weir plan and what all subcommands share."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from weir_command import HOSTILE, HOSTILE_SHOWN, assert_plain, environment, faults, program, weir, weir_json

SUBCOMMANDS = ["perf", "sweep", "doctor", "run", "plan", "stat", "fabric"]
RESOURCES = ["memory_bytes", "pinned_bytes", "queue_pairs", "cq_entries", "descriptors"]


@pytest.mark.parametrize("subcommand", SUBCOMMANDS)
def test_help_has_examples_and_the_manual_has_every_option(subcommand):
    options, examples = weir(subcommand, "--help").stdout.split("Examples:")
    assert f"weir {subcommand}" in examples
    manual = (Path(os.environ["WEIRTEST_PREFIX"]) / "share/man/man1/weir.1").read_text()
    for option in re.findall(r"^  (?:-\w,)?-(-[\w-]+)", options, re.MULTILINE):
        assert re.search(rf"(Fl|,|\|) {option}\b", manual), option


@pytest.mark.parametrize("subcommand", SUBCOMMANDS)
def test_a_bad_command_line_gives_json(subcommand):
    assert f"weir {subcommand} --help" in weir_json(subcommand, "--nonsense", status=2)["error"]


def test_output_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        command = [program(), "plan", "--ranks", "2", "--ranks-per-node", "1"]
        assert subprocess.run(command, stdout=full, env=environment(), check=False).returncode == 1


def test_doctor_says_what_is_used_and_where_settings_come_from():
    report = weir_json("doctor", "--transport", "shmem,tcp", WEIR_MAX_CONNECTIONS=17)
    assert report["chosen"] == {"within_host": "shmem", "between_hosts": "tcp"}
    settings = {setting["name"]: setting for setting in report["settings"]}
    assert settings["WEIR_MAX_CONNECTIONS"]["value"] == "17"
    assert settings["WEIR_MAX_CONNECTIONS"]["source"] == "environment"
    assert report["limits"]["descriptors"] == os.sysconf("SC_OPEN_MAX")


def test_doctor_gives_a_bad_settings_fix():
    report = weir_json("doctor", status=1, WEIR_MAX_CONNECTIONS="many")
    assert any("WEIR_MAX_CONNECTIONS" in problem["problem"] for problem in report["problems"])


def test_doctor_keeps_names_text_and_the_key_secret():
    text = weir(
        "doctor", status=1, WEIR_KEY="open-sesame-12345", WEIR_LOG=HOSTILE, **faults(host=HOSTILE)
    ).stdout
    assert_plain(text)
    assert f"on {HOSTILE_SHOWN}" in text
    assert "open-sesame" not in text


@pytest.mark.rxe
def test_doctor_describes_a_verbs_device():
    text = weir("doctor").stdout.lower()
    assert re.search(r"verbs +used +between hosts", text)
    assert all(word in text for word in ["rxe0", "gid", "mtu", "numa"])


def plan(ranks, per_node, *more):
    return weir_json("plan", "--ranks", ranks, "--ranks-per-node", per_node, *more)


def test_plan_stops_growing_at_the_ceilings():
    small, large, huge = (plan(ranks, 8) for ranks in [16, 8192, "1M"])
    assert small["process"]["queue_pairs"] < large["process"]["queue_pairs"]
    assert all(huge["process"][name] == large["process"][name] for name in RESOURCES[1:])
    assert large["node"] == {name: 8 * large["process"][name] for name in RESOURCES}
    lower = plan(8192, 8, "--set", "weir_max_connections=16")
    assert lower["process"]["queue_pairs"] < large["process"]["queue_pairs"]


def test_plan_says_when_xrc_helps():
    assert plan(1024, 64)["xrc"]["helps"]
    assert not plan(64, 1)["xrc"]["helps"]
    over_tcp = plan(1024, 64, "--transport", "TCP")
    assert over_tcp["process"]["queue_pairs"] == 0
    assert "xrc" not in over_tcp

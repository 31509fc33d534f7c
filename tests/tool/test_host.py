"""weir doctor, weir plan and what all subcommands share."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from weir_command import (
    HOSTILE,
    HOSTILE_SHOWN,
    assert_plain,
    environment,
    faults,
    model,
    program,
    weir,
    weir_json,
)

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


def test_doctor_finds_a_setting_that_only_a_transport_can_refuse():
    report = weir_json("doctor", status=1, WEIR_TCP_INTERFACE="nonesuch0")
    assert any("nonesuch0" in problem["problem"] for problem in report["problems"])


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


def plan(ranks, per_node, *more, **options):
    return weir_json("plan", "--ranks", ranks, "--ranks-per-node", per_node, *more, **options)


def test_plan_stops_growing_at_the_ceilings():
    small, large, huge = (plan(ranks, 8) for ranks in [16, 8192, "1M"])
    assert small["process"]["queue_pairs"] < large["process"]["queue_pairs"]
    assert all(huge["process"][name] == large["process"][name] for name in RESOURCES[1:])
    assert large["node"] == {name: 8 * large["process"][name] for name in RESOURCES}
    lower = plan(8192, 8, "--set", "weir_max_connections=16")
    assert lower["process"]["queue_pairs"] < large["process"]["queue_pairs"]


def test_plan_says_which_peers_are_cold():
    transports = plan(1024, 64)["transports"]
    assert transports["shmem"]["cold_peers"] == 0
    assert transports["verbs"]["cold_peers"] == 960 - transports["verbs"]["links"] > 0
    job = ["plan", "--ranks", 1024, "--ranks-per-node", 64, "--set", "MAX_CONNECTIONS=16"]
    assert re.findall(r"cold \((\d+) peers", weir(*job).stdout) == ["47", "944"]
    assert "WEIR_MAX_COLD_PEERS" not in weir(*job).stdout
    assert "WEIR_MAX_COLD_PEERS" in weir(*job, WEIR_MAX_COLD_PEERS=100).stdout
    assert (
        plan(1024, 1, "--transport", "tcp", WEIR_MAX_CONNECTIONS=16)["transports"]["tcp"]["cold_peers"] == 0
    )


def test_plan_says_when_xrc_helps():
    assert plan(1024, 64)["xrc"]["helps"]
    assert not plan(64, 1)["xrc"]["helps"]
    over_tcp = plan(1024, 64, "--transport", "TCP")
    assert over_tcp["process"]["queue_pairs"] == 0
    assert "xrc" not in over_tcp


def test_plan_does_not_advise_the_xrc_that_is_on():
    job = ["plan", "--ranks", 1024, "--ranks-per-node", 64]
    assert "set WEIR_XRC_DOMAIN" in weir(*job).stdout
    assert "set WEIR_XRC_DOMAIN" not in weir(*job, WEIR_XRC_DOMAIN="job.xrc").stdout
    assert not weir_json(*job)["xrc"]["used"]
    assert weir_json(*job, "--set", "XRC_DOMAIN=job.xrc")["xrc"]["used"]


@pytest.mark.parametrize(
    ("transport", "limit", "connections", "ceiling", "advice"),
    [
        ("verbs", "--memlock=1048576", 16, "WEIR_MAX_CONNECTIONS", "WEIR_MAX_CONNECTIONS"),
        ("verbs", "--memlock=1048576", 128, "WEIR_MAX_PINNED", "ulimit -l"),
        ("tcp", "--nofile=128", 16, "WEIR_MAX_CONNECTIONS", "WEIR_MAX_CONNECTIONS"),
        ("tcp", "--nofile=128", 128, "ulimit -n", "ulimit -n"),
    ],
)
def test_plan_names_the_ceiling_that_holds_connections_back(transport, limit, connections, ceiling, advice):
    command = ["prlimit", limit, program(), "plan", "-n", "999", "--ranks-per-node", "1"]
    variables = environment(WEIR_TRANSPORTS=transport, WEIR_MAX_CONNECTIONS=connections)
    text = subprocess.check_output(command, env=variables, text=True)
    assert re.findall("WEIR_MAX_CONNECTIONS|ulimit -.", text) == [advice]
    report = json.loads(subprocess.check_output([*command, "--json"], env=variables))
    assert report["transports"][transport]["ceiling"] == ceiling


def test_plan_uses_the_transports_that_a_job_would():
    assert list(plan(64, 8)["transports"]) == ["shmem", "verbs"]
    assert list(plan(64, 8, WEIR_TRANSPORTS="tcp,shmem")["transports"]) == ["shmem", "tcp"]
    assert list(plan(64, 8, "--transport", "tcp,verbs")["transports"]) == ["verbs"]
    assert plan(8, 8, "--transport", "shmem")["transports"]["shmem"]["ceiling"] == ""
    assert "56 peers" in plan(64, 8, "--transport", "shmem", status=1)["problems"][0]["problem"]
    for named in ("ib", "shmem,verbs,ib"):
        assert "no transport 'ib'" in plan(64, 8, status=1, WEIR_TRANSPORTS=named)["error"]


def test_plan_shares_the_budgets_among_rails():
    one, eight = plan(8192, 8)["process"], plan(8192, 8, "--rails", 8)["process"]
    assert eight["cq_entries"] <= 4096
    assert eight["queue_pairs"] <= one["queue_pairs"] + 7  # each has one more, for datagrams
    assert eight["descriptors"] > one["descriptors"]


def test_doctor_says_why_each_rail_is_chosen_or_not():
    transports = weir_json("doctor", WEIR_MAX_RAILS=2, **model(adapters=3))["transports"]
    devices = {each["name"]: each["devices"] for each in transports}
    assert devices["tcp"]["lo 127.0.0.1"]["rail"] == "position 0, by WEIR_TCP_INTERFACE"
    reasons = [devices["verbs"][f"model{index}"]["port1.rail"] for index in range(3)]
    assert ["WEIR_MAX_RAILS" in reason for reason in reasons] == [False, False, True]

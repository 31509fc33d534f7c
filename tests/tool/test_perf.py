"""weir perf. Nothing here depends on how fast the machine is."""

import os
import pty
import signal
import socket
import time
from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree

import pytest
from weir_command import (
    HOSTILE,
    HOSTILE_SHOWN,
    assert_plain,
    document,
    faults,
    finish,
    server,
    started,
    wait_for_traffic,
    weir,
    weir_json,
)

MODES = ["send-lat", "send-bw", "write-lat", "write-bw", "read-lat", "read-bw", "atomic-lat", "atomic-bw"]


def check_every_size(mode, transport, *more, sizes=(1, 128, 129, 20000, 1048577)):
    sizes = [8] if mode.startswith("atomic") else list(sizes)
    listed = ",".join(map(str, sizes))
    report = weir_json("perf", mode, "--local", "--transport", transport, "-s", listed, "-n", 20, *more)
    assert (report["mode"], report["transport"]) == (mode, transport)
    assert [result["bytes"] for result in report["results"]] == sizes
    for result in report["results"]:
        assert result["iterations"] == 20
        if mode.endswith("lat"):
            times = result["latency_ns"]
            assert 0 < times["min"] <= times["p50"] <= times["p99"] <= times["p999"] <= times["max"]
            # The samples fill the run, so a wrong factor of two would show.
            trips = 2 if mode in ("send-lat", "write-lat") else 1
            assert times["min"] <= times["mean"] <= result["seconds"] * 1e9 / 20 / trips
        else:
            assert result["bytes_per_second"] == pytest.approx(
                result["messages_per_second"] * result["bytes"]
            )
            assert result["messages_per_second"] >= 20 / result["seconds"] * 0.999


@pytest.mark.parametrize("more", [[], ["--verify", "-t", 3]], ids=["plain", "verify"])
@pytest.mark.parametrize("transport", ["shmem", "tcp"])
@pytest.mark.parametrize("mode", MODES)
def test_every_mode_gives_valid_json(mode, transport, more):
    check_every_size(mode, transport, *more)


@pytest.mark.rxe
@pytest.mark.parametrize("mode", MODES)
def test_every_mode_on_verbs_with_perftests_flags(mode):
    flags = ["-d", "rxe0", "-i", 1, "-x", 1, "-F"]
    check_every_size(mode, "verbs", "--verify", "--warmup", 0, *flags, sizes=[8, 20000])


@pytest.mark.parametrize("more", [[], ["--verify"]], ids=["plain", "verify"])
@pytest.mark.parametrize("mode", ["send-bw", "write-bw", "read-bw", "atomic-bw"])
def test_both_ways_reports_the_sum(mode, more):
    sizes = 8 if mode == "atomic-bw" else "8,64k"
    report = weir_json("perf", mode, "--local", "-b", "-s", sizes, "-n", 700, "-r", 5, *more)
    assert all(result["messages_per_second"] > 700 / result["seconds"] for result in report["results"])


def test_only_the_client_needs_options():
    with server("--json") as (process, name):
        host, port = name.split(":")
        report = weir_json("perf", "ib_write_bw", host, "-p", port, "--transport", "TCP", "-s", "4 KiB", "-F")
        assert document(finish(process))["ok"]
    assert report["transport"] == "tcp"
    assert (report["results"][0]["bytes"], report["results"][0]["iterations"]) == (4096, 5000)


def test_a_client_that_is_done_first_does_not_fail_its_server():
    for _ in range(8):
        with server() as (process, name):
            weir("perf", "send-bw", name, "-n", 5)
            finish(process)


def test_units_are_perftests():
    for flags, unit, per_byte in [([], "MiB/s", 2**-20), (["--report_gbits"], "Gb/s", 8e-9)]:
        *_, header, row = weir("perf", "send-bw", "--local", "-n", 100, *flags).stdout.splitlines()
        size, _, bandwidth, millions = map(float, row.split())
        assert unit in header
        assert size == 65536
        assert bandwidth == pytest.approx(millions * 1e6 * size * per_byte, rel=0.02)


@pytest.mark.parametrize("mode", MODES)
def test_a_killed_server_still_gives_json(mode):
    with server() as (process, name), started("perf", mode, name, "-D", "1h", "--json") as client:
        wait_for_traffic(client.pid)
        process.kill()
        assert str(process.pid) in document(finish(client, 1))["error"]


@pytest.mark.parametrize("silent", ["client", "server"])
@pytest.mark.parametrize("mode", ["send-lat", "write-lat", "write-bw"])
def test_a_silent_peer_is_given_up(mode, silent):
    options = ["--timeout", "2s", "--transport", "tcp", "--json"]
    with server(*options) as (process, name), started("perf", mode, name, "-D", "1h", *options) as client:
        wait_for_traffic(client.pid)
        stopped, other = (client, process) if silent == "client" else (process, client)
        stopped.send_signal(signal.SIGSTOP)
        assert "has been silent for 2" in document(finish(other, 1))["error"]


def test_a_peer_that_is_only_written_to_is_not_silent():
    report = weir_json("perf", "write-lat", "--local", "-D", 3, "--timeout", 2)
    assert report["results"][0]["seconds"] > 2.9


@pytest.mark.parametrize("mode", ["atomic-lat", "atomic-bw"])
def test_compare_and_swap_fetches_what_it_should(mode):
    check_every_size(mode, "tcp", "-A", "CMP_AND_SWAP", "--verify", "-t", 3)


def test_a_result_names_its_interface_version_and_time():
    before = datetime.now(UTC).replace(microsecond=0)
    report = weir_json("perf", "send-lat", "--local", "--transport", "tcp", "-n", 3)
    assert before <= datetime.fromisoformat(report["time"]) <= datetime.now(UTC)
    assert weir("--version").stdout == f"weir {report['version']}\n"
    mtu = int(Path("/sys/class/net/lo/mtu").read_text())
    assert report["client_ports"] == [{"device": "lo", "address": "127.0.0.1", "mtu": mtu}]
    assert report["server_ports"] == report["client_ports"]


def test_an_interrupt_keeps_the_results_so_far():
    with started("perf", "send-lat", "--local", "-s", "8,64M", "-n", 5000, "--warmup", 0, "--json") as client:
        wait_for_traffic(client.pid, 5012)
        client.send_signal(signal.SIGINT)
        report = document(finish(client, 1))
    assert report["error"] == "interrupted"
    assert [result["bytes"] for result in report["results"]] == [8]


def test_a_pause_in_a_timed_run_shows_in_the_maximum():
    timed = ["-D", 5, "--warmup", 0, "--json"]
    with server() as (process, name), started("perf", "send-lat", name, *timed) as client:
        wait_for_traffic(client.pid)
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        time.sleep(0.051)
        process.send_signal(signal.SIGCONT)
        (result,) = document(finish(client))["results"]
    assert result["seconds"] >= 4.99
    assert 2 * result["latency_ns"]["max"] >= 50e6  # send latency is half a round trip


@pytest.mark.parametrize("mode", MODES)
def test_verify_finds_one_flipped_byte(mode):
    size, offset = (8, 5) if mode.startswith("atomic") else (100003, 77777)
    arguments = ["perf", mode, "-s", size, "-n", 30, "-t", 4, "--warmup", 0, "--verify", "--json"]
    with server() as (process, name):
        report = document(weir(*arguments, name, status=1, **faults(flip=f"17 {offset} {size}")))
        finish(process, 1)
    (damage,) = report["results"][0]["corruption"]
    assert (damage["message"], damage["offset"], damage["wrong_bytes"]) == (17, offset, 1)
    assert damage["expected"] ^ damage["found"] == 0x10
    assert damage["seen_by"] == ("server" if mode.startswith(("send", "write")) else "client")
    assert "message 17 " in report["problems"][0]["problem"]
    assert f"offset {offset}," in report["problems"][0]["problem"]


@pytest.mark.parametrize("mode", ["send-lat", "read-bw"])
def test_a_hosts_name_stays_text(mode, tmp_path):
    picture = tmp_path / "plot.svg"
    with server(**faults(host=HOSTILE)) as (_, name):
        text = weir("perf", mode, name, "-s", "8:4k", "-n", 10, "--plot", picture).stdout
    assert_plain(text)
    assert HOSTILE_SHOWN in text
    elements = list(ElementTree.parse(picture).iter())
    assert any(HOSTILE_SHOWN in (element.text or "") for element in elements)
    assert not any(element.tag.endswith("script") for element in elements)
    lines = [element.get("points").split() for element in elements if element.tag.endswith("polyline")]
    assert [len(line) for line in lines] == [10] * (4 if mode == "send-lat" else 1)


def test_progress_shows_on_a_terminal_only():
    arguments = ["perf", "send-lat", "--local", "-n", 10, "--json"]
    assert "%" not in weir(*arguments).stderr
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal, open(theirs, "wb"):
        document(weir(*arguments, stderr=theirs))
        assert b"% send-lat" in terminal.read(4096)


def test_an_absent_server_is_named():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        name = f"127.0.0.1:{held.getsockname()[1]}"
        assert name in weir_json("perf", "send-lat", name, "--wait", 0, status=1)["error"]


def test_the_servers_failure_reaches_the_client():
    with server("--set", "transports=pigeon") as (process, name):
        assert "pigeon" in weir_json("perf", "send-lat", name, status=1)["error"]
        finish(process, 1)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["send-latency"], 2, "send-lat, send-bw"),
        (["send-lat", "-s", "big"], 2, "'big' is not a size"),
        (["send-lat", "-n", "0"], 2, "out of range"),
        (["send-lat", "-n", "5", "-D", "5"], 2, "excludes"),
        (["send-lat", "--nonsense"], 2, "--nonsense"),
        ([], 1, "name what to measure"),
        (["send-lat", "-s", "5G"], 1, "4 GiB"),
        (["send-lat", "-b"], 1, "bandwidth modes"),
        (["atomic-lat", "-a"], 1, "8-byte"),
        (["send-lat", "--cpus", "1023,1023"], 1, "CPU 1023"),
        (["send-lat", "--transport", "pigeon"], 1, "pigeon"),
        (["send-lat", "--plot", "/nonexistent/plot.svg"], 1, "/nonexistent/plot.svg"),
    ],
)
def test_a_mistake_is_named_in_json(arguments, status, cause):
    assert cause in document(weir("perf", "--local", *arguments, "--json", status=status))["error"]

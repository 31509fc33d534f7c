"""weir under perftest's names, with perftest's command lines. The verbs model stands in for the adapter."""

import json
import re
import signal
from contextlib import contextmanager

import pytest
from weir_command import finish, model, server, started, weir

BANDWIDTH = "#bytes #iterations BW peak[MB/sec] BW average[MB/sec] MsgRate[Mpps]"
LATENCY = (
    "#bytes #iterations t_min[usec] t_max[usec] t_typical[usec] t_avg[usec] t_stdev[usec] "
    "99% percentile[usec] 99.9% percentile[usec]"
)


@pytest.fixture
def pair(tmp_path):
    """Starts a server and its client, on two hosts and with the same options."""
    if not model()["LD_PRELOAD"].exists():
        pytest.skip("the verbs model was not built: install libibverbs-dev")
    fabric = tmp_path / "fabric"
    fabric.write_bytes(b"")

    @contextmanager
    def start(link, *options, **adapter):
        def end(node, *more):
            folder = tmp_path / str(node)
            folder.mkdir()
            variables = model(fabric=fabric, node=node, **adapter)
            return started(*options, *more, link=link, cwd=folder, **variables)

        with end(0, "--bind", "127.0.0.1", "-p", 0) as listener:
            ports = filter(None, (re.search(r"on port (\d+)", line) for line in listener.stderr))
            with end(1, "-p", next(ports)[1], "127.0.0.1") as client:
                yield listener, client

    return start


def table(text):
    """The heading and the rows, which lie between two rules."""
    _, between, after = re.split(r"^-{87}\n", text, flags=re.MULTILINE)
    assert after == ""
    heading, *rows = between.splitlines()
    return " ".join(heading.split()), [[float(cell) for cell in row.split()] for row in rows]


@pytest.mark.parametrize("operation", ["send", "write", "read", "atomic"])
def test_bandwidth_has_perftests_columns_at_both_ends(pair, operation):
    with pair(f"ib_{operation}_bw", "-d", "model0", "-F", "-n", 50) as (listener, client):
        heading, rows = table(finish(client).stdout)
        assert table(finish(listener).stdout) == (heading, rows)
    ((size, iterations, _, average, millions),) = rows
    assert (heading, size, iterations) == (BANDWIDTH, 8 if operation == "atomic" else 65536, 50)
    assert average == pytest.approx(millions * 1e6 * size / 2**20, rel=0.06)


@pytest.mark.parametrize("operation", ["send", "write", "read", "atomic"])
def test_latency_has_perftests_columns(pair, operation):
    with pair(f"ib_{operation}_lat", "--iters=20") as (_, client):
        text = finish(client).stdout
    heading, ((_, iterations, least, most, typical, mean, _, p99, p999),) = table(text)
    assert (heading, iterations) == (LATENCY, 20)
    assert least <= typical <= p99 <= p999 <= most and least <= mean <= most
    assert " over verbs" in text


def test_a_usual_command_line(pair, tmp_path):
    line = "-d model0 -i 1 -x 0 -q 4 -R -c RC -m 1024 -I 0 --tclass=106 -u 18 -s 4096 -n 40 --report_gbits --out_json"
    with pair("ib_write_bw", *line.split()) as (_, client):
        result = finish(client)
    assert [line.split()[1] for line in result.stderr.splitlines()] == ["-q", "-R", "-I"]
    heading, (row,) = table(result.stdout)
    assert heading == BANDWIDTH.replace("MB", "Gb")
    saved = json.loads((tmp_path / "1/perftest_out.json").read_text())
    assert list(saved["results"]) == ["MsgSize", "n_iterations", "BW_peak", "BW_average", "MsgRate"]
    assert list(saved["results"].values()) == pytest.approx(row, abs=0.005)
    (near,), (far,) = (saved["test_info"][end] for end in ("client_ports", "server_ports"))
    assert (near["device"], near["port"], near["gid_index"], near["mtu"]) == ("model0", 1, 0, 1024)
    assert near["gid"] != far["gid"]
    assert f"server: model0 port 1, GID index 0, {far['gid']}, MTU 1024" in result.stdout


def test_long_options_may_be_cut_short(pair):
    with pair("ib_write_bw", "--it=7", "--si", 512, "--bi", "--report_g", "--com") as (_, client):
        text = finish(client).stdout
    heading, (row,) = table(text)
    assert (heading, row[:2]) == (BANDWIDTH.replace("MB", "Gb"), [512, 7])
    assert "both ways" in text
    assert weir("--ver", link="ib_send_bw").stdout == weir("--version").stdout
    assert "--dur" in weir("perf", "send-bw", "--local", "--dur=1", status=2).stderr


def test_it_runs_until_interrupted(pair):
    with pair("ib_send_bw", "--run_infinitely", "-D", "20ms", "--output", "bandwidth") as (_, client):
        assert all(float(client.stdout.readline()) > 0 for _ in range(3))
        client.send_signal(signal.SIGINT)
        assert "interrupted" in finish(client, 1).stderr


def test_a_floor_ends_even_an_endless_run(pair):
    with pair("ib_read_bw", "--run_infinitely", "-D", "1ms", "-w", "1e12") as (_, client):
        assert "below the floor of 1e+12" in finish(client, 1).stdout


@pytest.mark.parametrize("has_xrc", [1, 0])
def test_xrc_means_xrc(pair, has_xrc):
    with pair("ib_send_lat", "-c", "XRC", "-n", 5, xrc=has_xrc) as (_, client):
        assert ("has no XRC" in finish(client, 1 - has_xrc).stderr) == (not has_xrc)


@pytest.mark.parametrize("adapters", [1, 2])
def test_dual_port_means_two_rails(pair, adapters):
    with pair("ib_write_bw", "-O", "-n", 5, "-D", "1ms", adapters=adapters) as (_, client):
        result = finish(client, 2 - adapters)
    assert "needs two rails" in result.stderr if adapters == 1 else "; model1 port 1" in result.stdout


def test_a_server_holds_its_client_to_what_it_was_asked():
    for options, words in [
        (["-w", "1e12"], "below the floor"),
        (["--output", "latency"], "does not measure"),
    ]:
        with server(*options) as (process, name), started("perf", "send-bw", name, "-n", 5):
            result = finish(process, 1)
        assert words in result.stdout + result.stderr


def test_there_is_no_falling_back_from_the_adapter():
    assert "no RDMA device" in weir("--local", link="ib_write_bw", status=1).stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-c", "UD"], "not one of RC, XRC"),
        (["--use_cuda=0"], "--use_cuda cannot apply: weir perf measures buffers"),
        (["--pkey_index", 1], "VERBS_PKEY"),
        (["--tclass", 256], "0 to 255"),
        (["--du=5"], "--du is ambiguous: it may be --duration or --dualport"),
        (["--rate_l=5"], "--rate_limit cannot apply"),
    ],
)
def test_a_flag_that_asks_for_another_measurement_is_refused(options, cause):
    assert cause in weir("--local", *options, link="ib_send_bw", status=2).stderr

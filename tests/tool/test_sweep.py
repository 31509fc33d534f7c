"""weir sweep. Only a route that faults.c slows or cuts can reach the thresholds used here."""

import json
import socket
from contextlib import ExitStack, contextmanager
from html.parser import HTMLParser

import pytest
from weir_command import (
    HOSTILE,
    HOSTILE_SHOWN,
    assert_plain,
    document,
    faults,
    finish,
    started,
    wait_for_traffic,
    weir,
    weir_json,
)

BRIEF = ["-D", "20ms", "-n", 3, "-s", "4k"]
NOTHING_IS_SLOW = ["--threshold", 1e12]
LAUNCHERS = {
    "open-mpi": ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    "hydra": ("PMI_RANK", "PMI_SIZE"),
    "slurm": ("SLURM_PROCID", "SLURM_NTASKS"),
}


def free_name():
    """Not on 127.0.0.1, where a rank's own listener could take the port first."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.2", 0))
        return f"127.0.0.2:{probe.getsockname()[1]}"


@contextmanager
def job(hosts, *arguments, launcher="slurm", absent=(), own=None, **harm):
    """Starts a rank for each host as a launcher would, with rank 0 last. Gives them by rank.

    `own` gives a rank's further variables, with a library of its own to preload."""
    name = free_name()
    with ExitStack() as stack:
        ranks = {}
        for rank in reversed(range(len(hosts))):
            if rank in absent:
                continue
            variables = dict(zip(LAUNCHERS[launcher], (rank, len(hosts)), strict=True))
            variables |= faults(host=hosts[rank], **harm)
            if own:
                more = own(rank)
                variables |= more | {"LD_PRELOAD": f"{variables['LD_PRELOAD']}:{more['LD_PRELOAD']}"}
            ranks[rank] = stack.enter_context(started("sweep", "--meet", name, *arguments, **variables))
        yield ranks


def routes(items):
    return sorted((item["from"], item["to"]) for item in items)


def all_routes(size):
    return [(one, other) for one in range(size) for other in range(size) if one != other]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def slow_cells(self):
        return [
            attrs["title"] for tag, attrs in self.elements if tag == "td" and attrs.get("class") == "slow"
        ]


def test_one_slowed_pair_among_eight_is_singled_out(tmp_path):
    page = tmp_path / "map.html"
    arguments = ["--local", 8, *BRIEF, "--threshold", 15, "--html", page]
    report = weir_json("sweep", *arguments, status=1, **faults(slow="2 5"))
    assert routes(report["results"]) == all_routes(8)
    assert routes(result for result in report["results"] if result["slow"]) == [(2, 5), (5, 2)]
    assert routes(report["slow_pairs"]) in ([(2, 5)], [(5, 2)])
    assert report["suspects"] == []
    cells = Page(page).slow_cells()
    assert cells
    assert all("rank 2 " in cell and "rank 5 " in cell for cell in cells)


def test_the_shared_host_is_named_and_its_name_stays_text(tmp_path):
    page = tmp_path / "map.html"
    hosts = ["a", "b", HOSTILE, "d", "e"]
    with job(hosts, *BRIEF, "--html", page, *NOTHING_IS_SLOW, cut="2 -1") as ranks:
        text = finish(ranks[0], 1).stdout
        assert [finish(ranks[rank]).stdout for rank in range(1, 5)] == [""] * 4
    assert_plain(text)
    assert f"host {HOSTILE_SHOWN} is in 4 slow pairs" in text
    assert text.count("failed*") == 8
    parsed = Page(page)
    assert f"host {HOSTILE_SHOWN} is in 4" in parsed.text
    assert all(HOSTILE_SHOWN in cell for cell in parsed.slow_cells())
    assert not any(tag == "script" or {"src", "href"} & set(attrs) for tag, attrs in parsed.elements)


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_each_launchers_variables(launcher):
    with job(["a", "b", HOSTILE], *BRIEF, *NOTHING_IS_SLOW, "--json", launcher=launcher) as ranks:
        report = document(finish(ranks[0]))
        assert finish(ranks[1]).stdout == ""
    assert report["hosts"] == ["a", "b", HOSTILE.replace("\udcff", "\ufffd")]
    assert routes(report["results"]) == all_routes(3)


@pytest.mark.parametrize("transport", ["shmem", "tcp"])
@pytest.mark.parametrize(
    ("pattern", "expected"), [("incast", [(0, 2), (1, 2), (3, 2)]), ("All-To-All", all_routes(4))]
)
def test_floods(pattern, expected, transport):
    arguments = [pattern, "--local", 4, "--root", 2, "-D", 0.1, "--transport", transport, *NOTHING_IS_SLOW]
    report = weir_json("sweep", *arguments)
    assert routes(report["results"]) == expected
    assert all(result["transport"] == transport for result in report["results"])
    rates = [result["bytes_per_second"] for result in report["results"]]
    assert min(rates) > 0
    assert report["total_bytes_per_second"] == pytest.approx(sum(rates))


def test_a_floor_finds_a_job_that_is_slow_everywhere():
    arguments = ["sweep", "--local", 3, *BRIEF, *NOTHING_IS_SLOW]
    report = weir_json(*arguments, "--floor", "1e6GiB/s", status=1)
    assert "slow everywhere" in report["problems"][0]["problem"]
    assert "below the floor" in report["problems"][1]["problem"]
    assert len(report["slow_pairs"]) == 3
    assert report["suspects"] == []
    assert "give --floor" not in weir(*arguments, "--floor", 1).stdout
    assert "give --floor" in weir(*arguments).stdout


def test_a_rank_that_never_comes_is_named():
    with job(["a", "b", "c"], "--timeout", 0.3, "--json", absent=[1, 2]) as ranks:
        assert "never came: 1, 2;" in document(finish(ranks[0], 1))["error"]


@pytest.mark.parametrize("pattern", ["pairs", "all-to-all"])
def test_a_killed_rank_is_named(pattern):
    with job(["a", "b"], pattern, "-D", "1h", "--json") as ranks:
        wait_for_traffic(ranks[1].pid)
        ranks[1].kill()
        assert "rank 1 on b left the sweep" in document(finish(ranks[0], 1))["error"]


def test_mistakes_are_named():
    assert "--local" in weir("sweep", status=1).stderr
    assert "--meet" in weir("sweep", status=1, PMI_RANK=0, PMI_SIZE=2).stderr
    assert "1024" in weir("sweep", "--meet", free_name(), status=1, PMI_RANK=0, PMI_SIZE=9999).stderr
    assert "--root" in weir("sweep", "incast", "--local", 2, "--root", 2, status=1).stderr


def earlier_run(folder, hosts, **figures):
    """A baseline with only the fields that release 1.0 wrote."""
    result = {"slow": False, "transport": "shmem", "bytes_per_second": 1e-3, "latency_ns": 1e15} | figures
    results = [{"from": one, "to": other} | result for one, other in all_routes(len(hosts))]
    run = {"schema": 1, "command": "sweep", "pattern": "pairs", "bytes": 4096, "hosts": list(hosts)}
    (folder / "earlier.json").write_text(json.dumps(run | {"results": results}))
    return folder / "earlier.json"


def against(baseline, hosts, *more, status):
    with job(hosts, *BRIEF, *NOTHING_IS_SLOW, "--json", "--baseline", baseline, *more) as ranks:
        return document(finish(ranks[0], status))


def test_a_run_serves_as_the_next_ones_baseline(tmp_path):
    arguments = ["--local", 2, *BRIEF, *NOTHING_IS_SLOW]
    (tmp_path / "first.json").write_text(weir("sweep", "--json", *arguments).stdout)
    report = weir_json("sweep", *arguments, "--baseline", tmp_path / "first.json")
    assert report["baseline"] == {"compared": 2, "missing_hosts": []}
    other = weir_json("sweep", *arguments, "-s", "8k", "--baseline", tmp_path / "first.json", status=1)
    assert "weir sweep pairs -s 4096" in other["error"]


def test_a_baseline_that_compares_nothing_is_no_success(tmp_path):
    report = against(earlier_run(tmp_path, "ab"), "cd", status=1)
    assert report["problems"][0]["problem"] == "no pair could be compared with the baseline"
    assert "is empty" in weir("sweep", "--local", 2, "--baseline", "", status=2).stderr


def test_a_host_that_the_baseline_had_is_missed(tmp_path):
    report = against(earlier_run(tmp_path, "Abc"), "Ca", status=1)
    assert report["baseline"] == {"compared": 2, "missing_hosts": ["b"]}
    assert [each["problem"] for each in report["problems"]] == ["1 host of the baseline took no part: b"]


@pytest.mark.parametrize(
    ("figures", "words"),
    [
        ({"bytes_per_second": 1e30}, "times worse than the baseline's"),
        ({"latency_ns": 1e-20}, "times worse than the baseline)"),
        ({"transport": "verbs"}, "the baseline use verbs"),
    ],
)
def test_what_got_worse_since_the_baseline(tmp_path, figures, words):
    report = against(earlier_run(tmp_path, "ab", **figures), "ab", "--transport", "tcp", status=1)
    (problem,) = report["problems"]
    assert words in problem["problem"]
    assert [[port["device"] for port in rank] for rank in report["ports"]["tcp"]] == [["lo"], ["lo"]]


@pytest.mark.parametrize(
    "content", ["", "[]", '{"pattern": "pairs", "bytes": 1048576, "hosts": [], "results": [{}]}']
)
def test_a_baseline_that_is_none(tmp_path, content):
    (tmp_path / "bad.json").write_text(content)
    assert (
        "bad.json is no baseline"
        in weir("sweep", "--local", 2, "--baseline", tmp_path / "bad.json", status=1).stderr
    )

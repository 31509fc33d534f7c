"""weir stat, on processes that use weir without MPI."""

import ctypes
import json
import os
import re
import signal
from pathlib import Path

import pytest
from weir_command import document, eventually, faults, finish, server, started, weir, weir_json, workers_of


ANY_PEER = 2**64 - 1


def test_prometheus_format():
    with server() as (process, _):
        text = weir("stat", process.pid, "--prometheus").stdout
    family, series = None, set()
    assert re.findall(r"^# HELP (\w+) \w", text, re.MULTILINE) == re.findall(
        r"^# TYPE (\w+)", text, re.MULTILINE
    )
    for line in text.splitlines():
        if line.startswith("# HELP"):
            continue
        if declared := re.fullmatch(r"# TYPE (weir_\w+) (counter|gauge)", line):
            family = declared[1]
            continue
        sample = re.fullmatch(rf'({family}\{{process="weir"(,\w+="\w+")+\}}) [\d.e+-]+', line)
        assert sample, line
        assert sample[1] not in series
        series.add(sample[1])
    assert "# TYPE weir_tcp_bytes_sent_total counter" in text
    assert "# TYPE weir_tcp_writes_total counter" in text
    assert "# TYPE weir_peers_known gauge" in text
    assert re.search(r'weir_budget_limit\{.*budget="unexpected"\} 8388608\n', text)


def test_prometheus_labels_outlast_a_restart_and_a_stop():
    def series(status, stop):
        with server() as (process, _):
            if stop:
                process.send_signal(signal.SIGSTOP)
                os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOWAIT)
            lines = weir("stat", process.pid, "--prometheus", status=status).stdout.splitlines()
        return dict(line.split() for line in lines if not line.startswith("#"))

    first, second, stopped = series(0, False), series(0, False), series(1, True)
    assert first.keys() == second.keys()
    up = 'weir_up{process="weir",copy="0"}'
    assert (first[up], stopped[up]) == ("1", "0")


@pytest.mark.parametrize(
    "text", ["", "{", "[1]", '{"command": "plan"}', '{"command": "stat", "processes": [1]}']
)
def test_only_reports_are_merged(tmp_path, text):
    (tmp_path / "host.json").write_text(text)
    assert "host.json is no report" in weir_json("stat", "--merge", tmp_path / "host.json", status=1)["error"]


def test_stat_of_a_process_without_weir():
    with server() as (process, _):
        report = weir_json("stat", os.getpid(), process.pid, status=1)
    assert str(os.getpid()) in report["error"]
    assert [each["pid"] for each in report["processes"]] == [process.pid]


class WorkerOptions(ctypes.Structure):
    _fields_ = [("size", ctypes.c_size_t), ("flags", ctypes.c_uint64), ("listen", ctypes.c_char_p)]


class Library:
    """libweir in this process."""

    def __init__(self):
        self.library = ctypes.CDLL(next(Path(os.environ["WEIRTEST_PREFIX"]).glob("lib*/**/libweir.so")))
        self.context = self.made(ctypes.c_void_p, "context_open", None)
        self.workers = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            self.library.weir_worker_close(worker, 0)
        self.call("context_close", self.context)

    def call(self, name, *arguments):
        assert getattr(self.library, f"weir_{name}")(*arguments) == 0

    def made(self, kind, name, *arguments):
        result = kind()
        self.call(name, *arguments, ctypes.byref(result))
        return result

    def worker(self, listen=None):
        options = WorkerOptions(size=ctypes.sizeof(WorkerOptions), listen=listen)
        self.workers.append(self.made(ctypes.c_void_p, "worker_open", self.context, ctypes.byref(options)))
        return self.workers[-1]

    def add(self, worker, other):
        address = self.made(ctypes.c_uint8 * 64, "worker_address", other)
        return self.made(ctypes.c_uint64, "peer_add", worker, address)

    def post(self, operation, worker, peer, tag):
        self.call(operation, worker, peer, ctypes.c_uint64(tag), None, ctypes.c_size_t(0), None, None)

    def await_message(self):
        """Until a worker here holds one that no receive has matched."""
        eventually(lambda: any(worker["unexpected"] for worker in workers_of(os.getpid())))


def test_a_deadlock_is_found_through_a_peer_added_by_name():
    with Library() as library:
        listener, caller = library.worker(listen=b"127.0.0.1:0"), library.worker()
        name = f"127.0.0.1:{library.made(ctypes.c_uint16, 'worker_port', listener).value}"
        named = library.made(ctypes.c_uint64, "peer_add_by_name", caller, name.encode())
        added = library.add(listener, caller)
        library.post("send", caller, named, 1)
        library.post("receive", caller, named, 2)
        library.post("receive", listener, added, 2)
        library.await_message()
        report = weir_json("stat", os.getpid(), status=1)
        weir("stat", os.getpid(), "--prometheus")  # a collector must not lose its figures to a deadlock
    cycle = report["cycle"]
    assert report["deadlock"]
    assert re.match(
        rf"pid {os.getpid()} on \S+ waits for pid {os.getpid()}", report["problems"][0]["problem"]
    )
    assert len(cycle) == 2
    assert any(step["wait"]["peer"].startswith(f"{name}, worker ") for step in cycle)


def test_standing_receives_do_not_hide_a_deadlock():
    with Library() as library:
        one, other = library.worker(), library.worker()
        for _ in range(150):
            library.post("receive", one, ctypes.c_uint64(ANY_PEER), 1)
        library.post("receive", one, library.add(one, other), 2)
        library.post("receive", other, library.add(other, one), 2)
        report = weir_json("stat", os.getpid(), os.getpid(), status=1)
    assert report["deadlock"]
    assert len(report["processes"]) == 1


def test_waits_for_another_peer_do_not_hide_a_deadlock():
    with Library() as library:
        one, other, idle = library.worker(), library.worker(), library.worker()
        to_idle, to_other = library.add(one, idle), library.add(one, other)
        for _ in range(150):
            library.post("receive", one, to_idle, 1)
        weir("stat", os.getpid())  # waits are left out, but no peer is
        for tag in (2, 3):
            library.post("receive", one, to_other, tag)
        library.post("receive", other, library.add(other, one), 2)
        report = weir_json("stat", os.getpid(), status=1)
        assert "that is a deadlock" in weir("stat", os.getpid(), status=1).stdout
    assert report["deadlock"]
    (worker,) = [each for each in report["processes"][0]["workers"] if each["waits_omitted"]]
    assert (worker["waits_omitted"], worker["other_peers_omitted"]) == (52, 0)
    assert [wait["tag"] for wait in worker["other_peers"]] == [2]


def saved_rank(rank, awaits, **facts):
    """As a report of another host has it."""
    wait = {"operation": "receive", "peer": f"worker {awaits}", "tag": 0, "seconds": 1}
    worker = {"incarnation": str(rank), "waits": [] if awaits is None else [wait], "unexpected": []}
    return {"pid": rank + 1, "name": "app", "host": "node", "rank": rank, "workers": [worker]} | facts


def merge(folder, *reports, status):
    (folder / "all.json").write_text("".join(json.dumps({"command": "stat"} | each) for each in reports))
    return weir_json("stat", "--merge", folder / "all.json", status=status)


def test_a_long_pipeline_has_its_culprit(tmp_path):
    ranks = [saved_rank(rank, rank + 1) for rank in range(20000)] + [saved_rank(20000, None)]
    (culprit,) = merge(tmp_path, {"processes": ranks}, status=0)["awaited"]
    assert (culprit["rank"], culprit["waiters"]) == (20000, 20000)


def test_a_circle_that_was_seen_only_once_is_not_called_sound(tmp_path):
    report = merge(tmp_path, {"processes": [saved_rank(0, 1)]}, {"processes": [saved_rank(1, 0)]}, status=1)
    assert "whether messages move" in report["problems"][0]["problem"]
    assert len(report["cycle"]) == 2


@pytest.mark.parametrize("cut", [{"waits_omitted": 1}, {"other_peers": [], "other_peers_omitted": 1}])
def test_a_report_that_is_cut_short_is_not_called_sound(tmp_path, cut):
    ranks = [saved_rank(0, 1), saved_rank(1, None)]
    ranks[0]["workers"][0] |= cut
    (problem,) = merge(tmp_path, {"processes": ranks}, status=1)["problems"]
    assert re.search(r"cannot be ruled out.*rank 0", problem["problem"])
    ranks[0]["workers"][0]["still"] = False
    merge(tmp_path, {"processes": ranks}, status=0)


def test_a_culprit_is_found_among_the_other_peers(tmp_path):
    ranks = [saved_rank(0, 1), saved_rank(1, None), saved_rank(2, None)]
    ranks[0]["workers"][0]["other_peers"] = saved_rank(0, 2)["workers"][0]["waits"]
    assert [each["rank"] for each in merge(tmp_path, {"processes": ranks}, status=0)["awaited"]] == [1, 2]


def test_what_went_unseen_on_a_host_is_told(tmp_path):
    ranks = {"processes": [saved_rank(0, 1), saved_rank(1, None, workers_silent=1)]}
    report = merge(tmp_path, ranks, ranks, {"error": "no process of yours"}, status=1)
    assert all(
        words in report["error"]
        for words in ["says: no process of yours", "rank 1 (pid 2 on node) has a worker"]
    )
    assert [each["state"] for each in report["awaited"]] == ["has a worker that does not answer"]
    assert len(report["processes"]) == 2


def test_a_circle_in_which_messages_move_is_no_deadlock():
    with Library() as library:
        one, other = library.worker(), library.worker()
        to_other = library.add(one, other)
        library.post("receive", one, to_other, 2)
        library.post("receive", other, library.add(other, one), 2)
        with started("stat", "--json", os.getpid(), **faults(stop=1)) as process:
            os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            library.post("send", one, to_other, 1)
            library.await_message()
            process.send_signal(signal.SIGCONT)
            report = document(finish(process))
    assert len(report["cycle"]) == 2
    assert not report["deadlock"]


def test_cold_peers_are_listed(monkeypatch):
    monkeypatch.setenv("WEIR_MAX_CONNECTIONS", "0")
    monkeypatch.setenv("WEIR_TRANSPORTS", "shmem")
    with Library() as library:
        hub = library.worker()
        for _ in range(7):
            library.post("send", hub, library.add(hub, library.worker()), 1)

        def counts():
            workers = weir_json("stat", os.getpid())["processes"][0]["workers"]
            return sorted(len(worker["cold_peers"]) for worker in workers)

        eventually(lambda: counts() == [1] * 7 + [7])
        text = weir("stat", os.getpid()).stdout
    assert len(re.findall(r"^  worker .* shmem +\d+$", text, re.MULTILINE)) == 7 + 5
    assert re.findall(r"and (\d+) more", text) == ["2"]


def test_each_rail_is_counted():
    with server("--interface", "lo") as (process, _):
        eventually(lambda: workers_of(process.pid))
        assert re.search(r"rail +links.*\n +lo +0", weir("stat", process.pid).stdout)
        assert re.search(
            r'weir_rail_breaks_total\{.*rail="lo"\} 0', weir("stat", process.pid, "--prometheus").stdout
        )

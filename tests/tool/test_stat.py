"""weir stat, on processes that use weir without MPI."""

import ctypes
import os
import re
from pathlib import Path

from weir_command import eventually, server, weir, weir_json


def test_prometheus_format():
    with server() as (process, _):
        text = weir("stat", process.pid, "--prometheus").stdout
    family, series = None, set()
    for line in text.splitlines():
        if declared := re.fullmatch(r"# TYPE (weir_\w+) (counter|gauge)", line):
            family = declared[1]
            continue
        sample = re.fullmatch(rf'({family}\{{pid="{process.pid}"(,\w+="\w+")+\}}) [\d.e+-]+', line)
        assert sample, line
        assert sample[1] not in series
        series.add(sample[1])
    assert "# TYPE weir_tcp_bytes_sent_total counter" in text
    assert re.search(r'weir_budget_limit\{.*budget="unexpected"\} 8388608\n', text)


def test_stat_of_a_process_without_weir():
    with server() as (process, _):
        report = weir_json("stat", os.getpid(), process.pid, status=1)
    assert str(os.getpid()) in report["error"]
    assert [each["pid"] for each in report["processes"]] == [process.pid]


class WorkerOptions(ctypes.Structure):
    _fields_ = [("size", ctypes.c_size_t), ("flags", ctypes.c_uint64), ("listen", ctypes.c_char_p)]


def test_a_deadlock_is_found_through_a_peer_added_by_name():
    library = ctypes.CDLL(next(Path(os.environ["WEIRTEST_PREFIX"]).glob("lib*/**/libweir.so")))

    def call(name, *arguments):
        assert getattr(library, f"weir_{name}")(*arguments) == 0

    def made(kind, name, *arguments):
        result = kind()
        call(name, *arguments, ctypes.byref(result))
        return result

    context = made(ctypes.c_void_p, "context_open", None)
    options = WorkerOptions(size=ctypes.sizeof(WorkerOptions), listen=b"127.0.0.1:0")
    listener = made(ctypes.c_void_p, "worker_open", context, ctypes.byref(options))
    caller = made(ctypes.c_void_p, "worker_open", context, None)
    try:
        name = f"127.0.0.1:{made(ctypes.c_uint16, 'worker_port', listener).value}"
        named = made(ctypes.c_uint64, "peer_add_by_name", caller, name.encode())
        added = made(
            ctypes.c_uint64, "peer_add", listener, made(ctypes.c_uint8 * 64, "worker_address", caller)
        )
        sent, awaited, nothing = ctypes.c_uint64(1), ctypes.c_uint64(2), ctypes.c_size_t(0)
        call("send", caller, named, sent, None, nothing, None, None)
        call("receive", caller, named, awaited, None, nothing, None, None)
        call("receive", listener, added, awaited, None, nothing, None, None)
        cycle = eventually(lambda: weir_json("stat", os.getpid())["cycle"])
    finally:
        for worker in (caller, listener):
            library.weir_worker_close(worker, 0)
        call("context_close", context)
    assert len(cycle) == 2
    assert any(step["wait"]["peer"].startswith(f"{name}, worker ") for step in cycle)

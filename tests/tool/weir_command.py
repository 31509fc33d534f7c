"""Runs the installed weir command, on loopback only."""

import json
import os
import re
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

PATIENCE = int(os.environ.get("WEIRTEST_PATIENCE", "180"))
# Markup, quotes, a terminal command, DOT escapes, a line end and a byte that is not UTF-8.
HOSTILE = "<script>x</script>&amp;\"'\x1b[2J\\N\n\udcff"
HOSTILE_SHOWN = "<script>x</script>&amp;\"'\\x1b[2J\\N\\x0a\\xff"


def program():
    return Path(os.environ["WEIRTEST_PREFIX"]) / "bin/weir"


def environment(**variables):
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("WEIR_", "FI_", "OMPI_", "PMI_", "SLURM_"))
    }
    return inherited | {"WEIR_TCP_INTERFACE": "lo"} | {name: str(value) for name, value in variables.items()}


def preloading(library):
    """A sanitised build's runtime need not come first, so long as it is told so."""
    options = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return {"LD_PRELOAD": library, "ASAN_OPTIONS": options}


def faults(**which):
    """The variables that make faults.c do its harm."""
    library = Path(os.environ["WEIRTEST_BUILD"]) / "tests/tool/libtool-faults.so"
    return preloading(library) | {f"FAULT_{name.upper()}": value for name, value in which.items()}


def model(**settings):
    """The variables that give a process the verbs model as its adapter."""
    library = Path(os.environ["WEIRTEST_BUILD"]) / "tests/verbs-model/libverbs-model.so"
    settings = {"memlock": "unlimited"} | settings
    return preloading(library) | {f"VERBS_MODEL_{name.upper()}": value for name, value in settings.items()}


@contextmanager
def started(*arguments, cwd=None, stderr=subprocess.PIPE, link=None, **variables):
    """`link` is one of perftest's names, by which to call it."""
    called = program().parents[1] / "libexec/weir/perftest" / link if link else program()
    with subprocess.Popen(
        [called, *map(str, arguments)], env=environment(**variables), cwd=cwd, text=True,
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=stderr, start_new_session=True,
    ) as process:  # fmt: skip
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def finish(process, status=0):
    out, err = process.communicate(timeout=PATIENCE)
    assert process.returncode == status, f"{out}\n{err}"
    return subprocess.CompletedProcess(process.args, status, out, err)


def weir(*arguments, status=0, **variables):
    with started(*arguments, **variables) as process:
        return finish(process, status)


def document(result):
    """Parses strictly, and checks what every subcommand's JSON has."""

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    parsed = json.loads(result.stdout, parse_constant=refuse)
    assert parsed["schema"] == 1
    assert parsed["ok"] == (result.returncode == 0)
    assert parsed["ok"] == ("error" not in parsed and not parsed["problems"])
    assert all(problem["problem"] and problem["fix"] for problem in parsed["problems"])
    return parsed


def weir_json(subcommand, *arguments, **variables):
    return document(weir(subcommand, "--json", *arguments, **variables))


@contextmanager
def server(*arguments, **variables):
    """A perf server, and the name at which it listens."""
    with started("perf", "--bind", "127.0.0.1", "-p", 0, *arguments, **variables) as process:
        greeting = process.stderr.readline()
        port = re.search(r"on port (\d+)", greeting)
        assert port, greeting
        yield process, f"127.0.0.1:{port[1]}"


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def workers_of(pid):
    """Nothing until the process has opened one."""
    with started("stat", "--json", pid) as process:
        processes = json.loads(process.communicate(timeout=PATIENCE)[0])["processes"]
    return processes[0]["workers"] if processes else []


def wait_for_traffic(pid, messages=100):
    def total():
        counters = [item for worker in workers_of(pid) for item in worker["counters"].items()]
        return sum(value for name, value in counters if name.endswith((".messages_sent", ".rma_operations")))

    eventually(lambda: total() >= messages)


def assert_plain(text):
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", text)

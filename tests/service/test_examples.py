"""The programs in docs/examples/, built against the installed library and run as a reader would."""

import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "docs" / "examples"
PATIENCE = 120


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    prefix = Path(os.environ["WEIRTEST_PREFIX"])
    libraries = next(prefix.rglob("libweir.so")).parent
    folder = tmp_path_factory.mktemp("examples")
    sources = [EXAMPLES / f"{name}.c" for name in ("hello", "blocks", "store", "stream")]
    for source in (*sources, Path(__file__).with_name("store_client.c")):
        flags = ["-Wall", "-Wextra", "-Werror", f"-I{prefix}/include", f"-L{libraries}"]
        link = ["-lweir", f"-Wl,-rpath,{libraries}"]
        subprocess.run(["cc", *flags, "-O1", source, "-o", folder / source.stem, *link], check=True)
    return folder


@pytest.fixture(params=["shmem", "tcp", "verbs"])
def start(request, programs, tmp_path):
    """Starts an example."""
    environment = dict(os.environ, WEIR_TCP_INTERFACE="lo", WEIR_TRANSPORTS=request.param)
    if request.param == "verbs":
        model = Path(os.environ["WEIRTEST_BUILD"]) / "tests/verbs-model/libverbs-model.so"
        if not model.exists():
            pytest.skip("built without verbs")
        (tmp_path / "fabric").touch()
        environment.update(LD_PRELOAD=str(model.resolve()), VERBS_MODEL_FABRIC=str(tmp_path / "fabric"))
    started = []

    def run(name, *arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **settings):
        command = [programs / name, *map(str, arguments)]
        pipes = {"stdin": stdin, "stdout": stdout, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, env=environment | settings, bufsize=0, **pipes))
        return started[-1]

    run.transport = request.param
    yield run
    for process in started:
        process.kill()
        process.wait()


def announced_name(stream):
    for line in stream:
        if port := re.match(rb"listening on port (\d+)", line):
            return f"127.0.0.1:{port[1].decode()}"
    raise AssertionError("the server ended without listening")


def finish(process, given=None, status=0):
    output, errors = process.communicate(given, timeout=PATIENCE)
    assert process.returncode == status, errors
    return output, errors.decode()


def counter(errors, name):
    return int(re.search(rf" {re.escape(name)}=(\d+)", errors)[1])


def test_hello_is_short():
    assert len((EXAMPLES / "hello.c").read_text().splitlines()) < 50


def test_hello(start):
    server = start("hello")
    name = announced_name(server.stdout)
    output, errors = finish(start("hello", name, WEIR_STATS="yes"))
    assert output == b"hello, client\n"
    assert counter(errors, f"{start.transport}.messages_sent") == 1
    assert finish(server)[0] == b"hello, server\n"
    assert name in finish(start("hello", name), status=1)[1]


def test_blocks(start, tmp_path):
    share = 3_000_001
    contents = random.Random(5).randbytes(4 * share)
    disk = tmp_path / "disk"
    disk.write_bytes(bytes(len(contents)))
    server = start("blocks", "serve", "127.0.0.1:0", disk)
    name = announced_name(server.stderr)

    killed = start("blocks", "read", name, 0, len(contents))
    assert killed.stdout.read(1) == b"\0"
    killed.kill()
    writers = {offset: start("blocks", "write", name, offset) for offset in range(0, len(contents), share)}
    for offset, writer in writers.items():
        finish(writer, contents[offset : offset + share])

    output, errors = finish(start("blocks", "read", name, 7, len(contents) - 7, WEIR_STATS="yes"))
    assert output == contents[7:]
    assert counter(errors, f"{start.transport}.rma_bytes") == len(output)
    finish(start("blocks", "write", name, len(contents) - 1), b"past the end", status=1)

    server.terminate()
    assert finish(server)[1].count("arrived") == 7
    assert disk.read_bytes() == contents


def test_stream_holds_producers_back_and_loses_nothing(start, tmp_path):
    producers, lines, budget = 6, 2000, 1 << 16
    settings = {"WEIR_MAX_UNEXPECTED": str(budget), "WEIR_STATS": "yes"}
    consumer = start("stream", "consume", "127.0.0.1:0", producers, **settings)
    name = announced_name(consumer.stderr)
    running = []
    for producer in range(producers):
        source = tmp_path / f"lines{producer}"
        source.write_text("".join(f"{producer} {line} {'~' * 500}\n" for line in range(lines)))
        with source.open() as stdin:
            running.append(start("stream", "produce", name, stdin=stdin))

    # Nobody reads the consumer's output yet, so no producer can finish.
    with pytest.raises(subprocess.TimeoutExpired):
        running[0].wait(timeout=0.5)
    output, errors = finish(consumer)
    for process in running:
        finish(process)

    seen = [[] for _ in range(producers)]
    for line in output.splitlines():
        producer, number, _ = line.split()
        seen[int(producer)].append(int(number))
    assert seen == [list(range(lines))] * producers
    assert 0 < counter(errors, "unexpected.peak") <= budget


def test_store(start):
    server = start("store", "serve", "127.0.0.1:0", 3)
    name = announced_name(server.stderr)
    values = {f"of {length}": random.Random(length).randbytes(length) for length in (0, 64, 65, 4 << 20)}
    for key, value in values.items():
        finish(start("store", "set", name, key), value)
    for key, value in values.items():
        assert finish(start("store", "get", name, key))[0] == value
    assert "no such name" in finish(start("store", "get", name, "absent"), status=1)[1]
    assert "at most" in finish(start("store", "set", name, "long"), bytes(5 << 20), status=2)[1]
    server.terminate()
    finish(server)


def descriptors(process):
    return len(os.listdir(f"/proc/{process.pid}/fd"))


def resident_mib(process):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) // 1024


def await_true(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def kill(process):
    assert process.poll() is None, process.stderr.read()
    process.kill()
    process.communicate()


def test_store_outlasts_clients_that_die_stop_and_flood(start, tmp_path):
    """WEIRTEST_STORE_SECONDS makes it a soak."""
    server = start("store", "serve", "127.0.0.1:0", 2, WEIR_LOG="error")
    name = announced_name(server.stderr)
    dots = tmp_path / "dots"
    with dots.open("w") as output:
        steady = start("store_client", "check", name, "steady", 1 << 40, stdout=output)

    def serve_steady(rounds):
        goal = dots.stat().st_size + rounds
        await_true(lambda: steady.poll() is not None or dots.stat().st_size >= goal)
        assert steady.poll() is None, steady.stderr.read()

    def misbehave():
        floods = [start("store_client", "flood", name, tag, WEIR_LOG="error") for tag in (1, 1, 99, 99)]
        killed, stopped = (start("store_client", "check", name, key, 60) for key in ("killed", "stopped"))
        assert stopped.stdout.read(1) == b"."
        stopped.send_signal(signal.SIGSTOP)
        assert killed.stdout.read(1) == b"."
        killed.kill()
        killed.communicate()
        serve_steady(30)
        stopped.send_signal(signal.SIGCONT)
        finish(stopped)
        for flood in floods:
            kill(flood)

    serve_steady(1)
    quiet_descriptors = descriptors(server)
    quiet_mib = resident_mib(server)
    end = time.monotonic() + float(os.environ.get("WEIRTEST_STORE_SECONDS", "1"))
    samples = []
    while time.monotonic() < end:
        misbehave()
        samples.append((resident_mib(server), descriptors(server)))
    print(f"{len(samples)} rounds; MiB and descriptors:", samples[:: len(samples) // 10 + 1])
    assert max(mib for mib, _ in samples) < quiet_mib + 64
    await_true(lambda: descriptors(server) <= quiet_descriptors)
    kill(steady)
    server.terminate()
    finish(server)

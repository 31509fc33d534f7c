"""The programs in docs/examples/, built against the installed library and run as a reader would."""

import os
import random
import re
import subprocess
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "docs" / "examples"
PATIENCE = 120


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    prefix = Path(os.environ["WEIRTEST_PREFIX"])
    libraries = next(prefix.rglob("libweir.so")).parent
    folder = tmp_path_factory.mktemp("examples")
    for name in ("hello", "blocks", "stream"):
        flags = ["-Wall", "-Wextra", "-Werror", f"-I{prefix}/include", f"-L{libraries}"]
        link = ["-lweir", f"-Wl,-rpath,{libraries}"]
        subprocess.run(["cc", *flags, EXAMPLES / f"{name}.c", "-o", folder / name, *link], check=True)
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

    def run(name, *arguments, stdin=subprocess.PIPE, **settings):
        command = [programs / name, *map(str, arguments)]
        pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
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

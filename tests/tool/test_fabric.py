"""weir fabric, on a subnet that ibsim simulates and OpenSM manages. Each test has a socket of its own."""

import json
import os
import shutil
import subprocess
import uuid
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

import pytest
from weir_command import PATIENCE, assert_plain, document, eventually, finish, preloading, started, weir

SIMULATOR = next(Path("/usr/lib").glob("*/umad2sim/libumad2sim.so"), None)
# ibsim's own syntax leaves no way to put a line end in a description, and takes a bare one as it stands.
HOSTILE = 'x"];a->b[ <i>&amp;\\N \x1b[2J \udcff\\'
HOSTILE_SHOWN = 'x"];a->b[ <i>&amp;\\N \\x1b[2J \\xff\\'


def topology(degraded="", description="node4"):
    """Two switches, two cables between them and two adapters on each. `degraded` describes node3's cable."""
    cables = [
        ("leaf1", 1, "node1", 1), ("leaf1", 2, "node2", 1), ("leaf2", 1, "node3", 1), ("leaf2", 2, "node4", 1),
        ("leaf1", 7, "leaf2", 7), ("leaf1", 8, "leaf2", 8),
    ]  # fmt: skip
    text = ""
    for node in ["node1", "node2", "node3", "node4", "leaf1", "leaf2"]:
        kind = "Hca 1" if node.startswith("node") else "Switch 8"
        text += f'{kind} "{node}" # {description if node == "node4" else node} lid 0\n'
        for cable in cables:
            grade = degraded if degraded and "node3" in cable else "4xEDR"
            for near, near_port, far, far_port in (cable, cable[2:] + cable[:2]):
                if near == node:
                    own = "lid 0 lmc 0 " if node.startswith("node") else ""
                    text += f'[{near_port}] "{far}"[{far_port}] # {own}"{far}" lid 0 {grade}\n'
        text += "\n"
    return text


class Subnet:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.socket = {"IBSIM_SOCKNAME": f"weir-{uuid.uuid4().hex}"}
        self.variables = self.socket | preloading(SIMULATOR) | {"cwd": folder}

    def spawn(self, command, variables, **streams):
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        process = subprocess.Popen(command, cwd=self.folder, env=environment, **streams)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def start(self, managed=True, **shape):
        (self.folder / "net").write_bytes(os.fsencode(topology(**shape)))
        self.log = self.folder / "ibsim.log"
        with self.log.open("wb") as log:
            command = ["stdbuf", "-o0", "ibsim", "-s", "net"]
            self.console = self.spawn(
                command, self.socket, stdin=subprocess.PIPE, stdout=log, stderr=log
            ).stdin
        eventually(lambda: b"sim>" in self.log.read_bytes())
        if managed:
            log = self.folder / "opensm.log"
            variables = self.socket | {"LD_PRELOAD": SIMULATOR, "OSM_TMP_DIR": ".", "OSM_CACHE_DIR": "."}
            command = [find("opensm"), "-F", os.devnull, "-s", "0", "-d2", "-f", log]
            self.manager = self.spawn(command, variables, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
            eventually(lambda: log.exists() and b"SUBNET UP" in log.read_bytes())

    def tell(self, command):
        before = self.log.read_bytes().count(b"sim>")
        self.console.write(f"{command}\n".encode())
        self.console.flush()
        eventually(lambda: self.log.read_bytes().count(b"sim>") > before)

    def set_counter(self, port, counter, value):
        self.tell(f"PerformanceSet {port} PortCounters.{counter}={value}")

    def run(self, *arguments, status):
        return weir("fabric", "--interval", 0, *arguments, status=status, **self.variables)

    def report(self, *arguments, status):
        return document(self.run("--json", *arguments, status=status))


def find(program):
    return shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin")


@pytest.fixture
def subnet(tmp_path):
    if not (SIMULATOR and find("ibsim") and find("opensm") and find("dot")):
        pytest.skip("needs ibsim-utils, opensm and graphviz")
    with ExitStack() as stack:
        yield Subnet(tmp_path, stack)


def faulty(report):
    return {
        (link["from"]["description"], link["to"]["description"]) for link in report["links"] if link["faults"]
    }


def full_name(report, description, port):
    ends = [link[side] for link in report["links"] for side in ("from", "to")]
    (end,) = [end for end in ends if (end["description"], end["port"]) == (description, port)]
    return f'"{description}" port {port} (GUID {end["guid"]}, LID {end["lid"]})'


def complaints(report):
    return [problem["problem"] for problem in report["problems"]]


def test_a_sound_subnet_and_one_below_what_was_asked(subnet):
    subnet.start()
    report = subnet.report(status=0)
    assert sorted(node["type"] for node in report["nodes"]) == ["adapter"] * 4 + ["switch"] * 2
    grades = [(link["width"], link["speed"], link["gigabits_per_second"]) for link in report["links"]]
    assert grades == [("4x", "EDR", 100)] * 6
    assert report["subnet_manager"]["lid"] > 0
    assert len(subnet.report("--speed", "hdr", "--width", 4, status=1)["problems"]) == 6
    assert "SDR, DDR" in subnet.report("--speed", "fast", status=1)["error"]


@pytest.mark.parametrize(("grade", "words"), [("1xEDR", "width 1x"), ("4xDDR", "speed DDR")])
def test_a_degraded_link(subnet, grade, words):
    subnet.start(degraded=grade)
    report = subnet.report(status=1)
    assert faulty(report) == {("leaf2", "node3")}
    (problem,) = report["problems"]
    cable = f"{full_name(report, 'leaf2', 1)} to {full_name(report, 'node3', 1)}"
    assert f"{cable} runs at {words}" in problem["problem"]


def test_old_errors_are_a_fault_only_when_many_or_at_the_ceiling(subnet):
    subnet.start()
    subnet.set_counter('"leaf1"[2]', "SymbolErrorCounter", 3)
    (link,) = [link for link in subnet.report(status=0)["links"] if link["from"]["errors"]]
    assert link["from"]["errors"] == {"SymbolErrorCounter": {"total": 3, "rise": 0}}
    subnet.set_counter('"leaf1"[2]', "SymbolErrorCounter", 500)
    subnet.set_counter('"node4"[1]', "LocalLinkIntegrityErrors", 15)
    assert faulty(subnet.report(status=1)) == {("leaf1", "node2"), ("leaf2", "node4")}


def test_a_link_that_has_often_gone_down(subnet):
    subnet.start()
    subnet.set_counter('"leaf1"[1]', "LinkDownedCounter", 3)  # its host has been restarted
    subnet.set_counter('"leaf1"[2]', "LinkDownedCounter", 99)
    subnet.set_counter('"leaf2"[1]', "LinkErrorRecoveryCounter", 10)
    report = subnet.report(status=1)
    assert faulty(report) == {("leaf1", "node2"), ("leaf2", "node3")}
    assert all(full_name(report, *end) in complaints(report)[0] for end in [("leaf1", 2), ("node2", 1)])
    subnet.report("--flaps", 100, status=0)


def test_a_switch_that_does_not_answer(subnet):
    subnet.start()
    sound = subnet.report(status=0)
    subnet.tell('Error "leaf2" 100')
    report = subnet.report(status=1)
    assert [(end["from"]["port"], end["fault"]) for end in report["loose_ends"]] == [
        (7, "no answer"),
        (8, "no answer"),
    ]
    assert complaints(report)[0].startswith(f"{full_name(sound, 'leaf1', 7)} is up, but")
    assert subnet.run("--dot", status=1).stdout.count("no answer") == 2


def test_a_switch_that_does_not_answer_for_its_ports(subnet):
    subnet.start(managed=False)
    subnet.tell('Error "leaf2" 100 21')  # PortInfo
    assert any(
        '"leaf2"' in each and "does not answer" in each for each in complaints(subnet.report(status=1))
    )


@pytest.mark.parametrize(("lid", "lmc"), [(101, 0), (100, 1)])
def test_two_ports_with_one_lid(subnet, lid, lmc):
    subnet.start(managed=False)  # a manager might mend the fault
    subnet.tell('Baselid "node2"[1] 101')
    subnet.tell(f'Baselid "node4"[1] {lid} {lmc}')
    report = subnet.report(status=1)
    (complaint,) = [each for each in complaints(report) if each.startswith("LID 101 belongs both")]
    ends = [("leaf1", 2), ("node2", 1), ("leaf2", 2), ("node4", 1)]
    assert all(full_name(report, *end) in complaint for end in ends)


def test_a_lost_leaf(subnet):
    subnet.start()
    baseline = subnet.folder / "good.json"
    baseline.write_text(subnet.run("--json", status=0).stdout)
    sound = subnet.report("--baseline", baseline, status=0)
    subnet.tell('Unlink "leaf2"')
    *links, nodes = [
        each for each in complaints(subnet.report("--baseline", baseline, status=1)) if "baseline" in each
    ]
    assert len(links) == 2
    assert f"the cable from {full_name(sound, 'leaf1', 7)} to {full_name(sound, 'leaf2', 7)}" in links[0]
    assert nodes.startswith("3 nodes") and all(name in nodes for name in ["leaf2", "node3", "node4"])

    subnet.set_counter('"leaf1"[7]', "LinkDownedCounter", 1)  # as a real port counts
    assert complaints(subnet.report(status=1))[0].startswith(f"{full_name(sound, 'leaf1', 7)} was up and")


@pytest.mark.parametrize("content", ["", "[]", '{"links": []}', '{"links": [{"from": 1}]}'])
def test_a_baseline_that_is_none(subnet, content):
    (subnet.folder / "bad.json").write_text(content)
    assert "bad.json" in weir("fabric", "--baseline", "bad.json", status=1, cwd=subnet.folder).stderr


def test_a_rising_counter(subnet):
    subnet.start()
    with started("fabric", "--json", "--interval", 2, "--threshold", "1M", **subnet.variables) as process:
        values = iter(range(1, PATIENCE * 100))

        def raise_the_counter():
            subnet.set_counter('"leaf2"[8]', "PortRcvErrors", next(values))
            return process.poll() is not None

        eventually(raise_the_counter)
        report = document(finish(process, 1))
    (problem,) = report["problems"]
    assert problem["problem"].startswith("PortRcvErrors rose by")
    assert 'at "leaf2" port 8' in problem["problem"]


@pytest.mark.parametrize("ever_managed", [False, True])
def test_a_missing_subnet_manager(subnet, ever_managed):
    subnet.start(managed=ever_managed)
    if ever_managed:
        subnet.manager.terminate()
        subnet.manager.wait(PATIENCE)
    report = subnet.report(status=1)
    assert report["subnet_manager"] is None
    assert len(report["links"]) == 6
    (problem,) = report["problems"]
    assert "no subnet manager" in problem["problem"]


def test_a_description_stays_text(subnet):
    subnet.start(description=HOSTILE, degraded="1xEDR")
    assert HOSTILE.replace("\udcff", "\ufffd") in [
        node["description"] for node in subnet.report(status=1)["nodes"]
    ]
    text = subnet.run(status=1).stdout
    assert_plain(text)
    assert HOSTILE_SHOWN in text

    dot = subnet.run("--dot", status=1).stdout
    subnet.run("--dot", "file.dot", status=1)
    assert (subnet.folder / "file.dot").read_text() == dot
    svg = subprocess.run(["dot", "-Tsvg"], input=dot, text=True, capture_output=True, check=True).stdout
    elements = list(ElementTree.fromstring(svg).iter())
    assert [element.get("class") for element in elements].count("node") == 6
    assert [element.get("class") for element in elements].count("edge") == 6
    assert HOSTILE_SHOWN in [element.text for element in elements]


def test_an_adapter_that_is_not_there(subnet):
    subnet.start(managed=False)
    report = subnet.report("-d", "mlx9_9", status=1)
    assert "mlx9_9" in report["error"]
    assert report["nodes"] == report["links"] == []


def test_what_got_worse_since_the_baseline(subnet):
    subnet.start()
    subnet.set_counter('"leaf1"[2]', "SymbolErrorCounter", 3)
    baseline = subnet.folder / "good.json"
    sound = subnet.report(status=0)
    baseline.write_text(json.dumps(sound))
    subnet.report("--baseline", baseline, status=0)
    subnet.set_counter('"leaf1"[2]', "SymbolErrorCounter", 5)
    sound["links"][0]["gigabits_per_second"] = 200
    baseline.write_text(json.dumps(sound))
    slower, worn = complaints(subnet.report("--baseline", baseline, status=1))
    assert slower.endswith(f"{full_name(sound, 'node1', 1)} runs at 100 Gb/s, but in the baseline at 200")
    assert f"from the baseline's 3 to 5 at {full_name(sound, 'leaf1', 2)}" in worn


def test_down_ports_and_congestion_are_shown_and_are_no_faults(subnet):
    subnet.start()
    subnet.set_counter('"leaf1"[7]', "PortXmitWait", 123456)
    report = subnet.report(status=0)
    down = [(port["description"], port["port"]) for port in report["down_ports"]]
    assert down == [(leaf, port) for leaf in ("leaf1", "leaf2") for port in (3, 4, 5, 6)]
    (link,) = [link for link in report["links"] if link["from"]["transmit_wait"]["total"]]
    assert (link["from"]["port"], link["from"]["transmit_wait"]) == (7, {"total": 123456, "rise": 0})
    lines = subnet.run(status=0).stdout.splitlines()
    assert sum(line.endswith("3, 4, 5, 6") for line in lines) == 2
    assert all(
        part in lines[-1] for part in ["123456", full_name(report, "leaf1", 7), full_name(report, "leaf2", 7)]
    )

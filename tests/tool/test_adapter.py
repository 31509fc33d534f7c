"""An adapter that is asked for is the one that is measured and judged. The verbs model stands in for it."""

import pytest
from test_sweep import BRIEF, NOTHING_IS_SLOW, job, routes
from weir_command import document, finish, model, server, weir_json

QUICK = ["send-lat", "-n", 3, "--warmup", 0]
# The variables, the device that is named, and what the complaint must say.
BROKEN = {
    "no-adapter": (lambda: {}, "nonesuch0", "no RDMA device"),
    "another-name": (model, "nonesuch0", "nonesuch0"),
    "down": (lambda: model(port="down"), "model0", "is down"),
}


@pytest.fixture(autouse=True)
def needs_verbs():
    if not model()["LD_PRELOAD"].exists():
        pytest.skip("the verbs model was not built: install libibverbs-dev")


def complaints(report):
    return [problem["problem"] for problem in report["problems"]]


@pytest.mark.parametrize("case", BROKEN)
def test_a_named_device_must_work(case):
    variables, device, words = BROKEN[case]
    report = weir_json("perf", *QUICK, "--local", "-d", device, status=1, **variables())
    assert words in report["error"]
    assert report["results"] == []
    report = weir_json("doctor", "-d", device, status=1, **variables())
    assert any(words in complaint for complaint in complaints(report))


def test_a_named_device_is_measured_within_a_host_too():
    assert weir_json("perf", *QUICK, "--local", "-d", "model0", **model())["transport"] == "verbs"
    assert weir_json("perf", *QUICK, "--local", "-i", 1, **model())["transport"] == "verbs"
    assert weir_json("perf", *QUICK, "--local", **model())["transport"] == "shmem"
    refused = weir_json("perf", *QUICK, "--local", "-d", "model0", "--transport", "tcp", status=1, **model())
    assert "leaves verbs out" in refused["error"]


def test_a_servers_named_device_must_work():
    with server("-d", "nonesuch0") as (process, name):
        assert "no RDMA device" in weir_json("perf", *QUICK, name, status=1)["error"]
        finish(process, 1)


def test_a_device_in_the_environment_rules_out_tcp():
    with server(WEIR_VERBS_DEVICE="model0", **model(port="down")) as (_, name):
        report = weir_json("perf", *QUICK, name, status=1, WEIR_TRANSPORTS="tcp")
    assert "no transport in common" in report["error"]


def test_doctor_judges_a_device_in_the_environment_unless_verbs_is_left_out():
    report = weir_json("doctor", status=1, WEIR_VERBS_DEVICE="nonesuch0")
    assert any("nonesuch0" in complaint for complaint in complaints(report))
    weir_json("doctor", "--transport", "tcp", WEIR_VERBS_DEVICE="nonesuch0")


def sweep(folder, *arguments, without=(), status=1, **variables):
    """Four hosts on one fabric, of which those in `without` have no adapter that works."""
    fabric = folder / "fabric"
    fabric.write_bytes(b"")

    def own(rank):
        adapter = model(fabric=fabric, node=rank, port="down" if rank in without else "up")
        return adapter | variables

    with job("abcd", *BRIEF, "--json", *arguments, own=own) as ranks:
        report = document(finish(ranks[0], status))
        for rank in range(1, 4):
            finish(ranks[rank])
    return report


@pytest.mark.parametrize(("pattern", "broken"), [("pairs", 2), ("pairs", 0), ("all-to-all", 0)])
def test_sweep_names_a_host_without_the_device_and_measures_the_rest(tmp_path, pattern, broken):
    report = sweep(tmp_path, pattern, "-d", "model0", *NOTHING_IS_SLOW, without=[broken])
    (complaint,) = complaints(report)
    assert f"on {'abcd'[broken]}, " in complaint and "is down" in complaint
    assert [each["rank"] for each in report["left_out"]] == [broken]
    rest = [rank for rank in range(4) if rank != broken]
    assert routes(report["results"]) == [(one, other) for one in rest for other in rest if one != other]
    assert {result["transport"] for result in report["results"]} == {"verbs"}


def test_sweep_names_a_host_that_falls_back_to_tcp(tmp_path):
    report = sweep(tmp_path, "--transport", "verbs,tcp", *NOTHING_IS_SLOW, without=[2])
    assert [suspect["name"] for suspect in report["suspects"]] == ["host c"]
    assert "host c is reached over tcp" in complaints(report)[0]


def test_sweep_holds_pairs_to_the_ports_rate(tmp_path):
    port = tmp_path / "class/infiniband/model0/ports/1"
    port.mkdir(parents=True)
    (port / "rate").write_text("8e15 Gb/sec (4X EDR)\n")
    arguments = ["-d", "model0", "-s", "64k", "-D", "1ms", *NOTHING_IS_SLOW]
    report = sweep(tmp_path, *arguments, SYSFS_PATH=tmp_path)
    assert "slow everywhere" in complaints(report)[0]
    assert "that its port offers" in complaints(report)[1]
    assert all(result["expected_bytes_per_second"] == pytest.approx(1e24) for result in report["results"])


def test_plan_holds_a_node_to_its_adapters_queue_pairs():
    job = ["plan", "--ranks", 8192, "--ranks-per-node", 64]
    (problem,) = weir_json(*job, status=1, **model(max_qp=4096))["problems"]
    assert "model0 allows 4096" in problem["problem"]
    assert "WEIR_MAX_CONNECTIONS to 63 " in problem["fix"]
    assert weir_json(*job, WEIR_MAX_CONNECTIONS=63, **model(max_qp=4096))["node"]["queue_pairs"] == 4096
    assert weir_json(*job, "--max-queue-pairs", "1M", **model(max_qp=4096))["max_queue_pairs"] == 10**6


def test_plan_assumes_a_usual_adapter_where_none_works():
    report = weir_json("plan", "--ranks", "1M", "--ranks-per-node", 16384, status=1, **model(port="down"))
    assert f"needs {report['node']['queue_pairs']} queue pairs" in complaints(report)[0]
    assert report["max_queue_pairs"] == 262144


def test_a_rails_facts_are_plain_values():
    transports = weir_json("doctor", WEIR_MAX_RAILS=1, WEIR_VERBS_MTU=512, **model(adapters=2))["transports"]
    ((rail, spare),) = [each["devices"].values() for each in transports if each["name"] == "verbs"]
    assert [rail["chosen_port"], rail["port1.rail_position"], rail["port1.rail_mtu"]] == ["1", "0", "512"]
    assert f"GID index {rail['port1.rail_gid_index']}, {rail['port1.rail_gid']} (" in rail["port1.gid"]
    assert "port1.rail_position" not in spare


def test_a_rail_has_the_gid_that_its_subnet_chooses():
    adapter = model(link="roce", gids="v2/127.0.0.1,v2/127.0.0.2")
    for index, address in enumerate(["127.0.0.1", "127.0.0.2"]):
        report = weir_json("perf", *QUICK, "--local", "-d", f"{address}/32", **adapter)
        (port,) = report["client_ports"]
        assert port["gid_index"] == index and port["gid"].endswith(address)

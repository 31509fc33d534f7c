"""A job on two rails gets every byte while each in turn is cut and mended."""

import os
import subprocess

import pytest
from jobs import Stack, cases_for

CUTS = int(os.environ.get("WEIRTEST_CUTS", "2"))

# Two hosts, each a namespace, and a bridge for each rail.
TWO_HOSTS = """
mount -t tmpfs none /run
for rail in 0 1; do ip link add switch$rail up type bridge; done
for host in 0 1; do
  ip netns add host$host
  ip -n host$host link set lo up
  for rail in 0 1; do
    ip link add port$host$rail up master switch$rail type veth peer name eth$rail netns host$host
    ip -n host$host address add 10.7$rail.0.$((host + 1))/24 dev eth$rail
    ip -n host$host link set eth$rail up
    until ip -n host$host link show eth$rail | grep -q 'state UP'; do sleep 0.02; done
  done
done
ip netns attach switches $$
exec "$@"
"""


def assert_both_served(job, rails):
    assert job.largest("sessions.resumed") > 0
    for rail in rails:
        assert any(worker.get(f"rails.{rail}.striped_bytes") for worker in job.workers)


# Its ranks reach their launcher by a descriptor, and so from any namespace.
@pytest.mark.slow
def test_two_networks():
    stack = Stack("mpich", "tcp")
    on_own_host = ["sh", "-c", 'exec nsenter --net="/run/netns/host$PMI_RANK" "$@"', "sh"]
    command = stack.command(2, *on_own_host, cases_for(stack.host), "rails", str(CUTS))
    job = stack.run(
        ["sh", "-ec", TWO_HOSTS, "sh", *command],
        RAIL_SWITCH='nsenter --net=/run/netns/switches ip link set "switch$1" "$2"',
        WEIR_TCP_INTERFACE="",
    )
    assert_both_served(job, ["eth0", "eth1"])


def test_two_adapters_of_the_model(model):
    assert_both_served(model.cases(2, f"rails {CUTS}", VERBS_MODEL_ADAPTERS="2"), ["model0:1", "model1:1"])


@pytest.mark.rxe
@pytest.mark.slow
def test_two_soft_roce_devices_on_each_host():
    script = os.path.join(os.path.dirname(__file__), "../rxe-rails")
    stack = Stack("ompi4", "verbs", private_network=False)
    subprocess.run([script, "add"], check=True)
    try:
        on_own_host = ["sh", "-c", 'WEIR_VERBS_DEVICE="host${OMPI_COMM_WORLD_RANK}_*" exec "$@"', "sh"]
        command = stack.command(2, *on_own_host, cases_for(stack.host), "rails", str(CUTS))
        job = stack.run(command, RAIL_SWITCH=f'{script} "$@"')
    finally:
        subprocess.run([script, "remove"], check=True)
    assert_both_served(job, ["host0_0:1", "host0_1:1"])

"""The direct runtime over a slow wire, through a partition, and through an HTTP proxy."""

import os
import shutil
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from mosaic.deployment.direct import DirectRuntime
from mosaic.deployment.processes import MOSAIC
from mosaic.deployment.runtime import COORDINATOR, LOOPBACK, free_port, site_process
from tests.deployment.network import PROGRAMS, HostedRuntime, Network
from tests.deployment.studies import Reference, until

DELAY_MS, PARTITION_SECONDS = 100, 30


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return Reference(tmp_path_factory.mktemp("reference"), "outcome=y")


@pytest.fixture
def network():
    if missing := [name for name in PROGRAMS if not shutil.which(name)]:
        pytest.skip(f"not installed: {', '.join(missing)}")
    if os.geteuid() or subprocess.run(["unshare", "--net", "true"], check=False).returncode:
        pytest.skip("only root can make network namespaces")
    if not Path("/dev/net/tun").exists():
        pytest.skip("there are no tap devices")
    with Network(["site-site00", "site-site01"]) as network:
        network.build(DELAY_MS)
        yield network


@pytest.fixture
def distant(network, reference, tmp_path):
    deployment = reference.deployment(tmp_path, host=network.addresses[COORDINATOR])
    with closing(HostedRuntime(deployment, network)) as runtime:
        yield runtime


def assert_sites_end(runtime):
    sites = set(map(site_process, runtime.deployment.hospitals))
    until(lambda: sites <= runtime.processes.exited().keys(), runtime, 30)


def test_a_study_completes_with_delay_each_way(network, distant, reference):
    for site in network.sites:
        assert network.round_trip(site) > 0.95 * 2 * DELAY_MS / 1000
    distant.start()
    reference.assert_reached_by(distant)
    assert_sites_end(distant)


@pytest.mark.slow
def test_a_study_completes_through_a_partition(network, distant, reference):
    victim = distant.deployment.hospitals[0]
    distant.start()
    until(lambda: distant.status().round >= 3, distant)
    with network.partition(site_process(victim)):
        time.sleep(PARTITION_SECONDS)
        status = distant.status()
        assert (status.state, status.waiting_for) == ("running", (victim.name,))
    healed = time.monotonic()
    reference.assert_reached_by(distant)
    print(f"Finished {time.monotonic() - healed:.1f} s after the partition ended.")
    assert_sites_end(distant)


@pytest.mark.skipif(not shutil.which("tinyproxy"), reason="tinyproxy is not installed")
def test_a_study_completes_through_a_proxy(reference, tmp_path):
    deployment, port = reference.deployment(tmp_path), free_port()
    register, configuration = deployment.consortium.register(), tmp_path / "tinyproxy.conf"
    configuration.write_text(
        f"Listen {LOOPBACK}\nPort {port}\nConnectPort {register.port}\nTimeout 120\n"
        "BasicAuth hospital secret\nLogLevel Info\n"
    )
    proxy = f"http://hospital:secret@{LOOPBACK}:{port}"
    with closing(DirectRuntime(deployment)) as runtime:
        processes = runtime.processes
        processes.start("proxy", ["tinyproxy", "-d", "-c", configuration])
        runtime.start_coordinator()
        until(lambda: "Accepting connections" in processes.log("proxy"), runtime)
        until(lambda: runtime.status().round, runtime)
        for hospital in deployment.hospitals:
            command = [*MOSAIC, "join", hospital.folder.path, "--proxy", proxy]
            processes.start(site_process(hospital), command)
        reference.assert_reached_by(runtime)
        assert_sites_end(runtime)
        # A site opens one tunnel to check the way, and one for the study.
        log, tunnels = processes.log("proxy"), 2 * len(deployment.hospitals)
        assert log.count(f"CONNECT {register.address} ") == tunnels, log
        assert log.count("Established connection") == tunnels, log

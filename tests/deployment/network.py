"""Hosts in network namespaces, which reach each other over a slow wire and reach nothing else.

coordinator's `near` tap -- wirefilter -- `far` tap -- bridge -- one veth a site
"""

import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from mosaic.deployment.direct import DirectRuntime
from mosaic.deployment.processes import MOSAIC, Processes
from mosaic.deployment.runtime import COORDINATOR
from tests.deployment.studies import until

PROGRAMS = ("ip", "nsenter", "nft", "vde_switch", "wirefilter")
TIME_A_CONNECTION = """
import socket, sys, time
started = time.monotonic()
with socket.socket() as probe:
    probe.settimeout(10)
    try:
        probe.connect((sys.argv[1], 9))
    except ConnectionRefusedError:
        print(time.monotonic() - started)
"""


class Network(ExitStack):
    """Each host is named as the process that runs on it."""

    def __init__(self, sites):
        super().__init__()
        self.sites, self._prefix = sites, f"mosaic-{secrets.token_hex(4)}"
        self.addresses = {name: f"10.77.0.{n}" for n, name in enumerate([COORDINATOR, *sites], 1)}

    def on(self, host):
        return ["nsenter", f"--net=/run/netns/{self._namespace(host)}"]

    def run(self, host, *command):
        return subprocess.check_output([*self.on(host), *command], text=True, timeout=60)

    def build(self, delay_ms):
        for host in self.addresses:
            subprocess.run(["ip", "netns", "add", self._namespace(host)], check=True)
            self.callback(subprocess.run, ["ip", "netns", "delete", self._namespace(host)])
            self._ip(host, "link set lo up")
        self._ip(
            COORDINATOR,
            "tuntap add near mode tap",
            "tuntap add far mode tap",
            "link add lan type bridge",
            "link set far master lan up",
            "link set lan up",
            f"address add {self.addresses[COORDINATOR]}/24 dev near",
            "link set near up",
        )
        # Otherwise the bridge would answer for the coordinator, and bypass the wire.
        self._ip(COORDINATOR, "link set lan arp off")
        for number, site in enumerate(self.sites):
            self._ip(
                COORDINATOR,
                f"link add site{number} type veth peer name eth0 netns {self._namespace(site)}",
                f"link set site{number} master lan up",
            )
            self._ip(site, f"address add {self.addresses[site]}/24 dev eth0", "link set eth0 up")
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()))  # short, for a socket
        wire, hub = self.enter_context(closing(Processes(folder))), folder / "hub"
        # Both programs end when their input does.
        held = [*self.on(COORDINATOR), "sh", "-c", 'sleep infinity | "$@"', "sh"]
        wire.start("hub", [*held, "vde_switch", "--hub", "--tap", "far", "--sock", hub])
        until((hub / "ctl").exists, seconds=20)
        wire.start("delay", [*held, "wirefilter", "-v", f"{hub}:tap://near", "-d", delay_ms])

    def round_trip(self, site):
        probe = [sys.executable, "-c", TIME_A_CONNECTION, self.addresses[COORDINATOR]]
        return min(float(self.run(site, *probe)) for _ in range(3))

    @contextmanager
    def partition(self, site):
        """Packets between the site and the coordinator vanish, and neither is told."""
        for host, peer in ((site, COORDINATOR), (COORDINATOR, site)):
            rule = f"type filter hook input priority 0; ip saddr {self.addresses[peer]} drop;"
            self.run(host, "nft", f"table ip partition {{ chain input {{ {rule} }}; }}")
        yield
        for host in (site, COORDINATOR):
            self.run(host, "nft", "delete table ip partition")

    def _namespace(self, host):
        return f"{self._prefix}-{host}"

    def _ip(self, host, *commands):
        for command in commands:
            self.run(host, "ip", *command.split())


class HostedRuntime(DirectRuntime):
    """Each process runs on its own host of the network."""

    def __init__(self, deployment, network):
        super().__init__(deployment)
        self.network = network

    def _start(self, name, *arguments):
        self.processes.start(name, [*self.network.on(name), *MOSAIC, *arguments])

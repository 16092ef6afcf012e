"""A site's SuperNode."""

import signal
import subprocess
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from mosaic.deployment.flower.programs import environment, toml_lines
from mosaic.deployment.runtime import LOOPBACK, free_port
from mosaic.display import alert
from mosaic.forking import tied_to_parent
from mosaic_client.enrolment import Hospital
from mosaic_shared.errors import MosaicError
from mosaic_shared.files import write_atomically

NOT_ACTIVATED = b"Failed to activate SuperNode"
RETRY_SECONDS = 5.0


def run_node(hospital: Hospital, port: int | None) -> None:
    """Return when asked to stop. Raise if the SuperNode fails in a way that waiting cannot mend."""
    address, home = hospital.invitation().address, hospital.folder.state / "flower"
    variables = environment(home)
    # On the command line, Flower would split these values at their quotes.
    write_atomically(home / "node.toml", toml_lines(hospital.node_config).encode())
    command = [
        "flower-supernode",
        f"--superlink={address}",
        f"--root-certificates={hospital.authority}",
        f"--auth-supernode-private-key={hospital.flower_key}",
        f"--node-config={home / 'node.toml'}",
        f"--host={LOOPBACK}",
    ]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        while _is_turned_away([*command, f"--port={port or free_port()}"], variables):
            alert(
                "Waiting",
                f"{address} does not admit {hospital.name} yet. Either the coordinator has not "
                "submitted a study since it enrolled this site, or has revoked it, or it still "
                "counts an earlier node as online, which lasts a minute after a kill.",
            )
            time.sleep(RETRY_SECONDS)
    except KeyboardInterrupt:
        return


def _is_turned_away(command: list[str], variables: dict[str, str]) -> bool:
    node = subprocess.Popen(
        command, env=variables, stderr=subprocess.PIPE, preexec_fn=tied_to_parent()
    )
    # The node's children share the pipe, and end only once the node has been waited for.
    with node, ThreadPoolExecutor(1) as reader:
        refused = reader.submit(_relay, node.stderr or ())
        try:
            node.wait()
        finally:
            node.terminate()
            node.wait()
    if node.returncode and not refused.result():
        raise MosaicError("The SuperNode failed, for the reason above.")
    return refused.result()


def _relay(lines: Iterable[bytes]) -> bool:
    """Pass the node's log on, and tell whether the SuperLink refused to activate it."""
    refused = False
    for line in lines:
        refused |= NOT_ACTIVATED in line
        print(line.decode(errors="replace"), end="", file=sys.stderr, flush=True)
    return refused

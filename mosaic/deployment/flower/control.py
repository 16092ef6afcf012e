"""A SuperLink's Control API. Whatever touches Flower's private names is here, and only here."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx
from flwr.proto import control_pb2
from flwr.supercore.control import ControlHttpClient

from mosaic_shared.errors import MosaicError


class Control:
    """Flower's own commands do not tell which key a node has."""

    def __init__(self, address: str, authority: Path) -> None:
        self.address = address
        self._api = ControlHttpClient.from_server_address(
            address, insecure=False, root_certificates=authority.read_bytes(), interceptors=()
        )

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            with suppress(MosaicError):
                self.nodes()
                return
            time.sleep(0.2)

    def nodes(self) -> dict[bytes, int | None]:
        """The node id of each public key, as PEM; None once it has been unregistered."""
        nodes = self._call(self._api.ListNodes, control_pb2.ListNodesRequest()).nodes_info
        return {n.public_key: None if n.status == "unregistered" else n.node_id for n in nodes}

    def register(self, key: bytes) -> int:
        request = control_pb2.RegisterNodeRequest(public_key=key)
        return self._call(self._api.RegisterNode, request).node_id

    def unregister(self, node: int) -> None:
        self._call(self._api.UnregisterNode, control_pb2.UnregisterNodeRequest(node_id=node))

    def ending(self, run: int) -> str | None:
        """How a run ended, or None while it goes on."""
        status = self._runs(run_id=run)[run].status
        if status.status != "finished":
            return None
        return ": ".join(filter(None, [status.sub_status, status.details]))

    def stop(self, bundle: str) -> None:
        """Stop every run of a bundle."""
        for number, run in self._runs().items():
            if run.fab_id == bundle and run.status.status != "finished":
                with suppress(MosaicError):  # it may have ended meanwhile
                    self._call(self._api.StopRun, control_pb2.StopRunRequest(run_id=number))

    def close(self) -> None:
        self._api.close()

    def _runs(self, **filters: Any) -> Any:
        return self._call(self._api.ListRuns, control_pb2.ListRunsRequest(**filters)).run_dict

    def _call(self, method: Callable[[Any], Any], request: object) -> Any:
        try:
            return method(request)
        except httpx.HTTPStatusError as error:
            answer = f"{error.response.status_code} to {error.request.url.path}"
            raise MosaicError(f"{self.address} answered {answer}. Check --link-port.") from error
        except httpx.HTTPError as error:
            raise MosaicError(
                f"The SuperLink at {self.address} does not answer ({error}). Start it with "
                "`mosaic flower link`, then submit again: a study resumes where it stopped."
            ) from error

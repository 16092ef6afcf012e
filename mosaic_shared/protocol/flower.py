"""Bytes in Flower messages. Whatever touches Flower's private names is here, and only here."""

import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import httpx
from flwr.app import Array, ArrayRecord, Context, Message, RecordDict
from flwr.proto import control_pb2
from flwr.serverapp import Grid
from flwr.supercore.control import ControlHttpClient
from flwr.supercore.task_identity import TaskIdentity

from mosaic_shared.errors import MosaicError, ProtocolError


def wrap(data: bytes) -> RecordDict:
    """Flower sends an array in parts, whatever its size."""
    array = Array(dtype="uint8", shape=(len(data),), stype="bytes", data=data)
    return RecordDict({"mosaic": ArrayRecord({"body": array})})


def unwrap(message: Message) -> bytes:
    try:
        return message.content.array_records["mosaic"]["body"].data
    except (KeyError, ValueError) as error:
        raise ProtocolError("This is not a MOSAIC message.") from error


def context(
    node_config: dict[str, Any] | None = None, run_config: dict[str, Any] | None = None
) -> Context:
    return Context(0, 0, node_config or {}, RecordDict(), run_config or {})


def instruction(data: bytes, node: int) -> Message:
    return Message(wrap(data), node, "query")


def stamp(message: Message) -> str:
    """Give a message the id that a SuperLink would."""
    message.metadata.__dict__["_message_id"] = uuid.uuid4().hex
    return message.metadata.message_id


def stand_alone() -> None:
    """Flower builds no message until its runtime has set these."""
    TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1


class StandaloneGrid(Grid):
    """A Grid with no SuperLink behind it, and so with no Flower run."""

    def __init__(self) -> None:
        stand_alone()

    def set_run(self, *_: Any, **__: Any) -> NoReturn:
        raise ProtocolError("This Grid has no Flower run.")

    create_message = set_run
    run = property(set_run)

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        return self.pull_messages(self.push_messages(messages))


class Control:
    """A SuperLink's Control API. Flower's own commands do not tell which key a node has."""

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

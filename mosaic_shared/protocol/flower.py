"""Bytes in Flower messages. Whatever touches Flower's private names is here, and only here."""

import uuid
from collections.abc import Iterable
from typing import Any, NoReturn

from flwr.app import Array, ArrayRecord, Context, Message, RecordDict
from flwr.serverapp import Grid
from flwr.supercore.task_identity import TaskIdentity

from mosaic_shared.errors import ProtocolError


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


class StandaloneGrid(Grid):
    """A Grid with no SuperLink behind it, and so with no Flower run."""

    def __init__(self) -> None:
        # Flower builds no message until its runtime has set these.
        TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1

    def set_run(self, *_: Any, **__: Any) -> NoReturn:
        raise ProtocolError("This Grid has no Flower run.")

    create_message = set_run
    run = property(set_run)

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        return self.pull_messages(self.push_messages(messages))

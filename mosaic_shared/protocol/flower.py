"""Bytes in Flower messages."""

from flwr.app import Array, ArrayRecord, Message, RecordDict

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

"""Frozen, typed records, and their one serialised form: JSON beside named arrays."""

from typing import Any, TypeVar

import msgspec
import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from mosaic_shared.errors import ProtocolError

T = TypeVar("T")
Arrays = dict[str, NDArray[Any]]


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A frozen dataclass whose types are checked whenever it is read from outside."""


def to_parts(record: object) -> tuple[Any, Arrays]:
    """Split a record into plain JSON values and the arrays that they name."""
    arrays: Arrays = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        name = f"array{len(arrays)}"
        arrays[name] = np.ascontiguousarray(value)
        return name

    return msgspec.to_builtins(record, enc_hook=set_aside), arrays


def from_parts(plain: Any, arrays: Arrays, kind: type[T]) -> T:
    """An array is named once, so that a record is never much larger than its bytes."""
    unused = dict(arrays)
    return msgspec.convert(plain, kind, dec_hook=lambda _, name: unused.pop(name))


def to_bytes(record: object) -> bytes:
    plain, arrays = to_parts(record)
    text = np.frombuffer(msgspec.json.encode(plain), np.uint8)
    return safetensors.numpy.save({"json": text, **arrays})


def from_bytes(data: bytes, kind: type[T]) -> T:
    try:
        arrays = safetensors.numpy.load(data)
        return from_parts(msgspec.json.decode(arrays.pop("json").tobytes()), arrays, kind)
    except (safetensors.SafetensorError, KeyError, ValueError, RecursionError) as error:
        raise ProtocolError(f"This is not a well-formed {kind.__name__}.") from error

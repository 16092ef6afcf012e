"""The direct runtime's wire: on one gRPC stream, each message is its size, then its parts."""

from collections.abc import Iterator

from mosaic_shared.errors import ProtocolError

SERVICE = "mosaic.Direct"
PART_BYTES = 2**20
GREATEST_MESSAGE_BYTES = 2**30
SIZE_BYTES = 8

# Pings keep firewalls from dropping an idle connection, and notice a dead one.
CHANNEL_OPTIONS = (
    ("grpc.keepalive_time_ms", 15_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.max_receive_message_length", PART_BYTES),
)


def parts(message: bytes) -> Iterator[bytes]:
    check_size(len(message))
    yield len(message).to_bytes(SIZE_BYTES)
    for start in range(0, len(message), PART_BYTES):
        yield message[start : start + PART_BYTES]


def next_message(stream: Iterator[bytes]) -> bytes | None:
    """None where the stream ends between messages. Memory grows only as parts arrive."""
    if (header := next(stream, None)) is None:
        return None
    if len(header) != SIZE_BYTES:
        raise ProtocolError("A message is malformed: it does not begin with its size.")
    left, received = check_size(int.from_bytes(header)), []
    while left:
        received.append(part := next(stream, b""))
        if len(part) != min(left, PART_BYTES):
            raise ProtocolError("A message is malformed: its parts do not add up to its size.")
        left -= len(part)
    return b"".join(received)


def check_size(size: int) -> int:
    if size > GREATEST_MESSAGE_BYTES:
        raise ProtocolError(
            f"A message of {size:,} bytes is over the limit of {GREATEST_MESSAGE_BYTES:,}. "
            "Use fewer columns or levels, or lower neural.width."
        )
    return size

"""What carries bytes between the coordinator and the sites. It knows nothing of the method."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import ClassVar, Protocol

Delivery = tuple[str, bytes | None]  # a ticket, and the reply to it or None if that was lost


class Grid(Protocol):
    poll_seconds: ClassVar[float]  # the least time between two looks that find nothing

    def online(self) -> Collection[str]:
        """The sites that can be asked now."""

    def send(self, request: bytes, sites: Sequence[str]) -> Mapping[str, str]:
        """A ticket for each message that is known to be on its way, with its site."""

    def receive(self, tickets: Sequence[str]) -> Iterable[Delivery]:
        """What has arrived. It may be late, or repeated."""

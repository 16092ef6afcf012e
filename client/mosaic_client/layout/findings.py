"""What is wrong with a site's files, gathered so that one run shows all of it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec import Struct, field

from mosaic_shared.errors import DataError

LISTED = 8


class Findings(Struct):
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @contextmanager
    def gathering(self) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            self.problems += str(error).splitlines()

    def raise_problems(self) -> None:
        if self.problems:
            raise DataError("\n".join(dict.fromkeys(self.problems)))


def listed(names: Sequence[str]) -> str:
    rest = f" and {len(names) - LISTED:,} more" if len(names) > LISTED else ""
    return ", ".join(map(repr, names[:LISTED])) + rest

"""Sums travel as integers modulo a power of two, so a total never depends on order."""

from fractions import Fraction
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from mosaic_shared.errors import FitError

Words = NDArray[Any]  # they add and subtract with + and -
WIDE_BITS = 512
ROW_HEADROOM_BITS = 14  # a row may add 16,384 to any entry, on average


class FixedPoint(Struct, frozen=True):
    """64-bit words. Each site keeps to its share of the range, so the total cannot wrap."""

    sites: int
    fraction_bits: int
    word_bytes: int = 8

    def encode(self, values: NDArray[Any]) -> Words:
        scaled = np.asarray(values, float) * 2.0**self.fraction_bits
        np.rint(scaled, out=scaled)
        self._check_range(np.maximum(scaled.max(initial=0), -scaled.min(initial=0)))
        return scaled.astype(np.int64).view(np.uint64)

    def decode(self, words: Words) -> NDArray[Any]:
        return words.view(np.int64) * 2.0**-self.fraction_bits

    def to_bytes(self, words: Words) -> bytes:
        return words.astype("<u8", copy=False).tobytes()

    def from_bytes(self, data: bytes) -> Words:
        return np.frombuffer(data, "<u8")

    def _check_range(self, greatest: float) -> None:
        if not greatest < 2 ** (8 * self.word_bytes - 2) // self.sites:
            raise FitError(
                "A sum is too large to be added exactly. Look for values that are far out of "
                "range; a numeric column may reach 1e30."
            )


class WideFixedPoint(FixedPoint, frozen=True):
    """Python integers and Fractions, for sums taken before the columns' units are known."""

    fraction_bits: int = WIDE_BITS // 2
    word_bytes: int = WIDE_BITS // 8

    def encode(self, values: NDArray[Any]) -> Words:
        ratios = (value.as_integer_ratio() for value in values.tolist())
        scaled = [(top << self.fraction_bits) // bottom for top, bottom in ratios]
        self._check_range(max(map(abs, scaled), default=0))
        return np.array(scaled, dtype=object)

    def decode(self, words: Words) -> NDArray[Any]:
        signed = (words + 2 ** (WIDE_BITS - 1)) % 2**WIDE_BITS - 2 ** (WIDE_BITS - 1)
        return signed * Fraction(1, 2**self.fraction_bits)

    def to_bytes(self, words: Words) -> bytes:
        return b"".join(word.to_bytes(self.word_bytes, "little") for word in words % 2**WIDE_BITS)

    def from_bytes(self, data: bytes) -> Words:
        starts = range(0, len(data), self.word_bytes)
        words = [int.from_bytes(data[at : at + self.word_bytes], "little") for at in starts]
        return np.array(words, dtype=object)


def fraction_bits_for(rows: int, sites: int) -> int:
    """All the precision that is left once every row's part of a scaled sum has room."""
    return 62 - ROW_HEADROOM_BITS - (rows * sites).bit_length()

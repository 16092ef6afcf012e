"""Which site each patient goes to, and which modalities each subject loses."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtri

from mosaic_shared.arrays import Array, Indices, Mask
from mosaic_shared.errors import SettingsError

GREATEST_SITES = 1000


@dataclass(frozen=True)
class Parting:
    by: str | None = None
    sites: int | None = None
    size_skew: float = 1.0  # the largest site over the smallest
    outcome_skew: float = 0.0  # 0 deals patients at random, and 1 in order of their outcome

    def check(self) -> None:
        if (self.by is None) == (self.sites is None):
            raise SettingsError("Give either --by COL or --sites N.")
        if self.sites is None and (self.size_skew != 1 or self.outcome_skew):
            raise SettingsError("A skew applies to --sites N. With --by, the column decides.")
        if self.sites is not None and not 1 <= self.sites <= GREATEST_SITES:
            raise SettingsError(f"Give --sites a number from 1 to {GREATEST_SITES:,}.")
        if not (1 <= self.size_skew <= 1e6 and 0 <= self.outcome_skew <= 1):
            raise SettingsError("--size-skew is from 1 to 1e6, and --outcome-skew from 0 to 1.")

    def deal(self, outcome: Array, random: np.random.Generator) -> Indices:
        """A site for each patient, from the rank of their outcome. No site is empty."""
        sites, count = self.sites or 1, len(outcome)
        if count < sites:
            raise SettingsError(f"There are only {count:,} patients. Give fewer --sites.")
        shares = random.permutation(np.geomspace(1, self.size_skew, sites))
        ends = np.round(np.cumsum(shares) / shares.sum() * (count - sites)).astype(int)
        place = np.lexsort((random.random(count), outcome)).argsort()
        noise = np.sqrt(1 - self.outcome_skew**2) * random.standard_normal(count)
        order = (self.outcome_skew * ndtri((place + 0.5) / count) + noise).argsort().argsort()
        return np.repeat(np.arange(sites), np.diff(ends, prepend=0) + 1)[order]


@dataclass(frozen=True)
class Dropping:
    rate: float = 0.0
    by: Literal["random", "site", "outcome"] = "random"
    keep: tuple[str, ...] = ()

    def check(self) -> None:
        if not 0 <= self.rate < 1:
            raise SettingsError("Give --drop a share from 0 to under 1, such as 0.3.")
        if not self.rate and (self.keep or self.by != "random"):
            raise SettingsError("--drop-by and --keep need a share to drop, such as --drop 0.3.")

    def kept(
        self, had: Mask, safe: Mask, site: Indices, outcome: Array, random: np.random.Generator
    ) -> Mask:
        """Shape (subjects, modalities). `outcome` holds ranks from 0 to 1."""
        if self.by == "site":
            held = np.array([had[site == each].any(axis=0) for each in range(site.max() + 1)])
            kept = _one_at_least(held, (random.random(held.shape) >= self.rate) | safe, random)
            return had & _one_at_least(held.T, kept.T, random).T[site]
        slope = min(self.rate, 1 - self.rate) * (self.by == "outcome")
        rate = self.rate + slope * (2 * outcome[:, None] - 1)
        return _one_at_least(had, (random.random(had.shape) >= rate) | safe, random)


def _one_at_least(had: Mask, kept: Mask, random: np.random.Generator) -> Mask:
    """A row that would lose all that it had keeps one, at random."""
    kept, spared = had & kept, ((1 + random.random(had.shape)) * had).argmax(axis=1)
    bare = had.any(axis=1) & ~kept.any(axis=1)
    kept[bare, spared[bare]] = True
    return kept

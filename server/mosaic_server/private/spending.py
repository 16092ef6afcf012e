"""The coordinator's plan for the budget, and its account of it."""

from math import sqrt
from typing import Any, TypeVar

from mosaic_server.federation import Federation
from mosaic_server.results import Spending
from mosaic_shared.privacy.noise import deviation, own_share, study_rho
from mosaic_shared.protocol.query import PrivateSum

T = TypeVar("T")
FRACTION_BITS = 24


class Purse:
    """Shares are of the study's ρ. The test patients have the whole of it to themselves."""

    def __init__(self, federation: Federation) -> None:
        self.federation, self.settings = federation, federation.settings
        self.whole, self.left = study_rho(self.settings.privacy), 1.0
        self.shares: dict[str, float] = {}
        federation.fraction_bits = FRACTION_BITS

    def take(self, share: float, purpose: str) -> float:
        """Set a share aside, and return its ρ."""
        self.left -= share
        self.shares[purpose] = self.shares.get(purpose, 0) + share
        return share * self.whole

    def total(self, query: PrivateSum[T]) -> tuple[T, float]:
        """The total, and the standard deviation of the noise in each of its numbers."""
        return self.federation.total(query), self.noise(query)

    def noise(self, query: PrivateSum[Any]) -> float:
        sites = len(self.federation.study.sites)
        own = deviation(query.sensitivity, query.rho) * own_share(self.settings.privacy, sites)
        return own * sqrt(sites)

    def spending(self) -> Spending:
        privacy = self.settings.privacy
        return Spending(
            privacy.epsilon or 0, privacy.delta, self.whole, privacy.shared_noise, self.shares
        )

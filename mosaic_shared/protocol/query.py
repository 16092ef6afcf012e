"""The two kinds of query, and what one must state to run under differential privacy."""

from abc import abstractmethod
from typing import ClassVar, Generic, Literal, TypeVar

from mosaic_shared.records import Record

T = TypeVar("T")
Side = Literal["training", "test"]


class DeclarationQuery(Record, Generic[T], frozen=True, tag=True):
    """Answered by each site in its own name."""

    purpose: ClassVar[str]
    declares: ClassVar[type]


class SumQuery(Record, Generic[T], frozen=True, tag=True):
    """Answered by a statistic, of which the coordinator reads only the total."""

    purpose: ClassVar[str]
    wide: ClassVar[bool] = False

    @abstractmethod
    def zeros(self) -> T:
        """The answer of a site with no rows. Every answer has its shapes."""


class PrivateSum(SumQuery[T], frozen=True):
    """A sum to which the gate adds noise worth `rho`."""

    side: ClassVar[Side] = "training"

    rho: float

    @property
    @abstractmethod
    def sensitivity(self) -> float:
        """The most that adding or removing a patient moves the whole answer, in L2 norm."""

"""The modalities, columns and levels that all sites code their rows by."""

from mosaic_shared.records import Record
from mosaic_shared.study.settings import KindName


class Modality(Record, frozen=True):
    name: str
    numeric: tuple[str, ...]
    categorical: dict[str, tuple[str, ...]]  # column -> its levels
    kind: KindName = "table"  # any other is projected, and a model's `numeric` are its components

    @property
    def projected(self) -> bool:
        return self.kind != "table"

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.numeric, *self.categorical)

    @property
    def level_count(self) -> int:
        return sum(map(len, self.categorical.values()))


class Schema(Record, frozen=True):
    modalities: tuple[Modality, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(modality.name for modality in self.modalities)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(column for modality in self.modalities for column in modality.columns)

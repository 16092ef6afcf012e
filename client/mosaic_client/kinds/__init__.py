"""The kinds of modality. To add one: a class, an entry here, and its name in `KindName`."""

from mosaic_client.kinds.codes import Codes
from mosaic_client.kinds.image import Image
from mosaic_client.kinds.kind import Coded, Kind
from mosaic_client.kinds.table import NarrowTable, WideTable
from mosaic_client.kinds.text import Text
from mosaic_shared.study.settings import KindName

__all__ = ["KINDS", "Coded"]

KINDS: dict[KindName, type[Kind]] = {
    each.kind: each for each in (NarrowTable, WideTable, Codes, Text, Image)
}

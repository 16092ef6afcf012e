"""Code histories: how often each code and each of its ancestors occurs, and its last value."""

import re

import numpy as np
import polars as pl
import scipy

from mosaic_client.kinds.kind import Coded, Kind, summed
from mosaic_shared.method.projection import Vocabulary, WideCells

LEVEL_MARK = re.compile(r"\||//|\.")


class Codes(Kind):
    kind = "codes"

    def coded(self) -> Coded:
        events = self.table.cells.with_columns(
            pl.col("code").str.to_lowercase(), subject=self.subject
        )
        codes, counts = summed(self.subject, self.subjects, events["code"])
        lineages = [_lineage(code) for code in codes]
        source = np.repeat(np.arange(len(codes)), [len(each) for each in lineages])
        flat = pl.Series([name for each in lineages for name in each], dtype=pl.String)
        terms, ancestry = summed(source, len(codes), flat)

        last = events.drop_nulls("value").unique(["subject", "code"], keep="last")
        measures, values = summed(
            last["subject"].to_numpy(), self.subjects, last["code"], last["value"].to_numpy()
        )
        matrix = scipy.sparse.hstack([counts @ ancestry, values], "csr").sorted_indices()
        return self.wide(WideCells(Vocabulary(terms, measures), matrix), self.subject)


def _lineage(code: str) -> list[str]:
    """I50.9 also counts as I50, so a code too rare to share still counts through its parent."""
    return [*(code[: mark.start()] for mark in LEVEL_MARK.finditer(code) if mark.start()), code]

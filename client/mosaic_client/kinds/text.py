"""Notes, as counts of the three-letter pieces of their words, or through a pretrained model.

Pieces bridge inflections and misspellings, need no language's rules, and pass the disclosure
limits where whole words are too rare. Only pieces are declared.
"""

import numpy as np
import polars as pl

from mosaic_client.kinds.kind import Coded, Kind, summed
from mosaic_shared.method.projection import Vocabulary, WideCells

PIECE = 3
WORD = r"[\p{L}\p{M}\p{N}]{1,40}"


class Text(Kind):
    kind = "text"

    def coded(self) -> Coded:
        notes = self.table.cells["text"]
        if self.pretrained:
            from mosaic_client.pretrained import embed_texts

            return self.measured(embed_texts(self.pretrained, notes.to_list()))
        found = notes.str.normalize("NFKC").str.to_lowercase().str.extract_all(WORD)
        writer = np.repeat(self.subject, found.list.len().to_numpy())
        words, uses = summed(writer, self.subjects, found.explode(empty_as_null=False))
        pieces = [_pieces(word) for word in words]
        source = np.repeat(np.arange(len(words)), [len(each) for each in pieces])
        flat = pl.Series([piece for each in pieces for piece in each], dtype=pl.String)
        terms, spelling = summed(source, len(words), flat)
        return self.wide(
            WideCells(Vocabulary(terms), (uses @ spelling).sorted_indices()), self.subject
        )


def _pieces(word: str) -> list[str]:
    padded = f" {word} "
    return [padded[start : start + PIECE] for start in range(len(padded) - PIECE + 1)]

"""Column names that polars itself uses, or reads as a pattern."""

import polars as pl
import pytest
from numpy.testing import assert_allclose

from mosaic_shared.errors import MosaicError
from tests.support import MODALITIES, cohort, predictions, run

FRAME = cohort(rows=200, sites=2)


def predicted(folder, outcome, names):
    modalities = {name: [names.get(c, c) for c in each] for name, each in MODALITIES.items()}
    data = folder / "data"
    for (site,), rows in FRAME.group_by("site"):
        (data / site).mkdir(parents=True)
        tables = {name: rows.select("id", *columns) for name, columns in MODALITIES.items()}
        tables["labels"] = rows.select("id", "died", "split")
        for name, table in tables.items():
            header = ",".join((names | {"died": outcome}).get(c, c) for c in table.columns)
            text = table.write_csv(include_header=False)
            (data / site / f"{name}.csv").write_text(f"{header}\n{text}")
    run(pl.DataFrame({"site": []}), folder, outcome=outcome, modalities=modalities)
    return predictions(folder / "run" / "sites" / "site00" / "model", data / "site00")


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return predicted(tmp_path_factory.mktemp("plain"), "died", {})


@pytest.mark.parametrize(
    ("outcome", "names"),
    [
        ("count", {"age": "len", "ward": "value", "crp": "column", "grade": "cell"}),
        ("len", {"ward": "count", "age": "literal", "crp": "row", "grade": "index"}),
    ],
)
def test_a_name_changes_no_prediction(expected, tmp_path, outcome, names):
    assert_allclose(predicted(tmp_path, outcome, names), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["*", "^w.*$"])
def test_a_name_that_is_a_pattern_is_refused(tmp_path, name):
    with pytest.raises(MosaicError, match=r"history\.csv, row 1: .* reads as a pattern"):
        predicted(tmp_path, "died", {"ward": name})

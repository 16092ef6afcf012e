"""A saved model applies each kind to new patients, one at a time."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from mosaic.config import resolve_settings
from mosaic.inspection.findings import inspect
from mosaic_client.scoring import score_folder
from mosaic_shared.model.store import load_model
from tests.kinds.sites import PROJECTED, fit, only, write
from tests.support import predictions


@pytest.mark.parametrize("name", PROJECTED)
def test_a_saved_model_applies_each_kind(files, tmp_path, name):
    write(only(files, name), tmp_path / "data")
    test = files["labels"].filter(split="test")
    unseen = files[name].join(test, on="id", how="semi")
    new = write({name: unseen}, tmp_path / "new", sites=1)
    scored = predictions(fit(tmp_path / "data") / "model", new)
    assert np.corrcoef(scored, test["y"])[0, 1] > 0.5


@pytest.mark.parametrize("place", [0, 31])
def test_a_patient_scored_alone_equals_the_batch(files, study, tmp_path, place):
    model, folder = study
    own = {name: table.filter(id=f"p{2 * place:04}") for name, table in files.items()}
    alone = predictions(model, write(own, tmp_path / "alone", sites=1))
    assert_allclose(alone, predictions(model, folder)[[place]], atol=1e-10)


def test_codes_of_another_system_are_flagged(files, study, tmp_path):
    foreign = pl.when(id="p0003").then(pl.lit("428.0")).otherwise("code")
    codes = files["codes"].with_columns(code=foreign).filter(pl.col("id") != "p0004")
    model, folder = load_model(study[0]), write(files | {"codes": codes}, tmp_path, sites=1)
    flagged = score_folder(model, folder, model.settings.reading).table.drop_nulls("flags")
    assert flagged.select("id", "flags").rows() == [("p0003", "nothing known in codes")]


def test_a_modality_in_which_nothing_passes_the_limits(files, tmp_path):
    rare = files["codes"].with_columns(code="q" + pl.col("id"))
    folder = write(only(files, "genes") | {"codes": rare}, tmp_path / "data")
    [warning] = inspect(folder.parent, resolve_settings(overrides=["outcome=y"])).warnings
    assert warning.startswith("Nothing in codes")
    assert np.isfinite(predictions(fit(folder.parent) / "model", folder)).all()

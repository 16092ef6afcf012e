"""The manual's example of a user's own encoder, installed as a package."""

import re
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mosaic_shared.model.store import load_model
from tests.neural.studies import TINY
from tests.support import cohort, predictions, write_sites

PAGE = (Path(__file__).parents[2] / "docs" / "neural.md").read_text("utf-8")
CODE, PROJECT, POLICY, STUDY = re.findall(r"```(?:python|toml|yaml)\n(.*?)```", PAGE, re.DOTALL)
CHOICE = "neural.modules={labs:deep}"


@pytest.fixture
def install(tmp_path, monkeypatch):
    def call(code=CODE):
        info = tmp_path / "packages" / "lab_encoders-1.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: lab-encoders\nVersion: 1.0\n")
        ((group, points),) = tomllib.loads(PROJECT)["project"]["entry-points"].items()
        (info / "entry_points.txt").write_text(f"[{group}]\ndeep = {points['deep']}\n")
        (info.parent / "lab_encoders.py").write_text(code)
        monkeypatch.syspath_prepend(info.parent)
        return info

    yield call
    sys.modules.pop("lab_encoders", None)


@pytest.fixture(autouse=True)
def data(tmp_path):
    folder = write_sites(cohort(rows=200, sites=2), tmp_path / "data")
    for site in folder.iterdir():
        (site / "policy.yaml").write_text(POLICY)
    return folder


def test_the_example_trains_is_saved_and_predicts(install, simulate_cli, predict_cli, data):
    info, model, site = install(), data.parent / "run" / "model", data / "site00"
    tiny = [*TINY, "neural.validation_fraction=0"]
    simulate_cli(None, *tiny, CHOICE).succeeded()

    encoders = load_model(model).first_stage.design.representation.encoders
    assert [encoder.branch.module for encoder in encoders] == [None, "deep", None]
    assert encoders[1].parameters["branch_weight"].any()
    assert (encoders[1].parameters["branch.layers.4.weight"] != 1).any()
    finished, table = predict_cli(model, site)
    finished.succeeded()
    assert np.isfinite(table["prediction"].cast(float).to_numpy()).all()

    from_command_line = predictions(model, site)
    (study := data.parent / "study.yaml").write_text(STUDY)
    simulate_cli(None, *tiny, "--study", study, "--overwrite").succeeded()
    assert_array_equal(predictions(model, site), from_command_line)

    (info / "entry_points.txt").unlink()
    predict_cli(model, site)[0].refused("'deep'", "not installed")


@pytest.mark.parametrize("policy", ["", "encoders: [another]"])
def test_a_site_refuses_an_unlisted_encoder_before_importing_it(
    install, simulate_cli, data, policy
):
    install()
    (data / "site01" / "policy.yaml").write_text(policy)
    simulate_cli(None, *TINY, CHOICE).refused("policy.yaml", "encoders: [deep]")
    assert "lab_encoders" not in sys.modules


def test_a_missing_package_is_named(simulate_cli):
    simulate_cli(None, *TINY, CHOICE).refused("'deep'", "not installed", "mosaic.encoders")


def test_an_unknown_modality_is_named(simulate_cli):
    simulate_cli(None, *TINY, "neural.modules={lab:deep}").refused("'lab'", "history, labs, scan")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("self.layers(values)", "self.layers(values)[:, :1]", "(rows, 4) to (rows, 6)"),
        ("self.layers(values)", "self.layers(values), values", "(rows, 4) to (rows, 6)"),
        ("nn.Linear(inputs,", "nn.Linear(99,", "(rows, 4) to (rows, 6)"),
        ("LayerNorm(width)", "BatchNorm1d(width)", "LayerNorm"),
        ("LayerNorm(width)", "BatchNorm1d(width, track_running_stats=False)", "LayerNorm"),
        ("self, inputs, width", "self, inputs", "(inputs, width)"),
        ("from torch import", "from absent_library import", "absent_library"),
    ],
)
def test_an_unfit_module_is_explained(install, simulate_cli, old, new, words):
    install(CODE.replace(old, new))
    simulate_cli(None, *TINY, CHOICE).refused("'deep'", words)

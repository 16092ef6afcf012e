"""The API as the manual shows it. The notebook's cells are plain Python, so need no kernel."""

import json
from pathlib import Path

import pytest

import mosaic
from tests.support import cohort, write_sites

NOTEBOOK = Path(__file__).parents[1] / "examples" / "quickstart.ipynb"


def test_the_notebook_runs_and_stores_no_output(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    names = {}
    for cell in json.loads(NOTEBOOK.read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            assert not cell["outputs"]
            exec(compile("".join(cell["source"]), cell["id"], "exec"), names)

    frail, fit = names["risks"]["prediction"]
    assert frail > 0.5 > fit
    assert names["run"].metrics.overall.auroc > 0.7
    assert names["scores"].mean() > 0.7
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


def test_a_model_fitted_on_files_takes_one_wide_frame(tmp_path):
    frame = cohort(sites=1).drop("y")
    data = write_sites(frame, tmp_path)
    model = mosaic.simulate(data, "died", report=False).model
    assert model.predict(frame).equals(model.predict(data / "site00"))
    assert model.evaluate(frame).overall == model.evaluate(data / "site00").overall
    with pytest.raises(mosaic.MosaicError, match="lacks the columns 'crp'"):
        model.predict(frame.drop("crp"))
    with pytest.raises(mosaic.MosaicError, match="exists"):
        model.save(data / "site00" / "labels.csv")

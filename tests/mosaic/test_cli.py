"""The commands as a researcher runs them, on studies of many shapes."""

import json
import os
import shlex
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from mosaic.config import describe_settings
from mosaic_client.labels import read_labels
from mosaic_shared.study.settings import Settings
from tests.support import MODALITIES, cohort, predictions, write_sites

WITHOUT_TORCH = """
import sys
from mosaic.cli import main
try:
    main()
finally:
    assert "torch" not in sys.modules
"""


def in_subprocess(*arguments, **environment):
    command = [sys.executable, "-c", WITHOUT_TORCH, *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, check=True)


def metrics(folder):
    return json.loads((folder / "run" / "metrics.json").read_bytes())


def risks(folder):
    return predictions(folder / "run" / "sites" / "site00" / "model", folder / "data" / "site00")


def coded(no, yes):
    return cohort().with_columns(pl.col("died").replace_strict({0: no, 1: yes}))


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("demo", ["RUN/data", "--overwrite"]),
        ("simulate", ["DATA holds", "labels.csv", "KEY=VALUE changes", "Example"]),
        ("predict", ["MODEL is", "--accept-units", "Example"]),
    ],
)
def test_help_explains_each_argument(cli, command, words):
    text = " ".join(cli(command, "--help").succeeded().out.split())
    assert all(word in text for word in words)
    assert "\\" not in text


def test_help_never_imports_torch():
    assert b"simulate" in in_subprocess("--help").stdout


def test_settings_lists_every_setting(cli):
    text = cli("settings").succeeded().out
    assert all(f"{key}={default}" in text for key, default, _ in describe_settings())


def test_demo_runs_and_so_does_the_command_it_suggests(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = cli("demo", "--out", "my demo").succeeded().out
    assert "All sites" in printed
    cli(*shlex.split(printed.splitlines()[-1])[1:]).succeeded()
    assert pl.read_csv("risks.csv")["prediction"].is_finite().all()
    cli("demo", "--out", "my demo").refused("--overwrite")


def test_linear_run_in_the_c_locale_with_accents_and_without_torch(tmp_path, trained_model):
    frame = cohort().with_columns(pl.col("site").replace("site01", "Hôpital Nord"))
    data, out = write_sites(frame, tmp_path / "données 1"), tmp_path / "résultat 1"
    in_subprocess("simulate", data, "--outcome", "died", "--out", out, LANG="C", LC_ALL="C")
    assert "Hôpital Nord" in json.loads((out / "metrics.json").read_bytes())["by_site"]
    site = data / "site00"
    found = predictions(out / "sites" / "site00" / "model", site)
    assert_allclose(found, predictions(trained_model, site), atol=1e-6)


@pytest.mark.parametrize(
    ("no", "yes", "extra"),
    [
        ("FALSE", "TRUE", []),
        ("no", "Yes", []),
        ("0.0", "1.0", []),
        ("alive", "Dead", ["event_level=dead"]),
        ("2", "1", ["event_level=1"]),
    ],
)
def test_every_coding_of_a_binary_outcome_gives_one_model(
    simulate_cli, tmp_path, trained_model, no, yes, extra
):
    assert "the event is" in simulate_cli(coded(no, yes), *extra).succeeded().out
    assert_allclose(risks(tmp_path), predictions(trained_model, tmp_path / "data" / "site00"))


def test_two_other_numbers_are_not_quietly_continuous(simulate_cli):
    assert "event_level=" in simulate_cli(coded(1, 2)).succeeded().err


def test_a_patient_stays_on_one_side(tmp_path):
    patient = np.arange(600) // 3
    path = tmp_path / "labels.csv"
    pl.DataFrame({"id": range(600), "y": patient % 2, "patient": patient}).write_csv(path)
    test = read_labels(path, Settings(outcome="y")).test.reshape(-1, 3)
    assert (test == test[:, :1]).all()
    assert 0.1 < test.mean() < 0.3


def test_a_final_model_trains_on_every_row(simulate_cli, tmp_path):
    finished = simulate_cli(
        cohort().drop("split"), "test_fraction=0", "privacy.min_count=1"
    ).succeeded()
    assert "Not evaluated" in finished.out
    assert metrics(tmp_path)["training_rows"] == len(cohort())


def test_a_site_without_labels_gets_a_model_and_a_note(simulate_cli, tmp_path):
    site = write_sites(cohort(), tmp_path / "data") / "site00"
    (site / "labels.csv").rename(site / "labels.sav")
    notes = simulate_cli().succeeded().err
    assert "no labels.csv" in notes
    assert "labels.sav was not read" in notes
    assert risks(tmp_path).std() > 0.05


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("columns", [MODALITIES["labs"], ["albumin"], ["grade"]], ids=str)
def test_one_modality_or_one_column_is_enough(simulate_cli, tmp_path, columns, preset):
    modalities = {"only": columns}
    simulate_cli(cohort(), f"preset={preset}", outcome="y", modalities=modalities).succeeded()
    assert risks(tmp_path).std() > 0.1


def test_a_level_absent_at_a_site_keeps_its_meaning(simulate_cli, tmp_path):
    ward, here = pl.col("ward"), pl.col("site") == "site00"
    frame = cohort().filter(~(here & (ward == "cardiac")))
    frame = frame.with_columns(y=(ward == "medical") * 10 + pl.col("y") / 10)
    simulate_cli(frame, outcome="y").succeeded()
    medical = frame.filter(here)["ward"].to_numpy() == "medical"
    assert_allclose(risks(tmp_path), 10 * medical, atol=1)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_separation_gives_a_finite_fit_and_a_note(simulate_cli, tmp_path, preset):
    frame = cohort().with_columns(died=(pl.col("age") > 65).cast(int))
    finished = simulate_cli(frame, f"preset={preset}", modalities={"history": ["age"]})
    assert "separate the outcome" in finished.succeeded().err
    assert any("separate" in note for note in metrics(tmp_path)["notes"])
    assert np.isfinite(risks(tmp_path)).all()


def test_a_fit_that_does_not_converge_saves_no_model(simulate_cli, tmp_path):
    simulate_cli(cohort(), "first_stage.max_steps=1").refused("did not converge", "max_steps")
    assert not (tmp_path / "run").exists()


def test_tables_show_names_as_text_and_break_between_words(simulate_cli):
    frame = cohort().with_columns(pl.col("site").replace("site00", "[bold]north"))
    names = {f"modality_of_{column}": [column] for column in ("age", "crp", "urea", "volume")}
    printed = simulate_cli(frame, modalities=names).succeeded().out
    assert "[bold]north" in printed
    assert {word.strip(",") for word in printed.split() if word.startswith("modality")} <= {*names}
    assert not [line for line in printed.splitlines() if line.isspace()]

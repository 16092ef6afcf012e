import pkgutil
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.paper import prediction, recovery, running
from benchmarks.paper.__main__ import main
from benchmarks.paper.cells import Cell
from benchmarks.paper.claims import claims_table
from benchmarks.paper.plan import GRIDS, Grid, plan
from benchmarks.paper.results import Results
from mosaic_baselines.methods import METHODS

PAGE = (Path(__file__).parents[2] / "docs/paper.md").read_text(encoding="utf-8")
TINY = Grid(
    recovery=((200, 0.6),),
    neural_recovery=(),
    sizes=(200,),
    compared_sizes=(200,),
    dependence=(),
    glm_sizes=(),
    random_starts=(),
    methods=("PatternSub",),
    short=True,
    unlabelled=200,
    regimes=("linear",),
)


def test_a_tiny_run_draws_the_figures_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setitem(GRIDS, "docs", TINY)
    counts = ["--replications=1", "--neural-replications=1"]
    main([*counts, "--workers=1", f"--out={tmp_path}"])

    assert {path.stem for path in tmp_path.glob("*.png")} >= {f"figure{k}" for k in range(2, 6)}
    assert "below raw imputation, gaussian" in (tmp_path / "claims.md").read_text(encoding="utf-8")
    cells, cache = plan(TINY, 1, 1), tmp_path / "cells"
    results = Results.of(running.cached(cells, cache))
    # Predicting the mean would have an excess of 2.7.
    assert results.where(method=prediction.DEFAULT, measure="excess").overall().mean < 0.6

    rerun = []
    monkeypatch.setattr(running, "_run", lambda _, cell: rerun.append(cell))
    (cache / f"{cells[3].key}.json").unlink()
    running.run_cells(cells, cache, workers=1)
    assert rerun == [cells[3]]


@pytest.mark.parametrize("argument", ["--replications=0", "--workers=two", "--data=nowhere"])
def test_bad_arguments_are_refused_before_any_work(argument, tmp_path):
    with pytest.raises(SystemExit):
        main([argument, f"--out={tmp_path / 'out'}"])
    assert not (tmp_path / "out").exists()


def test_the_full_grid_has_distinct_keys_and_every_method():
    cells = plan(GRIDS["full"], 4, 2)
    assert len({cell.key for cell in cells}) == len(cells)
    arms = {cell.arm for cell in cells if cell.experiment == "prediction"}
    assert arms == {*prediction.PRODUCT, *METHODS}


def test_the_solver_recovers_at_the_rate_of_theorem_1():
    cells = [
        Cell("recovery", recovery.UNSCALED, unlabelled=rows, seed=seed)
        for rows in (500, 8000)
        for seed in range(3)
    ]
    results = Results.of({cell: recovery.measure_recovery(cell) for cell in cells})
    for part in ("shared", "specific"):
        assert results.where(measure=part).slope().mean == pytest.approx(-0.5, abs=0.1)


@pytest.mark.parametrize(("gain", "verdict"), [(0.01, "| held |"), (-0.01, "| not held |")])
def test_a_claim_is_judged_on_paired_differences(gain, verdict):
    outcomes = {}
    for seed, level in enumerate(np.linspace(1, 3, 5)):
        cell = Cell("prediction", prediction.DEFAULT, n=200, seed=seed)
        outcomes[cell] = {cell.arm: {"mse": level - gain}}
        outcomes[replace(cell, arm=prediction.IMPUTATION)] = {prediction.IMPUTATION: {"mse": level}}
    assert claims_table(Results.of(outcomes)).strip().endswith(verdict)


def test_the_docs_name_code_that_exists():
    names = re.findall(r"`((?:mosaic_\w+|benchmarks)(?:\.\w+)+)`", PAGE)
    assert len(names) > 20
    for name in names:
        pkgutil.resolve_name(name)
    for number in range(1, 10):
        assert f"(2.{number})" in PAGE

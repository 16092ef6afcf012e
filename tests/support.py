"""Small synthetic cohorts as one wide frame, and ways to run the product on them."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from mosaic.config import resolve_settings
from mosaic.simulation import simulate
from mosaic_client.scoring import score_folder
from mosaic_shared.model.store import load_model

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"
needs_real_data = pytest.mark.skipif(not REAL_DATA.is_dir(), reason="../shared/data is absent")

MODALITIES = {
    "history": ["age", "smoker", "ward"],
    "labs": ["crp", "sodium", "urea", "albumin"],
    "scan": ["volume", "density", "grade"],
}
LABELS = ["y", "died", "split", "patient"]


def cohort(seed=0, rows=400, sites=3):
    """One row a subject: `id`, `site`, every modality's columns, `y`, `died` and `split`."""
    rng = np.random.default_rng(seed)
    severity, renal, size = rng.normal(size=(3, rows))

    def noisy(signal, noise=0.4):
        return signal + noise * rng.normal(size=rows)

    risk = severity + 0.7 * renal + 0.5 * size
    frame = pl.DataFrame(
        {
            "id": [f"p{index:05}" for index in range(rows)],
            "site": [f"site{index:02}" for index in rng.integers(sites, size=rows)],
            "age": np.round(65 + 10 * noisy(severity)),
            "smoker": (rng.random(rows) < 0.3).astype(float),
            "ward": rng.choice(["medical", "surgical", "cardiac"], rows, p=[0.5, 0.3, 0.2]),
            "crp": np.exp(2 + noisy(severity) / 2),
            "sodium": 140 + 4 * noisy(renal),
            "urea": 7 + 2 * noisy(renal + severity / 2),
            "albumin": 35 - 4 * noisy(severity),
            "volume": 100 + 20 * noisy(size),
            "density": noisy(severity),
            "grade": np.where(noisy(size) > 0, "high", "low"),
            "y": noisy(risk, 0.5),
            "died": (rng.logistic(size=rows) < risk - 0.5).astype(int),
            "split": np.where(rng.random(rows) < 0.2, "test", "train"),
        }
    )
    frame = blank(frame, ["urea"], rng.random(rows) < 0.15)
    frame = blank(frame, MODALITIES["labs"], rng.random(rows) < 0.25)
    frame = blank(frame, MODALITIES["scan"], rng.random(rows) < 0.4)
    return blank(frame, ["y", "died"], rng.random(rows) < 0.15)


def blank(frame, columns, where):
    """Empty `columns` in the rows where a mask or an expression holds."""
    where = pl.Series(where) if isinstance(where, np.ndarray) else where
    return frame.with_columns(pl.when(~where).then(pl.col(c)).alias(c) for c in columns)


def write_site(frame, folder, modalities=MODALITIES, labels=True):
    """A modality that no row has gets no file."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, columns in modalities.items():
        table = frame.select("id", *columns).filter(
            pl.any_horizontal(pl.col(columns).is_not_null())
        )
        if len(table):
            table.write_csv(folder / f"{name}.csv")
    if labels:
        frame.select("id", *(c for c in LABELS if c in frame)).write_csv(folder / "labels.csv")
    return folder


def write_sites(frame, folder, modalities=MODALITIES):
    for (site,), rows in frame.group_by("site"):
        write_site(rows, folder / site, modalities)
    return folder


def run(frame, folder, *overrides, outcome="y", modalities=MODALITIES):
    """Simulate a study on `frame`, with its data in folder/data and its run in folder/run."""
    settings = resolve_settings(overrides=[f"outcome={outcome}", *overrides])
    return simulate(write_sites(frame, folder / "data", modalities), folder / "run", settings)


def predictions(model_folder, site_folder):
    """In the order of the sorted ids."""
    model = load_model(model_folder)
    scored = score_folder(model, site_folder, model.settings.reading, accept_units=True)
    return scored.table["prediction"].to_numpy()

"""Small made-up sites with a modality of every kind, each of which tells of the outcome."""

import numpy as np
import polars as pl
from PIL import Image

from mosaic.config import resolve_settings
from mosaic.simulation import simulate

PROJECTED = ("codes", "genes", "notes", "xray")
GENES = 40
ILL = {"code": ["I50.9", "I50.1", "N18.4"], "text": ["fever", "cough", "sepsis"]}
WELL = {"code": ["Z00.0", "K21.9", "M54.5"], "text": ["rash", "walking", "stable"]}


def tables(pictures, rows=150, genes=GENES):
    """Each file's rows. Events lie before day 10, the prediction time."""
    rng = np.random.default_rng(0)
    ids, risk = np.array([f"p{index:04}" for index in range(rows)]), rng.normal(size=rows)

    def events(column):
        who = np.repeat(np.arange(rows), 6)
        ill = rng.logistic(size=len(who)) < 2 * risk[who]
        told = np.where(ill, rng.choice(ILL[column], len(who)), rng.choice(WELL[column], len(who)))
        return pl.DataFrame({"id": ids[who], "time": rng.uniform(0, 10, len(who)), column: told})

    pictures.mkdir(parents=True, exist_ok=True)
    for name, level in zip(ids, risk, strict=True):
        pixels = rng.normal(128, 20, (8, 8)) + 25 * level * np.eye(8)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(pictures / f"{name}.png")
    expression = np.outer(risk, rng.normal(size=genes)) + rng.normal(size=(rows, genes))
    labels = {
        "id": ids,
        "y": risk + rng.normal(size=rows) / 2,
        "died": (rng.logistic(size=rows) < 2 * risk).astype(int),
        "prediction_time": np.full(rows, 10),
        "split": np.where(np.arange(rows) % 5, "train", "test"),
    }
    return {
        "labels": pl.DataFrame(labels),
        "basics": pl.DataFrame({"id": ids, "age": np.round(rng.normal(60, 15, rows))}),
        "codes": events("code").with_columns(value=rng.normal(size=6 * rows)),
        "notes": events("text"),
        "genes": pl.DataFrame({"id": ids} | {f"g{j}": x for j, x in enumerate(expression.T)}),
        "xray": pl.DataFrame({"id": ids, "path": [str(pictures / f"{i}.png") for i in ids]}),
    }


def only(files, *names):
    return {name: files[name] for name in ("labels", *names)}


def write(files, data, sites=2):
    """Deal the subjects out to site0, site1 and so on, and give the first site's folder."""
    for site in range(sites):
        (data / f"site{site}").mkdir(parents=True)
        for name, table in files.items():
            own = table.filter(pl.col("id").str.slice(1).cast(int) % sites == site)
            own.write_csv(data / f"site{site}" / f"{name}.csv")
    return data / "site0"


def fit(data, *overrides, outcome="y"):
    """The run's folder, which lies beside `data`."""
    kinds = ["kinds={genes:wide}"] if any(data.glob("*/genes.csv")) else []
    settings = resolve_settings(overrides=[f"outcome={outcome}", *kinds, *overrides])
    return simulate(data, data.with_name(f"{data.name}_run"), settings).folder

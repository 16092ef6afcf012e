"""One small cohort with an outcome of any family, and ways to run the product on it."""

import numpy as np
import polars as pl

from mosaic.config import resolve_settings
from mosaic.simulation import simulate
from mosaic_client.cohort import read_cohort
from mosaic_client.scoring import score_folder
from mosaic_shared.model.store import load_model
from tests import support

MODALITIES = {"history": ["age", "weight"], "labs": ["crp", "urea"]}
CLASSES = ("basal", "luminal", "normal")
ASKING = {
    "gaussian": (),
    "binomial": (),
    "poisson": ("exposure=years",),
    "multiclass": (),
    "survival": ("event=died",),
}
FAMILIES = list(ASKING)


def cohort(family, seed=0, rows=450, sites=3, shift=0.0, interaction=0.0):
    """The outcome is `y`. Survival's times are whole numbers from 0, with many ties."""
    rng = np.random.default_rng(seed)
    age, weight, crp, urea = rng.normal(size=(4, rows))
    crp = 0.6 * age + 0.8 * crp
    score = shift + 0.6 * age + 0.5 * crp - 0.3 * urea + interaction * np.sign(age * weight)
    site = np.arange(rows) % sites
    frame = pl.DataFrame(
        {
            "id": [f"p{index:05}" for index in range(rows)],
            "site": [f"site{index}" for index in site],
            "age": 65 + 10 * age,
            "weight": 80 + 10 * weight,
            "crp": crp,
            "urea": urea,
            "split": np.where(rng.random(rows) < 0.2, "test", "train"),
            **_labels(family, score, rng),
        }
    )
    return support.blank(frame, MODALITIES["labs"], rng.random(rows) < 0.3)


def _labels(family, score, rng):
    rows = len(score)
    match family:
        case "gaussian":
            return {"y": 10 + 3 * (score + 0.5 * rng.normal(size=rows))}
        case "binomial":
            return {"y": (rng.logistic(size=rows) < score).astype(int)}
        case "poisson":
            years = rng.uniform(0.5, 3, rows)
            return {"y": rng.poisson(years * np.exp(1 + score / 2)), "years": years}
        case "multiclass":
            utility = np.outer(score, [1, 0, -1]) + rng.gumbel(size=(rows, 3))
            return {"y": np.array(CLASSES)[utility.argmax(axis=1)]}
    death, censoring = rng.exponential(20 / np.exp(score)), rng.uniform(0, 60, rows)
    return {"y": np.floor(np.minimum(death, censoring)), "died": (death < censoring).astype(int)}


def unlabelled(frame, site):
    return support.blank(frame, ["y"], pl.col("site") == site)


def with_cells(frame, column, value, ids):
    chosen = pl.col("id").is_in(list(ids))
    return frame.with_columns(pl.when(chosen).then(pl.lit(value)).otherwise(column).alias(column))


def write_site(frame, folder):
    support.write_site(frame, folder, MODALITIES, labels=False)
    labels = (column for column in ("y", "died", "years", "split") if column in frame)
    frame.select("id", *labels).write_csv(folder / "labels.csv")
    return folder


def write_sites(frame, folder):
    for (site,), rows in frame.group_by("site"):
        write_site(rows, folder / site)
    return folder


def run(frame, folder, family, *overrides):
    settings = resolve_settings(overrides=["outcome=y", *ASKING[family], *overrides])
    return simulate(write_sites(frame, folder / "data"), folder / "run", settings)


def model_at(folder, site=None):
    """A site's model, or the coordinator's."""
    return folder / "run" / "sites" / site / "model" if site else folder / "run" / "model"


def training_rows(model, folder):
    """In the order of the sorted ids."""
    read = read_cohort(folder, model.settings, model.schema)
    return read.coding.recode(read.training, model.schema, {})


def scored(model_folder, site_folder, **options):
    model = load_model(model_folder)
    return score_folder(model, site_folder, model.settings.reading, **options).table

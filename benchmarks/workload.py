"""The synthetic study on which speed is measured: three modalities of 50 columns, a binary outcome.

python -m benchmarks.workload FOLDER [SITES] [SUBJECTS_A_SITE] [SEED]
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

FACTORS = 5  # shared, and again as many for each modality


def write_workload(
    folder: Path,
    sites: int = 4,
    subjects: int = 1500,
    seed: int = 0,
    modalities: int = 3,
    columns: int = 50,
) -> None:
    """Each modality is seen with probability 0.7, the first always if no other is."""
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(modalities, 2 * FACTORS, columns)) / 2
    coef = rng.normal(size=(1 + modalities, FACTORS)) / np.sqrt(FACTORS * (1 + modalities) / 4)
    for site in range(sites):
        (here := folder / f"site{site:03}").mkdir(parents=True)
        ids = pl.Series("id", np.arange(subjects) + site * subjects)
        factors = rng.normal(size=(1 + modalities, subjects, FACTORS))
        observed = rng.random((modalities, subjects)) < 0.7
        observed[0] |= ~observed.any(axis=0)
        for m, loading in enumerate(loadings):
            values = np.hstack([factors[0], factors[1 + m]]) @ loading + rng.normal(
                size=(subjects, columns)
            )
            table = pl.DataFrame(values.round(3), [f"m{m}_{c:02}" for c in range(columns)])
            table.insert_column(0, ids).filter(observed[m]).write_csv(here / f"m{m}.csv")
        event = rng.logistic(size=subjects) < np.einsum("mnf,mf->n", factors, coef)
        split = np.where(rng.random(subjects) < 0.2, "test", "train")
        labels = pl.DataFrame({"id": ids, "event": event.astype(int), "split": split})
        labels.write_csv(here / "labels.csv")


if __name__ == "__main__":
    write_workload(Path(sys.argv[1]), *map(int, sys.argv[2:]))

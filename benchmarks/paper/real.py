"""Section 5 of the paper on public data: Figure 6's comparison and Figure 7's components.

python -m benchmarks.paper.real DATA_ROOT OUT [SEEDS]
"""

import io
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

from mosaic.comparison.plot import draw
from mosaic.comparison.pool import Pool, seeds_of
from mosaic.comparison.scores import SUMS, Entry, scores
from mosaic.comparison.table import POOLED, write_table
from mosaic.config import resolve_settings
from mosaic.simulation import simulate
from mosaic.splitting import Dropping, Parting, split
from mosaic_baselines.methods import METHODS
from mosaic_shared.arrays import Array, Mask
from mosaic_shared.files import write_atomically
from mosaic_shared.method.first_stage import OverlapRules
from mosaic_shared.model.model import Model
from mosaic_shared.model.store import load_model
from mosaic_shared.study.patterns import by_pattern

# Cheapest first.
SETS = {
    "eicu_demo": ("outcome=death",),
    "mfeat": ("outcome=digit", "family=multiclass"),
    "physionet2012": ("outcome=death",),
    "vaers_text": ("outcome=serious",),
}
MASKED = "mfeat"
RUNS = {"default": (), "paper": ("preset=paper",), "no-rep": ("preset=paper", "ranks.shared=0")}
LOCAL_STRENGTHS = (0.001, 0.01, 0.1, 1.0)
DRAWN = ("auroc", "auprc", "f1", "accuracy")


@dataclass(frozen=True)
class Analysis:
    """One data set. Every fit is kept in `folder`, and made only if it is not there."""

    source: Path
    folder: Path

    @cached_property
    def data(self) -> Path:
        if self.source.name != MASKED:
            return self.source
        masked = self.folder / "data"
        if not masked.exists():
            split(self.source, masked, Parting(sites=4), Dropping(rate=0.3))
        return masked

    @cached_property
    def pool(self) -> Pool:
        return Pool.read(self.data, self.model("default"))

    def run(self, name: str) -> Path:
        folder = self.folder / "runs" / name
        if not (folder / "metrics.json").exists():
            overrides = [*SETS[self.source.name], *RUNS[name], "report=false"]
            simulate(self.data, folder, resolve_settings(overrides=overrides))
        return folder

    def model(self, name: str) -> Model:
        return load_model(self.run(name) / "model")

    def cached(self, method: str, seed: int, predict: Callable[[], Array]) -> Array:
        path = self.folder / "predictions" / f"{method.replace('/', '')}-{seed}.npy"
        if not path.exists():
            started, data = time.process_time(), io.BytesIO()
            np.save(data, predict())
            write_atomically(path, data.getvalue())
            seconds = time.process_time() - started
            print(f"{self.source.name}, {method}, seed {seed}: {seconds:.1f} s", flush=True)
        return np.load(path)

    def variants(self) -> dict[str, Entry]:
        """MOSAIC's linear fits have no randomness, so one serves for every seed."""
        fits: dict[str, Callable[[], Array]] = {"MOSAIC": partial(self._calibrated, "default")}
        if self.source.name != MASKED:
            fits |= {
                "MOSAIC (paper)": partial(self._calibrated, "paper"),
                "MOSAIC-local": self._local,
                "MOSAIC-pooled": self._pooled,
                "w/o rep": partial(self._calibrated, "no-rep"),
                "w/o calib": partial(self._first_stage, "paper"),
                "default w/o calib": partial(self._first_stage, "default"),
            }
        return {
            name: Entry(POOLED if name == "MOSAIC-local" else SUMS, [self.cached(name, 0, fit)])
            for name, fit in fits.items()
        }

    def baselines(self, seeds: int) -> dict[str, Entry]:
        def predictions(name: str, seed: int) -> Array:
            return self.cached(name, seed, lambda: self.pool.of_method(METHODS[name], seed))

        return {
            name: Entry(method.sees, [predictions(name, seed) for seed in seeds_of(method, seeds)])
            for name, method in METHODS.items()
        }

    def report(self, seeds: int, out: Path) -> None:
        """Tables and figures, whose differences are from each one's first method."""
        variants, name = self.variants(), self.source.name
        presets = {key: variants[key] for key in ("MOSAIC", "MOSAIC (paper)") if key in variants}
        figures = {"figure6": (f"{name}: all methods", presets | self.baselines(seeds))}
        if name != MASKED:
            default = {key: variants.pop(key) for key in ("MOSAIC", "default w/o calib")}
            figures["figure7"] = f"{name}: components of the paper's algorithm", variants | default
        for figure, (title, entries) in figures.items():
            found = scores(self.pool, entries)
            write_table(found, out / f"{figure}-{name}.csv")
            metrics = [key for key in DRAWN if any(score.metric == key for score in found)]
            draw(found, title, out / f"{figure}-{name}.png", metrics)

    def _calibrated(self, name: str) -> Array:
        return self.pool.of_run(self.run(name))

    def _first_stage(self, name: str) -> Array:
        model = self.model(name)
        risks = [model.predict(rows) for rows in self.pool.rows_for(model)]
        return np.concatenate(risks)[self.pool.held_out]

    @cached_property
    def _codes(self) -> Array:
        """An intercept and the paper's zero-filled code."""
        model = self.model("paper")
        return np.vstack([model.first_stage.design.matrix(r) for r in self.pool.rows_for(model)])

    def _pooled(self) -> Array:
        """Eq. (2.8) for the full pattern is one regression on everyone's zero-filled code."""
        model = self.model("paper")
        stage = model.first_stage
        if not isinstance(stage, OverlapRules):
            raise TypeError("This variant needs a model of preset=paper.")
        return model.outcome.family.mean(self._codes[self.pool.held_out] @ stage.coef)

    def _local(self) -> Array:
        """A ridge fit on each pattern's own rows, with one strength chosen on validation rows."""
        pool, y = self.pool, self.pool.task.y

        def risks(strength: float, training: Mask) -> Array:
            risk, rate = np.empty(len(y)), y[training].mean()
            for _, members in by_pattern(pool.task.observed):
                own = members[training[members]]
                risk[members] = (y[own].sum() + rate) / (len(own) + 1)
                if 0 < y[own].sum() < len(own):
                    fit = LogisticRegression(C=strength, max_iter=500).fit(self._codes[own], y[own])
                    risk[members] = fit.predict_proba(self._codes[members])[:, 1]
            return risk

        def loss(strength: float) -> float:
            return log_loss(y[pool.validation], risks(strength, ~pool.held_out)[pool.validation])

        return risks(min(LOCAL_STRENGTHS, key=loss), ~pool.test)[pool.held_out]


def main(data_root: Path, out: Path, seeds: int) -> None:
    """Seed by seed across the sets, so that a run that is cut short leaves whole seeds."""
    if absent := [name for name in SETS if not (data_root / name).is_dir()]:
        print(f"Skipping {', '.join(absent)}: not in {data_root}.")
    analyses = [Analysis(data_root / n, out / "real" / n) for n in SETS if n not in absent]
    with threadpool_limits(1):
        for count in range(1, seeds + 1):
            for analysis in analyses:
                analysis.variants()
                analysis.baselines(count)
        for analysis in analyses:
            analysis.report(seeds, out)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 5)

"""How often the 95% intervals of an evaluation cover the truth, in a simulation."""

import argparse
from collections import defaultdict

import numpy as np

from mosaic_shared.arrays import Array
from mosaic_shared.evaluation.blur import Blur
from mosaic_shared.evaluation.metrics import HEADINGS, Interval, Performance
from mosaic_shared.evaluation.ranking import RANKED, Ranking, RankSums
from mosaic_shared.evaluation.scored import Scored, Yardstick
from mosaic_shared.evaluation.tally import Contrast
from mosaic_shared.evaluation.totals import Cells, ModelSums
from mosaic_shared.method.outcome import Outcome
from mosaic_shared.protocol.statistics import add
from mosaic_shared.study.settings import FamilyName, Privacy

FAMILIES: tuple[FamilyName, ...] = ("binomial", "gaussian", "poisson", "multiclass", "survival")
DESIGNS = ((100, 1), (500, 1), (100, 4), (500, 4))  # patients, and rows for each
NO_CELLS = Cells(np.zeros((0, 1), bool), (), {})
SITES = 2


def draw(
    family: FamilyName, patients: int, repeats: int, rng: np.random.Generator
) -> tuple[Scored, Array]:
    """A site's rows, and a worse score for them. A patient's rows share one outcome."""
    patient = np.repeat(np.arange(patients), repeats)
    risk, time, expected = rng.normal(size=patients), np.ones(patients), None
    score = risk[patient] + 0.3 * rng.normal(size=len(patient))
    other = 0.7 * score + 0.7 * rng.normal(size=patients)[patient]
    target: Array = risk + rng.normal(size=patients)
    outcome = Outcome(family)
    if family == "binomial":
        target, score, other = (
            (rng.logistic(size=patients) < risk - 1).astype(float),
            score - 1,
            other - 1,
        )
    elif family == "poisson":
        target, score, other = rng.poisson(np.exp(risk / 2)).astype(float), score / 2, other / 2
    elif family == "multiclass":
        outcome, sides = Outcome(family, classes=("a", "b", "c")), np.array([1.0, 0, -1])
        utility = np.outer(risk, sides) + rng.gumbel(size=(patients, 3))
        target = np.eye(3)[utility.argmax(axis=1)]
        score, other = np.outer(score, sides), np.outer(other, sides)
    elif family == "survival":
        death, censoring = rng.exponential(np.exp(-risk)), rng.uniform(0, 2, patients)
        time, target = np.minimum(death, censoring), (death < censoring).astype(float)
        expected, score, other = time[patient] * np.exp(score), score - 1, other - 1
    yardstick = Yardstick(outcome, threshold=0.3)
    return Scored(yardstick, target[patient], score, time[patient], patient, expected), other


def performance(sites: list[Scored], least: int) -> Performance:
    """As a study would find it, with outcomes blurred in runs of `least`, but no figure hidden."""
    yardstick, ranking = sites[0].yardstick, Ranking()
    ranked = yardstick.outcome.family_name in RANKED
    parts = []
    for each in sites:
        places = [0 * each.patient]
        blur = Blur.of([each], places, least) if ranked and least > 1 else None
        parts.append((each, NO_CELLS.members(places), blur))
    if ranked:
        ranking = add(RankSums.of(*part) for part in parts).pooled(1)
    sums = add(ModelSums.of(each, rows, least, ranking, blur) for each, rows, blur in parts)
    return sums.performance(yardstick, NO_CELLS, ranking, {}, 1)


def figures(
    family: FamilyName, patients: int, repeats: int, rng: np.random.Generator
) -> dict[str, tuple[float, Interval]]:
    sites = [draw(family, patients // SITES, repeats, rng) for _ in range(SITES)]
    yardstick = sites[0][0].yardstick
    overall = performance([each for each, _ in sites], Privacy().min_count).overall
    found = {name: (getattr(overall, name), ends) for name, ends in overall.intervals.items()}
    paired = add(Contrast.of(*each) for each in sites).comparison(yardstick)
    if paired.difference is not None and paired.interval:
        found["difference"] = paired.difference, paired.interval
    return found


def coverage(
    family: FamilyName, patients: int, repeats: int, trials: int, population: int = 400_000
) -> dict[str, float]:
    rng = np.random.default_rng(0)
    truth, covered = figures(family, population, 1, rng), defaultdict(list)
    for _ in range(trials):
        for name, (_, (low, high)) in figures(family, patients, repeats, rng).items():
            covered[name].append(low <= truth[name][0] <= high)
    return {name: float(np.mean(hits)) for name, hits in covered.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    trials = parser.parse_args().trials
    print("| Outcome | Metric |", " | ".join(f"{n} × {rows}" for n, rows in DESIGNS), "|")
    print("|---|---|" + "--:|" * len(DESIGNS))
    for family in FAMILIES:
        columns = [coverage(family, *design, trials) for design in DESIGNS]
        for name in columns[0]:
            if name != "balanced_mse":  # with one pattern it is the MSE
                shares = " | ".join(f"{each[name]:.1%}" for each in columns)
                print(f"| {family} | {HEADINGS.get(name, 'Paired difference')} | {shares} |")


if __name__ == "__main__":
    main()

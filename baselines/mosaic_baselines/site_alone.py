"""Each site fits the federated methods' MLP on its own rows, and shares nothing."""

import numpy as np

from mosaic_baselines.federated import ZeroFilled
from mosaic_baselines.task import Method, Predictor, Task
from mosaic_baselines.trainer import tune_rate
from mosaic_shared.arrays import Array


def fit_sites(train: Task, validation: Task, seed: int) -> dict[int, Predictor]:
    """One predictor for each site that has training rows. Each can score any row."""
    return {
        site: _fit_site(
            train.take(train.site == site), validation.take(validation.site == site), seed
        )
        for site in np.unique(train.site).tolist()
    }


def _fit_site(train: Task, validation: Task, seed: int) -> Predictor:
    if len(train) == 1 and not len(validation):
        validation = train
    elif not len(validation):
        held = np.random.default_rng(seed).permutation(len(train)) % 5 == 0
        train, validation = train.take(~held), train.take(held)
    return tune_rate(lambda problem, _: ZeroFilled(problem), train, validation, seed)


def fit(train: Task, validation: Task, seed: int) -> Predictor:
    """A row is scored by its own site's model. A site without one borrows one other site's."""
    models = fit_sites(train, validation, seed)
    lenders = list(models.values())

    def predict(task: Task) -> Array:
        mean = np.empty((len(task), task.classes) if task.family == "multiclass" else len(task))
        for site in np.unique(task.site).tolist():
            rows = task.site == site
            mean[rows] = models.get(site, lenders[site % len(lenders)])(task.take(rows))
        return mean

    return predict


METHOD = Method(fit, sees="one site's rows", neural=True)

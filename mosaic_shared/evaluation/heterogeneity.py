"""How far the sites' results differ, beyond chance."""

import numpy as np

from mosaic_shared.evaluation.metrics import Heterogeneity, Metrics
from mosaic_shared.evaluation.ratio import Z
from mosaic_shared.method.families import FAMILIES


def heterogeneity(by_site: dict[str, Metrics], metric: str) -> Heterogeneity | None:
    """On the logit scale for a proportion, and on the log scale for a loss."""
    shown = [
        (getattr(m, metric), *m.intervals[metric])
        for m in by_site.values()
        if metric in m.intervals
    ]
    if len(shown) < 2:
        return None
    is_loss = metric in ("mse", "deviance")
    back = np.exp if is_loss else FAMILIES["binomial"].mean
    clipped = np.maximum(shown, 1e-12) if is_loss else np.clip(shown, 0.005, 0.995)
    value, low, high = np.log(clipped if is_loss else clipped / (1 - clipped)).T
    variance, sites = np.maximum((high - low) / (2 * Z), 1e-6) ** 2, len(shown)
    weight = 1 / variance
    q = float(weight @ (value - weight @ value / weight.sum()) ** 2)
    between = max(0, (q - sites + 1) / (weight.sum() - weight @ weight / weight.sum()))
    weight = 1 / (variance + between)
    mean, error = weight @ value / weight.sum(), weight.sum() ** -0.5

    def around(margin: float) -> tuple[float, float]:
        return float(back(mean - margin)), float(back(mean + margin))

    new_site = None
    if sites > 2:
        new_site = around(student_z(sites - 2) * np.sqrt(between + error**2))
    share = max(0, (q - sites + 1) / q) if q else 0.0
    return Heterogeneity(metric, sites, float(back(mean)), around(Z * error), new_site, share)


def student_z(freedom: int) -> float:
    """Student's 97.5% point. Importing SciPy's would take longer than the whole evaluation."""
    edges = np.linspace(0, np.pi / 2, 10_001)  # t is √freedom × tan(angle)
    mass = np.append(0, np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1)).cumsum()
    return float(np.sqrt(freedom) * np.tan(np.interp(0.95 * mass[-1], mass, edges)))

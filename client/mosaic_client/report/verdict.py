"""Whether joining helped, in words that claim no more than the interval does."""

from mosaic_client.report.figures import SiteFigures
from mosaic_shared.evaluation.metrics import HEADINGS, Comparison
from mosaic_shared.report.formats import figure

LOWER_IS_BETTER = ("mse", "deviance")


def direction(comparison: Comparison) -> int:
    """1 if the first model is clearly better, −1 if clearly worse, and otherwise 0."""
    low, high = comparison.interval or (0, 0)
    sign = int(low > 0) - int(high < 0)
    return -sign if comparison.metric in LOWER_IS_BETTER else sign


def verdict(figures: SiteFigures) -> tuple[str, str]:
    """A short answer, and its grounds."""
    found = figures.overall.contrasts.get("calibrated_vs_alone")
    if found is None:
        reason = figures.unavailable["alone"]
        return "There is nothing to compare.", f"No site-alone model was fitted, as {reason}."
    if found.interval is None:
        return "It is not possible to tell.", (
            f"The test rows here are too few to compare the models ({found.note})."
        )
    low, high = (figure(end, signed=True) for end in found.interval)
    better = "lower" if found.metric in LOWER_IS_BETTER else "higher"
    heading = HEADINGS[found.metric]
    name = heading.lower() if heading[1:].islower() and "-" not in heading else heading
    grounds = (
        f"On this site's {found.rows:,} test rows, the consortium's model, calibrated here, has "
        f"{name} {figure(found.value)}, against {figure(found.other)} for a model fitted on this "
        f"site's patients alone ({better} is better). The difference is "
        f"{figure(found.difference, signed=True)}, with a 95% interval from {low} to {high}"
    )
    answer, ending = {
        1: ("Yes, on these test patients.", "so chance is an unlikely explanation"),
        0: ("There is no clear difference.", "which allows for a gain, a loss or neither"),
        -1: ("No, not on these test patients.", "so the site's own model did better"),
    }[direction(found)]
    return answer, f"{grounds}, {ending}."

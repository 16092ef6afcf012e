"""The claims of the paper's section 4, each as a paired difference that should be negative."""

from collections.abc import Iterator
from itertools import product

from benchmarks.paper import prediction as two
from benchmarks.paper import recovery as one
from benchmarks.paper.plan import GLMS, REGIMES
from benchmarks.paper.results import Interval, Results

PARTS = ("shared", "specific")
# "About N^(-1/2)": the slope's whole interval lies within these.
RATE = (-0.6, -0.4)

Claim = tuple[str, Results]


def claims_table(results: Results) -> str:
    lines = ["| Claim | Estimate [95% interval] | Replications | Verdict |", "|---|---|---|---|"]
    rate = results.where(regime="linear", q=0.6)
    for method, part in product((one.LINEAR, one.UNSCALED), PARTS):
        if slope := rate.where(method=method, measure=part).slope():
            held = RATE[0] <= slope.low and slope.high <= RATE[1]
            lines.append(_line(f"{method}: {part} error falls as about N^(−1/2)", slope, held))
    for claim, differences in (*_recovery(results), *_comparison(results), *_variants(results)):
        if found := differences.overall():
            lines.append(_line(claim, found, found.high < 0))
    return "\n".join(lines) + "\n"


def _line(claim: str, found: Interval, held: bool) -> str:
    return f"| {claim} | {found} | {found.count} | {'held' if held else 'not held'} |"


def _below(results: Results, ours: str, theirs: str) -> Results:
    return results.where(method=ours).minus(results.where(method=theirs))


def _recovery(results: Results) -> Iterator[Claim]:
    for method, regime in product((one.LINEAR, one.NEURAL), REGIMES):
        own = results.where(method=method, regime=regime)
        more = own.where(unlabelled=5000).minus(own.where(unlabelled=200), "unlabelled")
        yield f"{method}, {regime} regime: N = 5000 below N = 200", more
        yield (
            f"{method}, {regime} regime: q = 0.6 below q = 0.2",
            own.where(q=0.6).minus(own.where(q=0.2), "q"),
        )
    own = results.where(method=one.LINEAR)
    easier = own.where(regime="linear").minus(own.where(regime="nonlinear"), "regime")
    yield "The linear regime is the easier", easier
    for start, ablation, part in product(("", one.RANDOM_START), one.ABLATIONS, PARTS):
        below = _below(results.where(measure=part), one.NEURAL + start, ablation + start)
        yield f"{one.NEURAL} below {ablation}{start}, {part} error", below
    for start in ("", one.RANDOM_START):
        lead = _below(results, one.NEURAL + start, "w/o orth" + start)
        wider = lead.where(measure="specific").minus(lead.where(measure="shared"), "measure")
        yield f"The lead over w/o orth{start} is wider in specific than in shared error", wider
    for method, regime in product((one.LINEAR, one.NEURAL), REGIMES):
        below = _below(results.where(regime=regime), method, one.SPECTRAL)
        yield f"{method} below spectral SVD, {regime} regime", below


def _comparison(results: Results) -> Iterator[Claim]:
    plain = results.where(measure="mse", rho=0)
    for regime in REGIMES:
        own = plain.where(family="gaussian", regime=regime)
        means = {
            method: found.mean
            for method in two.EXTERNAL
            if (found := own.where(method=method).overall())
        }
        if not means:
            continue
        best, *others = sorted(means, key=means.__getitem__)
        for ours in (two.PUBLISHED, two.DEFAULT, two.NEURAL):
            claim = f"{ours} below the best external method ({best}), {regime} regime"
            yield claim, _below(own, ours, best)
        rival = others[0] if best == "IF-MMIN" and others else best
        yield (
            f"IF-MMIN below the best other ({rival}), {regime} regime",
            _below(own, "IF-MMIN", rival),
        )
    for family, ours in product(("gaussian", *GLMS), (two.PUBLISHED, two.DEFAULT)):
        below = _below(plain.where(family=family), ours, two.IMPUTATION)
        yield f"{ours} below raw imputation, {family}", below


def _variants(results: Results) -> Iterator[Claim]:
    own = results.where(measure="mse", family="gaussian", regime="linear")
    lead = _below(own, two.PUBLISHED, two.POOLED)
    growth = lead.where(rho=0.6).minus(lead.where(rho=0), "rho")
    yield "The lead over MOSAIC-pooled grows from ρ = 0 to 0.6", growth
    yield (
        "At ρ = 0, w/o calib is competitive: below MOSAIC + 0.01",
        _within(own, two.NO_CALIB),
    )
    yield "At ρ = 0, MOSAIC-pooled is competitive: below MOSAIC + 0.01", _within(own, two.POOLED)
    for variant, n in product((two.LOCAL, two.NO_CALIB), (200, 1000, 5000)):
        below = _below(own.where(rho=0.6, n=n), two.PUBLISHED, variant)
        yield f"{two.PUBLISHED} below {variant}, ρ = 0.6, n = {n}", below
    below = _below(own.where(rho=0.6, n=5000), two.ONE_SITE, two.LOCAL)
    yield f"{two.ONE_SITE} below {two.LOCAL}, ρ = 0.6, n = 5000", below
    for n in (200, 1000):
        yield (
            f"{two.PUBLISHED} below w/o rep, n = {n}",
            _below(own.where(n=n), two.PUBLISHED, two.NO_REP),
        )


def _within(results: Results, variant: str, margin: float = 0.01) -> Results:
    table = _below(results.where(rho=0), variant, two.PUBLISHED).table
    return Results(table.with_columns(table["value"] - margin))

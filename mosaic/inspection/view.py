"""What `mosaic check` prints."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress

import numpy as np

from mosaic.display import alert, out, say
from mosaic.inspection.by_site import Row, show_by_site
from mosaic.inspection.findings import Findings, leak_warnings, modalities_of
from mosaic.inspection.sites import Site
from mosaic.inspection.wording import counted
from mosaic_shared.method.outcome import class_code
from mosaic_shared.study.patterns import by_pattern
from mosaic_shared.study.settings import Settings

SHOWN_PATTERNS = 10


def show_findings(findings: Findings, settings: Settings) -> None:
    if sites := findings.sites:
        subjects = counted(sum(len(site.ids) for site in sites), "subject")
        say(f"{counted(len(sites), 'site')}, {subjects} with data", "bold")
        _show_eligibility(sites, settings)
        _show_modalities(sites)
        _show_patterns(sites)
        _show_outcome(sites, settings)
        if epsilon := settings.privacy.epsilon:
            say(f"\nThese counts are exact, for your eyes only. The study spends ε = {epsilon:g}.")
        else:
            _show_privacy(findings)
        out.line()
    for note in findings.notes:
        alert("Note", note)
    for warning in (*findings.warnings, *leak_warnings(findings.leaks)):
        alert("Warning", warning)
    for problem in findings.problems:
        alert("Problem", problem, "red")


def _show_eligibility(sites: Sequence[Site], settings: Settings) -> None:
    if not all(site.files.ineligible for site in sites):
        return
    removed = np.array([[rule.subjects for rule in site.files.ineligible] for site in sites]).T
    eligible = np.array([_eligible(site) for site in sites])
    rules = zip(settings.eligibility, removed, strict=True)
    rows = [
        _counts("In the files", eligible + removed.sum(axis=0)),
        *(_counts(f"Removed by: {rule}", counts) for rule, counts in rules),
        _counts("Eligible", eligible),
    ]
    _show("Eligibility", sites, rows)


def _eligible(site: Site) -> int:
    tables = [site.files.labels, *(source.table for source in site.files.sources.values())]
    return len({name for table in tables if table for name in table.ids})


def _show_modalities(sites: Sequence[Site]) -> None:
    sizes = np.array([len(site.ids) for site in sites])
    rows = [_counts("Subjects", sizes)]
    for name in modalities_of(sites):
        source = next(site.files.sources[name] for site in sites if name in site.files.sources)
        width = f", {source.table.cells.width:,}" if source.kind in ("table", "wide") else ""
        having = np.array([len(site.having.get(name, ())) for site in sites])
        rows.append(_shares(f"{name} ({source.kind}{width})", having, sizes))
    _show("Modality (kind, columns)", sites, rows)


def _show_patterns(sites: Sequence[Site]) -> None:
    names = modalities_of(sites)
    if len(names) < 2:
        return
    counts = []
    for site in sites:
        observed = np.column_stack([site.observed(name, site.ids) for name in names])
        counts.append(Counter({tuple(flags): len(rows) for flags, rows in by_pattern(observed)}))
    ranked = [pattern for pattern, _ in sum(counts, Counter()).most_common()]
    shown, rest = ranked[:SHOWN_PATTERNS], ranked[SHOWN_PATTERNS:]
    rows = [_counts(_in_words(each, names), [count[each] for count in counts]) for each in shown]
    if rest:
        others = [sum(count[each] for each in rest) for count in counts]
        rows.append(_counts(counted(len(rest), "rarer pattern"), others))
    _show("Pattern", sites, rows)


def _in_words(pattern: Sequence[bool], names: list[str]) -> str:
    present = list(compress(names, pattern))
    absent = [name for name in names if name not in present]
    if not absent:
        return "all modalities"
    return f"all but {', '.join(absent)}" if len(absent) < len(present) else ", ".join(present)


def _show_outcome(sites: Sequence[Site], settings: Settings) -> None:
    labelled = [(site, site.labels) for site in sites if site.labels]
    if not labelled:
        return
    values, tested = [], []
    for site, labels in labelled:
        has_data = labels.table.ids.is_in(site.ids.implode()).to_numpy()
        known = has_data & ~np.isnan(labels.outcomes.values)
        values.append(labels.outcomes.values[known])
        tested.append(labels.test[known].sum())
    rows = [_counts("Labelled", list(map(len, values))), _counts("Of these, test rows", tested)]
    classes = sorted({name for _, labels in labelled for name in labels.outcomes.classes})
    pooled = np.concatenate(values)
    if classes:
        rows += [_counts(c, [(own == class_code(c)).sum() for own in values]) for c in classes]
    elif np.isin(pooled, (0, 1)).all():
        events = np.array([(own == 1).sum() for own in values])
        sizes = np.array(list(map(len, values)))
        rows += [_counts("Events", events), _shares("Share with the event", events, sizes)]
    else:
        for label, share in (("Least", 0), ("Median", 0.5), ("Greatest", 1)):
            cells = [f"{np.quantile(v, share):.4g}" if len(v) else "–" for v in (pooled, *values)]
            rows.append((label, cells))
    _show(f"Outcome {settings.outcome}", [site for site, _ in labelled], rows)


def _show_privacy(findings: Findings) -> None:
    sites = [site for site in findings.sites if site.disclosure]
    if not (disclosures := [site.disclosure for site in sites if site.disclosure]):
        return
    own, shared = [d.cohort.training for d in disclosures], [d.coarsened.rows for d in disclosures]
    held, kept = (np.array([rows.observed.sum() for rows in each]) for each in (own, shared))
    rows = [
        _counts("Training rows", list(map(len, own))),
        _counts("In the shared fit", list(map(len, shared))),
        _shares("Modality records withheld", held - kept, held),
    ]
    _show(f"Privacy (min_count {max(d.limits.min_count for d in disclosures)})", sites, rows)
    if (kept < held).any():
        say("Each site's own calibration still uses all its training rows.")
    if findings.agreement and len(sites) > 1:
        for what, site in findings.agreement.sole_holders.items():
            say(f"Only {site} adds rows to {what}, so masking cannot hide those sums.")


def _counts(label: str, counts: Sequence[int] | np.ndarray) -> Row:
    return label, [f"{count:,}" if count else "–" for count in (sum(counts), *counts)]


def _shares(label: str, parts: np.ndarray, wholes: np.ndarray) -> Row:
    pairs = zip((parts.sum(), *parts), (wholes.sum(), *wholes), strict=True)
    return label, [_percent(part, whole) for part, whole in pairs]


def _percent(part: int, whole: int) -> str:
    """Never rounded to none or to all."""
    if part in (0, whole):
        return "100%" if part else "–"
    share = part / whole
    return "<1%" if share < 0.01 else ">99%" if share > 0.99 else f"{share:.0%}"


def _show(title: str, sites: Sequence[Site], rows: list[Row]) -> None:
    show_by_site(title, [site.name for site in sites], rows)

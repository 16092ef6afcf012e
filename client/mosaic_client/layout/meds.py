"""A MEDS folder's events, as code modalities and an age at each prediction time."""

from pathlib import Path

import numpy as np
import polars as pl

from mosaic_client.layout.findings import Findings
from mosaic_client.layout.folder import parquet_files
from mosaic_client.layout.meds_labels import SUBJECT, TIME, labelled_rows, scan, unlabelled_rows
from mosaic_client.layout.names import not_excluded
from mosaic_client.layout.sources import Contents, Source
from mosaic_client.tables import Table
from mosaic_shared.errors import DataError
from mosaic_shared.study.schema import Schema
from mosaic_shared.study.settings import Settings

# Fixed, because modalities must be the same at every site, whatever prefixes each has.
GROUPS = {
    "diagnoses": r"DIAGNOS[EI]S|CONDITION|DRG|ICD(?:9|10)?(?:CM)?",
    "medications": r"MEDICATIONS?|DRUG|INFUSION|PRESCRIPTIONS?|RXNORM|NDC|ATC",
    "procedures": r"PROCEDURES?|HCPCS|CPT4?|ICD(?:9PROC|10PCS)",
    "labs": r"LABS?|LOINC|MEASUREMENT",
}
OTHER, DEMOGRAPHICS, BIRTH = "other", "demographics", "MEDS_BIRTH"
GREATEST_EVENTS = 50_000_000
ALWAYS = -(2**62)  # the time of an event that has none
YEAR = 365.25 * 86_400e6


def read_meds(
    folder: Path, settings: Settings, known: Schema | None, findings: Findings, *, scoring: bool
) -> Contents:
    events = _events(folder, findings)
    rows = None
    with findings.gathering():
        rows = labelled_rows(folder, settings, findings, scoring=scoring)
    findings.raise_problems()
    try:
        if rows is None:
            rows, labels = unlabelled_rows(folder, events, findings, scoring=scoring), None
        else:
            labels = None if scoring else rows.labels
        when = rows.times.with_columns(pl.col(TIME).to_physical().fill_null(ALWAYS))
        past = _past(events, when)
    except pl.exceptions.PolarsError:
        raise DataError(
            f"{folder / 'data'}: a file is damaged, or a column is not of its MEDS type. "
            "Export the data again."
        ) from None

    def kept(name: str, columns: list[str]) -> list[str]:
        return (
            []
            if known and name not in known.names
            else not_excluded(name, columns, settings.exclude)
        )

    groups = {
        name: past.filter(pl.col("group") == name)
        for name in (*GROUPS, OTHER)
        if "code" in kept(name, ["code"])
    }
    spans = {name: _spans(group, when) for name, group in groups.items()}
    if sum(int(span["count"].sum()) for span in spans.values()) > GREATEST_EVENTS:
        raise DataError(
            f"{folder}: the rows' histories hold more than {GREATEST_EVENTS:,} events in all. "
            "Keep fewer prediction times a subject, or set exclude=[labs]."
        )
    sources = {
        name: _codes(folder / "data", groups[name], span, values=bool(kept(name, ["value"])))
        for name, span in spans.items()
        if span.height
    }
    ages = _ages(folder / "data", past, when)
    if kept(DEMOGRAPHICS, ["age"]) and len(ages.ids):
        sources[DEMOGRAPHICS] = Source("table", ages)
    return Contents(sources, labels, [ages, *([labels] if labels else [])])


def _events(folder: Path, findings: Findings) -> pl.LazyFrame:
    shards = []
    for path in parquet_files(folder / "data"):
        with findings.gathering():
            shard = scan(path, SUBJECT, "time", "code")
            has_values = "numeric_value" in shard.collect_schema()
            value = pl.col("numeric_value") if has_values else pl.lit(None)
            code = pl.col("code").cast(pl.String)
            shards.append(shard.select(SUBJECT, "time", code, value=value.cast(pl.Float64)))
    return pl.concat(shards) if shards else pl.LazyFrame()


def _past(events: pl.LazyFrame, when: pl.DataFrame) -> pl.DataFrame:
    """Events up to each subject's last prediction time, by subject and time, with their group."""
    code, value = pl.col("code"), pl.col("value")
    past = (
        events.with_columns(pl.col("time").to_physical().fill_null(ALWAYS))
        .join(when.lazy().group_by(SUBJECT).agg(pl.max(TIME)), on=SUBJECT, maintain_order="left")
        .filter(pl.col("time") <= pl.col(TIME), code.is_not_null())
        .select(SUBJECT, "time", code, value.fill_nan(None))
        .sort(SUBJECT, "time", maintain_order=True)
        .collect()
    )
    group = pl.coalesce(
        pl.when(code == BIRTH).then(pl.lit(BIRTH)),
        *(
            pl.when(code.str.contains(rf"(?i)^(?:{prefixes})(?:[/_:]|$)")).then(pl.lit(name))
            for name, prefixes in GROUPS.items()
        ),
        pl.lit(OTHER),
    )
    groups = past.select(code.unique()).with_columns(group=group)
    return past.join(groups, on="code", maintain_order="left")


def _spans(events: pl.DataFrame, when: pl.DataFrame) -> pl.DataFrame:
    """Each row's history is a run of `events`, so its size is known before it is copied."""
    places = events.select(SUBJECT, "time", last=pl.int_range(pl.len()))
    places = places.with_columns(first=pl.col("last").min().over(SUBJECT))
    spans = when.sort(SUBJECT, TIME).join_asof(
        places, left_on=TIME, right_on="time", by=SUBJECT, check_sortedness=False
    )
    return spans.select("id", "first", count=pl.col("last") - pl.col("first") + 1).drop_nulls()


def _codes(path: Path, events: pl.DataFrame, spans: pl.DataFrame, *, values: bool) -> Source:
    counts = spans["count"].to_numpy()
    owners = np.repeat(np.arange(len(counts), dtype=np.uint32), counts)
    places = np.arange(len(owners)) + (spans["first"].to_numpy() - counts.cumsum() + counts)[owners]
    cells = events.select("code", value="value" if values else pl.lit(None, pl.Float64))[places]
    return Source("codes", Table(path, spans["id"].gather(owners), cells, pl.Series(places + 1)))


def _ages(path: Path, past: pl.DataFrame, when: pl.DataFrame) -> Table:
    births = past.filter(pl.col("group") == BIRTH, pl.col("time") != ALWAYS)
    rows = when.join(
        births.group_by(SUBJECT).agg(pl.min("time")), on=SUBJECT, maintain_order="left"
    )
    rows = rows.with_columns(age=(pl.col(TIME) - pl.col("time")) / YEAR).filter(pl.col("age") >= 0)
    return Table(path, rows["id"], rows.select("age"), pl.int_range(1, rows.height + 1, eager=True))

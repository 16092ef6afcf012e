"""What a site remembers of its earlier runs, so that a rerun cannot reveal who differs.

Two totals that differ by one site give that site's sums, and two that differ by a few patients
give those patients'. The memory holds hashes of patients and their values, and stays at the site.
"""

import hashlib
from collections.abc import Iterator, Mapping

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from mosaic_client.folder import SiteFolder
from mosaic_client.labels import patient_hashes
from mosaic_shared.arrays import Array, Indices
from mosaic_shared.errors import PolicyError, ProtocolError
from mosaic_shared.records import Record, from_bytes
from mosaic_shared.study.rows import Rows
from mosaic_shared.study.schema import Modality, Schema
from mosaic_shared.study.settings import Privacy
from mosaic_shared.study.terms import Study

Hashes = NDArray[np.uint64]
LEAST_DIFFERENCE = 5
SUBGROUP = "the test subgroup"


class Contribution(Record, frozen=True):
    """Who went into one kind of sum, and a hash of what each of them added."""

    patients: Indices
    values: Hashes

    @classmethod
    def of(cls, patient: Indices, values: Array) -> "Contribution":
        rows = _mixed(patient.astype(np.uint64))
        for column in np.nan_to_num(values, nan=np.inf).T:
            rows = _mixed(rows + np.ascontiguousarray(column).view(np.uint64))
        patients, place = np.unique(patient, return_inverse=True)
        totals = np.zeros(len(patients), np.uint64)
        np.add.at(totals, place, rows)
        return cls(patients, totals)

    def differing(self, other: "Contribution") -> int:
        here = self.patients[~np.isin(self.values, other.values)]
        return len(np.union1d(here, other.patients[~np.isin(other.values, self.values)]))


def _mixed(words: Hashes) -> Hashes:
    """A quick mixer for noticing changes. It protects nothing: the file never leaves."""
    words = (words ^ (words >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return words ^ (words >> np.uint64(29))


def _by_name(cells: Array, modality: Modality) -> Array:
    """Code levels by their names, as one patient's new level would shift everyone's index."""
    named = cells.copy()
    for column, levels in modality.categorical.items():
        codes = named[:, modality.columns.index(column)]
        known = codes >= 0
        codes[known] = patient_hashes(levels)[codes[known].astype(int)]
    return named


def _contributions(
    side: str, rows: Rows, schema: Schema, outcome: str
) -> Iterator[tuple[str, Contribution]]:
    labelled = rows.labelled()
    for name, members in ((f"the {side} rows", rows), (f"the labelled {side} rows", labelled)):
        yield name, Contribution.of(members.patient, np.zeros((len(members), 0)))
    labels = Contribution.of(
        labelled.patient, np.column_stack([labelled.outcome, labelled.durations])
    )
    yield f"the {side} outcome {outcome.casefold()!r}", labels
    for modality, cells, seen in zip(schema.modalities, rows.cells, rows.observed.T, strict=True):
        values = Contribution.of(rows.patient[seen], _by_name(cells[seen], modality))
        yield f"the {side} values of {modality.name}.csv", values


class Release(Record, frozen=True):
    run: str
    roster: tuple[str, ...]
    contributions: dict[str, Contribution]
    format_version: int = 1

    @classmethod
    def of(cls, study: Study, schema: Schema, training: Rows, test: Rows) -> "Release":
        contributions = dict(_contributions("training", training, schema, study.settings.outcome))
        if len(test):
            contributions.update(_contributions("test", test, schema, study.settings.outcome))
        return cls(study.run, study.sites, contributions)

    def with_subgroups(self, test: Rows, levels: Mapping[str, NDArray[np.str_]]) -> "Release":
        """`age >= 65` and then `age >= 66` would give the sums of those aged 65."""
        parted = {
            f"{SUBGROUP} {name}": Contribution.of(
                test.patient, patient_hashes(each[test.subjects])[:, None].astype(float)
            )
            for name, each in levels.items()
        }
        return replace(self, contributions=self.contributions | parted)

    def risks_beside(self, earlier: "Release", least: int) -> Iterator[str]:
        if len(sites := set(self.roster) ^ set(earlier.roster)) == 1:
            yield f"its roster differs from that of run {earlier.run} only by {sites.pop()}"
        least = max(least, LEAST_DIFFERENCE)
        close = [
            name
            for name, now in self.contributions.items()
            for other, before in earlier.contributions.items()
            if (name == other or all(each.startswith(SUBGROUP) for each in (name, other)))
            and 0 < now.differing(before) < least
        ]
        if close:
            yield (
                f"its rows ({self._version()}) differ from those of run {earlier.run} by under "
                f"{least} patients in {close[0]}"
            )

    def _version(self) -> str:
        """Names these very rows, so that an override does not cover the next small change."""
        digest = hashlib.sha256()
        for contribution in self.contributions.values():
            digest.update(contribution.values.tobytes())
        return f"version {digest.hexdigest()[:12]}"


def rerun_risks(folder: SiteFolder, release: Release, limits: Privacy) -> list[str]:
    risks: list[str] = []
    for path in sorted(folder.releases.glob("[!.]*")):
        try:
            risks += release.risks_beside(from_bytes(path.read_bytes(), Release), limits.min_count)
        except ProtocolError as error:
            raise PolicyError(f"{path} is damaged. Restore it from a backup.", "rerun") from error
    return risks


def check_rerun(risks: list[str], overridden: tuple[str, ...]) -> None:
    if open_risks := [risk for risk in risks if risk not in overridden]:
        raise PolicyError(
            f"This run would reveal who differs from an earlier one: {'; '.join(open_risks)}. Use "
            "the earlier roster and files, or wait until more has changed. The site's officer can "
            "accept the risk with `mosaic site approve --override-rerun REASON`.",
            "rerun",
        )

"""A site answers only a study that a named person has approved, until that expires."""

from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from mosaic_client.folder import SiteFolder
from mosaic_client.ledger import Event
from mosaic_shared.errors import MosaicError, PolicyError
from mosaic_shared.study.documents import Document, load_document, save_document
from mosaic_shared.study.terms import Study

if TYPE_CHECKING:
    from mosaic_client.policy import Policy


class Approval(Document, frozen=True):
    """It covers one run: the settings, the columns and the roster's keys, to the letter."""

    study: Study
    by: str
    given: date
    expires: date  # its last day
    overridden: tuple[str, ...] = ()  # risks of a rerun that the officer accepts
    share_metrics: bool = True

    def narrowed(self, policy: "Policy") -> "Policy":
        return replace(policy, share_metrics=policy.share_metrics and self.share_metrics)


def today() -> date:
    return datetime.now(UTC).date()


def approve(
    folder: SiteFolder,
    name: str,
    study: Study,
    by: str,
    days: int,
    overridden: tuple[str, ...] = (),
    reason: str = "",
    *,
    share_metrics: bool = True,
) -> Approval:
    approval = Approval(study, by, today(), today() + timedelta(days), overridden, share_metrics)
    decision = f"{by} approved the study, with {', '.join(study.sites)}, until {approval.expires}"
    decision += f", {'allowing' if share_metrics else 'declining'} the sharing of metrics"
    if overridden:
        decision += f", and overrode the rerun rule ({'; '.join(overridden)}) because: {reason}"
    with folder.lock():
        # The rerun rule has checked and recorded the run without its test rows.
        if (
            share_metrics
            and declined_metrics(folder, study)
            and folder.release_file(study).exists()
        ):
            raise MosaicError(
                f"Run {study.run} began without this site's metrics, and cannot gain them now. "
                "Pass --no-share-metrics, or ask for a new run."
            )
        _record(folder, name, study, decision)
        save_document(approval, _path(folder, study))
    return approval


def withdraw(folder: SiteFolder, name: str, by: str, run: str | None = None) -> list[Approval]:
    """Withdraw one run's approval, or all. The site then refuses from the next round on."""
    with folder.lock():
        withdrawn = [each for each in approvals(folder) if run in (None, each.study.run)]
        for approval in withdrawn:
            _path(folder, approval.study).unlink()
        for approval in withdrawn:
            _record(folder, name, approval.study, f"{by} withdrew the approval")
    if not withdrawn:
        raise MosaicError(f"{folder.path} holds no such approval.")
    return withdrawn


def approvals(folder: SiteFolder) -> list[Approval]:
    return [load_document(path, Approval) for path in sorted(folder.approvals.glob("*.json"))]


def declined_metrics(folder: SiteFolder, study: Study) -> bool:
    return any(each.study == study and not each.share_metrics for each in approvals(folder))


def valid_approval(folder: SiteFolder, study: Study) -> Approval:
    path = _path(folder, study)
    approval = load_document(path, Approval) if path.exists() else None
    if approval is None or approval.study != study:
        raise PolicyError(
            f"Run {study.run} is not approved here with these settings, columns and roster, or its "
            "approval was withdrawn. Review the study file with `mosaic site approve`.",
            "unapproved",
        )
    if approval.expires < today():
        raise PolicyError(
            f"The approval of run {study.run} expired on {approval.expires}. Renew it with "
            "`mosaic site approve`.",
            "expired",
        )
    return approval


def _path(folder: SiteFolder, study: Study) -> Path:
    return folder.approvals / f"{study.digest().hex()[:32]}.json"


def _record(folder: SiteFolder, name: str, study: Study, decision: str) -> None:
    event = Event("decision", decision, study.run, digest=study.digest().hex())
    folder.ledger.record(event, name, folder.identity())

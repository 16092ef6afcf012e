"""A hospital's commands."""

from pathlib import Path
from typing import Annotated

import typer

from mosaic.cli.common import (
    Command,
    EventColumn,
    File,
    Folder,
    OutcomeColumn,
    Overrides,
    SettingsFile,
    command_group,
    study_settings,
)
from mosaic_shared.errors import MosaicError

app = command_group("At a hospital: make its keys, describe its columns, approve a study.")

Officer = Annotated[str, typer.Option(metavar="NAME", help="Who decides; the ledger records it.")]


@app.command(cls=Command)
def init(
    site: Folder,
    name: Annotated[str, typer.Option(help="The site's name on the roster.")],
    data: Annotated[Path, typer.Option(metavar="DIR", help="The folder with its CSV files.")],
) -> None:
    """Make the site's keys, in the new folder SITE.

    The keys never leave it. Send the coordinator SITE/enrolment.json, which has the public ones.
    """
    from mosaic.display import say
    from mosaic_client.enrolment import Hospital
    from mosaic_client.layout import table_files
    from mosaic_shared.privacy.identity import fingerprint

    table_files(data)
    hospital = Hospital.create(site, name, data)
    say(f"Send the coordinator {site / hospital.enrolment.name}, and read it this by phone:")
    say(f"  {name}  {fingerprint(hospital.folder.member(name).identity)}", "bold")


@app.command(cls=Command)
def accept(site: Folder, invitation: File) -> None:
    """Install the coordinator's INVITATION, or a renewed one, in the folder SITE."""
    from mosaic.display import say
    from mosaic_client.enrolment import Hospital
    from mosaic_shared.privacy.identity import fingerprint
    from mosaic_shared.study.documents import Invitation, load_document

    received = load_document(invitation, Invitation)
    Hospital.open(site).accept(received)
    say(f"The coordinator is at {received.address}. Compare this with it by phone:")
    say(f"  authority  {fingerprint(received.authority.encode())}", "bold")


@app.command(cls=Command)
def describe(
    site: Folder,
    overrides: Overrides = None,
    outcome: OutcomeColumn = None,
    event: EventColumn = None,
    study: SettingsFile = None,
) -> None:
    """Write SITE/columns.json for the coordinator: columns, common levels and patterns.

    It holds no count and no value, and follows the disclosure limits. Give the settings that the
    coordinator will propose, such as reading.encoding=cp1252. With privacy.epsilon it holds only
    the names of the columns.
    """
    from mosaic.deployment.review import describe_site, show_description
    from mosaic.display import say
    from mosaic_client.enrolment import Hospital
    from mosaic_shared.study.documents import save_document

    settings = study_settings(outcome, study, overrides, event)
    columns = describe_site(Hospital.open(site), settings)
    save_document(columns, site / "columns.json")
    show_description(columns.description, settings)
    say(f"Send the coordinator {site / 'columns.json'}, which holds what is listed above.")


@app.command(cls=Command)
def approve(
    site: Folder,
    study: File,
    by: Officer,
    days: Annotated[int, typer.Option(min=0, max=3650, help="How long the approval holds.")] = 30,
    override_rerun: Annotated[
        str, typer.Option(metavar="REASON", help="Accept that this run is too like an earlier one.")
    ] = "",
    share_metrics: Annotated[
        bool | None,
        typer.Option(
            "--share-metrics/--no-share-metrics",
            help="Whether to report on the site's test rows. Otherwise asked; --yes alone shares.",
        ),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Approve without being asked.")] = False,
) -> None:
    """Show what the coordinator's STUDY file would take from SITE, then ask for approval.

    Nothing is sent. The approval covers one run, with exactly these settings and this roster.
    """
    from mosaic.deployment.review import dry_run, metrics_question, show_rerun_risks
    from mosaic.display import say
    from mosaic_client import approval
    from mosaic_client.enrolment import Hospital
    from mosaic_client.releases import check_rerun
    from mosaic_shared.study.documents import Proposal, load_document

    _check_named(by)
    hospital, terms = Hospital.open(site), load_document(study, Proposal).study
    if yes and share_metrics is None:  # a renewal does not quietly undo a refusal
        share_metrics = not approval.declined_metrics(hospital.folder, terms)
    shown = dry_run(hospital, terms, share_metrics)
    ask = share_metrics is None and shown.limits.share_metrics
    if ask and not typer.confirm(metrics_question(terms.settings), default=None):
        shown.keep_metrics()
    risks, shared = show_rerun_risks(hospital, terms, shown), shown.limits.share_metrics
    overridden = tuple(risks) if override_rerun.strip() else ()
    check_rerun(risks, overridden)
    if not yes:
        typer.confirm("Have you compared the study's fingerprint, and do you approve?", abort=True)
    given = approval.approve(
        hospital.folder,
        hospital.name,
        terms,
        by,
        days,
        overridden,
        override_rerun,
        share_metrics=shared,
    )
    say(f"Run {terms.run} is approved by {by}, until {given.expires}.", "bold")
    say(f"The site's metrics {'will be shared' if shared else 'stay here'}.")


@app.command(cls=Command)
def withdraw(
    site: Folder,
    by: Officer,
    run: Annotated[str | None, typer.Option(help="One run's name; otherwise all.")] = None,
) -> None:
    """Withdraw approvals at SITE. A running study is refused from its next round on."""
    from mosaic.display import say
    from mosaic_client import approval
    from mosaic_client.enrolment import Hospital

    _check_named(by)
    hospital = Hospital.open(site)
    for withdrawn in approval.withdraw(hospital.folder, hospital.name, by, run):
        say(f"The approval of run {withdrawn.study.run} is withdrawn.")


def _check_named(officer: str) -> None:
    if not officer.strip():
        raise MosaicError("Give --by the name of the person who decides.")

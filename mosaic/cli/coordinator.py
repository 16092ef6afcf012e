"""The coordinator's commands."""

from pathlib import Path
from typing import Annotated

import typer

from mosaic.cli.common import (
    Command,
    EventColumn,
    Files,
    Folder,
    Name,
    OutcomeColumn,
    SettingsFile,
    command_group,
    study_settings,
)
from mosaic_shared.errors import MosaicError

app = command_group("At the coordinator: enrol sites, and propose a study to them.")
top = command_group()

HOST_HELP = "A name or IP address of the coordinator. Repeat for more; sites use the first."
Days = Annotated[int, typer.Option(min=1, max=825, help="How long the certificate is valid.")]


@app.command(cls=Command)
def init(
    consortium: Folder,
    host: Annotated[list[str], typer.Option(help=HOST_HELP)],
    port: Annotated[int, typer.Option(min=1, max=65535, help="The one port sites reach.")] = 8443,
) -> None:
    """Make a certificate authority and an empty roster, in the new folder CONSORTIUM."""
    from mosaic.deployment.review import show_roster
    from mosaic_server.consortium import Consortium

    show_roster(Consortium.create(consortium, host, port))


@app.command(cls=Command)
def enrol(consortium: Folder, enrolments: Files, days: Days = 365) -> None:
    """Add sites to CONSORTIUM from their enrolment.json files, and write their invitations."""
    from mosaic.deployment.review import show_roster
    from mosaic.display import say
    from mosaic_server.consortium import Consortium
    from mosaic_shared.study.documents import Enrolment, load_document

    folder = Consortium(consortium)
    for enrolment in [load_document(path, Enrolment) for path in enrolments]:
        site = folder.enrol(enrolment, days).site
        say(f"Send {site} its invitation, {folder.invitation_path(site)}.")
    show_roster(folder)


@app.command(cls=Command)
def roster(consortium: Folder) -> None:
    """List the sites of CONSORTIUM, with the fingerprints to compare by phone."""
    from mosaic.deployment.review import show_roster
    from mosaic_server.consortium import Consortium

    show_roster(Consortium(consortium))


@app.command(cls=Command)
def renew(
    consortium: Folder,
    site: Annotated[str | None, typer.Option(help="Renew this site's certificate.")] = None,
    host: Annotated[list[str] | None, typer.Option(help=HOST_HELP)] = None,
    days: Days = 365,
) -> None:
    """Renew the coordinator's own certificate or, with --site, one site's."""
    from mosaic.display import say
    from mosaic_server.consortium import Consortium

    folder = Consortium(consortium)
    if site is None:
        folder.renew(host or (), days)
        say("The coordinator has a new certificate. Restart it to use that.")
    else:
        folder.enrol(folder.enrolled(site).enrolment, days)
        say(f"Send {site} {folder.invitation_path(site)}. Its old certificate is revoked.")


@app.command(cls=Command)
def revoke(consortium: Folder, site: Name) -> None:
    """Take SITE off the roster of CONSORTIUM, and revoke its certificate."""
    from mosaic.display import say
    from mosaic_server.consortium import Consortium

    Consortium(consortium).revoke(site)
    say(f"{site} is off the roster. Stop any study that is running with it on Flower.")


@app.command(cls=Command)
def propose(
    consortium: Folder,
    inputs: Annotated[list[str], typer.Argument(metavar="COLUMNS... [KEY=VALUE]...", hidden=True)],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The study file to write.")],
    outcome: OutcomeColumn = None,
    event: EventColumn = None,
    study: SettingsFile = None,
) -> None:
    """Merge the sites' columns.json files into a study for them to approve, or list conflicts.

    The sites whose COLUMNS are given form the roster. KEY=VALUE changes a setting.
    """
    from mosaic.deployment.review import show_terms
    from mosaic.display import alert, say
    from mosaic_server.consortium import Consortium
    from mosaic_shared.study.documents import Proposal, SiteColumns, load_document, save_document

    if out.exists():
        raise MosaicError(f"{out} exists, and sites may have approved it. Give another --out.")
    overrides = [word for word in inputs if "=" in word and not Path(word).exists()]
    columns = [load_document(Path(word), SiteColumns) for word in inputs if word not in overrides]
    settings = study_settings(outcome, study, overrides, event)
    terms, notes = Consortium(consortium).propose(columns, settings)
    save_document(Proposal(terms), out)
    show_terms(terms)
    for note in notes:
        alert("Note", note)
    say(f"Send {out} to every site, and read each the study's fingerprint by phone.")


@top.command(cls=Command)
def status(run: Folder) -> None:
    """Show who is connected, and which round is running, in the coordinator's folder RUN."""
    from mosaic.deployment.review import show_status

    show_status(run)

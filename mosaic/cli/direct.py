"""The direct runtime's two commands."""

from typing import Annotated

import typer

from mosaic.cli.common import Command, File, Folder, RunFolder, command_group

top = command_group()


@top.command(cls=Command)
def serve(
    consortium: Folder,
    study: File,
    out: RunFolder,
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help="By default, the consortium's port on every address."
        ),
    ] = None,
    patience: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="How long one round waits for a site.")
    ] = 3600,
) -> None:
    """Coordinate the approved STUDY for the sites of CONSORTIUM, which run `mosaic join`.

    If it stops or is killed, the same command resumes from the last round.
    """
    from mosaic import display
    from mosaic.deployment.serving import serve_study

    with display.progress():
        run = serve_study(consortium, study, out, listen, patience)
    display.show_run(run)


@top.command(cls=Command)
def join(
    site: Folder,
    check: Annotated[bool, typer.Option("--check", help="Only test the connection.")] = False,
    proxy: Annotated[
        str | None, typer.Option(metavar="URL", help="An HTTP proxy; by default, https_proxy.")
    ] = None,
) -> None:
    """Connect SITE to its coordinator, and answer the study that it has approved.

    It makes one outbound connection, runs no outside code, and ends when the study does.
    """
    from mosaic import display
    from mosaic_client import direct
    from mosaic_client.connection import Route
    from mosaic_client.enrolment import Hospital

    hospital = Hospital.open(site)
    route = Route.of(hospital, proxy)
    if check:
        for finding in route.steps():
            display.say(finding)
        with direct.open_channel(route) as channel:
            direct.ask_admission(channel)
        display.say(f"The coordinator admits {hospital.name}.", "bold")
        return
    with display.progress():
        direct.join(hospital, route)
    for note in hospital.folder.notes():
        display.alert("Note", note)
    display.say(f"The study has finished. This site's own model is in {site / 'model'}.")

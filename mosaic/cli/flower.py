"""The commands for Flower's deployment runtime."""

from typing import Annotated

import typer

from mosaic.cli.common import Command, File, Folder, RunFolder, command_group

app = command_group("Run an approved study on Flower's SuperLink and SuperNodes.")

LINK_PORT = 9092
LinkPort = Annotated[int, typer.Option(min=1, max=65535, help="The SuperLink's loopback port.")]


@app.command(cls=Command)
def nginx(consortium: Folder, link_port: LinkPort = LINK_PORT) -> None:
    """Print the nginx.conf through which the sites of CONSORTIUM reach the SuperLink.

    It forwards the Fleet API only. Run it with: nginx -c /full/path/nginx.conf -g 'daemon off;'
    """
    from mosaic.deployment.flower.link import Link
    from mosaic.deployment.flower.nginx import nginx_configuration

    print(nginx_configuration(Link.open(consortium, link_port)), end="")


@app.command(cls=Command)
def link(consortium: Folder, link_port: LinkPort = LINK_PORT) -> None:
    """Run the SuperLink of CONSORTIUM, on 127.0.0.1 only.

    Whoever reaches that port can run code at every site. Never forward it, except by the
    configuration that `mosaic flower nginx` prints.
    """
    from mosaic.deployment.flower.link import Link

    Link.open(consortium, link_port).serve()


@app.command(cls=Command)
def submit(
    consortium: Folder,
    study: File,
    out: RunFolder,
    link_port: LinkPort = LINK_PORT,
    patience: Annotated[
        float, typer.Option(metavar="SECONDS", min=1, help="How long one round waits for a site.")
    ] = 3600,
) -> None:
    """Run the STUDY file on the SuperLink of CONSORTIUM. Run it again to resume.

    It admits the enrolled sites' nodes, and shuts out those of revoked sites.
    """
    from mosaic.deployment.flower import submission
    from mosaic.deployment.flower.link import Link
    from mosaic.display import show_run
    from mosaic.run_folder import Run
    from mosaic_shared.study.documents import Proposal, load_document

    terms = load_document(study, Proposal).study
    results = submission.submit(Link.open(consortium, link_port), terms, out, patience)
    show_run(Run(out, results, {}))


@app.command(cls=Command)
def node(
    site: Folder,
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, help="The node's own loopback port; otherwise a free one."),
    ] = None,
) -> None:
    """Run the SuperNode of the folder SITE, until it is stopped.

    It connects out to the coordinator, and runs any Flower app that the coordinator submits.
    """
    from mosaic.deployment.flower.node import run_node
    from mosaic_client.enrolment import Hospital

    run_node(Hospital.open(site), port)

"""A whole federation on one machine: the real ServerApp and ClientApp, in one process."""

import secrets
import shutil
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import msgspec
from threadpoolctl import threadpool_limits

from mosaic.grid import InProcessGrid
from mosaic.run_folder import site_folders, staged_run
from mosaic_client.app import client_app
from mosaic_client.folder import SiteFolder
from mosaic_server.app import app as server_app
from mosaic_server.exchange import SitesRefusedError
from mosaic_server.results import Results, load_results
from mosaic_shared.errors import MosaicError
from mosaic_shared.protocol.flower import context
from mosaic_shared.study.settings import Settings
from mosaic_shared.study.terms import Study


@dataclass(frozen=True)
class Run:
    folder: Path
    results: Results
    site_notes: dict[str, list[str]]


def simulate(data: Path, out: Path, settings: Settings, *, overwrite: bool = False) -> Run:
    sites = site_folders(data)
    with staged_run(data, out, overwrite=overwrite) as stage:
        homes = {name: SiteFolder(stage / "sites" / name) for name in sites}
        for home in homes.values():
            home.create_identity()
        roster = tuple(home.member(name) for name, home in homes.items())
        study = Study(secrets.token_hex(16), roster, settings)
        nodes = [
            context({"site": name, "data": str(sites[name]), "folder": str(home.path)})
            for name, home in homes.items()
        ]
        run_config = {"study": msgspec.json.encode(study).decode(), "out": str(stage)}
        # Sites run side by side, a core each, which also makes results alike on any core count.
        with threadpool_limits(1), closing(InProcessGrid(client_app(), nodes)) as grid:
            try:
                server_app(grid, context(run_config=run_config))
            except SitesRefusedError as refusal:
                # Here the user is every site, and may read what a site tells no coordinator.
                site = refusal.sites[0]
                problem = homes[site].problem()
                named = problem if str(sites[site]) in problem else f"At {site}: {problem}"
                raise MosaicError(named) from refusal
        notes = {name: home.notes() for name, home in homes.items()}
        for home in homes.values():
            shutil.rmtree(home.state)
    return Run(out, load_results(out), notes)

"""A federation whose messages a test can record, and whose sites it can interrupt."""

from contextlib import closing

import msgspec

from mosaic.config import resolve_settings
from mosaic.grid import InProcessGrid
from mosaic_client.app import client_app
from mosaic_client.folder import SiteFolder
from mosaic_server.app import app as server_app
from mosaic_shared.protocol.flower import context, unwrap
from mosaic_shared.protocol.messages import Reply, Request
from mosaic_shared.records import from_bytes
from mosaic_shared.study.terms import Study


class PowerCutError(Exception):
    pass


class RecordingGrid(InProcessGrid):
    """Keeps the bytes of all that the coordinator sends and receives."""

    def __init__(self, app, nodes, cut_before, cut_after):
        super().__init__(app, nodes)
        self.sent, self.received = [], []
        self.cut_before, self.cut_after = cut_before, cut_after

    def push_messages(self, messages):
        self.sent.append(unwrap(messages[0]))
        self.received.append([])
        if len(self.sent) == self.cut_before:
            raise PowerCutError
        return super().push_messages(messages)

    def pull_messages(self, message_ids):
        for message in super().pull_messages(message_ids):
            self.received[-1].append(unwrap(message))
            if len(self.sent) == self.cut_after:
                raise PowerCutError
            yield message

    def rounds(self):
        """Each round's request, with its replies."""
        for request, replies in zip(self.sent, self.received, strict=True):
            yield from_bytes(request, Request), [from_bytes(reply, Reply) for reply in replies]


class Consortium:
    """Each `run` starts new processes, as it were, on the same folders."""

    def __init__(self, data, out, *overrides):
        self.data, self.out = data, out
        sites = tuple(sorted(path.name for path in data.iterdir()))
        homes = {site: SiteFolder(out / "sites" / site) for site in sites}
        for home in homes.values():
            home.create_identity()
        roster = tuple(home.member(site) for site, home in homes.items())
        self.study = Study("a-run", roster, resolve_settings(overrides=["outcome=y", *overrides]))

    def run(self, cut_after=None, cut_before=None):
        nodes = [
            context({"site": s, "data": str(self.data / s), "folder": str(self.out / "sites" / s)})
            for s in self.study.sites
        ]
        config = {"study": msgspec.json.encode(self.study).decode(), "out": str(self.out)}
        with closing(RecordingGrid(client_app(), nodes, cut_before, cut_after)) as self.grid:
            server_app(self.grid, context(run_config=config))
        return self.grid

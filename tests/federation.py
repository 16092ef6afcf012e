"""A federation whose messages a test can record, and whose sites it can interrupt."""

from contextlib import closing

from mosaic.config import resolve_settings
from mosaic.grid import InProcessGrid
from mosaic.run_folder import site_folders
from mosaic.simulation import enrol_in_process
from mosaic_client.app import client_app
from mosaic_client.approval import approve
from mosaic_server.app import app as server_app
from mosaic_server.job import Job, node_id
from mosaic_shared.protocol.flower import context, unwrap
from mosaic_shared.protocol.messages import Reply, Request
from mosaic_shared.records import from_bytes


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
        settings = resolve_settings(overrides=["outcome=y", *overrides])
        self.hospitals, self.study = enrol_in_process(site_folders(data), out, settings)

    def approve(self, study):
        """Have every site approve another study, and run that one from now on."""
        self.study = study
        for hospital in self.hospitals:
            approve(hospital.folder, hospital.name, study, "An officer", days=1)

    def run(self, cut_after=None, cut_before=None):
        nodes = {node_id(each.name): context(each.node_config) for each in self.hospitals}
        config = Job.standalone(self.study, self.out).run_config
        with closing(RecordingGrid(client_app(), nodes, cut_before, cut_after)) as self.grid:
            server_app(self.grid, context(run_config=config))
        return self.grid

"""A federation whose messages a test can record, and whose sites it can interrupt."""

from contextlib import closing

import pytest

from mosaic.config import resolve_settings
from mosaic.grid import InProcessGrid
from mosaic.run_folder import site_folders
from mosaic.simulation import enrol_in_process
from mosaic_client.approval import approve
from mosaic_client.enrolment import Hospital
from mosaic_server.coordinator import coordinate
from mosaic_server.job import Job
from mosaic_server.refusals import SitesRefusedError
from mosaic_shared.protocol.messages import Reply, Request
from mosaic_shared.records import from_bytes
from mosaic_shared.study.documents import Proposal, load_document
from tests import support


class PowerCutError(Exception):
    pass


class RecordingGrid(InProcessGrid):
    """Keeps the bytes of all that the coordinator sends and receives."""

    def __init__(self, hospitals, cut_before, cut_after):
        super().__init__(hospitals)
        self.sent, self.received = [], []
        self.cut_before, self.cut_after = cut_before, cut_after

    def send(self, request, sites):
        self.sent.append(request)
        self.received.append([])
        if len(self.sent) == self.cut_before:
            raise PowerCutError
        return super().send(request, sites)

    def receive(self, tickets):
        for ticket, reply in super().receive(tickets):
            self.received[-1].append(reply)
            if len(self.sent) == self.cut_after:
                raise PowerCutError
            yield ticket, reply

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
        with closing(RecordingGrid(self.hospitals, cut_before, cut_after)) as self.grid:
            coordinate(self.grid, Job(self.study, str(self.out)))
        return self.grid


class Deployment:
    """A coordinator and its hospitals in empty folders, set up through the commands."""

    def __init__(self, cli, root, frame):
        self.cli, self.root, self.frame = cli, root, frame
        self.folder, self.sites = root / "consortium", sorted(set(frame["site"]))
        self.proposals = 0
        support.write_sites(frame, root / "data")
        self.printed = {"init": self.call("coordinator", "init", self.folder, "--host=localhost")}
        for site in self.sites:
            options = ("--name", site, "--data", self.data(site))
            self.printed["init", site] = self.call("site", "init", root / site, *options)
        enrolments = (root / site / "enrolment.json" for site in self.sites)
        self.printed["enrol"] = self.call("coordinator", "enrol", self.folder, *enrolments)
        for site in self.sites:
            invitation = self.folder / "invitations" / f"{site}.json"
            self.printed["accept", site] = self.call("site", "accept", root / site, invitation)
            self.describe(site)

    def call(self, *arguments):
        return self.cli(*arguments).succeeded().out

    def data(self, site):
        return self.root / "data" / site

    def events(self, site):
        return [line.event for line in Hospital.open(self.root / site).folder.ledger.verified()[1]]

    def describe(self, site, outcome="y"):
        return self.call("site", "describe", self.root / site, "--outcome", outcome)

    def propose(self, *overrides, sites=None):
        """Later calls are about this proposal."""
        self.proposals += 1
        self.file = self.root / f"study{self.proposals}.json"
        self.out = self.root / f"run{self.proposals}"
        columns = (self.root / site / "columns.json" for site in sites or self.sites)
        options = ("--outcome", "y", "--out", self.file)
        return self.cli("coordinator", "propose", self.folder, *columns, *overrides, *options)

    @property
    def study(self):
        return load_document(self.file, Proposal).study

    def approve(self, site, *options):
        return self.cli(
            "site", "approve", self.root / site, self.file, "--by=Ann", "--yes", *options
        )

    def agree(self, *overrides, sites=None):
        self.propose(*overrides, sites=sites).succeeded()
        for site in self.study.sites:
            self.approve(site).succeeded()
        return self

    def run(self, study=None, cut_before=None):
        study = study or self.study
        hospitals = [Hospital.open(self.root / site) for site in study.sites]
        with closing(RecordingGrid(hospitals, cut_before, None)) as self.grid:
            coordinate(self.grid, Job(study, str(self.out)))

    def run_until(self, round_number):
        with pytest.raises(PowerCutError):
            self.run(cut_before=round_number)

    def refusal(self, study=None):
        """The coordinator's message, once it is sure that no site sent a sum."""
        before = {site: len(self.events(site)) for site in self.sites}
        with pytest.raises(SitesRefusedError) as refused:
            self.run(study)
        for site, known in before.items():
            assert not [event for event in self.events(site)[known:] if "sum" in event.kind]
        return str(refused.value)

"""Watching a study between real processes, and checking how it ended."""

import os
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from numpy.testing import assert_allclose

from mosaic.config import resolve_settings
from mosaic.deployment.runtime import COORDINATOR, Deployment
from mosaic.run_folder import site_folders
from mosaic.simulation import simulate
from tests.support import cohort, predictions, write_sites


class Reference:
    """Two small sites, and the study as it goes when nothing disturbs it."""

    def __init__(self, folder, *overrides):
        self.data = write_sites(cohort(sites=2), folder / "data")
        self.settings = resolve_settings(overrides=list(overrides))
        self.run = simulate(self.data, folder / "simulated", self.settings)

    def deployment(self, out, **options):
        return Deployment.create(site_folders(self.data), out, self.settings, **options)

    def assert_reached_by(self, runtime, seconds=120):
        processes, deployment = runtime.processes, runtime.deployment
        until(lambda: COORDINATOR in processes.exited(), runtime, seconds)
        assert runtime.status().state == "finished"
        assert_same_predictions(deployment.out, self.run.folder, self.data)
        for hospital in deployment.hospitals:
            digests = defaultdict(set)
            for line in hospital.folder.ledger.verified()[1]:
                assert line.event.kind != "refusal"
                if line.event.round:
                    digests[line.event.round].add(line.event.digest)
            assert sorted(digests) == list(range(1, self.run.results.rounds + 1))
            assert {len(each) for each in digests.values()} == {1}


def until(condition, runtime=None, seconds=120):
    """Wait, but fail at once if one of the runtime's processes does."""
    deadline = time.monotonic() + seconds
    while True:
        met = condition()
        for name, code in runtime.processes.exited().items() if runtime else ():
            assert code == 0, f"{name} failed:\n{runtime.processes.log(name)}"
        if met:
            return
        assert time.monotonic() < deadline, f"Waited in vain. {runtime and runtime.status()}"
        time.sleep(0.003)


def assert_same_predictions(run, simulated, data):
    for site, folder in site_folders(data).items():
        for model in ("model", f"sites/{site}/model"):
            expected = predictions(simulated / model, folder)
            assert_allclose(predictions(run / model, folder), expected, rtol=0, atol=1e-6)


def working_in(folder):
    """The command line of each process whose working directory is in `folder`, by its id."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(folder):
                found[int(process.name)] = os.fsdecode((process / "cmdline").read_bytes()).split(
                    "\0"
                )
    return found

"""The deployment page's commands work as written, and deploy/ agrees with the product."""

import os
import re
import shlex
import shutil
import subprocess
import sysconfig
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pytest
import yaml

from mosaic.deployment.processes import MOSAIC, Processes
from mosaic.deployment.runtime import LOOPBACK, free_port
from mosaic_server.consortium import Consortium
from mosaic_server.job import read_status
from tests.deployment.studies import until, working_in
from tests.support import cohort, write_sites

ROOT = Path(__file__).parents[2]
PATH = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path(), "/usr/sbin"])
STEP_SECONDS = 900
HEADING = r"# Step (\d+), (coordinator|hospital)(?:, (direct|Flower))?(, keeps running)?"
needs_nginx = pytest.mark.skipif(not shutil.which("nginx", path=PATH), reason="nginx is absent")


@dataclass(frozen=True, order=True)
class Step:
    number: int
    party: str
    keeps_running: bool
    script: str


def steps(runtime):
    page, found = (ROOT / "docs" / "deployment.md").read_text("utf-8"), []
    for script in re.findall(r"^```sh\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        heading = re.match(HEADING, script)
        assert heading, f"This block does not say when it is run, and by whom:\n{script}"
        if heading[3] in (None, runtime):
            found.append(Step(int(heading[1]), heading[2], bool(heading[4]), script))
    return sorted(found)


@pytest.mark.parametrize("runtime", ["direct", "Flower"])
def test_the_steps_are_numbered_without_a_gap(runtime):
    numbers = {step.number for step in steps(runtime)}
    assert numbers and numbers == set(range(len(numbers)))


def test_the_nginx_file_is_what_the_command_prints(tmp_path):
    """Rewrite the file by running this test with UPDATE_DOCS=1."""
    folder = Consortium.create(tmp_path / "consortium", ["mosaic.example.org"], 8443).path
    printed = subprocess.check_output([*MOSAIC, "flower", "nginx", folder], text=True)
    expected = printed.replace(str(folder), "/var/lib/mosaic-coordinator/consortium")
    path = ROOT / "deploy" / "nginx.conf"
    if os.environ.get("UPDATE_DOCS"):
        path.write_text(expected, "utf-8")
    assert path.read_text("utf-8") == expected


def test_compose_publishes_only_one_port_and_cannot_change_the_data():
    services = yaml.safe_load((ROOT / "deploy" / "compose.yaml").read_text("utf-8"))["services"]
    published = {name: each["ports"] for name, each in services.items() if "ports" in each}
    assert published == {
        name: ["${MOSAIC_PORT:-8443}:${MOSAIC_PORT:-8443}"] for name in ("serve", "nginx")
    }
    assert services["link"]["network_mode"] == "service:nginx"
    for name in ("join", "node"):
        mounts = {mount["target"]: mount for mount in services[name]["volumes"]}
        assert mounts["/srv/mosaic/data"]["read_only"]


def post(coordinator, hospitals):
    """Pass on the files that the page tells people to send, as far as they exist."""
    for hospital in hospitals:
        inbox = coordinator / "inbox" / hospital.name
        invitation = coordinator / "consortium" / "invitations" / f"{hospital.name}.json"
        for source, target in (
            (hospital / "site" / "enrolment.json", inbox / "enrolment.json"),
            (hospital / "site" / "columns.json", inbox / "columns.json"),
            (invitation, hospital / "invitation.json"),
            (coordinator / "study.json", hospital / "study.json"),
            (coordinator / "runs" / "study" / "receipts.json", hospital / "receipts.json"),
        ):
            if source.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, target)


def finish(processes, names):
    deadline = time.monotonic() + STEP_SECONDS
    while True:
        exited = processes.exited()
        for name, code in exited.items():
            assert code == 0, f"{name} failed:\n{processes.log(name)}"
        if exited.keys() >= set(names):
            for name in names:
                processes.kill(name)
            return
        assert time.monotonic() < deadline, f"{names[0]} hangs:\n{processes.log(names[0])}"
        time.sleep(0.1)


@pytest.mark.parametrize(
    "runtime", ["direct", pytest.param("Flower", marks=[pytest.mark.slow, needs_nginx])]
)
def test_the_page_completes_a_study(tmp_path, runtime):
    data = write_sites(cohort(sites=2), tmp_path / "data")
    coordinator = tmp_path / "coordinator"
    hospitals = [tmp_path / site.name for site in sorted(data.iterdir())]
    for folder in (coordinator, *hospitals):
        folder.mkdir()
    shared = {"PATH": PATH, "OUTCOME": "y"}
    variables = {
        coordinator: {
            "HOST": LOOPBACK,
            "PORT": str(free_port()),
            "LINK_PORT": str(free_port()),
            "EXAMPLES": str(data),
            "NAME": hospitals[0].name,
        },
        **{
            each: {"NAME": each.name, "DATA": str(data / each.name), "OFFICER": "Dr A. Rao"}
            for each in hospitals
        },
    }

    with closing(Processes(tmp_path / "logs")) as processes:
        for index, step in enumerate(steps(runtime)):
            folders = hospitals if step.party == "hospital" else [coordinator]
            names = [f"step-{step.number}-{folder.name}-{index}" for folder in folders]
            for name, folder in zip(names, folders, strict=True):
                confirming = f"cd {shlex.quote(str(folder))}; exec < <(yes)\n{step.script}"
                processes.start(name, ["bash", "-euc", confirming], shared | variables[folder])
            if not step.keeps_running:
                finish(processes, names)
                post(coordinator, hospitals)
            elif runtime == "direct":  # "once the coordinator is serving"
                until((coordinator / "runs" / "study" / "status.json").exists)

    assert read_status(coordinator / "runs" / "study").state == "finished"
    for hospital in hospitals:
        assert pl.read_csv(hospital / "predictions.csv")["prediction"].std() > 0
    until(lambda: not working_in(tmp_path), seconds=10)

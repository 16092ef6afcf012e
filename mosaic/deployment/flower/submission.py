"""Starting a study on a SuperLink, or resuming it, and following it to its end."""

import os
import time
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path

from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_ssh_public_key
from filelock import FileLock, Timeout

from mosaic.deployment.flower.bundle import Bundle
from mosaic.deployment.flower.control import Control
from mosaic.deployment.flower.link import Link
from mosaic.deployment.flower.programs import environment
from mosaic.display import say
from mosaic_server.job import LOCK, Job, Status, read_status
from mosaic_server.results import Results, load_results
from mosaic_shared.errors import MosaicError
from mosaic_shared.study.terms import Study

LINK_SECONDS = 30.0  # for a SuperLink that is just starting
HANDOVER_SECONDS = 90.0  # for the ServerApp of an earlier submission to end
POLL_SECONDS = 1.0


def submit(link: Link, study: Study, out: Path, patience: float) -> Results:
    link.consortium.check_roster(study)
    bundle, out = Bundle(link, study.run), out.resolve()
    if (out / "metrics.json").exists():
        if (results := load_results(out)).run != study.run:
            raise MosaicError(f"{out} already holds another run. Give another --out.")
        if _status(out, study.run).state == "finished":
            return results
    if _status(out, study.run).run != study.run and (out / "journal").exists():
        raise MosaicError(f"{out} holds another run, which is unfinished. Give another --out.")
    os.environ.update(environment(link.home))
    with (
        _alone(bundle.project.parent.with_suffix(".lock"), 0, "This study is being submitted now."),
        closing(Control(link.address, link.consortium.authority_certificate)) as control,
    ):
        control.wait(LINK_SECONDS)
        nodes = _admit(link, control)
        control.stop(bundle.name)
        with _alone(out / LOCK, HANDOVER_SECONDS, f"A coordinator is already running in {out}."):
            (out / "status.json").unlink(missing_ok=True)
        bundle.write(Job(study, str(out), patience), {site: nodes[site] for site in study.sites})
        say(f"Starting run {study.run}. To start the same bundle by hand instead:")
        say(f"  {bundle.by_hand}")
        try:
            _follow(control, bundle.start(), out, study.run)
        except KeyboardInterrupt:
            with suppress(MosaicError):
                control.stop(bundle.name)
            say("Stopped. Nothing is lost: run this command again to resume.")
            raise
    return load_results(out)


def _alone(path: Path, seconds: float, otherwise: str) -> AbstractContextManager[object]:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(path).acquire(timeout=seconds)
    except Timeout as error:
        raise MosaicError(f"{otherwise} Wait for it to end, or stop it.") from error


def _admit(link: Link, control: Control) -> dict[str, int]:
    """Make the SuperLink's nodes those of the enrolled sites. Returns each site's node id."""
    keys = {
        name: load_ssh_public_key(site.enrolment.keys.flower.encode()).public_bytes(
            Encoding.PEM, PublicFormat.SubjectPublicKeyInfo
        )
        for name, site in link.consortium.register().sites.items()
    }
    nodes = control.nodes()
    for key, node in nodes.items():
        if node and key not in keys.values():
            control.unregister(node)
    admitted = {}
    for name, key in keys.items():
        if key in nodes and nodes[key] is None:
            raise MosaicError(
                f"{name!r} was revoked, and a SuperLink never takes a key back. Stop the "
                f"SuperLink, delete {link.database}*, and start it and every site's node again."
            )
        admitted[name] = nodes.get(key) or control.register(key)
    return admitted


def _follow(control: Control, flower_run: int, out: Path, run: str) -> None:
    shown = ""
    while True:
        # In this order, since a ServerApp writes its last status before Flower sees it end.
        ending, status = control.ending(flower_run), _status(out, run)
        if status.state == "finished":
            return
        if status.problem:
            raise MosaicError(status.problem)
        if ending:
            raise MosaicError(f"Flower ended the run ({ending}). Submit it again to resume.")
        absent = f"; not connected: {', '.join(status.absent)}" if status.absent else ""
        if (line := f"Round {status.round}: {status.purpose}{absent}") != shown and status.round:
            say(shown := line)
        time.sleep(POLL_SECONDS)


def _status(out: Path, run: str) -> Status:
    return read_status(out) if (out / "status.json").exists() else Status(run)

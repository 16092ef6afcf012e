"""How each contender is started, and how its saved model scores the test rows."""

import json
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.peers.environments import ROOT, peer_python
from benchmarks.peers.measuring import Cost, measure
from benchmarks.peers.programs.design import read_site
from benchmarks.peers.programs.task import CERTIFICATE, HOST, KEY, WEIGHTS, Task
from benchmarks.real_data import MOSAIC, test_predictions

OFFLINE = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
PEER_ENVIRONMENT = OFFLINE | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Result:
    cost: Cost
    rounds: int
    auroc: float


@dataclass(frozen=True)
class Ours:
    command: str
    tls: bool

    @property
    def label(self) -> str:
        return f"`mosaic {self.command}`"

    def run(self, data: Path, out: Path, _rounds: int) -> Result:
        run = out / "run"
        command = [str(MOSAIC), self.command, str(data), "--outcome", "event", "--out", str(run)]
        cost = measure([[*command, "privacy.masking=true", "report=false"]], out, OFFLINE)
        rows = test_predictions(data, run)
        auroc = roc_auc_score(rows["event"].cast(int), rows["prediction"].cast(float))
        return Result(cost, json.loads((run / "metrics.json").read_bytes())["rounds"], auroc)


@dataclass(frozen=True)
class Peer:
    label: str
    framework: str
    roles: tuple[str, ...]  # with "server", each site gets a process too
    tls: bool = False

    def run(self, data: Path, out: Path, rounds: int) -> Result:
        task = Task("prepare", data, out, rounds, self.tls)
        module = f"benchmarks.peers.programs.with_{self.framework}"
        program = [str(peer_python(self.framework)), "-m", module]
        if self.framework == "flare":
            measure([[*program, *task.arguments()]], out, PEER_ENVIRONMENT)
        elif self.tls:
            _write_certificate(out)
        roles = [*self.roles, *(task.sites if "server" in self.roles else ())]
        commands = [[*program, *replace(task, role=role).arguments()] for role in roles]
        cost = measure(commands, out, PEER_ENVIRONMENT | {"TMPDIR": str(out)}, out / WEIGHTS)
        x, y = zip(*(read_site(data / site, "test") for site in task.sites), strict=True)
        auroc = roc_auc_score(np.hstack(y), np.vstack(x) @ np.load(out / WEIGHTS))
        return Result(cost, rounds, auroc)


CONTENDERS: dict[str, Ours | Peer] = {
    "simulate": Ours("simulate", tls=False),
    "rehearse": Ours("rehearse", tls=True),
    "declearn-one": Peer("declearn, one process", "declearn", ("all",)),
    "declearn": Peer("declearn", "declearn", ("server",)),
    "declearn-tls": Peer("declearn, TLS", "declearn", ("server",), tls=True),
    "flower": Peer("Flower FedAvg", "flower", ("server",)),
    "flower-tls": Peer("Flower FedAvg, TLS", "flower", ("server",), tls=True),
    "flare": Peer("FLARE Newton, simulator", "flare", ("all", "collector")),
    "flare-tls": Peer("FLARE Newton, mutual TLS", "flare", ("server", "admin", "collector"), True),
}


def _write_certificate(folder: Path) -> None:
    request = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 "
        f"-subj /CN=server -addext subjectAltName=IP:{HOST} -keyout {KEY} -out {CERTIFICATE}"
    )
    subprocess.run(request.split(), cwd=folder, check=True, capture_output=True)

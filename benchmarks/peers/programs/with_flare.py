"""FLARE's Newton logistic regression with short polls, in its simulator or over mutual TLS.

Its Python modules are started directly. Its shell scripts and its preflight check, which kills
processes by name, are never run.
"""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.peers.programs.task import PORT, Task, await_server

POLL = 0.05  # seconds; the defaults are 0.5 to 2
JOB, ADMIN, SERVER, ORG = "newton", "admin@example.org", "localhost", "bench"


def prepare(task: Task) -> None:
    """Off the clock: write the job and, for TLS, the start-up kits."""
    from nvflare.app_common.np.recipes.lr.fedavg import FedAvgLrRecipe

    FedAvgLrRecipe(
        name=JOB,
        min_clients=len(task.sites),
        num_rounds=task.rounds,
        damping_factor=1.0,
        num_features=task.width - 1,
        train_script=str(Path(__file__).with_name("flare_site.py")),
        train_args=str(task.data),
    ).export(str(task.out))
    path = task.out / JOB / "app" / "config" / "config_fed_server.json"
    server = json.loads(path.read_bytes()) | {"server": {"task_request_interval": POLL}}
    server["workflows"][0]["args"]["task_check_period"] = POLL
    path.write_text(json.dumps(server))
    path = path.with_name("config_fed_client.json")
    path.write_text(
        json.dumps(json.loads(path.read_bytes()) | {"default_task_fetch_interval": POLL})
    )
    if task.tls:
        _provision(task)


def _provision(task: Task) -> None:
    from nvflare.lighter.impl.cert import CertBuilder
    from nvflare.lighter.impl.signature import SignatureBuilder
    from nvflare.lighter.impl.static_file import StaticFileBuilder
    from nvflare.lighter.impl.workspace import WorkspaceBuilder
    from nvflare.lighter.provision import prepare_project
    from nvflare.lighter.provisioner import Provisioner

    participants = [
        {"name": SERVER, "type": "server", "org": ORG, "fed_learn_port": PORT},
        {"name": ADMIN, "type": "admin", "org": ORG, "role": "project_admin"},
        *({"name": site, "type": "client", "org": ORG} for site in task.sites),
    ]
    project = prepare_project({"api_version": 3, "name": "kits", "participants": participants})
    builders = [WorkspaceBuilder(), StaticFileBuilder("config"), CertBuilder(), SignatureBuilder()]
    Provisioner(str(task.out), builders).provision(project)
    stores = _kit(task, SERVER) / "local" / "resources.json.default"
    # FLARE's default folder for its stores, which every run would share.
    stores.write_text(stores.read_text().replace("/tmp/nvflare", str(task.out)))
    for site in task.sites:
        path = _kit(task, site) / "local" / "resources.json.default"
        resources = json.loads(path.read_bytes())
        resources["client"]["client_register_interval"] = POLL
        path.write_text(json.dumps(resources))


def simulate(task: Task) -> None:
    arguments = ["-w", task.out / "simulator", "-c", ",".join(task.sites), "-t", len(task.sites)]
    _become("simulator.simulator", task.out / JOB, *arguments)


def serve(task: Task) -> None:
    _start_kit(task, "server", SERVER)


def join(task: Task) -> None:
    _start_kit(task, "client", task.role, f"uid={task.role}")


def submit(task: Task) -> None:
    from nvflare.fuel.flare_api.flare_api import new_secure_session

    await_server()
    session = new_secure_session(ADMIN, str(_kit(task, ADMIN)), timeout=60)
    while len(session.get_system_info().client_info) < len(task.sites):
        time.sleep(POLL)
    session.submit_job(str(task.out / JOB))
    session.close()


def collect(task: Task) -> None:
    """Take the model from the server's folder after the last round, without awaiting shutdown."""
    server = _kit(task, SERVER) if task.tls else task.out / "simulator" / "server"
    while not any(b"Finished FedAvg" in log.read_bytes() for log in server.glob("**/log.txt")):
        time.sleep(POLL)
    task.save(np.load(next(server.glob("*/models/weights.npy"))))


def _kit(task: Task, name: str) -> Path:
    return task.out / "kits" / "prod_00" / name


def _start_kit(task: Task, kind: str, name: str, *extra: str) -> None:
    settings = ["secure_train=true", f"org={ORG}", "config_folder=config", *extra]
    arguments = ["-m", _kit(task, name), "-s", f"fed_{kind}.json", "--set", *settings]
    _become(f"{kind}.{kind}_train", *arguments)


def _become(module: str, *arguments: object) -> None:
    command = [sys.executable, "-m", f"nvflare.private.fed.app.{module}", *map(str, arguments)]
    os.execv(sys.executable, command)


if __name__ == "__main__":
    given = Task.from_arguments()
    roles = {"prepare": prepare, "all": simulate, "server": serve, "admin": submit}
    (roles | {"collector": collect}).get(given.role, join)(given)

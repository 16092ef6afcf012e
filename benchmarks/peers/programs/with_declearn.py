"""declearn's FedAvg over websockets, with a short heartbeat and no evaluation rounds."""

import asyncio
from typing import Any

import numpy as np
from declearn.dataset import InMemoryDataset
from declearn.main import FederatedClient, FederatedServer
from declearn.main.config import FLRunConfig
from declearn.model.sklearn import NumpyVector, SklearnSGDModel

from benchmarks.peers.programs import design
from benchmarks.peers.programs.task import CERTIFICATE, HOST, KEY, PORT, Task, await_server

HEARTBEAT = 0.005  # seconds; the default is 1
WHOLE_SITE = 10**9


class Logistic(SklearnSGDModel):  # type: ignore[misc]
    """The stock model calls scikit-learn once for each row. This one takes a batch at once."""

    typekey = "logistic"

    def compute_batch_gradients(self, batch: Any, max_norm: float | None = None) -> Any:
        x, y, _ = batch
        slope = design.gradient(x, y, self._model.coef_[0], design.DESCENT_PENALTY)
        return NumpyVector({"intercept": np.zeros(1), "coef": slope[None]})


async def serve(task: Task) -> None:
    model = Logistic.from_parameters("classifier", loss="log_loss")
    model.initialize({"features_shape": (task.width,), "classes": [0, 1]})
    network = {"protocol": "websockets", "host": HOST, "port": PORT, "heartbeat": HEARTBEAT}
    if task.tls:
        network |= {"certificate": str(task.out / CERTIFICATE), "private_key": str(task.out / KEY)}
    server = FederatedServer(model, network, {"client_opt": design.LEARNING_RATE})
    await server.async_run(
        FLRunConfig.from_params(
            rounds=task.rounds,
            register=len(task.sites),
            training={
                "batch_size": WHOLE_SITE,
                "drop_remainder": False,
                "n_epoch": design.LOCAL_STEPS,
            },
            evaluate={"frequency": task.rounds + 1},
        )
    )
    task.save(server.model.get_weights().coefs["coef"])


async def join(task: Task, site: str) -> None:
    network = {
        "protocol": "websockets",
        "server_uri": f"{'wss' if task.tls else 'ws'}://{HOST}:{PORT}",
        "name": site,
        "certificate": str(task.out / CERTIFICATE) if task.tls else None,
    }
    rows = InMemoryDataset(*design.read_site(task.data / site))
    client = FederatedClient(network, rows, verbose=False)
    await asyncio.to_thread(await_server)
    await client.async_run()


async def run(task: Task) -> None:
    if task.role == "all":  # one event loop, as in declearn-quickrun
        await asyncio.gather(serve(task), *(join(task, site) for site in task.sites))
    else:
        await (serve(task) if task.role == "server" else join(task, task.role))


if __name__ == "__main__":
    asyncio.run(run(Task.from_arguments()))

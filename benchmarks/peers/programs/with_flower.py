"""Flower's FedAvg on gRPC streams: deprecated, but far faster than its SuperLink runtime."""

from typing import Any

import numpy as np
from flwr.client import NumPyClient, start_client
from flwr.common import NDArrays, Scalar, ndarrays_to_parameters
from flwr.server import ServerConfig, start_server
from flwr.server.strategy import FedAvg

from benchmarks.peers.programs import design
from benchmarks.peers.programs.task import CERTIFICATE, HOST, KEY, PORT, Task, await_server


class Site(NumPyClient):
    def __init__(self, task: Task) -> None:
        self.x, self.y = design.read_site(task.data / task.role)

    def fit(
        self, parameters: NDArrays, config: dict[str, Scalar]
    ) -> tuple[NDArrays, int, dict[str, Scalar]]:
        weights = parameters[0].copy()
        for _ in range(design.LOCAL_STEPS):
            slope = design.gradient(self.x, self.y, weights, design.DESCENT_PENALTY)
            weights -= design.LEARNING_RATE * slope
        return [weights], len(self.y), {}


def serve(task: Task) -> None:
    def save_last(round_: int, parameters: NDArrays, _: Any) -> None:
        if round_ == task.rounds:
            task.save(parameters[0])

    strategy = FedAvg(
        fraction_evaluate=0,
        min_fit_clients=len(task.sites),
        min_available_clients=len(task.sites),
        initial_parameters=ndarrays_to_parameters([np.zeros(task.width)]),
        evaluate_fn=save_last,
    )
    certificates = None
    if task.tls:
        certificate = (task.out / CERTIFICATE).read_bytes()
        certificates = certificate, certificate, (task.out / KEY).read_bytes()
    start_server(
        server_address=f"{HOST}:{PORT}",
        config=ServerConfig(num_rounds=task.rounds),
        strategy=strategy,
        certificates=certificates,
    )


def join(task: Task) -> None:
    client = Site(task).to_client()
    await_server()
    start_client(
        server_address=f"{HOST}:{PORT}",
        client=client,
        root_certificates=(task.out / CERTIFICATE).read_bytes() if task.tls else None,
    )


if __name__ == "__main__":
    given = Task.from_arguments()
    (serve if given.role == "server" else join)(given)

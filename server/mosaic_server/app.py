"""The Flower ServerApp. Its run config holds a `job`, and each site's id among the `nodes`."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import msgspec
from flwr.app import Context, Message
from flwr.serverapp import Grid, ServerApp
from msgspec import Struct

from mosaic_server.coordinator import coordinate
from mosaic_server.grid import Delivery
from mosaic_server.job import Job
from mosaic_shared.errors import ProtocolError
from mosaic_shared.protocol.flower import unwrap, wrap

app = ServerApp()


def run_config(job: Job, nodes: dict[str, int]) -> dict[str, str]:
    return {"job": msgspec.json.encode(job).decode(), "nodes": msgspec.json.encode(nodes).decode()}


@app.main()
def main(grid: Grid, context: Context) -> None:
    job = msgspec.json.decode(str(context.run_config["job"]), type=Job)
    nodes = msgspec.json.decode(str(context.run_config["nodes"]), type=dict[str, int])
    coordinate(FlowerGrid(grid, nodes), job)


class FlowerGrid(Struct, frozen=True):
    poll_seconds: ClassVar[float] = 0.2

    grid: Grid
    nodes: dict[str, int]

    def online(self) -> list[str]:
        connected = set(self.grid.get_node_ids())
        return [site for site, node in self.nodes.items() if node in connected]

    def send(self, request: bytes, sites: Sequence[str]) -> dict[str, str]:
        messages = [Message(wrap(request), self.nodes[site], "query") for site in sites]
        tickets = list(self.grid.push_messages(messages))
        # If Flower drops one, it does not say whose.
        return dict(zip(tickets, sites, strict=True)) if len(tickets) == len(sites) else {}

    def receive(self, tickets: Sequence[str]) -> Iterator[Delivery]:
        for message in self.grid.pull_messages(tickets):
            yield message.metadata.reply_to_message_id, _reply(message)


def _reply(message: Message) -> bytes | None:
    try:
        return None if message.has_error() else unwrap(message)
    except ProtocolError:
        return b""  # which the exchange reports as malformed, in the site's name

"""A Flower Grid whose nodes live in this process. Only bytes pass between its two sides."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from mosaic_shared.protocol.flower import StandaloneGrid, stamp


class InProcessGrid(StandaloneGrid):
    def __init__(self, app: ClientApp, nodes: dict[int, Context]) -> None:
        super().__init__()
        self._app, self._nodes = app, nodes
        self._workers = ThreadPoolExecutor(os.cpu_count())
        self._pending: dict[str, Future[Message]] = {}

    def get_node_ids(self) -> Iterable[int]:
        return list(self._nodes)

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        pushed = {stamp(message): message for message in messages}
        for name, message in pushed.items():
            node = self._nodes[message.metadata.dst_node_id]
            self._pending[name] = self._workers.submit(self._app, message, node)
        return list(pushed)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterator[Message]:
        for name in list(message_ids):
            yield self._pending.pop(name).result()

    def close(self) -> None:
        self._workers.shutdown(cancel_futures=True)

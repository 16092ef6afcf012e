"""A site's rows as tensors, and its answers to the queries that train neural encoders."""

from copy import deepcopy

import numpy as np

from mosaic_shared.method.neural.losses import Batch
from mosaic_shared.method.neural.network import Network, seeded
from mosaic_shared.method.neural.objective import LossSums
from mosaic_shared.method.neural.training import (
    LocalObjective,
    check_bounded,
    choose_device,
    measure,
    train,
)
from mosaic_shared.privacy.limits import safe_holdout
from mosaic_shared.protocol.queries import EncoderUpdate, NetworkState, SplitLosses, Update
from mosaic_shared.protocol.statistics import add, flatten
from mosaic_shared.study.rows import Rows
from mosaic_shared.study.settings import Settings


class Trainer:
    def __init__(self, rows: Rows, state: NetworkState, settings: Settings, least: int) -> None:
        self.settings, self.device = settings, choose_device(settings.device)
        held = safe_holdout(rows, settings.neural.validation_fraction, least)
        self.fitting, self.validation = (
            Batch.of(rows.take(part), state.features, state.outcome, self.device)
            for part in (~held, held)
        )

    def losses(self, state: NetworkState) -> SplitLosses:
        with seeded(0):
            network = self._network(state)
            return SplitLosses(*(self._sums(network, b) for b in (self.fitting, self.validation)))

    def update(self, query: EncoderUpdate) -> Update:
        losses = (self.losses(query.state),) if query.measure else ()
        if not len(self.fitting):
            return Update(query.zeros().changes, losses)
        with seeded(self.settings.seed, query.step):
            network = self._network(query.state)
            measured = deepcopy(network).load(query.pooled_at) if query.pooled_at else network
            objective = LocalObjective(
                network, self.fitting, query.pooled, measured.to(self.device), self.settings
            )
            return Update(train(objective, query.learning_rate), losses)

    def _network(self, state: NetworkState) -> Network:
        return Network(state.architecture).load(state.weights).to(self.device)

    def _sums(self, network: Network, rows: Batch) -> LossSums:
        sums = add(measure(network, rows, self.settings))
        check_bounded(flatten(sums) / np.maximum(len(rows), 1))
        return sums

"""A neural step's sums, before noise. Nothing here may fail or branch on the rows."""

import numpy as np

from mosaic_client.answers import answer
from mosaic_client.private.answers import shared_chunks
from mosaic_client.workspace import Workspace
from mosaic_shared.arrays import Array
from mosaic_shared.errors import ProtocolError
from mosaic_shared.method.features import schema_of
from mosaic_shared.method.representation import where_observed
from mosaic_shared.method.symmetric import Symmetric
from mosaic_shared.privacy.clipping import entry_weights, within
from mosaic_shared.protocol.private_neural import MOMENT_LENGTH, NeuralSums, PrivateNeuralStep
from mosaic_shared.protocol.statistics import add
from mosaic_shared.study.rows import Rows


@answer.register
def _step(query: PrivateNeuralStep, site: Workspace) -> NeuralSums:
    from mosaic_shared.method.neural.network import Network, seeded
    from mosaic_shared.method.neural.row_gradients import RowGradients

    if not all(1e-30 < radius < 1e30 for radius in (query.gradient_radius, query.moment_radius)):
        raise ProtocolError("A private query must clip to a positive length.")
    with seeded(0):
        network = Network(query.architecture).load(query.weights).double().eval()

    def sums(rows: Rows, share: Array) -> NeuralSums:
        values = [where_observed(rows, m, each.values) for m, each in enumerate(query.features)]
        unlabelled = np.full(len(rows), np.nan)
        target = unlabelled if query.outcome.classes else query.outcome.target(rows.outcome)
        found = RowGradients.of(network, query.objective, values, rows.observed, target)
        weight = share * within(found.moment_lengths() / query.moment_radius, 1)
        weight *= MOMENT_LENGTH / query.moment_radius
        moments = tuple(
            Symmetric(Symmetric.of(z.T * weight @ z).triangle * entry_weights([z.shape[1]]))
            for z in found.codes
        )
        clipped = share / np.maximum(found.lengths(), query.gradient_radius)
        return NeuralSums(found.total(clipped), moments)

    return add(sums(*each) for each in shared_chunks(site.shareable(schema_of(query.features))))

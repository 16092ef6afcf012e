"""A site's script for FLARE's Newton logistic regression."""

import sys
from pathlib import Path

import nvflare.client as flare

from benchmarks.peers.programs import design

if __name__ == "__main__":
    data = Path(sys.argv[1])
    flare.init()
    x, y = design.read_site(data / flare.get_site_name())
    while flare.is_running():
        weights = flare.receive().params["numpy_key"].ravel().astype(float)
        # Sums over rows, since the server adds the identity to the Hessian.
        sums = {
            "gradient": -len(y) * design.gradient(x, y, weights, design.NEWTON_PENALTY)[:, None],
            "hessian": len(y) * design.hessian(x, weights, design.NEWTON_PENALTY),
        }
        flare.send(flare.FLModel(params=sums, params_type=flare.ParamsType.FULL))

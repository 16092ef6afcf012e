"""Training on a GPU, where there is one."""

import pytest
import torch
from numpy.testing import assert_allclose

from tests.neural.studies import TINY
from tests.support import cohort, predictions, run


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["loss.align_by=contrastive", "loss.supervised=1"],
        ["neural.exact=true", "neural.optimiser=sgd", "neural.start=random", "preset=paper"],
    ],
)
def test_a_gpu_trains_the_model_that_a_cpu_does(tmp_path, overrides):
    def trained(device):
        before = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
        folder, settings = tmp_path / device, [*TINY, *overrides, f"device={device}"]
        curve = run(cohort(), folder, *settings, outcome="died").results.loss_curve
        after = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
        assert (after > before) == (device == "cuda")
        risks = predictions(folder / "run" / "model", folder / "data" / "site00")
        return [step.training.total for step in curve], risks

    (cpu_losses, cpu_risks), (losses, risks) = trained("cpu"), trained("cuda")
    assert_allclose(losses, cpu_losses, rtol=1e-3)
    assert_allclose(risks, cpu_risks, atol=1e-3)

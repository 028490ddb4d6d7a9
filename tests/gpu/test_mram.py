"""The host waits for the GPU no more often in a larger screen."""

import pandas as pd
import pytest

from hcs_torch import mram
from hcs_torch.experiments.mram.simulate import arrayed_screen
from tests.gpu.emulator import EmulatedGpu

ITERATED = ("hcs_torch.ops.lasso.solver", "hcs_torch.ops.lasso.newton", "hcs_torch.ops.plates.position")


def waits(folds=3, **size):
    """Those outside the iterations of the Lasso and of position, whose number depends on the data, and those inside."""
    screen = arrayed_screen(**{"genes": 120, "features": 4, "times": 1, "known": 5, "plate_size": 96} | size)
    with EmulatedGpu() as gpu:
        mram(screen.wells, screen.layout, screen.training, folds=folds, lambdas=[0.01, 0.005], draws=100, device="cuda")
    outside = sum(count for line, count in gpu.synchronisations.items() if not line.startswith(ITERATED))
    return outside, gpu.synchronisations.total() - outside


@pytest.mark.parametrize("larger", [{"genes": 600}, {"features": 24}, {"known": 20, "folds": 10}])
def test_synchronisations_do_not_grow(larger):
    (outside, inside), (more_outside, more_inside) = waits(), waits(**larger)
    assert more_outside <= outside + 4  # a null for each size of model
    assert more_inside <= 2 * inside


@pytest.mark.parametrize(
    ("method", "closeness"),
    [({"normalize": "samples", "rank_with": "optimal"}, {"check_exact": True}), ({}, {"atol": 1e-5})],
)
def test_scores_are_the_same_on_both_devices(method, closeness):
    """The paper's way is exact to the last bit. Position effects and the discriminant are sums of float32."""
    screen = arrayed_screen(genes=400, features=12, times=1, replicates=1, known=6)
    inputs = (screen.wells, screen.layout, screen.training)
    settings = {"folds": 3, "patience": 4, "draws": 100, "evaluate": False, **method}
    with EmulatedGpu():
        genes = mram(*inputs, **settings, device="cuda").genes
    assert len(genes)
    on_cpu, tests = mram(*inputs, **settings, device="cpu").genes, ["p", "fdr"]  # always along the discriminant
    pd.testing.assert_frame_equal(genes.drop(columns=tests), on_cpu.drop(columns=tests), **closeness)
    pd.testing.assert_frame_equal(genes[tests], on_cpu[tests], atol=1e-5)

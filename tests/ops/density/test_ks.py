from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.stats import ks_2samp

from hcs_torch.ops import blocks
from hcs_torch.ops.density.ks import ks_distances


@pytest.mark.parametrize("sizes", [(1, 2, 7), (40, 33, 90, 16, 61), (1500, 2100)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_equals_scipy_with_ties_and_unequal_wells(device, no_stray_tensors, monkeypatch, sizes, dtype):
    monkeypatch.setattr(blocks, "CPU_BYTES", 1 << 15)
    rng = np.random.default_rng(len(sizes))
    well = rng.permutation(np.arange(len(sizes)).repeat(sizes))
    values = (rng.standard_normal((6, len(well))) + 0.3 * well).astype(np.float32)
    values[1], values[2], values[3], values[4] = values[1].round(), 5, well, rng.choice([-0.0, 0.0, 1], len(well))
    found = (
        ks_distances(torch.tensor(values, dtype=dtype, device=device), torch.tensor(well, device=device)).cpu().numpy()
    )
    assert (found == found.transpose(0, 2, 1)).all()
    assert not found.diagonal(axis1=1, axis2=2).any()
    for a, b in combinations(range(len(sizes)), 2):
        first, second = values[:, well == a].astype(float), values[:, well == b].astype(float)
        gaps = (first[:, None] <= values[..., None]).mean(2) - (second[:, None] <= values[..., None]).mean(2)
        np.testing.assert_allclose(found[:, a, b], np.abs(gaps).max(1), atol=1e-12)
        if min(sizes) > 10:
            np.testing.assert_allclose(
                found[:, a, b], ks_2samp(first, second, axis=1, method="asymp").statistic, atol=1e-12
            )

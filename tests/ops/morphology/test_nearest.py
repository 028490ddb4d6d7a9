import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from hcs_torch.ops.blocks import capped
from hcs_torch.ops.morphology.nearest import nearest_label


@pytest.mark.parametrize("shape", [(37, 50), (1, 40), (64, 1)])
@pytest.mark.parametrize(("reach", "most"), [(4, 9), (7.5, 1 << 30), (np.inf, 2)])
def test_equals_the_search_of_all_pairs(device, no_stray_tensors, shape, reach, most):
    rng = np.random.default_rng(0)
    labels = (rng.integers(1, most, shape) * (rng.random(shape) < 0.01)).astype(np.int32)
    labels[0, 0] = 1
    between = cdist(np.argwhere(labels >= 0), np.argwhere(labels))
    least = between.min(1)
    lowest, within = np.where(between == least[:, None], labels[labels > 0], most).min(1), least <= reach
    with capped(0.005):
        distance, label = (
            part.cpu().numpy().ravel() for part in nearest_label(torch.tensor(labels, device=device), reach)
        )
    np.testing.assert_allclose(distance[within], least[within], rtol=1e-6)
    assert (distance[~within] > reach).all()
    np.testing.assert_array_equal(label, lowest * within)

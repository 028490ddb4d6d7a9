import numpy as np
import torch
from sklearn.metrics import adjusted_rand_score

from hcs_torch.ops.partitions import adjusted_rand
from hcs_torch.ops.segments import Segments
from hcs_torch.ops.topics.profiles import agreement, correlation_distances, explained

SHARES = np.random.default_rng(0).dirichlet(np.full(4, 0.5), 11)
SIMILARITY = np.sqrt(SHARES[:, None] * SHARES).sum(2)


def test_agreement_is_the_upper_median_with_the_others(device, no_stray_tensors):
    group = np.array([0, 1, 2, 0, 1, 3, 3, 3, 2, 3, 1])
    others = [np.delete(SIMILARITY[at], at)[np.delete(group, at) == group[at]] for at in range(11)]
    found = agreement(torch.tensor(7 * SHARES, device=device), Segments.of(torch.tensor(group, device=device)))
    np.testing.assert_allclose(found.tolist(), [np.quantile(own, 0.5, method="higher") for own in others])


def test_correlation_distances(device, no_stray_tensors):
    found = correlation_distances(torch.tensor(np.vstack([SHARES, np.ones(4)]), device=device))
    np.testing.assert_allclose(found[:11, :11].tolist(), 1 - np.corrcoef(SHARES), atol=1e-12)
    assert found[11].tolist() == [1] * 11 + [0]


def test_explained(device, no_stray_tensors):
    parts = ([[60.0, 40.0], [10.0, 10.0]], [[1.0], [1.0]], [[0.99], [0.01]], [[100.0], [50.0]])
    np.testing.assert_allclose(
        explained(*(torch.tensor(part, device=device) for part in parts)).tolist(), [0.7, 0.3], 1e-6
    )


def test_adjusted_rand_against_sklearn(device, no_stray_tensors):
    groupings = np.random.default_rng(0).integers(0, 4, (6, 15))
    groupings[1], groupings[2] = 0, 3 - groupings[0]
    for reference in groupings[:2]:
        found = adjusted_rand(torch.tensor(groupings, device=device), torch.tensor(reference, device=device), 4)
        np.testing.assert_allclose(
            found.tolist(), [adjusted_rand_score(reference, own) for own in groupings], atol=1e-12
        )

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.metrics import balanced_accuracy_score, precision_recall_curve

from hcs_torch.ops import blocks
from hcs_torch.ops.graphs import maps
from hcs_torch.ops.signatures.beliefs import beliefs, network_votes, quality

pytestmark = pytest.mark.usefixtures("no_stray_tensors")


def random_distances(count, seed=0):
    """With a sample that is a copy of another, and ties."""
    upper = np.triu(np.random.default_rng(seed).uniform(0.3, 2, (count, count)).round(2) - 0.003, 1)
    again = [*range(count), 0]
    return (upper + upper.T)[np.ix_(again, again)]


def shifted(distances):
    return distances - np.floor(100 * distances[distances > 0].min()) / 100 * (distances > 0)


@pytest.mark.parametrize("fraction", [0.001, 0.25, 0.7, 1])
def test_edges_equal_numpys(fraction, device, monkeypatch):
    monkeypatch.setattr(blocks, "CPU_BYTES", 4000)
    given = random_distances(30)
    ours, theirs = maps.shift_(torch.tensor(given, device=device)), shifted(given)
    np.testing.assert_array_equal(ours.cpu(), theirs)
    limit = maps.edge_limit(ours, fraction)
    assert limit == pytest.approx(np.quantile(theirs[theirs > 0], fraction), abs=1e-14)
    pairs, lengths = maps.edges(ours, limit)
    assert pairs.tolist() == np.argwhere(np.triu(theirs <= limit, 1)).tolist()
    assert lengths.tolist() == theirs[tuple(pairs.cpu().numpy().T)].tolist()
    assert maps.nearest(ours, 3).tolist() == np.argsort(theirs + 9 * np.eye(31), kind="stable")[:, :3].tolist()


@pytest.mark.parametrize("landmarks", [60, 20])
def test_a_layout_recovers_a_plane(landmarks, device):
    points = np.random.default_rng(0).random((60, 2))
    given = cdist(points, points)
    found = maps.layout(torch.tensor(given, device=device), torch.arange(landmarks, device=device)).cpu().numpy()
    assert np.corrcoef(cdist(found, found).ravel(), given.ravel())[0, 1] > 0.99


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_map_of_copies(count, device):
    zeros = torch.zeros((count, count), dtype=torch.float64, device=device)
    assert maps.edge_limit(maps.shift_(zeros), 0.25) == 0
    assert maps.layout(zeros, torch.arange(count, device=device)).isfinite().all()


@pytest.mark.parametrize(
    ("fraction", "weighted", "beta"), [(0.25, True, 0), (0.02, False, 0), (0.6, True, 0.5), (1, False, 1)]
)
def test_network_votes_equal_a_map_for_each_sample(fraction, weighted, beta, device):
    given, belongs = random_distances(45), np.eye(3)[np.arange(40) % 3]
    expected = []
    for sample in range(40, 46):
        own = shifted(given[np.ix_([*range(40), sample], [*range(40), sample])])
        linked = (own <= np.quantile(own[own > 0], fraction)) & ~np.eye(41, dtype=bool)
        weights = linked * (2 - own if weighted else 1.0)
        onward = sum(weights[first, :40] * np.where(linked[40, :40], 0.5, 1) for first in np.flatnonzero(linked[40]))
        expected.append((weights[40, :40] + beta * onward) @ belongs)
    parts = (torch.tensor(part, device=device) for part in (given[40:, :40], given[:40, :40], belongs))
    np.testing.assert_allclose(network_votes(*parts, fraction, weighted, beta).cpu(), expected)


@pytest.mark.parametrize("seed", range(3))
def test_quality_equals_its_definitions(seed, device):
    rng, truth = np.random.default_rng(seed), np.arange(31) % 3
    scores = rng.integers(0, 4, (2, 31, 3)) + np.eye(3)[truth]
    shares, best = beliefs(torch.tensor(scores, device=device))
    ours = quality(shares, best, torch.tensor(truth, device=device))[1].tolist()
    shares, best = shares[1].cpu().numpy(), best[1].cpu().numpy()
    areas = []
    for k in range(3):
        precision, recall, _ = precision_recall_curve(truth == k, shares[:, k])
        precision[-1] = precision[-2]
        areas.append(-np.trapezoid(precision, recall))
    bcm = np.mean([shares[truth == k, k].mean() for k in range(3)])
    ccem = (1 + np.mean(np.where(best == truth, 1, -1) * shares.max(1))) / 2
    assert ours == pytest.approx(
        [np.mean(best == truth), balanced_accuracy_score(truth, best), np.mean(areas), bcm, ccem]
    )

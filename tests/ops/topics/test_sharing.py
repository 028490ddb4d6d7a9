import numpy as np
import pytest
import torch
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import normalize

from hcs_torch.ops import blocks
from hcs_torch.ops.topics.sharing import find_sharing


def tails(z):
    return np.sign(z) * (np.abs(z) - 2).clip(0)


@pytest.mark.parametrize("two_ended", [True, False])
def test_against_plain_loops(two_ended, device, no_stray_tensors, monkeypatch):
    monkeypatch.setattr(blocks, "CPU_BYTES", 30_000)
    z = np.random.default_rng(0).standard_normal((8, 400))
    z[:3, :10] += 8
    up, down = tails(z).clip(0), (-tails(z)).clip(0)
    found = find_sharing(torch.tensor(tails(z), device=device).float(), None, 1, seed=5, two_ended=two_ended)
    similarity = cosine_similarity(up) - 2 * np.eye(8)
    np.testing.assert_allclose(found.similarity[:, 0].tolist(), similarity.max(1), atol=1e-5)
    assert found.nearest[:, 0].tolist() == similarity.argmax(1).tolist()
    orders = np.random.default_rng(5).permuted(np.tile(np.arange(400), (200, 1)), axis=1)
    shuffled = [cosine_similarity(up, up[:, order]).max(1) for order in orders]
    by_shuffles, nearest, unit = np.quantile(shuffled, 0.99, axis=0), similarity.argmax(1), normalize(up)
    strongest_gene = (unit * unit[nearest]).max(1) * (similarity.max(1)[nearest] < 0.5)
    noise = down if two_ended else up * (up[nearest] == 0)
    by_decoy = (1.5 * (cosine_similarity(up, noise) - np.eye(8)).max(1)).clip(max=np.inf if two_ended else 0.64)
    chance = np.max([by_shuffles, (by_shuffles + strongest_gene).clip(max=0.5), by_decoy], axis=0)
    np.testing.assert_allclose(found.chance.tolist(), chance, atol=1e-5)
    assert found.shares.tolist() == [True] * 3 + [False] * 5


def test_noise_seldom_has_a_pair_and_a_weak_one_is_found():
    rng, false, found = np.random.default_rng(0), 0, 0
    for seed in range(20):
        z = rng.standard_normal((12, 1000)) * rng.lognormal(0, 0.25, 1000)
        false += bool(find_sharing(torch.tensor(tails(z)).float(), None, 1, seed).shares.any())
        z[:2, :10] += 6
        found += bool(find_sharing(torch.tensor(tails(z)).float(), None, 1, seed).shares[:2].all())
    assert false <= 2
    assert found >= 18

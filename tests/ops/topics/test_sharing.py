import numpy as np
import torch
from sklearn.metrics.pairwise import cosine_similarity

from hcs_torch.ops import blocks
from hcs_torch.ops.topics.sharing import find_sharing


def tails(z):
    return np.sign(z) * (np.abs(z) - 2).clip(0)


def test_against_plain_loops(device, no_stray_tensors, monkeypatch):
    monkeypatch.setattr(blocks, "CPU_BYTES", 30_000)
    z = np.random.default_rng(0).standard_normal((8, 400))
    z[:3, :10] += 8
    up, down = tails(z).clip(0), (-tails(z)).clip(0)
    found = find_sharing(torch.tensor(tails(z), device=device).float(), None, 1, seed=5)
    similarity = cosine_similarity(up) - 2 * np.eye(8)
    np.testing.assert_allclose(found.similarity[:, 0].tolist(), similarity.max(1), atol=1e-5)
    assert found.nearest[:, 0].tolist() == similarity.argmax(1).tolist()
    orders = np.random.default_rng(5).permuted(np.tile(np.arange(400), (200, 1)), axis=1)
    shuffled = [cosine_similarity(up, up[:, order]).max(1) for order in orders]
    chance = np.maximum(np.quantile(shuffled, 0.99, axis=0), 1.5 * cosine_similarity(up, down).max(1))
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

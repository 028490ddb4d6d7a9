from itertools import combinations

import numpy as np
import pytest
import torch
from scipy import stats

from hcs_torch.ops import blocks
from hcs_torch.ops.ranking.enrichment import hypergeometric_tail, kappa
from hcs_torch.ops.ranking.gsea import rank_test


def walk(ranks, length):
    """GSEA's running sum over the whole list."""
    inside = np.isin(np.arange(1, length + 1), ranks)
    weights = np.abs(stats.norm.ppf((length - np.arange(length) - 0.5) / length)) * inside
    running = np.cumsum(weights / weights.sum() - ~inside / (~inside).sum())
    return running[np.abs(running).argmax()]


def test_hypergeometric_tails_equal_scipys(device, no_stray_tensors):
    rng = np.random.default_rng(0)
    total = rng.choice([12, 600, 20_000], 300)
    size, drawn = rng.integers(0, np.minimum(total, 900) + 1, (2, 300))
    overlap = rng.integers(0, np.minimum(size, drawn) + 1)
    ours = hypergeometric_tail(*torch.tensor(np.array([overlap, size, drawn, total]), device=device)).cpu().numpy()
    assert ours.min() < -800  # beyond what a float can hold
    np.testing.assert_allclose(ours, stats.hypergeom.logsf(overlap - 1, total, size, drawn), rtol=0, atol=1e-9)


def test_scores_equal_the_whole_walk_in_lists_of_any_length(device, no_stray_tensors, monkeypatch):
    rng = np.random.default_rng(1)
    ranks = np.zeros((3, 120), int)
    for row, length in zip(ranks, (120, 70, 0), strict=True):
        row[rng.choice(120, length, replace=False)] = np.arange(1, length + 1)
    sets = [rng.choice(120, size, replace=False) for size in (1, 2, 5, 0, 17, 18, 40, 119, 120)]
    parts = (ranks, np.concatenate(sets), [len(own) for own in sets], np.ones((3, len(sets)), bool))
    given = [torch.tensor(part, device=device) for part in parts]
    result = rank_test(*given, permutations=100)
    expected = [
        [walk(row[own], row.max()) if 0 < np.count_nonzero(row[own]) < row.max() else np.nan for own in sets]
        for row in ranks
    ]
    np.testing.assert_allclose(result.score.cpu(), expected, atol=1e-12)
    monkeypatch.setattr(blocks, "CPU_BYTES", 100_000)
    again = rank_test(*[part.cpu() for part in given], permutations=100)
    np.testing.assert_allclose(again.p, result.p.cpu(), rtol=1e-5)


@pytest.mark.parametrize("size", [4, 37])
def test_p_values_of_random_sets_are_uniform_into_the_tail(size, device):
    count, rng = 30_000, np.random.default_rng(size)
    members = rng.permuted(np.tile(np.arange(370), (count * size // 333 + 1, 1)), axis=1)[:, : 370 // size * size]
    parts = (np.arange(1, 371)[None], members.ravel()[: count * size], np.full(count, size), np.ones((1, count), bool))
    result = rank_test(*(torch.tensor(part, device=device) for part in parts))
    p = result.p[0].cpu().numpy()
    assert stats.kstest(p, "uniform").statistic < 0.04
    assert 0.6e-3 < (p < 1e-3).mean() < 1.6e-3
    assert result.normalised.abs().mean().item() == pytest.approx(1, abs=0.03)


def test_a_lone_strong_set_gets_a_p_value_below_the_permutations_floor(device):
    parts = (np.arange(1, 5001)[None], np.arange(0, 300, 10), [30], [[True]])
    assert 0 < rank_test(*(torch.tensor(part, device=device) for part in parts)).p.item() < 1e-6


@pytest.mark.parametrize("outlier", [1, 30])
def test_small_p_values_equal_those_of_all_possible_sets(outlier, device, no_stray_tensors):
    scores = np.sort(np.random.default_rng(0).standard_normal(70))[::-1] * np.r_[outlier, np.ones(69)]
    sets = np.array(list(combinations(range(70), 4)))
    share = np.abs(scores)[sets] / np.abs(scores)[sets].sum(1, keepdims=True)
    after = share.cumsum(1) - (sets - np.arange(4)) / 66
    every = np.where(after.max(1) > -(after - share).min(1), after.max(1), (after - share).min(1))
    chosen = np.argsort(every)[[3, 40, 900, -4, -40, -900]]
    exact = [(every / every[at] >= 1 - 1e-9).sum() / (every / every[at] > 0).sum() for at in chosen]
    parts = (np.arange(1, 71)[None], sets[chosen].ravel(), np.full(6, 4), np.ones((1, 6), bool), scores[None])
    result = rank_test(*(torch.tensor(part, device=device) for part in parts))
    np.testing.assert_allclose(np.log(result.p[0].cpu().numpy() / exact), 0, atol=0.6 if outlier == 1 else np.log(5))
    means = np.where(every[chosen] > 0, every[every > 0].mean(), -every[every < 0].mean())
    np.testing.assert_allclose(result.normalised[0].cpu(), every[chosen] / means, rtol=0.03)


def test_the_normalised_score_of_a_set_of_the_rare_sign(device):
    rng, size = np.random.default_rng(0), 30
    scores = np.sort(rng.lognormal(0, 1, 400))[::-1].copy()
    sets = np.sort(rng.random((60_000, 400)).argpartition(size)[:, :size])
    share = scores[sets] / scores[sets].sum(1, keepdims=True)
    after = share.cumsum(1) - (sets - np.arange(size)) / (400 - size)
    lowest = (after - share).min(1)
    negative = lowest[-lowest > after.max(1)]
    assert len(negative) < len(sets) / 50
    parts = (np.arange(1, 401)[None], np.arange(400 - size, 400), [size], [[True]], scores[None])
    result = rank_test(*(torch.tensor(part, device=device) for part in parts))
    assert result.normalised.item() == pytest.approx(1 / negative.mean(), rel=0.04)


def test_kappa_equals_its_definition(device, no_stray_tensors):
    marked = np.random.default_rng(2).random((6, 30)) < 0.4
    whole = np.pad(marked, ((0, 0), (0, 20)))
    share, observed = whole.mean(1), (whole[:, None] == whole).mean(2)
    chance = np.outer(share, share) + np.outer(1 - share, 1 - share)
    np.testing.assert_allclose(kappa(torch.tensor(marked, device=device), 50).cpu(), (observed - chance) / (1 - chance))

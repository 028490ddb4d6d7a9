import inspect
import sys
from itertools import product

import numpy as np
import pytest
import torch

from hcs_torch.ops import blocks
from hcs_torch.ops.ranking.running_sum import peaks
from hcs_torch.ops.signatures import long_sets, short_sets
from hcs_torch.ops.signatures.distance import distances, enrichment, extremes
from hcs_torch.ops.signatures.extract import rank_samples


def walked(order, members):
    """The running sum over the whole list, in floating point."""
    hit = np.isin(order, members)
    walk = np.cumsum(hit) / hit.sum() - np.cumsum(~hit) / (~hit).sum()
    return walk[np.abs(walk).argmax()]


def slow_distances(values, n_up, n_down):
    orders = np.argsort(-values, kind="stable")
    scores = np.array([[walked(j, i[:n_up]) - walked(j, i[-n_down:]) for j in orders] for i in orders]) / 2
    return 1 - (scores + scores.T) / 2


def random_sets(fits, profiles, sets, genes, size, device):
    rng = np.random.default_rng(size)
    lengths = genes - 3 * np.arange(fits)
    positions = np.zeros((fits, profiles, genes), np.int16 if genes < 1 << 15 else np.int32)
    for fit, profile in product(range(fits), range(profiles)):
        positions[fit, profile, : lengths[fit]] = rng.permutation(lengths[fit])
    members = np.array([[rng.choice(length, size, False) for _ in range(sets)] for length in lengths])
    return tuple(torch.tensor(part, device=device) for part in (positions, members, lengths))


@pytest.mark.parametrize(("genes", "n_up", "n_down"), [(2, 1, 1), (10, 3, 3), (12, 6, 6), (21, 2, 7), (400, 40, 25)])
@pytest.mark.parametrize("small_blocks", [False, True])
def test_distances_equal_a_walk(genes, n_up, n_down, small_blocks, device, no_stray_tensors, monkeypatch):
    if small_blocks:
        monkeypatch.setattr(blocks, "CPU_BYTES", 600)
        monkeypatch.setattr(long_sets, "TILE_BYTES", 600)
        monkeypatch.setattr(long_sets, "TILE_GENES", 20)
    values = np.random.default_rng(genes).normal(size=(13, genes)).round(1)
    ranked = rank_samples(torch.tensor(values, device=device), n_up, n_down)
    ours = distances(ranked)[0]
    np.testing.assert_allclose(ours.cpu(), slow_distances(values, n_up, n_down), rtol=0, atol=1e-14)
    assert torch.equal(ours, ours.T)
    assert not ours.diagonal().any()
    few = rank_samples(torch.tensor(values[:4], device=device), n_up, n_down)
    assert torch.equal(distances(few, ranked)[0], ours[:4])


def test_fits_with_their_own_samples_and_genes(device, no_stray_tensors):
    values = np.random.default_rng(0).normal(size=(9, 30))
    samples, genes = [[0, 2, 5, 8], [1, 2, 3, 4]], [list(range(20)), [*range(15, 30), 0, 0, 0, 0, 0]]
    given = {"samples": samples, "genes": genes, "lengths": [20, 15]}
    given = {name: torch.tensor(part, device=device) for name, part in given.items()}
    ours = distances(rank_samples(torch.tensor(values, device=device), 6, 6, **given).resized(4, 3)).cpu()
    np.testing.assert_allclose(ours[0], slow_distances(values[samples[0], :20], 4, 3), atol=1e-14)
    np.testing.assert_allclose(ours[1], slow_distances(values[samples[1], 15:], 4, 3), atol=1e-14)


def test_level_extremes_take_rscudos_sign(device):
    arguments = ([[list(range(10))]], [[[0, 4, 9]]], [10])
    assert enrichment(*(torch.tensor(part, device=device) for part in arguments)).item() / 21 == -1 / 3


@pytest.mark.parametrize(("genes", "size"), [(500, 30), (40_000, 250), (80_000, 39_000)])
def test_extremes_are_drigers_peaks(genes, size, device):
    positions, members, lengths = random_sets(1, 2, 3, genes, size, device)
    lowest, highest = extremes.__wrapped__(positions, members, lengths)
    ranks = 2 * positions[0][:, members[0]].sort().values.int() + 2
    up, down = peaks(ranks, lengths.expand(2), "unit", None)
    torch.testing.assert_close(highest[0].double() / (size * (genes - size)), up)
    torch.testing.assert_close(-lowest[0].double() / (size * (genes - size)), down)


@pytest.mark.kernel
@pytest.mark.parametrize(("genes", "size", "profiles"), [(9, 1, 3), (700, 32, 70), (40_000, 250, 9), (3000, 600, 3)])
def test_kernel_equals_torch_form(genes, size, profiles, device):
    pytest.importorskip("triton")
    arguments = random_sets(2, profiles, 2, genes, size, device)
    torch.testing.assert_close(extremes(*arguments), extremes.__wrapped__(*arguments), rtol=0, atol=0)
    assert "hcs_torch.kernels.signature_distance" in sys.modules


@pytest.mark.kernel
def test_kernel_in_the_interpreter(in_interpreter):
    assert "4 passed" in in_interpreter(__file__)


@pytest.mark.kernel
@pytest.mark.parametrize("capability", [80, 90])
def test_kernel_compiles(capability, compile_kernel):
    from hcs_torch.kernels.signature_distance import extremes_kernel

    types = ["*i16", "*i64", "*i64", "*i32", "*i32", "i32", "i32", "i32", "i32"]
    assert compile_kernel(extremes_kernel, types, {"BITS": 5, "PROFILES": 64}, capability)


@pytest.mark.parametrize("narrow", [True, False])
@pytest.mark.parametrize(("genes", "size", "profiles"), [(90, 7, 1), (800, 50, 19), (16_384, 99, 5), (70_000, 600, 3)])
def test_stacked_profiles_equal_the_torch_form(genes, size, profiles, narrow, monkeypatch):
    monkeypatch.setattr(long_sets, "_sorts_16_bits_quickly", lambda: narrow)
    arguments = random_sets(2, profiles, 4, genes, size, "cpu")
    expected = inspect.unwrap(extremes)(*arguments)
    torch.testing.assert_close(long_sets.extremes_by_stacks(*arguments), expected, rtol=0, atol=0)


@pytest.mark.parametrize("size", [1, 2, 3, 6, 12, 13, 17, 20])
def test_the_sorting_network_equals_a_sort(size, monkeypatch):
    monkeypatch.setattr(short_sets, "TILE_PAIRS", 3000)
    random, lengths = torch.Generator().manual_seed(size), torch.tensor([90, 70])
    positions = torch.rand((2, 70, 70), generator=random).argsort(2).short()
    members = torch.rand((2, 80, 70), generator=random).argsort(2)[..., :size]
    hits = (
        torch.stack([places[:, genes] for places, genes in zip(positions.long(), members, strict=True)]).sort().values
    )
    walk = torch.arange(size) * lengths[:, None, None, None] - size * hits
    lowest, highest = short_sets.extremes_by_network(positions, members, lengths)
    assert lowest.tolist() == walk.amin(3).tolist()
    assert highest.tolist() == (walk.amax(3) + (lengths - size)[:, None, None]).tolist()

from fractions import Fraction

import numpy as np
import pytest
import torch
from scipy import stats

from hcs_torch.ops.signatures.extract import (
    Centre,
    consensus,
    descending_order,
    fill_gaps,
    gene_means,
    mid_ranks,
    rank_samples,
    typical_heights,
)

pytestmark = pytest.mark.usefixtures("no_stray_tensors")


@pytest.mark.parametrize("width", [1, 2, 64, 1000])
def test_the_order_is_stable_down_to_the_last_bit(width, device):
    rng = np.random.default_rng(width)
    values = rng.choice([-np.inf, -3.0, -1e-310, -0.0, 0.0, 1e-310, 0.1, 7.0, 1e300], (6, width))
    values[:3] *= 1 + rng.integers(0, 4, (3, width)) * 2.0**-52
    ours = descending_order(torch.tensor(values, device=device)).cpu()
    np.testing.assert_array_equal(ours, np.argsort(-values, kind="stable"))


def test_more_genes_than_16_bits_count(device):
    ranked = rank_samples(torch.arange(70_000.0, device=device).double()[None], 1, 2)
    assert (ranked.positions[0, 0, 0].item(), ranked.down.tolist()) == (69_999, [[[1, 0]]])


def test_consensus_sums_mid_ranks(device):
    values, group = np.random.default_rng(0).integers(1, 9, (7, 40)).astype(float), np.array([0, 1, 0, -1, 1, 1, 0])
    on_device, genes = torch.tensor(values, device=device), torch.arange(5, 35, device=device)
    centre = Centre(torch.arange(1.0, 41, device=device).double()[None] % 2 + 1, log=False)
    ranked = rank_samples(on_device, 4, 4, genes=genes[None], centre=centre)
    order, _ = consensus(mid_ranks(on_device, genes, centre), ranked, torch.tensor(group, device=device))
    ranks = stats.rankdata((values / centre.means.cpu().numpy())[:, 5:35], axis=1)
    assert order.tolist() == [np.argsort(-ranks[group == k].sum(0), kind="stable").tolist() for k in (0, 1)]


def test_only_a_tie_that_is_cut_counts(device):
    values = torch.tensor([[9, 9, 5, 4, 1, 0], [9, 8, 0, 0, 0, 0]], device=device).double()
    arguments = (rank_samples(values, 2, 2), torch.tensor([0, 0], device=device))
    assert consensus(mid_ranks(values, torch.arange(6, device=device), None), *arguments)[1].tolist() == [0, 4]


def test_means_are_correctly_rounded(device):
    values = np.random.default_rng(0).normal(7, 3, (53, 200)).round(4)
    values[3, :9], values[:, 9] = np.nan, 0
    chosen = np.arange(53) % np.array([[1], [3]]) == 0
    exact = [
        [float(sum(map(Fraction, seen := gene[~np.isnan(gene)])) / len(seen)) for gene in values[rows].T]
        for rows in chosen
    ]
    assert gene_means(torch.tensor(values, device=device), torch.tensor(chosen, device=device)).tolist() == exact


def test_a_gap_takes_its_genes_usual_rank_on_any_scale(device):
    values = torch.arange(20.0, device=device).double() * torch.tensor([[1], [5], [100]], device=device)
    values[2, 15] = torch.nan
    fill_gaps(values, typical_heights(values))
    assert 1400 <= values[2, 15] <= 1600
    assert values[1].tolist() == list(range(0, 100, 5))

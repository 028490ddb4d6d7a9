import numpy as np
import pandas as pd
import pytest
import torch

from hcs_torch.ops import blocks
from hcs_torch.ops.ranking.driger import driger
from tests import twins

WEIGHTINGS = ["rank", "unit", "score", "smooth"]


def score(values, group, device="cpu", **options):
    found = driger(torch.tensor(values, device=device), torch.tensor(group, device=device), **options)
    return found.raw.cpu().numpy(), found.normalised.cpu().numpy()


@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize(("seed", "members", "dtype"), [(0, 60, np.float32), (1, 60, np.float64), (2, 500, np.float32)])
def test_des_equals_exact_fractions(weighting, seed, members, dtype, device):
    values, group = twins.rough_columns(seed, members=members)
    values = values.astype(dtype)
    expected = [[twins.des(column, np.flatnonzero(group == at), weighting) for at in range(14)] for column in values]
    found = score(values, group, device, weighting=weighting, draws=100)[0]
    np.testing.assert_allclose(found, expected, atol=1e-6 if dtype is np.float32 else 1e-12)


@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize("kind", ["distinct", "few ties", "mostly zeros"])
def test_null_equals_plain_random_groups(weighting, kind, device):
    rng = np.random.default_rng(0)
    column = rng.standard_normal(1500)
    column = {"distinct": column, "few ties": column.round(3), "mostly zeros": column.clip(0.3)}[kind]
    column[:111] = np.nan
    ranks = twins.mid_ranks(column)
    null = np.array([twins.des(column, rng.choice(1389, 3, False) + 111, weighting, ranks) for _ in range(3000)])
    raw, normalised = (part[0, 37:] for part in score(column[None], np.arange(1500) // 3, device, weighting=weighting))
    for sign in (1, -1):
        expected = null.std() if weighting == "smooth" else np.abs(null[sign * null > 0]).mean()
        np.testing.assert_allclose(raw[sign * raw > 0] / normalised[sign * raw > 0], expected, rtol=0.04)


@pytest.mark.parametrize(("weighting", "means"), [("rank", [0.751, 0.375, 0.173]), ("unit", [0.751, 0.451, 0.288])])
def test_null_means_at_the_size_of_the_paper(weighting, means):
    group = np.r_[0, [1] * 3, [2] * 8, 3 + np.arange(16_884) // 6]
    raw, normalised = score(np.random.default_rng(0).standard_normal((1, 16_896)), group, weighting=weighting)
    np.testing.assert_allclose((raw / normalised)[0, :3], means, rtol=0.015)


@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_negation_order_and_neighbours_change_nothing_else(weighting, device, monkeypatch):
    values, group = twins.rough_columns(3, members=200)
    expected = score(values, group, device, weighting=weighting, draws=500)[1]
    order = np.random.default_rng(0).permutation(200)
    same = {"rtol": 1e-10, "atol": 1e-12}
    np.testing.assert_allclose(score(-values, group, device, weighting=weighting, draws=500)[1], -expected, **same)
    monkeypatch.setattr(blocks, "CPU_BYTES", 1)
    shuffled = score(values[1:, order], group[order], "cpu", weighting=weighting, draws=500)[1]
    np.testing.assert_allclose(shuffled, expected[1:], **same)


def test_columns_without_information(device):
    values = np.array([[1.0] * 4, [np.nan] * 4, [1.0, 2.0, np.nan, np.nan]])
    np.testing.assert_array_equal(score(values, [0, 0, 1, 1], device)[1], [[0, 0], [np.nan] * 2, [np.nan] * 2])


def test_ranks_need_64_bits_at_genome_size(device):
    column = np.random.default_rng(0).standard_normal(200_000)
    group = np.arange(200_000) // 5
    ranks = twins.mid_ranks(column)
    expected = [twins.des(column, range(5 * at, 5 * at + 5), "rank", ranks) for at in (0, 39_999)]
    np.testing.assert_allclose(score(column[None], group, device)[0][0, [0, -1]], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "weighting", "part", "tolerance"),
    [("ks_unit", "unit", 0, 1e-5), ("ks_score", "score", 0, 1e-5), ("ks_unit_nes", "unit", 1, 0.03)],
)
def test_equals_rigerj(data, name, weighting, part, tolerance, device):
    table = pd.read_csv(data / "arrayed/reference/rigerj_input.tsv", sep="\t")
    group, genes = pd.factorize(table["GeneSymbol"])
    theirs = pd.read_csv(data / f"arrayed/reference/rigerj_{name}.tsv", sep="\t", index_col="Gene Name")["Score"][genes]
    ours = score(-table[["NormalizedScore"]].to_numpy().T, group, device, weighting=weighting)[part][0]
    level = ours == 0  # both peaks are equal, and rigerj picks one
    assert level.sum() <= 2
    np.testing.assert_allclose(ours[~level], theirs[~level], atol=tolerance)


def test_equals_rigerj_on_uneven_hairpin_sets(data):
    table = pd.read_csv(data / "arrayed/shrna/rigerj_inputFile.txt.gz", sep="\t", keep_default_na=False)
    group, genes = pd.factorize(table["GeneSymbol"])
    reference = data / "arrayed/reference/rigerj_shrna_ks_unit_nes.tsv.gz"
    theirs = pd.read_csv(reference, sep="\t", index_col="Gene Name", keep_default_na=False)["Score"][genes]
    ours = score(-table[["Construct Rank"]].to_numpy(float).T, group, weighting="unit")[1][0]
    assert np.median(np.abs(ours - theirs)) < 0.01
    assert (np.sign(ours) == np.sign(theirs)).sum() >= 9478

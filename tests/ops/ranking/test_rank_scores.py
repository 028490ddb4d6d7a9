import numpy as np
import pandas as pd
import pytest
import torch

from hcs_torch.ops.ranking.rank_scores import GroupRanks, rsa_tables
from hcs_torch.ops.ranking.ranks import doubled_ranks
from hcs_torch.ops.segments import Segments
from tests import twins


def ranks_of(values, group, device="cpu"):
    return GroupRanks(torch.tensor(values, device=device), Segments.of(torch.tensor(group, device=device)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_mid_ranks_equal_scipy(dtype, device):
    values = twins.rough_columns(0, members=300)[0].astype(dtype)
    values[0, :5] = [0.0, -0.0, 1e-40, -3e38, 3e38]
    found = doubled_ranks(torch.tensor(values, device=device).T.contiguous().T).cpu()
    np.testing.assert_array_equal(found / 2, np.nan_to_num([twins.mid_ranks(column) for column in values]))


@pytest.mark.parametrize("members", [40, 400])
@pytest.mark.parametrize("sign", [1, -1])
def test_scores_equal_their_definitions(members, sign, device):
    values, group = twins.rough_columns(1, members=members)
    ranks = ranks_of(values, group, device)
    ranks = ranks if sign == 1 else ranks.mirror()
    groups = [np.flatnonzero(group == at) for at in range(14)]
    best = np.array(
        [[np.sort(np.r_[twins.mid_ranks(column)[at], np.nan])[:2] for at in groups] for column in sign * values]
    )
    np.testing.assert_array_equal(ranks.second_best().cpu(), best[..., 1])
    np.testing.assert_array_equal(ranks.weighted_sum().cpu(), best @ [0.25, 0.75])
    expected = [[twins.rsa(column, at) for at in groups] for column in sign * values]
    np.testing.assert_allclose(ranks.rsa().cpu(), expected, atol=1e-9)


@pytest.mark.parametrize("name", ["second_best", "weighted_sum"])
def test_equals_rigerj(data, name):
    table = pd.read_csv(data / "arrayed/reference/rigerj_input.tsv", sep="\t")
    group, genes = pd.factorize(table["GeneSymbol"])
    theirs = pd.read_csv(data / f"arrayed/reference/rigerj_{name}.tsv", sep="\t", index_col="Gene Name")["Score"][genes]
    ours = getattr(ranks_of(-table[["NormalizedScore"]].to_numpy().T, group), name)()[0]
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("missing", [0, 1])
def test_rsa_from_tables_equals_rsa_worked_out(missing, device):
    rng = np.random.default_rng(0)
    values = torch.tensor(rng.normal(0, 3, (8, 62)).round(), device=device)
    values[0, :missing] = torch.nan
    segments = Segments.of(torch.tensor(np.r_[np.arange(60) // 3, 20, 20], device=device))
    ranks, tables = GroupRanks(values, segments), rsa_tables(segments, len(values))
    assert list(tables) == [3]
    torch.testing.assert_close(ranks.rsa(known=tables), ranks.rsa())


def test_rsa_equals_cellhts2(data):
    """Its scores are rounded, and it breaks their ties by the order of its table, so that order is our input."""
    wells = pd.read_csv(data / "arrayed/reference/cellhts2_nuclei_area_Results_table.txt.gz", sep="\t").dropna(
        subset="score"
    )
    theirs = pd.read_csv(data / "arrayed/reference/cellhts2_nuclei_area_Results_RSA_table.txt.gz", sep="\t")
    theirs = theirs.groupby("GeneID.x")["PValue"].first()
    group, genes = pd.factorize(wells["GeneID"].fillna(-1))
    fewest, most = (torch.tensor(np.bincount(group, wells["score"] >= bound))[None].long() for bound in (1, 0))
    ours = pd.Series(ranks_of(-np.arange(len(wells), dtype=float)[None], group).rsa(fewest, most)[0].exp(), genes)
    np.testing.assert_allclose(ours[theirs.index], theirs, rtol=1e-8)

import numpy as np
import pytest
import torch
from scipy import stats

from hcs_torch.ops.signatures.group_tests import f_tail, group_p_values

pytestmark = pytest.mark.usefixtures("no_stray_tensors")


def scipys(parts, parametric):
    if len(parts) > 2:
        return (stats.f_oneway if parametric else stats.kruskal)(*parts).pvalue
    if parametric:
        return stats.ttest_ind(*parts, equal_var=False).pvalue
    return stats.mannwhitneyu(*parts, use_continuity=False, method="asymptotic").pvalue


@pytest.mark.parametrize("parametric", [False, True])
def test_each_subset_equals_scipy(parametric, device):
    rng, group = np.random.default_rng(0), np.arange(40) % 4
    values = (rng.normal(size=(40, 30)) + group[:, None] * rng.random(30)).round(1) + 1e4
    subsets = [np.arange(40), np.flatnonzero(group % 2), np.arange(7, 30)]
    members = np.array([np.pad(rows, (0, 40 - len(rows)), constant_values=40) for rows in subsets])
    for given in (members, members[:1], members[1:2]):
        ours = group_p_values(*(torch.tensor(part, device=device) for part in (values, group, given)), parametric).cpu()
        for p, rows in zip(ours, (rows[rows < 40] for rows in given), strict=True):
            parts = [values[rows][group[rows] == k] for k in np.unique(group[rows])]
            np.testing.assert_allclose(p, scipys(parts, parametric), rtol=1e-7)


@pytest.mark.parametrize("parametric", [False, True])
def test_nothing_to_test_is_nan(parametric, device):
    values = torch.tensor([[0.1, 1]] * 3 + [[0.1, 2]] * 3, device=device).double()
    group = torch.tensor([0, 0, 0, 1, 1, 1], device=device)
    p = group_p_values(values, group, torch.tensor([range(6), [0, 1, 2, 6, 6, 6]], device=device), parametric)
    assert p.isnan().tolist() == [[True, False], [True, True]]
    assert p[0, 1] < 0.05


def test_f_tail_equals_scipy(device):
    grid = np.array(np.meshgrid([0, 1e-6, 0.5, 1, 3.1, 40, 900], [1, 2, 7, 60], [1, 2.5, 50, 1e4, 1e6])).reshape(3, -1)
    np.testing.assert_allclose(f_tail(*torch.tensor(grid, device=device)).cpu(), stats.f.sf(*grid), 1e-7, 1e-250)

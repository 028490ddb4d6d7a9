import sys

import numpy as np
import pytest
import torch
from scipy.special import erf

from hcs_torch.ops.pooled import pairwise
from hcs_torch.ops.pooled.pairwise import direct_sum, erf_sum


def genes(rows, count, device, seed=0, narrow=-3.0):
    rng = np.random.default_rng(seed)
    parts = (0.4 * rng.standard_t(3, (rows, count)), rng.lognormal(narrow, 1, (rows, count)))
    return [torch.tensor(part, device=device) for part in parts]


def obvious(*parts, tanh=False):
    y, v, rival, rival_v = (part.cpu().double().numpy() for part in parts)
    z = (y[:, :, None] - rival[:, None]) / np.sqrt(2 * (v[:, :, None] + rival_v[:, None]))
    return (np.tanh(z / 0.8) if tanh else erf(z)).sum(2)


@pytest.mark.parametrize("tanh", [False, True])
@pytest.mark.parametrize(("count", "slack"), [(1, 1e-12), (40, 1e-12), (1100, 1e-6)])
def test_sums_equal_the_whole_matrix(count, slack, tanh, device, no_stray_tensors):
    parts = [*genes(2, count, device), *genes(2, count + 3, device, seed=1)]
    parts[3][:, ::3] = torch.inf
    found = erf_sum(*parts, tanh).cpu().numpy()
    np.testing.assert_allclose(found, obvious(*parts, tanh=tanh), rtol=0, atol=slack * count)


@pytest.mark.parametrize(("narrow", "by_series"), [(-1, True), (-3, True), (-14, False)])
def test_the_series_is_taken_only_where_it_is_accurate_and_quicker(narrow, by_series, monkeypatch):
    calls, series = [], pairwise.series_sum
    monkeypatch.setattr(pairwise, "series_sum", lambda *parts: calls.append(1) or series(*parts))
    effect, variance = genes(1, 6000, "cpu", narrow=narrow)
    variance[0, :5] /= 30  # genes with very many guides
    found = erf_sum(effect, variance, effect, variance)[:, :400].numpy()
    assert bool(calls) == by_series
    assert np.abs(found - obvious(effect[:, :400], variance[:, :400], effect, variance)).max() < 1e-6 * 6000


def test_the_series_gives_tanh_as_a_sum_of_erfs(monkeypatch):
    monkeypatch.delattr(pairwise, "direct_sum")
    effect, variance = genes(1, 6000, "cpu", narrow=-1)
    wanted = obvious(effect[:, :400], variance[:, :400], effect, variance, tanh=True)
    assert np.abs(erf_sum(effect, variance, effect, variance, True)[:, :400].numpy() - wanted).max() < 1e-6 * 6000


def test_no_rival_competes():
    effect, variance = genes(1, 1100, "cpu")
    assert not erf_sum(effect, variance, effect, variance * torch.inf).any()


@pytest.mark.kernel
@pytest.mark.parametrize("tanh", [False, True])
@pytest.mark.parametrize(("count", "rivals"), [(1, 1), (37, 300)])
def test_kernel_equals_torch_form(count, rivals, tanh, device):
    parts = [part.float()[:, ::2] for part in (*genes(3, 2 * count, device), *genes(3, 2 * rivals, device, 1, -8))]
    parts[3][1, ::2] = torch.inf
    torch.testing.assert_close(
        direct_sum(*parts, tanh), direct_sum.__wrapped__(*parts, tanh), rtol=0, atol=1e-6 * rivals
    )
    assert "hcs_torch.kernels.pairwise" in sys.modules


@pytest.mark.kernel
def test_kernel_in_the_interpreter(in_interpreter):
    assert "4 passed" in in_interpreter(__file__)


@pytest.mark.kernel
@pytest.mark.parametrize(("capability", "tanh"), [(80, True), (90, False)])
def test_kernel_compiles(capability, tanh, compile_kernel):
    from hcs_torch.kernels.pairwise import GENES, RIVALS, direct_sum_kernel

    types = [*["*fp32"] * 4, "*fp64", "i32", "i32", "fp32"]
    assert compile_kernel(direct_sum_kernel, types, {"TANH": tanh, "GENES": GENES, "RIVALS": RIVALS}, capability)

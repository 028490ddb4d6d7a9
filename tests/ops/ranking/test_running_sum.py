import sys

import numpy as np
import pytest
import torch

from hcs_torch.ops.ranking.running_sum import peaks

pytestmark = pytest.mark.kernel
triton = pytest.importorskip("triton")


def test_worked_example(device):
    ranks, length = torch.tensor([[[2, 6, 16]]], device=device), torch.tensor([10], device=device)
    assert [part.item() for part in peaks(ranks, length, "rank", None)] == [2 / 7, 0]
    assert [part.item() for part in peaks(ranks, length, "unit", None)] == [11 / 21, 1 / 21]


@pytest.mark.parametrize("weights", ["rank", "unit", "score"])
@pytest.mark.parametrize("size", [1, 3, 9, 70])
def test_kernel_equals_torch_form(weights, size, device):
    rng = np.random.default_rng(size)
    lengths = np.array([size, 2 * size + 5, 150_000])
    ranks = np.sort([[2 * rng.choice(length, size, False) + 2 for _ in range(40)] for length in lengths])
    ranks[1, :9, 1:] = ranks[1, :9, :1] = size + 6  # tied
    ranks[np.arange(size) >= rng.integers(0, 2 * size + 1, (3, 40, 1))] = 0
    strided = torch.tensor(ranks, dtype=torch.int32, device=device)[:, 1:]
    scores = torch.tensor(rng.random(strided.shape), device=device) if weights == "score" else None
    arguments = (strided, torch.tensor(lengths, device=device), weights, scores)
    slack = 1e-12 * (weights == "score")
    torch.testing.assert_close(peaks(*arguments), peaks.__wrapped__(*arguments), rtol=0, atol=slack, equal_nan=True)
    assert "hcs_torch.kernels.running_sum" in sys.modules


def test_kernel_in_the_interpreter(in_interpreter):
    assert "12 passed" in in_interpreter(__file__)


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize("weights", ["rank", "score"])
def test_kernel_compiles(capability, weights, compile_kernel):
    from hcs_torch.kernels.running_sum import peaks_kernel

    types = ["*i32", "*fp32", "*i64", "*fp64", "i32", "i32", "i32", "i32"]
    assert compile_kernel(peaks_kernel, types, {"WEIGHTS": weights, "GROUPS": 128, "HITS": 8}, capability)

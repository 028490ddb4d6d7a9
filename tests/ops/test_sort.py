import numpy as np
import pytest
import torch

from hcs_torch.ops.sort import argsort, mad, median, quantile, sort


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nan_of_either_sign_is_last_and_does_not_count(dtype, device):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((3, 400)).round(1).astype(dtype)
    values[:, :2] = np.inf, -np.inf
    values[rng.random(values.shape) < 0.1], values[rng.random(values.shape) < 0.15] = np.nan, np.copysign(np.nan, -1)
    there, middle = torch.tensor(values, device=device), np.nanmedian(values, 1)
    np.testing.assert_array_equal(sort(there).cpu(), np.sort(values))
    np.testing.assert_array_equal(argsort(there).cpu(), values.argsort(kind="stable"))
    np.testing.assert_array_equal(argsort(there, descending=True).cpu(), (-values).argsort(kind="stable"))
    np.testing.assert_allclose(median(there).cpu(), middle, atol=1e-6)
    np.testing.assert_allclose(mad(there).cpu(), np.nanmedian(abs(values - middle[:, None]), 1), atol=1e-6)


def test_a_median_takes_bfloat16_and_passes_a_gradient():
    values = torch.tensor([4.0, 1.0, 2.0, 9.0], requires_grad=True)
    assert median(values.detach().bfloat16()) == 3
    median(values).backward()
    assert values.grad.tolist() == [0.5, 0, 0.5, 0]


def test_no_quantile_is_minus_zero(device):
    assert not median(torch.tensor([[-0.0, -0.0, 0.0], [0.0, -0.0, -0.0]], device=device)).signbit().any()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_cpu_form_of_quantile_has_the_bits_of_the_general_one(dtype):
    values = torch.randn(3, 40, 9, dtype=dtype, generator=torch.Generator().manual_seed(0))
    values = values.masked_fill(values > 0.5, torch.nan).masked_fill(values < -1.5, -torch.inf)
    values[0, 0] = torch.nan
    for part in (values, values.mT, values[1, 1], values.nan_to_num()):
        for share in (0, 0.5, 0.95, 1):
            torch.testing.assert_close(
                quantile(part, share), quantile.__wrapped__(part, share), rtol=0, atol=0, equal_nan=True
            )

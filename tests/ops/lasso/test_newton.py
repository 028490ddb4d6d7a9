import numpy as np
import pytest
import torch

from hcs_torch.ops.lasso.newton import hessian, orthant_step


@pytest.mark.parametrize("features", [5, 400], ids=["shared columns", "own columns"])
def test_hessian(features, device):
    rng = np.random.default_rng(0)
    columns, curvature = rng.standard_normal((features, 30)), rng.uniform(0.5, 1, (50, 30))
    index = np.sort([rng.choice(features, 4, False) for _ in range(50)])
    found = hessian(
        *(torch.tensor(part, device=device) for part in (columns, curvature, index)),
        2000,
        False,
    )
    expected = np.einsum("fir,fr,fjr->fij", columns[index], curvature, columns[index])
    np.testing.assert_allclose(found.tril().cpu(), np.tril(expected))


@pytest.mark.parametrize(("rows", "spread"), [(20_000, 2), (500, 3)], ids=["light rows pooled", "light rows dropped"])
def test_a_rough_hessian_is_near_the_exact_one(rows, spread):
    rng = np.random.default_rng(0)
    columns = torch.tensor(np.r_[np.ones((1, rows)), rng.standard_normal((5, rows))])
    curvature = (spread * columns[1:3]).sub(5).sigmoid()
    exact, rough = (
        hessian(columns, curvature, torch.arange(6).expand(2, -1), 1 << 20, x).tril() for x in (False, True)
    )
    assert 0 < (rough - exact).norm() / exact.norm() < 0.12


def systems(width, device):
    """Twelve fits with junk above the diagonal; the last is not positive definite."""
    rng = np.random.default_rng(width)
    x = rng.standard_normal((12, width, 3 * width)) + rng.standard_normal((12, 1, 3 * width))
    full = x @ x.transpose(0, 2, 1) / (3 * width)
    full[-1, 1, 0] = 50
    free = rng.random((12, width)) < 0.8
    free[:, :2] = True
    gradient, coef = rng.standard_normal((2, 12, width)) * free
    coef[rng.random(coef.shape) < 0.3] = 0
    sign = np.sign(np.where(coef == 0, -gradient, coef))
    lower = np.tril(full) + np.triu(rng.standard_normal(full.shape), 1)
    return full, [torch.tensor(part, device=device) for part in (lower, gradient, coef, sign, free)]


def test_a_step_keeps_its_signs_and_is_optimal_on_what_stays_free(device):
    full, parts = systems(9, device)
    step = orthant_step(*parts, 100, 9).cpu().numpy()
    _, gradient, coef, sign, free = (part.cpu().numpy() for part in parts)
    assert ((coef + step) * sign >= 0).all()
    assert ((gradient * step).sum(1) < 0).all()
    assert not step[~free].any()
    slope = gradient + np.einsum("fij,fj->fi", full, step)
    np.testing.assert_allclose((slope * (coef + step))[:-1], 0, atol=1e-9)


@pytest.mark.kernel
@pytest.mark.parametrize("width", [2, 9, 33])
def test_kernel_equals_torch_form(width, device):
    arguments = (*systems(width, device)[1], 100, 2)
    torch.testing.assert_close(orthant_step(*arguments), orthant_step.__wrapped__(*arguments))


@pytest.mark.kernel
def test_kernel_in_the_interpreter(in_interpreter):
    assert "3 passed" in in_interpreter(__file__)


@pytest.mark.kernel
@pytest.mark.parametrize(("capability", "floats"), [(80, "*fp32"), (90, "*fp32"), (90, "*fp64")])
def test_kernel_compiles(capability, floats, compile_kernel):
    from hcs_torch.kernels.newton import orthant_kernel

    constants = {"RIDGE": 1e-5, "PRECISION": 1e-7, "CROSSINGS": 4, "WIDTH": 32}
    assert compile_kernel(orthant_kernel, [*[floats] * 4, "*i1", floats, "i32"], constants, capability)

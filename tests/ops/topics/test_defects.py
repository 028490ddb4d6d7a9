import numpy as np
import pytest
import torch
from scipy.stats import median_abs_deviation

from hcs_torch.ops.topics.defects import defect_weights, fitness_defect, signed_weights


def test_signed_weights_are_squared_robust_z(device, no_stray_tensors):
    rng = np.random.default_rng(0)
    scores = rng.normal([[0], [5], [-2]], [[1], [0.1], [30]], (3, 900))
    scores[:, :8] += np.array([[9], [0.9], [270]])
    scores[1, 100:300] = np.nan
    z = (
        (scores - np.nanmedian(scores, 1)[:, None])
        / median_abs_deviation(scores, 1, nan_policy="omit")[:, None]
        / 1.4826
    )
    weights, flat, *_ = signed_weights(torch.tensor(scores, device=device))
    np.testing.assert_allclose(weights.tolist(), np.where(z > 3, z**2, 0))
    assert not flat.any()


@pytest.mark.parametrize("genes", [200, 6000])
def test_noise_alone_seldom_has_a_hit(genes, device):
    z = torch.tensor(np.random.default_rng(0).standard_normal((2, 100, genes)), device=device)
    for found in (signed_weights(z[0]), defect_weights(9 + z[0]), defect_weights(z.clamp(min=0).square().sum(0) / 2)):
        assert found.weights.any(1).sum() <= 5


@pytest.mark.parametrize("floor", ["high", "half zero", "zero"])
def test_defects_stand_clear_of_any_floor(floor, device, no_stray_tensors):
    z = np.random.default_rng(1).standard_normal((4, 1000))
    scores = {"high": 9 + z, "half zero": z.clip(0) ** 2 / 2, "zero": 0 * z}[floor]
    scores[:3, :10] += 40
    scores[3] = 7
    weights, flat, *_ = defect_weights(torch.tensor(scores, device=device))
    assert (weights[:3, :10] > 35).all()
    assert weights.count_nonzero() <= 31
    assert flat.tolist() == [False, False, False, True]


def test_a_focused_library_in_which_a_quarter_responds(device):
    scores = np.random.default_rng(3).normal(9, 1, (5, 200))
    scores[:, :50] += 30
    hit = defect_weights(torch.tensor(scores, device=device)).weights > 0
    assert hit.tolist() == [[True] * 50 + [False] * 150] * 5


def test_fitness_defect_sums_its_tags_and_ignores_brightness(device, no_stray_tensors):
    level = np.geomspace(100, 9000, 40)
    signs = np.array([[1], [-1], [1], [-1]]) * np.tile([1, -1], 20)
    controls = level * (1 + 0.1 * signs * np.where(np.arange(40) < 6, 3, 1))
    treated = level * np.ones((2, 1))
    treated[0, :4] *= [0.1, 0.4, 2, 0.4]
    treated[1, [0, 1, 2]] = np.nan
    z = (controls.mean(0) - treated) / controls.std(0, ddof=1)
    expected = (z.clip(0) ** 2 / 2).reshape(2, 20, 2)
    expected = np.where(np.isnan(expected).all(2), np.nan, np.nansum(expected, 2))
    arrays = (torch.tensor(part, device=device) for part in (treated * [[3], [0.5]], controls, np.arange(40) // 2))
    np.testing.assert_allclose(fitness_defect(*arrays).tolist(), expected, atol=1e-9)


def test_controls_that_agree_by_chance_make_no_hit(device):
    rng = np.random.default_rng(2)
    arrays = torch.tensor(rng.lognormal(6, 1, 3000) * rng.normal(1, 0.08, (6, 3000)), device=device)
    assert fitness_defect(arrays[2:], arrays[:2], torch.arange(3000, device=device)).max() < 15

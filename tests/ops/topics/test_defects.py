import numpy as np
import pytest
import torch
from scipy.special import ndtri_exp
from scipy.stats import median_abs_deviation

from hcs_torch.ops.topics.defects import fitness_defect, normal_scores
from hcs_torch.ops.topics.noise import beyond_chance, noise_of


def test_z_is_by_the_median_and_the_mad(device, no_stray_tensors):
    rng = np.random.default_rng(0)
    scores = rng.normal([[0], [5], [-2]], [[1], [0.1], [30]], (3, 900))
    scores[:, :8] += np.array([[9], [0.9], [270]])
    scores[1, 100:300] = np.nan
    sd = 1.4826 * median_abs_deviation(scores, 1, nan_policy="omit")
    given = torch.tensor(scores, device=device)
    wanted = (scores - np.nanmedian(scores, 1)[:, None]) / sd[:, None]
    np.testing.assert_allclose(noise_of(given, signed=True).z(given).tolist(), wanted)


@pytest.mark.parametrize("genes", [200, 6000])
def test_noise_alone_seldom_has_a_hit(genes, device):
    z = torch.tensor(np.random.default_rng(0).standard_normal((100, genes)), device=device)
    for values, signed in ((z, True), ((9 + z).sqrt(), False), (z.clamp(min=0), False)):
        assert beyond_chance(noise_of(values, signed).z(values)).sum() <= 8
        values = values.index_fill(1, torch.tensor([0], device=device), 7)
        assert beyond_chance(noise_of(values, signed).z(values)).all()


@pytest.mark.parametrize("responding", [50, 100, 140])
def test_the_noise_of_a_focused_panel_is_that_of_its_unaffected_genes(responding, device, no_stray_tensors):
    scores = np.random.default_rng(3).normal(9, 1, (5, 200))
    scores[:, :responding] += 30
    noise = noise_of(torch.tensor(scores, device=device), signed=False)
    np.testing.assert_allclose(noise.centre.tolist(), 9, atol=0.4)
    np.testing.assert_allclose(noise.sd.tolist(), 1, atol=0.35)


def test_normal_scores_against_scipy(device, no_stray_tensors):
    minus_log_p = np.array([0.01, 1, 20, 600, 5000])
    found = normal_scores(torch.tensor(minus_log_p, device=device))
    np.testing.assert_allclose(found.tolist(), -ndtri_exp(-minus_log_p), rtol=1e-3)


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

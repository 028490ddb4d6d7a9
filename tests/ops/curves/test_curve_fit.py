import numpy as np
import pandas as pd
import pytest
import torch
from scipy import optimize, stats

from hcs_torch.experiments.doses.simulate import response_table
from hcs_torch.ops.blocks import capped
from hcs_torch.ops.curves.fit import CurveFit, fit_curves, trend_p
from hcs_torch.ops.multiple_testing import adjust


def curve(dose, ec50, hill, top, bottom):
    return bottom + (top - bottom) / (1 + (dose / ec50) ** hill)


def fitted(dose, response, device="cpu"):
    dose, response = (torch.tensor(np.array(part), device=device) for part in np.broadcast_arrays(dose, response))
    return CurveFit(*(field.cpu().numpy() for field in fit_curves(dose, response)))


def predicted(fit, dose):
    return curve(dose, *(field[:, None] for field in (fit.ec50, fit.hill, fit.top, fit.bottom)))


def test_fits_and_intervals_are_scipys_on_any_design(device):
    """Each curve has its own doses, in any order and unit, with dose 0 and gaps; half of the curves rise."""
    random = np.random.default_rng(0)
    unit, size = 10.0 ** random.integers(-9, 4, (2, 30, 1))
    levels = np.exp(np.linspace(-5, 5, 10) + random.normal(0, 0.1, (30, 10)))
    dose = random.permuted(np.hstack([levels, levels, np.zeros((30, 2))]), axis=1) * unit
    truth = np.hstack([unit * random.uniform(0.3, 3, (30, 1)), random.uniform(0.7, 1.5, (30, 1)), size, size * 0.2])
    truth[::2, 3] *= 10
    response = curve(dose, *truth.T[..., None]) + random.normal(0, 0.02, dose.shape) * size
    response[random.random(dose.shape) < 0.1] = np.nan
    with capped(0.02):
        fit = fitted(dose, response, device)
    for at, present in enumerate(np.isfinite(response)):
        x, y = dose[at, present] / unit[at], response[at, present] / size[at]
        start = [0, truth[at, 1], 1, truth[at, 3] / size[at, 0]]
        found, covariance = optimize.curve_fit(lambda x, m, *rest: curve(x, np.exp(m), *rest), x, y, start)
        reach = stats.t.ppf(0.975, len(y) - 4) * covariance[0, 0] ** 0.5
        ec50s = np.exp(found[0] + np.array([0, -reach, reach])) * unit[at]
        np.testing.assert_allclose([fit.ec50[at], fit.ec50_low[at], fit.ec50_high[at]], ec50s, rtol=1e-3)
        np.testing.assert_allclose([fit.top[at], fit.bottom[at]], found[2:] * size[at], rtol=1e-3)
        assert fit.hill[at] == pytest.approx(found[1], rel=1e-3)
        assert fit.wells[at] == len(y)


def test_every_curve_has_parameters_that_give_its_rss(no_stray_tensors):
    random, dose = np.random.default_rng(1), (3.0 ** np.arange(-4, 4)).repeat(2)
    awkward = [np.full(16, 0.1), np.zeros(16), dose, np.log(dose), dose**4, dose > 1, dose > 20, dose < 0.02]
    response = np.vstack([*awkward, random.standard_t(3, (500, 16))])
    fit = fitted(dose, response)
    assert np.isfinite([fit.ec50, fit.hill, fit.top, fit.bottom, fit.rss]).all()
    np.testing.assert_allclose(np.square(response - predicted(fit, dose)).sum(1), fit.rss, rtol=1e-6, atol=1e-9)
    assert (fit.rss[:8] <= 1e-4 * fit.flat_rss[:8]).all()
    assert ((fit.ec50_low <= fit.ec50) & (fit.ec50 <= fit.ec50_high)).all()


def test_too_few_doses_or_wells_give_no_curve():
    dose = np.array([[1, 2, 4, 8, 8], [1, 2, 4, 4, 4], [1, 2, 4, 8, np.nan], [np.nan] * 5, [0] * 5])
    fit = fitted(dose, np.array([9.0, 7, 3, 1, 2]))
    assert np.isfinite(fit.rss).tolist() == [True, False, False, False, False]
    assert fit.doses.tolist() == [4, 3, 4, 0, 1]


def test_a_step_lies_between_its_two_doses():
    random, dose = np.random.default_rng(2), (3.0 ** np.arange(-4, 5)).repeat(2)
    fit = fitted(dose, 100.0 * (dose < 2) + random.normal(0, 3, (200, 18)))
    assert np.quantile(fit.ec50_high / fit.ec50_low, 0.95) < 30
    assert ((fit.ec50_low < 1.7) & (fit.ec50_high > 1.7)).mean() > 0.9


def test_the_diagnostics_against_their_definitions():
    random, dose = np.random.default_rng(3), (3.0 ** np.arange(-3, 4)).repeat(2)
    response = curve(dose, 1, 1, 50, 0) + random.normal(0, 10, (20, 14))
    fit = fitted(dose, response)
    for at, (y, line) in enumerate(zip(response, predicted(fit, dose), strict=True)):
        means = y.reshape(-1, 2).mean(1)
        humps = [m[k] - max(m[:k].min(), m[k + 1 :].min()) for m in (means, -means) for k in range(1, 6)]
        without = [np.corrcoef(np.delete(y, well), np.delete(line, well))[0, 1] ** 2 for well in range(14)]
        expected = [max(*humps, 0), min(without), np.abs(y - line).max(), np.square(y - means.repeat(2)).sum()]
        found = [fit.reversal, fit.r2_without_one, fit.largest_residual, fit.pure_rss]
        np.testing.assert_allclose([field[at] for field in found], expected, rtol=1e-6)


@pytest.mark.parametrize(("doses", "replicates", "heavy_tails", "power"), [(9, 2, False, 0.99), (7, 3, True, 0.965)])
def test_intervals_cover_and_the_fdr_holds(doses, replicates, heavy_tails, power):
    random, shape = np.random.default_rng(4), (20_000, doses * replicates)
    noise = 7 * random.standard_t(4, shape) if heavy_tails else random.normal(0, 6, shape)
    table, truth = response_table(shape[0], doses, replicates, noise, random)
    fit = fit_curves(*(torch.tensor(table[name].to_numpy().reshape(shape)) for name in ("dose", "response")))
    p, real = trend_p(fit.rss, fit.flat_rss, fit.wells), truth["span"].to_numpy() > 0
    active = adjust(p).numpy() <= 0.05
    assert active[real].mean() >= power
    assert (~real[active]).mean() <= 0.03  # halved p-values give over 0.033
    assert truth["ec50"].between(fit.ec50_low.numpy(), fit.ec50_high.numpy())[real].mean() >= 0.935


def test_hts007_is_fitted_as_well_as_by_the_best_of_four_programs(data):
    table = pd.read_csv(data / "arrayed/doses/hts007_relative.csv.gz")
    wide = table.assign(well=table.groupby("treatment").cumcount()).pivot(index="treatment", columns="well")
    best = pd.read_csv(data / "arrayed/doses/hts007_drc.csv", index_col=0)["best_rss"][wide.index]
    assert (fitted(wide["dose"].to_numpy(), wide["response"].to_numpy()).rss <= 1.01 * best).mean() >= 0.98

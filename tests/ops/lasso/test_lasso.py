import numpy as np
import pandas as pd
import pytest
import torch
from scipy import special

from hcs_torch.ops.lasso import solver as lasso
from hcs_torch.ops.lasso.cross_validation import deal_folds, lasso_cv
from hcs_torch.ops.lasso.solver import Design
from tests import twins


def problem(seed, rows=120, features=8):
    rng = np.random.default_rng(seed)
    x = (rng.standard_normal((rows, features)) + rng.standard_normal((rows, 1))) * rng.uniform(0.1, 5, features) + 3
    y = (
        x[:, 0] / x[:, 0].std() - x[:, 1] / x[:, 1].std() + rng.standard_normal(rows)
    ).argsort().argsort() >= 0.8 * rows
    label = torch.tensor(y)[None]
    return x, y, deal_folds(label, label | True, torch.tensor(rng.permutation(rows)), torch.tensor([4]))[0].numpy()


def fit(x, y, fold, weight=None, device="cpu", dtype=torch.float32, **options):
    y, fold = np.atleast_2d(y, fold)
    weight = np.ones(y.shape) if weight is None else np.atleast_2d(weight)
    design = Design.of(torch.tensor(x, device=device, dtype=dtype))
    path = lasso_cv(design, *(torch.tensor(part, device=device) for part in (y, weight, fold)), **options)
    return type(path)(*(part.cpu().numpy() for part in path))


@pytest.mark.parametrize(
    ("rows", "features", "dtype"),
    [(120, 8, torch.float32), (120, 8, torch.float64), (50, 90, torch.float32), (80, 1, torch.float32)],
)
def test_path_and_errors_equal_separate_fits(rows, features, dtype, device):
    x, y, fold = problem(0, rows, max(features, 2))
    x, weight, lambdas = x[:, :features], 1.0 + y, [0.2, 0.05, 0.02, 0.004]
    path = fit(x, y, fold, weight, device, dtype, lambdas=torch.tensor(lambdas, device=device))
    assert path.converged.all()
    for stop, penalty in enumerate(lambdas):
        ours = twins.lasso_objective(x, y, weight, penalty, path.coef[0, stop], path.intercept[0, stop])
        assert ours < twins.lasso_objective(x, y, weight, penalty, *twins.lasso(x, y, weight, penalty)) + 1e-6
        errors, sizes = [], np.bincount(fold, weight)
        for held in (fold == at for at in range(4)):
            coef, intercept = twins.lasso(x[~held], y[~held], weight[~held], penalty)
            errors.append(np.average((y - special.expit(x @ coef + intercept))[held] ** 2, weights=weight[held]))
        mean = np.average(errors, weights=sizes)
        se = np.sqrt(np.average((errors - mean) ** 2, weights=sizes) / 3)
        np.testing.assert_allclose([path.error[0, stop], path.se[0, stop]], [mean, se], atol=3e-4)


def test_default_path_starts_where_the_first_feature_enters(device):
    path = fit(*problem(1), device=device)
    assert not path.coef[0, 0].any()
    assert path.coef[0, 1].any()
    np.testing.assert_allclose(path.lambdas[0, [1, 99]] / path.lambdas[0, 0], [1e-4 ** (1 / 99), 1e-4], rtol=1e-5)


def test_a_problem_is_the_same_alone_in_a_batch_and_cut_short(device):
    x, y, fold = problem(2)
    other = np.roll(y, 7)
    fewer = np.where(np.arange(120) < 20, -1, fold % 3)
    batch = fit(x, [other, y], [fold, fewer], device=device, patience=20)
    alone = fit(x[20:], y[20:], fewer[20:], device=device)
    length = batch.length[1]
    assert length == alone.optimal[0] + 21 < 100
    assert (batch.optimal[1], batch.selective[1]) == (alone.optimal[0], alone.selective[0])
    np.testing.assert_allclose(batch.error[1, :length], alone.error[0, :length], atol=1e-4)
    assert np.isnan(batch.error[1, length:]).all()


def test_constant_and_repeated_columns(device):
    x, y, fold = problem(3)
    x[:, 2], x[:, 3], x[:, 4] = 0.1, x[:, 0], np.arange(120) == 5
    path = fit(x, y, fold, device=device)
    assert path.converged.all()
    assert not path.coef[0, :, 2].any()
    assert np.isfinite(path.error).all()


def test_a_tall_design_with_columns_that_a_few_rows_carry():
    """The CPU pools most rows for the Hessians, and that can miss those."""
    x, y, fold = problem(4, rows=4000, features=4)
    x[:, 2], x[:, 3] = np.arange(4000) % 400 == 7, x[:, 0] + 9 * (np.arange(4000) % 500 == 3)
    path = fit(x, y, fold, lambdas=torch.tensor([0.01, 1e-3, 1e-4]))
    assert path.converged.all()
    ours, theirs = (path.coef[0, 2], path.intercept[0, 2]), twins.lasso(x, y, np.ones(4000), 1e-4)
    ours, theirs = (twins.lasso_objective(x, y, np.ones(4000), 1e-4, *own) for own in (ours, theirs))
    assert ours < theirs + 1e-6


def test_an_exhausted_fit_says_so(monkeypatch):
    monkeypatch.setattr(lasso, "MOST_STEPS", 1)
    assert not fit(*problem(0), lambdas=torch.tensor([1e-3])).converged[0]


def test_equals_glmnet(data, device):
    table = pd.read_csv(data / "arrayed/reference/lasso_training.csv")
    theirs = pd.read_csv(data / "arrayed/reference/glmnet_path.csv")
    x, y = table.filter(regex=r"^f\d").to_numpy(), table["label"].to_numpy()
    path = fit(x, y == 1, table["fold"].to_numpy() - 1, device=device)
    fits = zip(theirs["lambda"], path.coef[0], path.intercept[0], strict=True)
    np.testing.assert_allclose(path.lambdas[0], theirs["lambda"], rtol=1e-5)
    np.testing.assert_allclose(
        [twins.lasso_objective(x, y, np.ones(len(y)), *own) for own in fits], theirs["objective"], atol=1e-7, rtol=0
    )
    np.testing.assert_allclose(2 * np.c_[path.error[0], path.se[0]], theirs[["cv_mse", "cv_se"]], atol=1e-4)
    assert (path.optimal[0] + 1, path.selective[0] + 1, path.converged[0]) == (48, 33, True)


def test_chosen_models_are_exact_and_an_empty_one_stays_empty(device):
    x, y, fold = problem(5)
    labels = [y, *(np.roll(y, shift) for shift in range(7, 15))]
    path = fit(x, labels, [fold] * len(labels), device=device, patience=5)
    assert (path.selective == 0).sum() > 3
    assert not path.coef[:, 0].any()
    coef, intercept, penalty = (part[0, path.optimal[0]] for part in (path.coef, path.intercept, path.lambdas))
    gradient = (y - special.expit(x @ coef + intercept)) @ (x - x.mean(0)) / x.std(0) / len(y)
    np.testing.assert_allclose(gradient[coef != 0], penalty * np.sign(coef[coef != 0]), rtol=1e-5)


def test_a_wide_design_meets_the_kkt_conditions_in_every_column(device):
    """The CPU steps only in the columns that the strong rule lets through, and these penalties fall too fast for it."""
    x, y, fold = problem(6, rows=150, features=400)
    lambdas = [0.12, 0.06, 0.03]
    path = fit(x, y, fold, device=device, lambdas=torch.tensor(lambdas, device=device))
    for penalty, coef, intercept in zip(lambdas, path.coef[0], path.intercept[0], strict=True):
        gradient = (y - special.expit(x @ coef + intercept)) @ (x - x.mean(0)) / x.std(0) / len(y)
        assert np.abs(gradient).max() < 1.001 * penalty
        np.testing.assert_allclose(gradient[coef != 0], penalty * np.sign(coef[coef != 0]), rtol=1e-3)

"""Each public op beside an outside judge, or beside what its docstring says of gaps and ties."""

import numpy as np
import pytest
import torch
from scipy.special import logsumexp
from scipy.stats import false_discovery_control
from skimage.measure import regionprops
from sklearn.mixture import GaussianMixture
from sklearn.svm import OneClassSVM

from hcs_torch import InputError, functional
from tests.functional.cases import CASES


def given(name):
    return [torch.tensor(array) for array in CASES[name].tensors.values()]


def test_adjusted_p_values_are_scipys():
    (p,) = given("adjust_p_values")
    np.testing.assert_allclose(functional.adjust_p_values(p, "by"), false_discovery_control(p, axis=1, method="by"))
    with pytest.raises(InputError, match="above 1"):
        functional.adjust_p_values(p + 1)


def test_a_gene_number_without_reagents_scores_nan():
    values, gene = given("driger")
    dense, spaced = (functional.driger(values, numbers, draws=100).normalised for numbers in (gene, 2 * gene))
    assert torch.equal(spaced[:, ::2], dense)
    assert spaced[:, 1::2].isnan().all()


def test_ties_make_no_enrichment_and_missing_genes_do_not_count():
    place = torch.arange(600)
    scores = torch.stack([torch.zeros(600), -place.float(), place.float().masked_fill(place < 30, torch.nan)])
    p = functional.enrichment(scores, torch.stack([place < 30, place < 0]), permutations=200).p
    assert p[0, 0] > 0.05 and p[1, 0] < 1e-4
    assert p[2, 0].isnan() and p[:, 1].isnan().all()


def test_the_lasso_meets_its_optimality_conditions_on_the_rows_that_weigh():
    x, labels, lambdas = given("lasso_cv")
    used = torch.arange(90) >= 20
    paths = functional.lasso_cv(x, labels, weights=used.expand(2, -1), lambdas=lambdas, folds=3)
    x, labels = x[used], labels[:, used]
    pull = (labels.double() - paths.scores(x, paths.optimal).sigmoid()) @ x / len(x) / x.std(0, correction=0)
    pull /= lambdas[paths.optimal, None]
    coef = paths.coef[[0, 1], paths.optimal]
    assert coef.diagonal().gt(0).all() and pull.abs().max() < 1 + 1e-6
    torch.testing.assert_close(pull[coef != 0], coef[coef != 0].sign())


def test_the_lasso_refuses_what_it_cannot_cross_validate():
    x, labels, lambdas = given("lasso_cv")
    with pytest.raises(InputError, match=r"labels\[1\] has fewer than two"):
        functional.lasso_cv(x, torch.stack([labels[0], torch.arange(90) == 0]))
    with pytest.raises(InputError, match="fall"):
        functional.lasso_cv(x, labels, lambdas=lambdas.flip(0))
    with pytest.raises(InputError, match="varies"):
        functional.lasso_cv(x * 0, labels)


@pytest.mark.parametrize("rule", ["erf", "tanh", "deterministic"])
def test_a_gene_without_an_effect_is_no_rival(rule):
    effect, variance, active = given("pareto_score")
    effect[:, 0] = torch.nan
    points = functional.pareto_score(effect, variance, active, rule=rule)
    assert points[:, 0].isnan().all()
    fewer = functional.pareto_score(effect[:, 1:], variance[:, 1:], active[:, 1:], rule=rule)
    torch.testing.assert_close(points[:, 1:], fewer)
    torch.testing.assert_close(fewer.sum(1), torch.full((2,), 29 * 28 / 2).double())  # a point a pair


def test_distances_to_others_are_a_block_of_those_among_all():
    profiles, others = given("signature_distances")
    among_all = functional.signature_distances(torch.cat([profiles, others]), n_up=8, n_down=5)
    assert torch.equal(functional.signature_distances(profiles, others, n_up=8, n_down=5), among_all[:5, 5:])


def test_the_svm_is_scikit_learns_far_from_the_origin_too():
    (x,) = given("one_class_svm")
    judge = OneClassSVM(nu=0.2, gamma=1 / 4, tol=1e-6).fit(x)
    boundary = functional.one_class_svm((x + 1000).float(), nu=0.2)
    np.testing.assert_allclose(boundary.score(2 * x + 1000), judge.decision_function(2 * x) / judge.offset_, atol=2e-3)
    assert boundary.converged
    with pytest.raises(InputError, match="x has 3 features, but the model has 4"):
        boundary.score(x[:, :3])


def test_the_mixture_is_scikit_learns():
    (x,) = given("gaussian_mixture")
    judge = GaussianMixture(2, reg_covar=1e-6, random_state=0).fit(x.numpy())
    model = functional.gaussian_mixture(x, range(1, 4), ridge=1e-7)
    assert model.bic == pytest.approx(judge.bic(x.numpy()), abs=0.01)
    np.testing.assert_allclose(logsumexp(model.log_densities(x).numpy(), 1), judge.score_samples(x.numpy()), atol=1e-3)


def test_topics_are_the_planted_blocks():
    counts, labels = given("labeled_lda")
    model = functional.labeled_lda(counts, labels, topics=2)
    first = int(model.shares[0].argmax())
    assert (model.shares[:3, first] > 0.95).all() and (model.shares[3:, first] < 0.05).all()
    assert model.genes[first, :10].sum() > 0.99
    torch.testing.assert_close(model.functions.sum(1), torch.ones(2).double())
    with pytest.raises(InputError, match=r"counts\[2\] is all 0"):
        functional.labeled_lda(counts * (torch.arange(6) != 2)[:, None], topics=2)


def test_objects_keep_their_labels_and_measure_as_in_scikit_image():
    labels, images = given("object_features")
    found = functional.object_features(labels, images)
    regions = [(field, one) for field in range(2) for one in regionprops(labels[field].numpy(), images[field].numpy())]
    assert found["field"].tolist() == [field for field, _ in regions]
    for name in ("label", "area", "perimeter", "solidity", "intensity_mean"):
        np.testing.assert_allclose(found[name], [getattr(region, name) for _, region in regions], rtol=1e-5)
    assert len(found) == 4 + 19 + 30 + 19 + 52
    with pytest.raises(InputError, match="no object"):
        functional.object_features(labels * 0)


def test_position_effects_are_not_fitted_to_controls():
    values, plate, row, column, treatment = given("position_effects")
    control = (column == 3) & (row < 6)
    layout = plate - 5, row, column, treatment.masked_fill(control, -1)
    torch.testing.assert_close(
        functional.position_effects(values + 50 * control, *layout), functional.position_effects(values, *layout)
    )


def test_lasso_scores_check_their_arguments():
    x = (4 * torch.randn(60, 4, generator=torch.Generator().manual_seed(0))).long()
    paths = functional.lasso_cv(x, (x[:, 0] > 0)[None], lambdas=torch.tensor([0.3, 0.1]), folds=3)
    wanted = x.double() @ paths.coef[0, 1] + paths.intercept[0, 1]
    torch.testing.assert_close(paths.scores(x, torch.tensor([1]))[0], wanted)
    with pytest.raises(InputError, match="x has 3 features, but the model has 4"):
        paths.scores(x[:, 1:], paths.optimal)
    with pytest.raises(InputError, match="past the end"):
        paths.scores(x, torch.tensor([2]))

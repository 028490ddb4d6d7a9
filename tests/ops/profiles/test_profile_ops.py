from itertools import combinations

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score

from hcs_torch.ops.blocks import capped
from hcs_torch.ops.plates.trend import trend_effects
from hcs_torch.ops.profiles import prepare
from hcs_torch.ops.profiles.precision import mechanism_precision, replicate_precision
from hcs_torch.ops.profiles.shams import either, sham_nulls, views
from hcs_torch.ops.profiles.similarity import group_means, mean_cosine, nearest_neighbours, unit_length


def on(device, *arrays):
    return [torch.tensor(array, device=device) for array in arrays]


def unit_rows(rng, group, features=6, signal=0.7):
    x = rng.standard_normal((len(group), features)) + signal * rng.standard_normal((group.max() + 2, features))[group]
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def test_replicate_precision_equals_ranking_every_pair(device, no_stray_tensors):
    rng = np.random.default_rng(0)
    treatment = rng.permutation(np.r_[[-1] * 25, np.arange(12).repeat([1, 2, 2, 3, 3, 3, 4, 5, 9, 1, 2, 4])])
    unit = unit_rows(rng, treatment)
    expected = np.full(len(unit), np.nan)
    for well in np.flatnonzero(treatment >= 0):
        replicates = (treatment == treatment[well]) & (np.arange(len(unit)) != well)
        candidates = replicates | (treatment < 0)
        if replicates.any():
            expected[well] = average_precision_score(replicates[candidates], unit[candidates] @ unit[well])
    with capped(0.002):
        found = replicate_precision(*on(device, unit, treatment, treatment < 0))
    np.testing.assert_allclose(found.cpu(), expected)


@pytest.mark.parametrize("scale", [0, 1])
def test_profiles_that_are_all_the_same_find_each_other_last(device, scale):
    unit = unit_length(*on(device, np.tile(scale * np.random.default_rng(0).standard_normal(300, np.float32), (5, 1))))
    treatment, compound, member, mechanism = on(device, [0, 0, -1, -1, -1], np.arange(5), [0, 1], [0, 0])
    assert replicate_precision(unit, treatment, treatment < 0)[:2].tolist() == [0.25, 0.25]
    scores = mechanism_precision(unit, compound, member, mechanism, seed=0)
    assert (scores.mean_precision.item(), scores.p.item()) == (0.25, 1)


def slow_mechanism_map(unit, compound, inside):
    scores = []
    for query in np.flatnonzero(inside):
        others = compound != compound[query]
        scores.append(average_precision_score(inside[others], unit[others] @ unit[query]))
    return np.mean(scores)


def test_a_mechanisms_map_and_p_equal_trying_every_set_of_compounds(device, no_stray_tensors):
    rng = np.random.default_rng(1)
    compound = np.arange(7).repeat([1, 3, 2, 1, 2, 3, 1])
    sets = [(0, 1), (2, 3, 4), (1, 5), (6,)]  # one compound has two mechanisms
    unit = unit_rows(rng, np.array([0, 0, 1, 1, 1, 2, 3])[compound])
    mechanism, member = np.nonzero([np.isin(compound, compounds) for compounds in sets])
    found = mechanism_precision(*on(device, unit, compound, member, mechanism), seed=0)
    for compounds, score, p in zip(sets[:3], found.mean_precision.tolist(), found.p.tolist(), strict=False):
        assert score == pytest.approx(slow_mechanism_map(unit, compound, np.isin(compound, compounds)))
        null = [
            slow_mechanism_map(unit, compound, np.isin(compound, x)) for x in combinations(range(7), len(compounds))
        ]
        assert p == pytest.approx(np.mean(np.array(null) > score - 1e-6), abs=0.015)
    assert found.p.isnan().tolist() == found.mean_precision.isnan().tolist() == [False, False, False, True]


@pytest.mark.parametrize(("rows", "count"), [(5, 4), (333, 3)])
def test_neighbours_equal_a_full_sort(device, no_stray_tensors, rows, count):
    unit = unit_rows(np.random.default_rng(2), np.arange(rows))
    cosines = unit @ unit.T - 9 * np.eye(rows)
    with capped(0.1):
        similarity, found = nearest_neighbours(*on(device, unit), count)
    np.testing.assert_array_equal(found.cpu(), np.argsort(-cosines)[:, :count])
    np.testing.assert_allclose(similarity.cpu(), -np.sort(-cosines)[:, :count])


def test_normalising_follows_its_formula_and_shrugs_off_a_wild_control(device, no_stray_tensors):
    rng = np.random.default_rng(3)
    plate, control = np.arange(4).repeat(30), np.tile(np.arange(30) < 10, 4)
    values = (rng.standard_normal((120, 5)) + 9 * plate[:, None]) * [1, 10, 100, 1e-3, 1]
    values[-1, 0] += 6

    def normalised(values):
        arguments = on(device, values, plate, control)
        return prepare.normalise(*arguments, prepare.usual_spread(*arguments)).cpu().numpy()

    by_plate = values.reshape(4, 30, 5)
    z = (by_plate - np.median(by_plate[:, :10], 1, keepdims=True)) / np.sqrt(by_plate[:, :10].var(1, ddof=1).mean(0))
    tempered = 4 * np.arcsinh(z / 4)
    expected = (tempered - tempered[:, :10].mean(1, keepdims=True)).reshape(120, 5)
    np.testing.assert_allclose(normalised(values), expected, rtol=0.03, atol=0.01)
    values[0, 0] = 1e9
    assert normalised(values)[-1, 0] > expected[-1, 0] / 4


def test_both_whitenings_give_the_same_cosines_and_leave_independent_features_alone(device, no_stray_tensors):
    rng = np.random.default_rng(4)
    independent = rng.standard_normal((60, 80)).astype(np.float32)
    for values, change in ((independent, 0), (independent + 3 * independent[:, :1], 1)):
        x, control = on(device, values, np.arange(60) < 30)
        covariance = prepare.noise_covariance(x[control], prepare.shrunk_moment(x))
        whitened, rotation = prepare.whiten(x, covariance)
        torch.testing.assert_close(prepare.whiten_again(x, covariance, rotation), whitened, atol=1e-3, rtol=0)
        raw, whitened = unit_length(x), unit_length(whitened)
        assert round(float((raw @ raw.T - whitened @ whitened.T).abs().mean())) == change


@pytest.mark.parametrize("shared", ["nothing", "position", "plate", "both"])
def test_p_values_are_uniform_whatever_replicates_share(device, shared):
    rng = np.random.default_rng(5)
    plate, position = np.indices((24, 140)).reshape(2, -1)
    treatment = np.where(position < 40, -1, plate // 2 * 50 + (position - 40) // 2)  # two wells on each of two plates
    x = rng.standard_normal((len(plate), 40))
    x += 0.5 * (shared in ("position", "both")) * rng.standard_normal((12, 140, 40))[plate // 2, position]
    x += 0.5 * (shared in ("plate", "both")) * rng.standard_normal((24, 40))[plate]
    active = np.arange(600) % 10 == 0
    x += 1.3 * np.vstack([rng.standard_normal((600, 40)) * active[:, None], np.zeros(40)])[treatment]
    profiles, codes = on(device, x, treatment)
    nulls = sham_nulls(lambda hidden, visible: profiles[hidden], plate, position, treatment, profiles.device, seed=0)
    cosines = (mean_cosine(group_means(view, codes, 600), torch.full_like(codes[:600], 4)) for view in views(profiles))
    p = either(*(null.p_values(cosine.cpu().numpy()) for null, cosine in zip(nulls, cosines, strict=True)))
    assert 0.015 < np.mean(p[~active] < 0.05) < 0.08
    assert 0.35 < np.mean(p[~active] < 0.5) < 0.62
    assert np.mean(p[active] < 0.005) > 0.9


def test_a_trend_reaches_the_controls_columns_but_a_step_at_them_is_none(device, no_stray_tensors):
    plate, row, column = np.indices((2, 8, 12)).reshape(3, -1)
    rng, control = np.random.default_rng(6), column < 2
    truth = np.stack([0 * row, column * plate, 0 * row]).astype(float)
    values = truth + rng.standard_normal(truth.shape) + np.outer([0, 0, 9], control) + 20 * (rng.random(192) < 0.1)
    values[:, 7] = np.nan
    found = trend_effects(*on(device, values, plate, row, column, np.ones(192), control)).cpu().numpy()
    assert not found[[0, 2]].any()
    assert not found[1, :96].any()
    assert np.std((found - truth)[1, 96:]) < 0.7

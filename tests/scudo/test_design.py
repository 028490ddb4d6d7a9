"""Batches, relatives and depth in the training set. Their error rates are in benchmarks/scudo/calibration.py."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from benchmarks.scudo import studies
from hcs_torch import scudo
from hcs_torch.experiments.scudo.method import depth, strays
from hcs_torch.experiments.scudo.method.design import design_of
from hcs_torch.ops.signatures.group_tests import blocked_p_values


def run(flaw, effect, rename=None, transform=np.positive, **settings):
    study = studies.simulate(1, effect, (18, 18))
    flaw(study)
    values = pd.DataFrame(transform(study.values)).add_prefix("s")
    labels = study.labels.assign(sample=values.columns[:36]).rename(columns=rename or {})
    return scudo(values.iloc[:, :36], labels, values.iloc[:, 36:], **settings)


def status(result, name):
    return result.checks.set_index("name")["status"].get(name)


def whole_batches(study):
    studies.confounded_batch(study, share=1)


def test_a_group_that_fills_a_batch_gets_no_sure_call_unless_the_column_is_set_aside():
    for settings in ({}, {"rename": {"batch": "day"}, "columns": {"batch": "day"}}):
        result = run(whole_batches, 3, **settings)
        assert status(result, "Groups across batches") == status(result, "Accuracy against chance") == "fail"
        assert "sure" not in set(result.predictions["status"])
        assert result.features["p"].isna().all()
    for settings in (
        {"columns": {"batch": "none"}},
        {"rename": {"group": "site", "batch": "x"}, "columns": {"group": "site"}},
    ):
        assert status(run(whole_batches, 3, **settings), "Accuracy against chance") == "pass"


def test_uneven_batches_give_the_same_calls_on_every_device(device):
    ours, on_cpu = (run(studies.confounded_batch, 2.5, device=on) for on in (device, "cpu"))
    assert status(ours, "Groups across batches") == "warn"
    pd.testing.assert_frame_equal(ours.predictions, on_cpu.predictions, atol=1e-8)


def test_weights_balance_each_batch_and_a_batch_of_one_group_counts_once():
    group, batch = np.array([0] * 12 + [1] * 2 + [0] * 9 + [1] * 9 + [1] * 5), np.repeat([0, 1, 2, 3], [14, 9, 9, 5])
    design = design_of(group, np.arange(len(group)), batch)
    sums = pd.Series(design.balancing_weights()).groupby([batch, group]).sum()
    np.testing.assert_allclose(sums, [24 / 7, 24 / 7, 4 / 3, 2 / 3, 2 / 3])
    assert design.lead_over_chance((group == 0) & (batch == 0) | (group == 1) & (batch > 0)) == pytest.approx(0)


def test_p_values_within_blocks_equal_two_regressions(device):
    rng = np.random.default_rng(0)
    values, groups, blocks = rng.normal(size=(30, 4)), np.eye(3)[rng.integers(3, size=30)], np.eye(2)[np.arange(30) % 2]
    small, large = (
        np.square(values - x @ np.linalg.lstsq(x, values)[0]).sum(0) for x in (blocks, np.c_[groups, blocks])
    )
    ours = blocked_p_values(*(torch.tensor(part, device=device) for part in (values, groups, blocks)))
    np.testing.assert_allclose(ours.cpu(), stats.f.sf((small - large) / 2 / (large / 26), 2, 26))


def deep_patients(study):
    studies.sequenced(study, np.where(study.group, 0.5, 0.05))


def test_depth_is_taken_out_of_counts_and_named_in_values_that_show_none(device):
    thinned = run(deep_patients, 0, transform=lambda counts: np.log1p(1e4 * counts / counts.sum(0)), device=device)
    assert thinned.is_thinned
    assert status(thinned, "Accuracy against chance") != "pass"
    lengths = np.random.default_rng(0).lognormal(0, 0.5, (studies.GENES, 1))
    per_length = run(deep_patients, 0, transform=lambda counts: counts / lengths)
    assert (per_length.is_thinned, status(per_length, depth.CHECK)) == (False, "warn")


def test_left_out_strayness_equals_ranges_without_the_sample(device):
    profiles = torch.tensor(np.random.default_rng(0).normal(0, 500, (20, 400)), device=device)
    belongs = torch.eye(2, dtype=torch.float64, device=device).repeat(10, 1)
    without = strays.ranges_of(profiles[1:], belongs[1:])
    expected = strays.strayness(profiles[:1] - without.means[0], without.variances).item()
    assert strays.ranges_of(profiles, belongs).left_out[0].item() == pytest.approx(expected, rel=0.002)  # the floor

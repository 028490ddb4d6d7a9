"""Batches, relatives and depth in the training set. Their error rates are in benchmarks/scudo/calibration.py."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import special, stats

from benchmarks.scudo import studies
from hcs_torch import scudo
from hcs_torch.experiments.scudo.method import depth, strays
from hcs_torch.experiments.scudo.method.design import design_of
from hcs_torch.experiments.scudo.read.model import read_model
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


def test_p_values_within_blocks_equal_two_weighted_regressions(device):
    rng = np.random.default_rng(0)
    values, groups, blocks = rng.normal(size=(30, 4)), np.eye(3)[rng.integers(3, size=30)], np.eye(2)[np.arange(30) % 2]
    values, groups, blocks = (part / np.linspace(0.5, 2, 30)[:, None] for part in (values, groups, blocks))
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


def test_the_samples_of_a_named_patient_share_a_fold_and_count_once():
    donors = partial(studies.named_donors, each=9)
    for settings in ({}, {"rename": {"donor": "litter"}, "columns": {"patient": "litter"}}):
        result = run(donors, 3, **settings)
        assert result.cross_validation.value_counts(["group", "fold"]).tolist() == [9] * 4
        assert result.model.lead == pytest.approx(2)  # four donors, all right
    assert run(donors, 3, columns={"patient": "none"}).model.lead > 3
    assert "sure" not in set(run(partial(studies.named_donors, each=18), 3).predictions["status"])


def test_a_noisier_group_is_no_finding(device):
    result = run(studies.noise_follows_group, 0, device=device)
    assert status(result, "Noise across groups") == status(result, "Accuracy against chance") == "fail"
    result = run(studies.noise_follows_group, 2.5, device=device)
    assert status(result, "Noise across groups") == "pass"
    assert (result.predictions["predicted"] == ["0", "1"] * 30).mean() > 0.95


def test_in_ratios_to_a_control_the_strongest_genes_are_no_bias_and_the_controls_no_noisy_group():
    def as_effects(study):
        study.values -= study.levels

    result = run(as_effects, 8)
    assert studies.simulate(1, 8, (18, 18)).effects[result.features["gene"][:25].astype(int), 1].all()
    assert not result.is_noise_uneven
    assert (result.predictions["predicted"] == ["0", "1"] * 30).mean() > 0.9


def test_another_platform_lowers_the_confidence_of_a_saved_model(tmp_path):
    result = run(studies.other_platform, 1.5, out=tmp_path, report=False)
    assert status(result, "New samples like the training set") == "warn"
    model, noise = read_model([tmp_path / "model.safetensors"]), np.random.default_rng(0).standard_normal(10_000)
    averaged = special.expit(2 + noise * np.sqrt(2 * model.scatter)).mean()  # log odds of 2, with thrice the noise
    flattened = special.expit(2 * model.sharpness_at(np.array(2)) / model.sharpness)
    assert flattened == pytest.approx(averaged, abs=0.015)
    assert flattened < special.expit(2) - 0.05


def test_left_out_strayness_equals_ranges_without_the_sample(device):
    profiles = torch.tensor(np.random.default_rng(0).normal(0, 500, (20, 400)), device=device)
    belongs = torch.eye(2, dtype=torch.float64, device=device).repeat(10, 1)
    without = strays.ranges_of(profiles[1:], belongs[1:])
    expected = strays.strayness(profiles[:1] - without.means[0], without.variances).item()
    assert strays.ranges_of(profiles, belongs).left_out[0].item() == pytest.approx(expected, rel=0.002)  # the floor

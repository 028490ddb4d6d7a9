"""A quick form of `scripts/benchmark calibration`, and tests of its judge."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import false_discovery_control, norm

from benchmarks.calibration import calibration_of, measure
from benchmarks.trial import Calibration, Scenario, Trial, judge, run_trials
from hcs_torch.experiments import EXPERIMENTS
from hcs_torch.ledger import Ledger


def with_halved_p(trials):
    return [replace(trial, p=np.asarray(trial.p, float) / 2) for trial in trials]


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_error_rates_hold_with_power_and_would_not_with_halved_p_values(name):
    calibration, faults, faults_if_halved = calibration_of(name), {}, []
    for flaw, scenario in calibration.scenarios.items():
        if scenario.quick:
            planted, empty = run_trials(scenario, range(scenario.quick))
            bars = {"level": calibration.level, "least_power": scenario.least_power}
            faults[flaw] = judge(planted, empty, **bars).faults
            if planted[0].p is not None:
                faults_if_halved.append(judge(with_halved_p(planted), with_halved_p(empty), **bars).faults)
    assert len(faults) >= 2
    assert faults == {flaw: [] for flaw in faults}
    assert any(faults_if_halved) or not faults_if_halved


def z_test(seed, hits, *, overconfidence=1, effect=4):
    real = np.arange(1000) < hits
    p = norm.sf(np.random.default_rng(seed).normal(effect * real)) / overconfidence
    return Trial(real, false_discovery_control(p) <= 0.05, Ledger(), p)


def faults_of(least_power=0.7, seeds=200, **test):
    planted, empty = ([z_test(seed, hits, **test) for seed in range(seeds)] for hits in (50, 0))
    return judge(planted, empty, level=0.05, least_power=least_power).faults


def test_the_judge_passes_an_exact_test_and_names_each_fault():
    assert faults_of() == []
    assert faults_of(overconfidence=2, seeds=400) == ["FDR", "FDR without hits", "p-values"]
    assert faults_of(effect=2.5) == ["power"]
    assert faults_of(effect=0, least_power=0) == ["no answer, and no check says so"]


def test_the_judge_sees_a_few_wild_runs():
    right, wrong = (Trial([True, False], called, Ledger()) for called in ([True, False], [True, True]))
    assert judge([right] * 3 + [wrong] * 5, [], level=0.05, least_power=1).faults == ["FDR"]
    assert judge([right] * 7 + [wrong], [], level=0.05, least_power=1).faults == []


def test_a_fault_too_slight_for_any_one_row_fails_them_all_together():
    scenario = Scenario(run=lambda seed, planted: z_test(seed, 50 * planted, overconfidence=1.15), least_power=0.7)
    calibration = Calibration(call="", level=0.05, seeds=2, scenarios={f"flaw {n}": scenario for n in range(10)})
    *each, together = measure(calibration, range(2), "*")
    assert [row["faults"] for row in each] == [[]] * 10
    assert "p-values" in together["faults"]

"""Readouts that are coarse or skewed, and screens in which most samples are active."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.plates import flaws
from benchmarks.plates.calibration import ROLE, coarse, skewed
from hcs_torch import plates


def screen(share, kept, *faults, seed=0):
    """Three plates in duplicate, and the ``share`` of their compounds that leave ``kept`` of the signal."""
    random, role = np.random.default_rng(seed), np.broadcast_to(ROLE, (3, *ROLE.shape))
    real = (random.random(role.shape) < share) & (role == "sample")
    signal = np.select([real, role == "positive"], [random.uniform(*kept, role.shape), 0.1], 1)
    stack = flaws.Stack.of(signal, 2, random)
    for fault in faults:
        fault(stack)
    names = np.where(role == "sample", np.arange(role.size).reshape(role.shape).astype(str), role)
    return stack.table(compound=names, role=role), set(names[real])


def assert_found(result, real, power=0.9):
    hits = set(result.hits["treatment"])
    assert len(hits & real) >= power * len(real)
    assert len(hits - real) <= 0.05 * len(hits)


@pytest.mark.parametrize(
    ("share", "kept", "fault"),
    [
        (0.5, (0.1, 0.6), flaws.edges),
        (0.9, (0.1, 0.6), flaws.gradients),
        (0.98, (0.1, 0.6), flaws.shared_noise),
        (0.5, (1.5, 3), flaws.edges),
    ],
)
def test_among_mostly_active_samples_position_makes_no_hits_and_none_is_taken_for_spill(share, kept, fault, device):
    wells, real = screen(share, kept, fault)
    result = plates(wells, device=device)
    assert_found(result, real, 0.98)
    assert "Neighbouring wells" not in result.checks["name"].tolist()


def test_samples_that_are_all_active_to_some_degree_are_not_passed_as_inert():
    result = plates(screen(1, (0.4, 0.8))[0])
    assert len(result.hits) > 900 or result.checks.set_index("name")["status"]["Reference wells"] == "warn"


@pytest.mark.parametrize("level", [8, 12])
def test_steady_whole_numbers_are_no_counts_and_fail_no_plate(level, device):
    wells, real = screen(0.03, (0.1, 0.5), flaws.gradients)
    wells["signal"] = (wells["signal"] / 20_000 * level).round()
    result = plates(wells, device=device)
    assert_found(result, real)
    assert set(result.plates["status"]) == {"used"}
    pd.testing.assert_frame_equal(plates(wells.assign(signal=10 * wells["signal"])).hits, result.hits, rtol=1e-3)


def test_coarse_scores_lose_their_edge_and_keep_their_hits():
    wells, real = screen(0.03, (0.1, 0.4), flaws.edges, coarse)
    result = plates(wells)
    assert_found(result, real)
    assert set(result.checks["status"]) == {"pass"}


def test_a_skewed_readout_shows_its_inhibitors_and_their_percentages(device):
    wells, real = screen(0.03, (0.02, 0.1), lambda stack: skewed(stack, 0.4))
    result = plates(wells, device=device)
    assert_found(result, real)
    assert result.hits["percent_of_control"].median() == pytest.approx(6, abs=2)

"""Streaks, dried corners and swapped plates make no hits."""

import numpy as np
import pytest

from benchmarks.plates import flaws
from benchmarks.plates.calibration import trial
from hcs_torch import plates
from tests.plates.test_plate_stage import failed, on_plate, screen


def scraped(wells, names):
    return wells.assign(value=wells["value"].mask(wells["plate"].str.startswith("L0") & wells["well"].isin(names), 30))


@pytest.mark.parametrize("names", [[f"F{column:02}" for column in range(8, 14)], [f"{row}11" for row in "CDEFG"]])
def test_a_streak_in_every_copy_is_left_out_and_a_lone_hit_stays(names):
    wells = scraped(screen(), [*names, "M20"])
    result = plates(wells)
    assert list(result.hits["treatment"]) == list(wells.query("plate == 'L0R0' and well == 'M20'")["gene"])
    assert "warn" in set(result.checks.query("detail.str.contains('patches')")["status"])


def test_one_treatment_in_a_line_of_wells_is_a_hit():
    names = [f"F{column:02}" for column in range(8, 14)]
    wells = scraped(screen(), names)
    wells.loc[wells["value"] == 30, "gene"] = "LINE"
    assert list(plates(wells).hits["treatment"]) == ["LINE"]


def test_dried_corners_make_no_hits_and_hide_none():
    trials = [trial(seed, True, faults=(flaws.dried_corners,)) for seed in range(3)]
    assert np.mean([each.false_share() for each in trials]) <= 0.05
    assert np.mean([each.power() for each in trials]) >= 0.9


def swapped(wells):
    first, second = (wells.loc[wells["plate"] == plate, "value"].to_numpy() for plate in ("L0R0", "L1R0"))
    return on_plate(on_plate(wells, "L0R0", lambda _: second), "L1R0", lambda _: first)


def test_swapped_plates_are_left_out_with_the_plates_that_they_match():
    reasons = failed(plates(swapped(screen(3, copies=3, biology=12))))
    assert set(reasons) == {"L0R0", "L1R0"}
    assert reasons["L0R0"].startswith("it matches L1R")
    assert reasons["L1R0"].startswith("it matches L0R")


def test_of_duplicates_the_swapped_one_cannot_be_told():
    result = plates(swapped(screen(3, biology=12)))
    assert not failed(result)
    assert result.checks.set_index("name")["status"]["Plates"] == "fail"

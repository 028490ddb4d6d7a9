"""A flaw of some place on the plates looks like a curve in every series there, and must not be called."""

import pandas as pd
import pytest

from benchmarks.doses.calibration import fitted
from benchmarks.plates import flaws


@pytest.mark.parametrize("flaw", [flaws.dried_corners, flaws.faltering_dispenser])
def test_series_that_share_the_curve_of_their_place_are_not_active(flaw):
    curves = pd.concat(fitted(seed, True, faults=(flaw,))[0] for seed in range(3))
    called = curves[curves["active"]]
    assert (~called["real"]).mean() <= 0.1
    assert called["real"].sum() >= 0.9 * curves["real"].sum()


def test_dead_patches_that_overlap_make_no_curves_and_no_plates_look_swapped():
    def patches(stack):
        stack.signal[0, 0, 3:7, 1:5] *= 0.1
        stack.signal[0, 1, 5:9, 1:5] *= 0.1
        stack.signal[1, 0, 10:14, 14:19] *= 0.1
        stack.signal[2, 1, 10:14, 14:19] *= 0.1

    curves, ledger = fitted(0, False, faults=(patches,))
    assert not curves["active"].any()
    statuses = {check.name: check.status for check in ledger.checks}
    assert (statuses["Plates"], statuses["Neighbouring wells"]) == ("pass", "warn")

"""A flaw of some place on the plates looks like a curve in every series there, and must not be called."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.doses.calibration import fitted
from benchmarks.plates import flaws
from hcs_torch import doses
from hcs_torch.tables.wells import well_names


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


@pytest.mark.parametrize(
    "signal",
    [lambda column: 1 - 0.02 * column, lambda column: 1 - 0.2 * (column == 12)],
    ids=["a gradient", "one bad column of controls"],
)
def test_eight_inert_compounds_between_two_columns_of_controls_stay_flat(signal):
    random = np.random.default_rng(0)
    plate, row, column = (axis.ravel() + 1 for axis in np.indices((3, 8, 12)))
    dose = np.where(column % 11 == 1, 0, 30 / 3.0**column)
    killed = (row <= 2) * dose / (dose + 0.1)
    wells = {"plate": plate, "well": well_names(row, column), "compound": np.where(dose > 0, row.astype(str), "DMSO")}
    wells |= {"dose": dose, "signal": signal(column) * (1 - killed) + random.normal(0, 0.04, len(dose))}
    curves = doses(pd.DataFrame(wells)).curves
    assert set(curves.query("active")["treatment"]) == {"1", "2"}
    assert curves.query("not active")["effect"].abs().median() < 8

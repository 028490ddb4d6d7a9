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

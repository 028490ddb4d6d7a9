"""Screens with many readouts, as from images."""

import numpy as np
import pandas as pd

from hcs_torch import doses
from hcs_torch.experiments.doses.options import DosesOptions
from hcs_torch.experiments.doses.report.summary import summarise
from hcs_torch.tables.wells import well_names


def test_the_surest_feature_speaks_for_a_treatment_and_one_odd_feature_fails_no_check():
    random, (row, column) = np.random.default_rng(0), np.indices((8, 12)).reshape(2, -1)
    dose = np.where(column < 10, 100 / 3.0**column, 0)
    wells = pd.DataFrame({"well": well_names(row + 1, column + 1), "compound": np.where(dose, "drug", "DMSO")})
    readouts = {f"flat{number}": 100 for number in range(5)}
    readouts |= {"sure": 100 / (1 + dose / 3), "weak": 70 + 30 / (1 + dose / 0.2), "odd": np.where(dose, 200, 100)}
    wells = wells.assign(dose=dose, **{name: mean + random.normal(0, 3, 96) for name, mean in readouts.items()})
    result = doses(wells)
    assert result.curves["feature"][0] == "weak"
    assert "clear EC50: drug (sure)" in summarise(result, DosesOptions())[1]
    assert result.checks.set_index("name")["status"]["Lowest doses"] == "pass"

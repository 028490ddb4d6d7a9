"""A high-content compound screen: plates of dose series with many features, heavy tails and gaps."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hcs_torch.io.write import write_table

LIBRARY_PLATES, FEATURES, DOSES, PER_PLATE = 10, 100, 10, 32
USUAL = f"{LIBRARY_PLATES * PER_PLATE} compounds at {DOSES} doses, twice, on 20 plates with {FEATURES} features"


def write(folder: Path, scale: float) -> dict[str, Any]:
    """A fifth of the compounds move a third of the features; 1% of the values are missing."""
    random, plates = np.random.default_rng(1), []
    row, column = np.divmod(np.arange(384), 24)
    treated = (column >= 2) & (column < 22)
    half, step = np.divmod((column - 2).clip(0, 2 * DOSES - 1), DOSES)
    compound, dose = 2 * row + half, treated * 30 / 3.0**step
    wells = [f"{'ABCDEFGHIJKLMNOP'[at]}{number + 1:02}" for at, number in zip(row, column, strict=True)]
    for number in range(max(round(LIBRARY_PLATES * scale), 1)):
        ec50, hill = np.exp(random.uniform(-5, 4, PER_PLATE)), random.uniform(0.7, 3, PER_PLATE)
        moved = (random.random((PER_PLATE, 1)) < 0.2) & (random.random((PER_PLATE, FEATURES)) < 1 / 3)
        occupancy = 1 - 1 / (1 + (dose / ec50[compound]) ** hill[compound])
        level = 1 + (moved * random.uniform(-0.9, 1.5, moved.shape))[compound] * occupancy[:, None]
        names = np.where(treated, [f"C{number * PER_PLATE + at:05}" for at in compound], "DMSO")
        for replicate in "AB":
            values = random.uniform(800, 1200) * (level + 0.05 * random.standard_t(4, level.shape))
            values[random.random(values.shape) < 0.01] = np.nan
            about = pd.DataFrame({"plate": f"P{number}{replicate}", "well": wells, "compound": names, "dose": dose})
            plates.append(about.join(pd.DataFrame(values.round(1)).add_prefix("feature_")))
    write_table(pd.concat(plates), folder / "wells.csv")
    return {"input": str(folder / "wells.csv")}

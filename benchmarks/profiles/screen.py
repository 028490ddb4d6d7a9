"""Well profiles with an edge effect, skewed features and missing values."""

from pathlib import Path
from typing import Any

import numpy as np

from hcs_torch.experiments.profiles.simulate import profile_screen

USUAL = "3,000 wells with 800 features, on 384-well plates, as Parquet"


def write(folder: Path, scale: float) -> dict[str, Any]:
    """Every third feature is skewed; one in ten is missing in some wells."""
    design = {"features": 800, "plate_wells": 384, "control_wells": 32, "mechanisms": 20, "edge_shift": 0.5}
    wells = profile_screen(compounds=max(round(352 * scale), 20), seed=11, **design).wells
    values = wells.iloc[:, 5:].to_numpy(copy=True)
    values[:, ::3] = np.exp(8 * values[:, ::3] / np.median(values[:, ::3], 0))
    values[:, 1::10][np.random.default_rng(11).random(values[:, 1::10].shape) < 0.01] = np.nan
    wells.iloc[:, 5:] = values
    wells.to_parquet(folder / "wells.parquet")
    return {"input": str(folder / "wells.parquet")}

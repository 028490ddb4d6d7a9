"""Single cells with skewed features, counts, missing values and wells of very different sizes."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from hcs_torch.experiments.phenotypes.simulate import cell_screen

USUAL = "100,000 cells with 80 features, in 300 wells, as one CSV"


def write(folder: Path, scale: float) -> dict[str, Any]:
    """Every fifth feature is a count and every third is skewed; one in ten is missing in some cells."""
    screen = cell_screen(
        treatments=round(90 * scale), wells=3, control_wells=max(round(30 * min(scale, 1)), 6), cells=560,
        features=80, phenotypes=5, bad_features=6, bad_wells=1, seed=11,
    )  # fmt: skip
    rng = np.random.default_rng(11)
    screen.layout.to_csv(folder / "layout.csv", index=False)
    with (folder / "cells.csv").open("wb") as stream:
        for at, (cells, _) in enumerate(screen.plates()):
            survival = {well: rng.uniform(0.15, 1) for well in cells["well"].unique()}
            cells = cells[rng.random(len(cells)) < cells["well"].map(survival)]
            values = cells[screen.features].to_numpy(copy=True)
            z = 10 * (values / np.median(values, 0) - 1)
            values[:, ::3], values[:, ::5] = 100 * np.exp(0.6 * z[:, ::3]), (1 + 1.5 * z[:, ::5]).round().clip(0)
            values[:, 1::10][rng.random(values[:, 1::10].shape) < 0.004] = np.nan
            cells = cells.assign(**dict(zip(screen.features, values.round(2).T, strict=True)))
            table = pa.Table.from_pandas(cells, preserve_index=False)
            arrow_csv.write_csv(table, stream, arrow_csv.WriteOptions(include_header=not at))
    return {"input": str(folder / "cells.csv"), "layout": str(folder / "layout.csv")}

"""The demo of ``images``: a folder of TIFF files, and the layout that says what each well holds."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from hcs_torch.experiments.images.method.result import ImagesResult
from hcs_torch.experiments.images.simulate import ImagedPlate, imaged_plate
from hcs_torch.io.image_runs import CELLS
from hcs_torch.io.write import write_table
from hcs_torch.run.config import RunConfig
from hcs_torch.run.demo import Demo

SIDE = 232  # pixels: some 40 cells a well, enough for phenotypes to find the planted genes
MATCH_PIXELS = 3  # between a planted nucleus and the one found: under half of its radius


def write(folder: Path, config: RunConfig) -> Demo:
    """Simulate a plate with a stain of the Golgi, and save it in ``folder``."""
    plate = imaged_plate(folder / "images", side=SIDE, seed=config.seed)
    write_table(plate.layout, folder / "layout.csv")
    return Demo(files={"input": "images", "layout": "layout.csv"}, found=partial(_found, plate))


def _found(plate: ImagedPlate, result: ImagesResult, out: Path) -> list[str]:
    cells = pd.read_parquet(out / CELLS, columns=["well", "field", "x", "y"]).astype({"well": str, "field": str})
    planted = plate.cells[plate.cells["well"].isin(result.wells["well"])].reset_index()  # a shard has some wells
    pairs = planted.merge(cells, on=["well", "field"], suffixes=("", "_found"))
    is_near = np.hypot(pairs["x"] - pairs["x_found"], pairs["y"] - pairs["y_found"]) < MATCH_PIXELS
    found = pairs["index"][is_near].nunique()
    line = f"Planted truth found: {found:,} of {len(planted):,} nuclei, with {len(cells) - found:,} others"
    if (feature := "Golgi_objects_count_mean") in result.wells:
        genes = {gene for gene, kind in plate.genes.items() if kind == "fragmented"}
        top = result.wells.groupby("gene")[feature].mean().nlargest(len(genes)).index
        line += f"; {len(genes & set(top))} of {len(genes)} genes that fragment the Golgi have the most pieces"
    return [f"{line}."]

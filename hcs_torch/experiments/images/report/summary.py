"""What an ``images`` run measured, in a few sentences, for the terminal and the top of the report."""

import numpy as np
import pandas as pd

from hcs_torch.errors import counted
from hcs_torch.experiments.images.method.features import PLACE
from hcs_torch.experiments.images.method.result import ImagesResult
from hcs_torch.experiments.images.simulate import ImagedPlate

FLAGS = ["empty", "blurred", "saturated"]
MATCH_PIXELS = 3  # between a planted nucleus and the one found


def summarise(result: ImagesResult, truth: ImagedPlate | None, cells: pd.DataFrame | None) -> list[str]:
    """What was measured, and which fields are in doubt."""
    fields, sizes = result.fields, result.plates["diameter"]
    across = f"{sizes.min():.0f}" + (f" to {sizes.max():.0f}" if round(sizes.max()) > round(sizes.min()) else "")
    lines = [
        f"Measured {len(result.sample.columns) - len(PLACE)} features "
        f"of {counted(int(fields['cells'].sum()), 'cell')} in "
        f"{counted(len(fields), 'field')} of {counted(len(result.wells), 'well')} on "
        f"{counted(fields['plate'].nunique(), 'plate')}; nuclei are about {across} pixels across."
    ]
    if flagged := [f"{fields[flag].sum():,} {flag}" for flag in FLAGS if fields[flag].any()]:
        lines.append(f"Fields flagged in fields.csv, and kept: {', '.join(flagged)}.")
    return lines if truth is None or cells is None else [*lines, _found(result, truth, cells)]


def headline(result: ImagesResult) -> dict[str, float]:
    """The figures by which a sweep compares its jobs."""
    fields = result.fields
    flagged = {f"{flag}_fields": fields[flag].sum() for flag in FLAGS}
    return {"cells": fields["cells"].sum(), "fields": len(fields), "wells": len(result.wells), **flagged}


def _found(result: ImagesResult, truth: ImagedPlate, cells: pd.DataFrame) -> str:
    planted = truth.cells[truth.cells["well"].isin(result.wells["well"])].reset_index()
    pairs = planted.merge(cells[["well", "field", "x", "y"]].astype({"well": str, "field": str}), on=["well", "field"])
    found = pairs["index"][np.hypot(pairs["x_x"] - pairs["x_y"], pairs["y_x"] - pairs["y_y"]) < MATCH_PIXELS].nunique()
    line = f"Planted truth found: {found:,} of {len(planted):,} nuclei, with {len(cells) - found:,} others"
    if (feature := "Golgi_objects_count_mean") in result.wells:
        genes = {gene for gene, kind in truth.genes.items() if kind == "fragmented"}
        top = result.wells.groupby("gene")[feature].mean().nlargest(len(genes)).index
        line += f"; {len(genes & set(top))} of {len(genes)} genes that fragment the Golgi have the most pieces"
    return f"{line}."

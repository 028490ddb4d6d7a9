"""Wells: what the layout says of them, and the summary of their cells."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.images.method.features import PLACE
from hcs_torch.experiments.images.options import ImagesOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.plates.normalize import moments
from hcs_torch.ops.sort import mad, median
from hcs_torch.tables.columns import SOURCE, find_well_columns, plain, require_named
from hcs_torch.tables.identify import describe, identify
from hcs_torch.tables.layout import plate_key
from hcs_torch.tables.roles import NEGATIVE, assign_roles
from hcs_torch.tables.values import as_text

RESERVED = ("field", "cell", "cells", *PLACE)  # which a layout's columns must not replace


def join_layout(
    wells: pd.DataFrame, layout: pd.DataFrame, options: ImagesOptions, ledger: Ledger
) -> tuple[pd.DataFrame, np.ndarray]:
    """The layout's columns, as text, for each of ``wells`` (plate, well), and which wells are negative controls."""
    require_named(layout.columns, options.columns, "the layout")
    plan = identify(layout, options.columns, "layout", ledger)
    if not plan["row"].any():
        raise InputError(f"the layout has no well column (found: {some(layout.columns, 8)}); set columns.well")
    found = find_well_columns(layout.columns, options.columns)
    placing = {SOURCE, *(found[key][0] for key in ("plate", "well", "row", "column") if key in found)}
    said = pd.DataFrame(
        {
            f"layout_{name}" if plain(name) in RESERVED else name: as_text(layout[name]).to_numpy()[plan.index]
            for name in layout.columns
            if name not in placing and name not in ("plate", "well")
        },
        plan.index,
    )
    by_plate = "plate" in plan and max(plan["plate"].nunique(), wells["plate"].nunique()) > 1

    def keys(table: pd.DataFrame) -> pd.Series:
        return table["plate"].map(plate_key) + " " + table["well"] if by_plate else table["well"]

    plan = plan[~said.assign(**{"\0": keys(plan)}).duplicated()]
    if len(twice := plan[keys(plan).duplicated()]):
        raise InputError(f"the layout has differing rows for well {some(describe(twice), 3)}; keep one row a well")
    match = pd.Index(keys(plan)).get_indexer(keys(wells))
    if (match < 0).all():
        raise InputError(
            f"the layout matches no well of the images (layout: {some(describe(plan), 3)}; images: "
            f"{some(describe(wells), 3)}); give both the same plate names, or set columns.plate"
        )
    if (match < 0).any():
        ledger.note(f"Measured, though not in the layout: {some(describe(wells[match < 0]))}.")
    roles = assign_roles(plan, {NEGATIVE: options.negative_controls}, ledger, needs_samples=False)[0]
    negative = (roles == NEGATIVE).to_numpy()
    columns = said.loc[plan.index].reset_index(drop=True).reindex(match, fill_value="").set_axis(wells.index)
    return columns, negative[match] & (match >= 0)


def summarise_well(
    rows: np.ndarray, columns: Sequence[str], markers: Sequence[str], scale: float = 1
) -> dict[str, float]:
    """Location and spread of each feature over a well's cells, and over those positive for each marker.

    Nuclei that the border cuts are counted, but their features are not those of a cell and stay out.
    Counts are multiplied by ``scale``, which makes up for the part of the well that was left out.
    """
    whole = rows[rows[:, columns.index("on_border")] == 0].T.astype(np.float64)
    flags = {marker: columns.index(f"{marker}_positive") for marker in markers}
    measured = [at for at in range(len(PLACE), len(columns)) if at not in flags.values()]
    names = [columns[at] for at in measured]
    values = torch.from_numpy(whole[measured] if whole.size else np.full((len(measured), 1), np.nan))
    statistics = {**_mean_and_sd(values), "median": median(values), "mad": mad(values)}
    found = {}
    for marker, at in flags.items():
        found[f"{marker}_positive_cells"] = float(np.rint(rows[:, at].sum() * scale))
        found[f"{marker}_positive_share"] = float(rows[:, at].mean()) if len(rows) else np.nan
        positive = _mean_and_sd(torch.from_numpy(whole[measured][:, whole[at] > 0]))
        statistics |= {f"{kind}_in_{marker}_positive": x for kind, x in positive.items()}
    for kind, x in statistics.items():
        found.update(zip((f"{name}_{kind}" for name in names), x.tolist(), strict=True))
    return found


def _mean_and_sd(values: torch.Tensor) -> dict[str, torch.Tensor]:
    mean, variance = moments(values)
    return {"mean": mean, "sd": variance.sqrt()}

"""Plate maps of wells that are named in any usual way, or not by their place at all."""

from collections.abc import Mapping

import pandas as pd

from hcs_torch.report import Part, PlateMap
from hcs_torch.tables.wells import positions, split_wells, well_names


def plate_map(title: str, wells: pd.DataFrame, values: Mapping[str, str], caption: str) -> list[Part]:
    """Maps of the columns ``values``, by title; nothing unless every well has a row and a column."""
    row, column = positions(*split_wells(wells["well"]))
    if not row.all():
        return []
    placed = wells[["plate", "treatment", "role", *values.values()]].assign(well=well_names(row, column))
    return [PlateMap(title, placed, values, caption, content="treatment", control="role", file="wells.csv")]

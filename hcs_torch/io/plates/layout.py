"""A layout from tables, from grids or from cellHTS2's files, as one table with a row a well."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from hcs_torch.errors import InputError
from hcs_torch.io.files import source_names
from hcs_torch.io.plates import cellhts2
from hcs_torch.io.plates.grids import Grid, grids_to_table, has_grids, read_grids, with_merged_wells
from hcs_torch.io.plates.wells import stack
from hcs_torch.io.reader.dialect import mentions
from hcs_torch.io.reader.sheets import Sheet, read_sheets
from hcs_torch.io.reader.table import read_table
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import SOURCE, WELL_COLUMNS, WELL_NAMES, find_well_columns, plain


def read_layout(paths: Sequence[Path], named: Mapping[str, str], ledger: Ledger) -> pd.DataFrame:
    """Read a layout. One that names no plate holds for every plate; of several, each is its file's or sheet's plate."""
    names = source_names(paths)
    sheets = [
        (sheet, sheet.name or name)
        for path, name in zip(paths, names, strict=True)
        for sheet in read_sheets(path, ledger)
    ]
    if any(cellhts2.is_plate_configuration(sheet) for sheet, _ in sheets):
        return cellhts2.read_layout([sheet for sheet, _ in sheets], ledger)
    if len(sheets) > 1:
        others = [sheet for sheet, _ in sheets if not _is_layout(sheet, named)]
        ledger.leave_out("file", "holds no layout", others)
        sheets = [(sheet, name) for sheet, name in sheets if sheet not in others]
    if not sheets:
        raise InputError(f"layout: {paths[0]} and the files beside it have no wells; set columns.well")

    known = (WELL_NAMES | {plain(name) for name in named.values()}) - set(WELL_COLUMNS["plate"])
    tables, grids, title = [], [], sheets[0][1]
    for sheet, name in sheets:
        source = name if len(sheets) > 1 else ""
        if has_grids(sheet):
            drawn = read_grids(with_merged_wells(sheet))
            title = drawn[0].title if drawn[0].title and plain(drawn[0].title) not in known else title
            grids += _place(drawn, source, known, named)
            continue
        table = read_table(sheet, ledger, known=known | WELL_NAMES)
        plate = table.plate or source
        unplaced = plate and "plate" not in find_well_columns(table.frame.columns, named)
        tables.append(table.frame.assign(plate=plate) if unplaced else table.frame)
    if grids:
        tables.append(grids_to_table(grids, _first_with_grids(sheets)))
    layout = stack(tables, named)
    return layout if SOURCE in layout else layout.assign(**{SOURCE: title})  # which may turn out to name a plate


def _is_layout(sheet: Sheet, named: Mapping[str, str]) -> bool:
    """Whether a sheet among others has grids, or says what is in its wells: measurements may lie beside it."""
    if sheet.frame is not None or has_grids(sheet):
        return True

    def heads_a_layout(row: list[str]) -> bool:
        roles = find_well_columns(row, named).keys()
        return bool(roles & {"gene", "treatment", "role"} and roles & {"well", "row"})

    return mentions(sheet, heads_a_layout)


def _first_with_grids(sheets: list[tuple[Sheet, str]]) -> Sheet:
    return next(sheet for sheet, _ in sheets if has_grids(sheet))


def _place(grids: list[Grid], source: str, known: frozenset[str], named: Mapping[str, str]) -> list[Grid]:
    """Settle what each grid of a sheet shows and for which plate, from its title and the name of its ``source``."""
    if plain(source) in known:  # a sheet or file for each of gene, role ...
        variable, source = source, ""
    elif any(plain(grid.title) in known for grid in grids):
        variable = ""
    else:
        variable = named.get("gene", "gene")
    for grid in grids:
        if variable:  # so that titles can only be the names of plates
            grid.plate, grid.title = grid.plate or (grid.title if len(grids) > 1 else ""), variable
        grid.plate, grid.title = grid.plate or source, grid.title or "untitled"
    return grids

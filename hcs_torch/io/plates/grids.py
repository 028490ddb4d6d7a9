"""Plate grids: blocks with the columns' numbers along the top and the rows' letters down the side."""

import re
from dataclasses import dataclass

import pandas as pd

from hcs_torch.errors import InputError
from hcs_torch.io.reader.header import key_values
from hcs_torch.io.reader.sheets import Sheet
from hcs_torch.io.reader.text import Rows
from hcs_torch.tables.columns import WELL_COLUMNS, plain
from hcs_torch.tables.values import plain_number
from hcs_torch.tables.wells import MOST_COLUMNS, MOST_ROWS, row_numbers

FEWEST_COLUMNS = 3  # numbered in a row; two consecutive numbers stand side by side in many a table
BESIDE_RULER = 3  # other cells in the row of column numbers: a corner, a plate, a unit
_LETTERS = re.compile(r"[A-Za-z]|[A-Ha-h][A-Fa-f]")
_PLATE_TITLE = re.compile(r"plate[\W_]*\d+\w*", re.IGNORECASE)
_NO_TITLE = {"", "row", "rows", "well", "wells", "rowcolumn", "rowcol"}


@dataclass
class Grid:
    """One block: what it shows, which plate it is of (either may be unknown), and its cells by well."""

    title: str
    plate: str
    cells: dict[str, str]


def has_grids(sheet: Sheet) -> bool:
    """Whether ``sheet`` starts with grids rather than with a table."""
    row_letters = filter(_LETTERS.fullmatch, {cell for row in sheet.head for cell in row if len(cell) < 3})
    return any(row_letters) and bool(_find(sheet.head)[0])


def with_merged_wells(sheet: Sheet) -> Sheet:
    """A layout in which a label that is merged over several wells stands in each. Titles stay as they are."""
    rows = sheet.head
    return sheet.unmerged(
        cells
        for cells in sheet.merged
        if cells.top < len(rows) and any(map(_LETTERS.fullmatch, rows[cells.top][: cells.left]))
    )


def read_grids(sheet: Sheet) -> list[Grid]:
    """Every grid of ``sheet``, with the title and plate that its corner or the lines above it give."""
    grids, others = _find(sheet.all_rows())
    firsts = ",".join(next(filter(None, row)) for row in others if sum(map(bool, row)) > FEWEST_COLUMNS)
    if ",B,C,D," in f",{firsts.upper()},":
        raise InputError(f"{sheet} has a grid whose columns are not numbered 1, 2, 3 ...; number them")
    if len(grids) > 1 and all(grid.title.lstrip("Pp0") == str(at) for at, grid in enumerate(grids, 1)):
        return [Grid("", grid.title, grid.cells) for grid in grids]  # P1, P2 ...; by itself, P21 may be a stain
    return grids


def _find(rows: Rows) -> tuple[list[Grid], Rows]:
    """The grids, and the rows that belong to none."""
    grids: list[Grid] = []
    rows, others = [row for row in rows if any(row)], []
    at = above = 0
    plate = ""
    while at < len(rows) - 1:
        corner, numbers = _ruler(rows[at])
        end = at + 1
        while numbers and end < len(rows) and _is_row(rows[end], corner):
            end += 1
        if end == at + 1 or _LETTERS.fullmatch(rows[at][corner]):
            others.append(rows[at])
            at += 1
            continue
        title, plate = _caption(rows[above:at], rows[at][corner], plate)
        beside = corner > 0 and plain(rows[at][corner - 1]) in WELL_COLUMNS["plate"]  # a column of plate names
        row_of = row_numbers(row[corner] for row in rows[at + 1 : end])
        last = MOST_ROWS
        for row in rows[at + 1 : end]:
            if row_of[row[corner]] <= last:
                plate = (row[corner - 1] or plate) if beside else plate
                grids.append(Grid(title, plate, {}))
            last = row_of[row[corner]]
            grids[-1].cells |= {
                f"r{last}c{number}": cell for number, cell in zip(numbers, row[corner + 1 :], strict=False)
            }
        at = above = end
    return grids, others


def _ruler(row: list[str]) -> tuple[int, range]:
    """Where a row of consecutive column numbers has its corner, and the numbers; none if it is no such row."""
    filled = len(row) - row.count("")
    if not FEWEST_COLUMNS <= filled <= MOST_COLUMNS + BESIDE_RULER:
        return 0, range(0)
    numbers: dict[int, int] = {}
    for seen, (at, cell) in enumerate(((at, cell) for at, cell in enumerate(row) if cell), 1):
        if at and cell[0].isdecimal() and (text := plain_number(cell)).isdecimal() and len(text) < 3:
            numbers[at] = int(text)
        elif seen > len(numbers) + BESIDE_RULER:
            return 0, range(0)
    if len({at - number for at, number in numbers.items()}) != 1 or len(numbers) < FEWEST_COLUMNS:
        return 0, range(0)
    return min(numbers) - 1, range(min(numbers.values()), max(numbers.values()) + 1)


def _is_row(row: list[str], corner: int) -> bool:
    return bool(_LETTERS.fullmatch("".join(row[corner : corner + 1])))


def _caption(above: Rows, corner: str, plate: str) -> tuple[str, str]:
    """A grid's title and plate. The plate carries over from the last grid until another is named."""
    title = ""
    for line, below in zip(above, [*above[1:], []], strict=False):
        cells, said = [cell for cell in line if cell], key_values([line])
        barcode = [below[at] for at, cell in enumerate(line[: len(below)]) if plain(cell) == "barcode" and cells[2:]]
        named = [said[key] for key in WELL_COLUMNS["plate"] if key in said] + barcode
        if any(named) or _PLATE_TITLE.fullmatch(cells[0]):
            plate = next(filter(None, named), cells[0])
        elif len(cells) == 1 or said.keys() & {"parameter", "feature", "variable", "measurement", "label"}:
            title = cells[-1]
    if _PLATE_TITLE.fullmatch(corner):
        return title, corner
    return title if plain(corner) in _NO_TITLE else corner, plate


def grids_to_table(grids: list[Grid], where: Sheet) -> pd.DataFrame:
    """A row a well and a column a title, all text; with a plate column if the grids name plates."""
    plates: dict[str, dict[str, dict[str, str]]] = {}
    for grid in grids:
        columns = plates.setdefault(grid.plate, {})
        if grid.title in columns:
            raise InputError(
                f"{where} has two grids of {grid.title!r} for one plate; "
                "put a line 'Plate: NAME' or another title above each"
            )
        columns[grid.title] = grid.cells
    frames = {plate: pd.DataFrame(columns, dtype=object).fillna("") for plate, columns in plates.items()}
    table = pd.concat(frames, names=["plate", "well"]).fillna("")
    table = table[table.ne("").any(axis=1)].reset_index()
    return table if any(plates) else table.drop(columns="plate")

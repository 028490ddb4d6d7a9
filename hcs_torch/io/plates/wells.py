"""Measurements a well: tables, instrument exports and plate grids, one file or many, as one table."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.io.files import sheet_source
from hcs_torch.io.plates.grids import grids_to_table, has_grids, read_grids
from hcs_torch.io.reader.dialect import mentions
from hcs_torch.io.reader.sheets import Sheet, read_sheets
from hcs_torch.io.reader.table import choose_decimal, read_each, read_table
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import SOURCE, WELL_COLUMNS, WELL_NAMES, find_well_columns, is_bookkeeping, plain
from hcs_torch.tables.values import parse_numbers
from hcs_torch.tables.vocabulary import looks_like_number
from hcs_torch.tables.wells import is_well_name

UNTITLED = "value"
BARE_ROWS = 12  # that all start with a well, in a list without a header
# The columns of a table of results, as opposed to measurements.
_RESULT = re.compile(
    r"(robust|mean|median|avg)?(z|zscore|bscore|score|ssmd)s?|(adj|adjusted)?[pq](val|value|adj)|fdr|rank|(is)?hit|normali[sz]ed.*"
    r"|.*(zscore|robustz|ssmd|pvalue).*|(percent|pct)?(inhibition|ofcontrol)|percentcontrol|poc|npi"
)
_Z_OF_A_FEATURE = re.compile(r"(?<!center)(?<!centre)(?<!position)_z$|^z_", re.IGNORECASE)


def read_wells(paths: Sequence[Path], named: Mapping[str, str], ledger: Ledger, decimal: str = "auto") -> pd.DataFrame:
    """Read every file of ``paths``. A table with no plate column is one plate, named by its preamble or file."""

    def read(path: Path, source: str, ledger: Ledger) -> dict[str, pd.DataFrame]:
        by_sheet = {}
        for sheet in read_sheets(path, ledger):
            name = sheet_source(source, sheet.name, len(paths) > 1)
            alone = not sheet.name and len(paths) == 1
            worth = alone or _mentions_wells(sheet, named)
            by_sheet[str(sheet)] = _read_sheet(sheet, name, alone, named, ledger, decimal) if worth else pd.DataFrame()
        return by_sheet

    frames = {where: frame for by_sheet in read_each(read, paths, ledger) for where, frame in by_sheet.items()}
    if len(frames) > 1:
        frames = _one_feature(_only_measurements(frames, named, ledger), ledger)
    return stack(list(frames.values()), named)


def _mentions_wells(sheet: Sheet, named: Mapping[str, str]) -> bool:
    """Whether a sheet among others is worth reading: it has a grid, or a column of wells or genes."""
    if sheet.frame is not None or bare_columns(sheet) or has_grids(sheet):
        return True
    sought = {*WELL_COLUMNS["well"], *WELL_COLUMNS["row"], *WELL_COLUMNS["gene"], *map(plain, named.values())}
    return mentions(sheet, lambda row: sum(map(bool, row)) > 1 and not sought.isdisjoint(map(plain, row)))


def has_results(header: Iterable[str]) -> bool:
    """Whether a table holds somebody's scores or verdicts."""
    return any(_RESULT.fullmatch(plain(name)) or _Z_OF_A_FEATURE.search(name) for name in header)


def bare_columns(sheet: Sheet) -> list[str]:
    """Names for the columns of a plate reader's list without a header: perhaps a plate, then a well and its numbers."""
    rows = [[*filter(None, row)] for row in sheet.head[:BARE_ROWS] if any(row)]
    if sheet.frame is not None or not rows:
        return []
    width = max(map(len, rows))
    wells = [all(is_well_name("".join(row[at : at + 1])) for row in rows) for at in range(min(width - 1, 2))]
    well = int(wells[1:] == [True])  # a plate may be named like a well, so the second column counts first
    if not any(wells) or not any(looks_like_number(cell) for row in rows for cell in row[well + 1 : well + 2]):
        return []
    count = width - well - 1
    values = [UNTITLED] if count == 1 else [f"{UNTITLED} {number + 1}" for number in range(count)]
    return [*["plate"] * well, "well", *values]


def _read_sheet(
    sheet: Sheet, source: str, alone: bool, named: Mapping[str, str], ledger: Ledger, decimal: str
) -> pd.DataFrame:
    given = {plain(name) for name in named.values()}

    def is_text(name: str) -> bool:
        return is_bookkeeping(name) or plain(name) in given

    plate = "" if alone else source
    if names := bare_columns(sheet):
        frame = read_table(sheet, ledger, is_text=is_text, decimal=decimal, names=names, skip=0).frame
        if not alone and "plate" in frame and frame["plate"].nunique() == 1:
            frame = frame.drop(columns="plate")  # readers often write one name for every plate; the file's is unique
    elif has_grids(sheet):
        grids = read_grids(sheet)
        for grid in grids:
            grid.title = grid.title or UNTITLED
        frame = grids_to_table(grids, sheet)
        measured = [name for name in frame if not is_text(name)]
        mark = choose_decimal(frame[measured].to_numpy().ravel().tolist(), sheet, decimal)
        for name in measured:
            values, stray = parse_numbers(frame[name].tolist(), mark)
            frame[name] = np.where(stray, frame[name], values) if stray.any() else values
    else:
        table = read_table(sheet, ledger, is_text=is_text, known=WELL_NAMES | given, decimal=decimal)
        frame, plate = table.frame, table.plate or plate
    added = {SOURCE: source} if SOURCE not in frame else {}
    if plate and "plate" not in find_well_columns(frame.columns, named):
        added["plate"] = plate
    return pd.concat([frame, pd.DataFrame(added, frame.index, dtype=object)], axis=1)


def _only_measurements(
    frames: dict[str, pd.DataFrame], named: Mapping[str, str], ledger: Ledger
) -> dict[str, pd.DataFrame]:
    """Pass over the notes and layouts that lie in a folder or workbook beside the measurements."""
    kept = {}
    for where, frame in frames.items():
        has_genes = find_well_columns(frame.columns, named).keys() & {"gene", "treatment"}
        if (has_genes or _has_wells(frame, named)) and _has_numbers(frame):
            kept[where] = frame
    if not kept:
        raise InputError(f"{next(iter(frames))} and the other inputs hold no wells with numbers; set columns.well")
    ledger.leave_out("file", "holds no wells with numbers", [where for where in frames if where not in kept])
    raw = {where: frame for where, frame in kept.items() if _has_wells(frame, named) and not has_results(frame.columns)}
    if not raw or 2 * len(raw) < len(kept):
        return kept
    ledger.leave_out("file", "holds results, not measurements", [where for where in kept if where not in raw])
    return raw


def _has_wells(frame: pd.DataFrame, named: Mapping[str, str]) -> bool:
    found = find_well_columns(frame.columns, named).keys()
    return "well" in found or found >= {"row", "column"}


def _has_numbers(frame: pd.DataFrame) -> bool:
    """One word such as OVER makes a column of numbers a column of objects."""
    if any(kind.kind in "fiu" and frame[name].notna().any() for name, kind in frame.dtypes.items()):
        return True
    return any(isinstance(cell, float) and cell == cell for cell in frame.to_numpy().ravel())


def _one_feature(frames: dict[str, pd.DataFrame], ledger: Ledger) -> dict[str, pd.DataFrame]:
    """Where each plate has one measurement under a title of its own (a date, a barcode), the titles are no features."""
    titles = [[name for name in frame if not is_bookkeeping(name)] for frame in frames.values()]
    plates = [frame["plate"].iloc[0] if "plate" in frame else "" for frame in frames.values()]
    if len(frames) < 2 or any(len(names) != 1 for names in titles) or len(set(plates)) < len(plates):
        return frames
    if len({names[0].casefold() for names in titles}) < len(titles):
        return frames
    ledger.note(f"Each plate has one measurement, taken to be the same one: {some(names[0] for names in titles)}.")
    return {
        at: frame.rename(columns={names[0]: UNTITLED})
        for (at, frame), names in zip(frames.items(), titles, strict=True)
    }


def stack(frames: list[pd.DataFrame], named: Mapping[str, str]) -> pd.DataFrame:
    """Put tables one under another, matching columns that differ in letter case or go by another usual name."""
    spelling: dict[str, str] = {}
    for at, frame in enumerate(frames):
        if at and frame.columns.equals(frames[at - 1].columns):
            continue
        roles = {names[0]: f"\0{role}" for role, names in find_well_columns(frame.columns, named).items()}
        names = {name: spelling.setdefault(roles.get(name, name.casefold()), name) for name in frame.columns}
        frames[at] = frame.rename(columns={old: new for old, new in names.items() if new not in names})
    return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)

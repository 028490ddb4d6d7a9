"""cellHTS2's description of a screen: plate configuration, annotation, plate list and screen log."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.io import limits
from hcs_torch.io.plates.wells import bare_columns, has_results
from hcs_torch.io.reader.dialect import mentions
from hcs_torch.io.reader.sheets import Sheet, read_sheets
from hcs_torch.io.reader.table import Table, read_table
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import WELL_COLUMNS, WELL_NAMES, candidates, plain
from hcs_torch.tables.values import map_distinct, plain_number
from hcs_torch.tables.wells import SHAPES, positions, split_wells, well_names


def is_plate_configuration(sheet: Sheet) -> bool:
    """Whether ``sheet`` is a Plateconf file: Plate, Well and Content below a line that counts the wells."""
    counted = mentions(sheet, lambda row: bool(re.match(r"wells\s*:", "".join(row), re.IGNORECASE)))
    return counted and _has(sheet, "plate", "well", "content")


def split_folder(paths: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Of a folder's files, the measurements, and those that describe a cellHTS2 screen, if it is one."""

    def kind_of(path: Path) -> str | None:
        sheet = next(iter(read_sheets(path, Ledger())), None)
        kind = None if sheet is None or bare_columns(sheet) else _kind(sheet)
        if sheet is None or kind != "annotation":
            return kind
        has_genes = mentions(sheet, WELL_COLUMNS["gene"])
        return (
            kind
            if has_genes and not mentions(sheet, lambda row: "well" in map(plain, row) and has_results(row))
            else None
        )

    if not any("conf" in path.name.lower() and kind_of(path) == "configuration" for path in paths):
        return list(paths), []
    kinds = {path: kind_of(path) for path in paths}
    return [path for path in paths if not kinds[path]], [path for path in paths if kinds[path]]


def _kind(sheet: Sheet) -> str | None:
    """Which of cellHTS2's files ``sheet`` is, by its columns."""
    if is_plate_configuration(sheet):
        return "configuration"
    if _has(sheet, "plate", "well"):
        return "log" if _has(sheet, "plate", "well", "flag") else "annotation"
    return "plate list" if _has(sheet, "plate", "replicate") else None


def read_layout(sheets: list[Sheet], ledger: Ledger) -> pd.DataFrame:
    """Join the files, which are told apart by their columns, into a layout with a row for each assay plate's well."""
    tables: dict[str, Table] = {}
    for sheet in sheets:
        kind = _kind(sheet)
        if kind in tables:
            raise InputError(f"layout: {sheet} is a second cellHTS2 {kind} file; name the files in a list")
        if kind is None:
            ledger.leave_out("file", "holds no layout", [sheet])
            continue
        tables[kind] = table = read_table(sheet, ledger, known=WELL_NAMES)
        table.frame = _standard(table.frame, sheet, patterns=kind == "configuration")

    layout = _configured(tables["configuration"])
    for kind in tables.keys() - {"configuration"}:
        if unknown := sorted(set(tables[kind].frame["plate"]) - set(layout["plate"])):
            raise InputError(
                f"layout: cellHTS2's {kind} file has the plates {some(map(repr, unknown))}, which the plate "
                f"configuration does not; number them from 1 to {layout['plate'].nunique()}"
            )
    if "annotation" in tables:
        layout = layout.merge(
            tables["annotation"].frame.drop(columns="content", errors="ignore"), "left", ["plate", "well"]
        )
    if "plate list" in tables:
        layout = layout.merge(_assay_plates(tables["plate list"].frame), on="plate")
    if "log" in tables:
        log = tables["log"].frame.rename(columns={"sample": "replicate"})
        keys = [key for key in ("plate", "well", "replicate") if key in log and key in layout]
        flagged = pd.MultiIndex.from_frame(layout[keys]).isin(pd.MultiIndex.from_frame(log[keys]))
        layout.loc[flagged, "content"] = "flagged"
    if "barcode" in layout:
        layout = layout.rename(columns={"plate": "library_plate", "barcode": "plate"})
    return layout.rename(columns={"content": "role"}).fillna("")


def _assay_plates(listed: pd.DataFrame) -> pd.DataFrame:
    """From the plate list: each assay plate's library plate, replicate and barcode."""
    names = candidates(listed.columns.drop("plate"), (*WELL_COLUMNS["plate"], "filename"))
    if not names:
        raise InputError("layout: cellHTS2's plate list names no plates; give it a Barcode or Filename column")
    barcodes = listed[names[0]].str.replace(r"\.(txt|csv|tsv|xlsx?)(\.gz)?$", "", regex=True, case=False)
    return listed[["plate", "replicate"]].assign(barcode=barcodes)


def _has(sheet: Sheet, *names: str) -> bool:
    return mentions(sheet, lambda row: set(names) <= set(map(plain, row)))


def _standard(frame: pd.DataFrame, sheet: Sheet, patterns: bool) -> pd.DataFrame:
    keys = {"plate", "well", "content", "replicate", "sample"}
    frame = frame.rename(columns=lambda name: plain(name) if plain(name) in keys else name)
    frame = frame.assign(
        **{key: map_distinct(frame[key], plain_number) for key in ("plate", "replicate", "sample") if key in frame}
    )
    if patterns or "well" not in frame:
        return frame
    frame = frame.replace("NA", "")  # these files come from R
    row, column = positions(*split_wells(frame["well"]))
    if not row.all():
        number = frame.index[row == 0][0]
        raise InputError(f"{sheet}, row {number}: {frame['well'][number]!r} is no well; write wells as A01")
    return frame.assign(well=well_names(row, column))


def _configured(table: Table) -> pd.DataFrame:
    """Every well's content. Plates and wells are patterns, and a later line overrides an earlier one."""
    wells, plates = (table.preamble.get(key, "") for key in ("wells", "plates"))
    if not (wells.isdecimal() and int(wells) in SHAPES and plates.isdecimal() and int(plates) > 0):
        raise InputError("layout: the plate configuration must start with 'Wells: 96', 384 or 1536, then 'Plates: N'")
    most, where = limits.MOST_CONFIGURED_WELLS, "layout: the plate configuration"
    limits.require_at_most(int(wells) * int(plates), most, "wells", where, "check its line 'Plates: N'")
    rows, columns = SHAPES[int(wells)]
    names = well_names(np.repeat(np.arange(1, rows + 1), columns), np.tile(np.arange(1, columns + 1), rows))
    numbers = np.arange(1, int(plates) + 1).astype(str)
    plate_hits = {text: _matches(text, numbers, "plate") for text in table.frame["plate"].unique()}
    well_hits = {text: _matches(text, names, "well") for text in table.frame["well"].unique()}
    content = np.full((len(numbers), len(names)), "empty", dtype=object)
    for plate, well, label in table.frame[["plate", "well", "content"]].to_numpy():
        content[np.ix_(plate_hits[plate], well_hits[well])] = label
    return pd.DataFrame(
        {"plate": np.repeat(numbers, len(names)), "well": np.tile(names, len(numbers)), "content": content.ravel()},
        dtype=object,
    )


def _matches(pattern: str, names: np.ndarray, kind: str) -> list[int]:
    """The ``names`` that match, with or without leading zeros; a row or a column stands for its wells."""
    try:
        search = re.compile(re.sub(r"(?<![.\])])\*", ".*", pattern), re.IGNORECASE).fullmatch
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(
            f"layout: {pattern!r} in the plate configuration is no pattern ({error}); correct it"
        ) from None
    split = [re.split(r"(?=\d)", name, maxsplit=1) for name in names]
    forms = [[row + digits.lstrip("0").zfill(width) for width in (1, 2, 3)] + [row, digits] for row, digits in split]
    hits = [at for at, spellings in enumerate(forms) if any(map(search, filter(None, spellings)))]
    if not hits:
        raise InputError(f"layout: {pattern!r} in the plate configuration matches no {kind}; correct it")
    return hits

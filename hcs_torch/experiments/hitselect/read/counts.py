"""Count tables of pooled screens as MAGeCK, BAGEL, drugZ and HiTSelect take them, and tables of contrasts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.hitselect.method.columns import GENE_NAMES, GUIDE_NAMES, PEEK, CountTable, is_text
from hcs_torch.experiments.hitselect.method.design import DESIGN_COLUMNS
from hcs_torch.io.files import sheet_source
from hcs_torch.io.reader.header import HEADER_SEARCH
from hcs_torch.io.reader.sheets import Sheet, read_sheets
from hcs_torch.io.reader.table import read_each, read_table
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import plain
from hcs_torch.tables.values import decimal_evidence, parse_numbers


def read_counts(
    paths: Sequence[Path], named: Mapping[str, str], ledger: Ledger, decimal: str = "auto"
) -> list[CountTable]:
    """Read every table of ``paths``. Among several, one that holds no guides with counts is passed over."""
    known = {*GENE_NAMES, *GUIDE_NAMES, *map(plain, named.values())}

    def read(path: Path, source: str, ledger: Ledger) -> list[CountTable]:
        own = []
        for sheet in read_sheets(path):
            name = sheet_source(source, sheet.name, len(paths) > 1)
            if (len(paths) == 1 and not sheet.name) or _has_counts(sheet):
                own.append(CountTable(str(sheet), name, _read_sheet(sheet, known, ledger, decimal)))
            else:
                ledger.leave_out("file", "holds no guides with counts", [sheet])
        return own

    tables = [table for own in read_each(read, paths, ledger) for table in own]
    if not tables:
        raise InputError(f"{paths[0]} and the other inputs hold no guides with counts; name the count table")
    return tables


def _has_counts(sheet: Sheet) -> bool:
    rows = [row for row in sheet.head[: HEADER_SEARCH + PEEK] if any(row)]
    counted = sum(any(cell[:1].isdigit() and cell[-1].isdigit() for cell in row[1:]) for row in rows)
    return sheet.frame is not None or counted > max(len(rows) / 2, 2)


def _read_sheet(sheet: Sheet, known: set[str], ledger: Ledger, decimal: str) -> pd.DataFrame:
    if sheet.frame is not None:
        return read_table(sheet, ledger, is_text=lambda name: plain(name) in known).frame
    added = _add_header(sheet, known)
    # The first rows tell the columns of names from those of counts, so that a gene called NA stays a name.
    peek = read_table(replace(sheet, head=sheet.head[: HEADER_SEARCH + PEEK], rest=None), Ledger(), known=known).frame
    texts = {name for name in peek if plain(name) in known or is_text(peek[name])}
    if decimal == "auto":
        _refuse_thousands(peek.drop(columns=list(texts)).to_numpy().ravel().tolist(), sheet)
    frame = read_table(sheet, ledger, is_text=texts.__contains__, known=known, decimal=decimal).frame
    return frame.set_axis(frame.index - added)


def _refuse_thousands(cells: list[str], sheet: Sheet) -> None:
    """Among whole counts below 1000, a count of 1.987 is more likely to be 1987 than a fraction."""
    proofs, doubtful = decimal_evidence(cells)
    whole = [cell for cell in cells if cell.isdigit() and cell != "0"]
    if "point" in doubtful and not any(proofs.values()) and 20 * len(whole) > len(cells) and max(map(len, whole)) < 4:
        raise InputError(
            f"{sheet}: the point in {doubtful['point']!r} may set off thousands; "
            "set decimal=comma if it does, or else decimal=point"
        )


def _add_header(sheet: Sheet, known: set[str]) -> bool:
    """Give a header to one sample's file that starts with its first guide, which would pass for the header."""
    rows = [row for row in sheet.head[:HEADER_SEARCH] if sum(map(bool, row)) > 1]
    headed = any(plain(cell) in known for row in rows for cell in row)
    rows = [row for row in rows if not row[0].startswith("#")]
    if headed or not rows:
        return False
    first = [cell for cell in rows[0] if cell]
    numbers = [not stray for stray in parse_numbers(first)[1]]
    words = numbers.index(True) if any(numbers) else 0
    if not 0 < words <= 2 or not all(numbers[words:]) or sum(map(bool, rows[-1])) != len(first):
        return False
    if len(first) > words + 1:
        raise InputError(f"{sheet} seems to start with counts ({some(first)}); add a header: guide, gene, the samples")
    sheet.head.insert(0, ["guide", "count"] if words == 1 else ["first", "second", "count"])
    return True


def read_design(paths: Sequence[Path], ledger: Ledger) -> pd.DataFrame:
    """The table of contrasts, all as text."""
    if len(paths) > 1:
        raise InputError(f"design names {len(paths)} files; name one")
    sheet, *others = read_sheets(paths[0])
    ledger.leave_out("sheet", "a design is read from the first sheet", others)
    return read_table(sheet, ledger, known={name for names in DESIGN_COLUMNS.values() for name in names}).frame

"""Count tables of pooled screens as MAGeCK, BAGEL, drugZ and HiTSelect take them, and tables of contrasts."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.hitselect.method.columns import GENE_NAMES, GUIDE_NAMES, PEEK, CountTable, is_text
from hcs_torch.experiments.hitselect.method.design import DESIGN_COLUMNS
from hcs_torch.io.files import sheet_source
from hcs_torch.io.reader.dialect import HEADER_SEARCH, sniff
from hcs_torch.io.reader.sheets import Sheet, read_sheets
from hcs_torch.io.reader.table import read_each, read_table
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import plain
from hcs_torch.tables.values import decimal_evidence


def read_counts(
    paths: Sequence[Path], named: Mapping[str, str], ledger: Ledger, decimal: str = "auto"
) -> list[CountTable]:
    """Read every table of ``paths``. Among several, one that holds no guides with counts is passed over."""
    known = {*GENE_NAMES, *GUIDE_NAMES, *map(plain, named.values())}

    def read(path: Path, source: str, ledger: Ledger) -> list[CountTable]:
        found = []
        for sheet in read_sheets(path, ledger):
            name = sheet_source(source, sheet.name, len(paths) > 1)
            if (len(paths) == 1 and not sheet.name) or _has_counts(sheet):
                found.append(CountTable(str(sheet), name, _read_sheet(sheet, known, ledger, decimal)))
            else:
                ledger.leave_out("file", "holds no guides with counts", [sheet])
        return found

    tables = [table for found in read_each(read, paths, ledger) for table in found]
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
    names = _missing_header(sheet, known)
    # The first rows tell the columns of names from those of counts, so that a gene called NA stays a name.
    peek = read_table(sheet.preview(HEADER_SEARCH + PEEK), Ledger(), known=known, names=names).frame
    texts = {name for name in peek if plain(name) in known or is_text(peek[name])}
    if decimal == "auto":
        _refuse_thousands(peek.drop(columns=list(texts)).to_numpy().ravel().tolist(), sheet)
    return read_table(sheet, ledger, is_text=texts.__contains__, known=known, decimal=decimal, names=names).frame


def _refuse_thousands(cells: list[str], sheet: Sheet) -> None:
    """Among whole counts below 1000, a count of 1.987 is more likely to be 1987 than a fraction."""
    proofs, doubtful = decimal_evidence(cells)
    whole = [cell for cell in cells if cell.isdigit() and cell != "0"]
    if "point" in doubtful and not any(proofs.values()) and 20 * len(whole) > len(cells) and max(map(len, whole)) < 4:
        raise InputError(
            f"{sheet}: the point in {doubtful['point']!r} may set off thousands; "
            "set decimal=comma if it does, or else decimal=point"
        )


def _missing_header(sheet: Sheet, known: set[str]) -> list[str] | None:
    """Column names for one sample's file that starts with its first guide, which would pass for the header."""
    dialect = sniff(
        sheet, lambda row: sum(map(bool, row)) > 1 and not known.isdisjoint(map(plain, row)), assume_header=False
    )
    words = dialect.numeric.index(True) if any(dialect.numeric) else 0
    if (
        dialect.has_header
        or not 0 < words <= 2
        or not all(dialect.numeric[words:])
        or len(dialect.first) != dialect.width
    ):
        return None
    if dialect.width > words + 1:
        raise InputError(
            f"{sheet} seems to start with counts ({some(dialect.first)}); add a header: guide, gene, the samples"
        )
    return ["guide", "count"] if words == 1 else ["first", "second", "count"]


def read_design(paths: Sequence[Path], ledger: Ledger) -> pd.DataFrame:
    """The table of contrasts, all as text."""
    if len(paths) > 1:
        raise InputError(f"design names {len(paths)} files; name one")
    sheet, *others = read_sheets(paths[0], ledger)
    ledger.leave_out("sheet", "a design is read from the first sheet", others)
    return read_table(sheet, ledger, known={name for names in DESIGN_COLUMNS.values() for name in names}).frame

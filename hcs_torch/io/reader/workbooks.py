"""Excel and OpenDocument workbooks as rows of text."""

import io
import zipfile
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

from hcs_torch.io import limits
from hcs_torch.io.reader import xlsx
from hcs_torch.io.reader.archives import ZIP, ZIP_ERRORS
from hcs_torch.io.reader.text import Rows, all_bytes, refusing
from hcs_torch.ledger import Ledger
from hcs_torch.tables.values import cell_text

OLE = b"\xd0\xcf\x11\xe0"  # how .xls starts; .xlsx and .ods are zip archives


class Merged(NamedTuple):
    """The first and last row and column of merged cells, from 0."""

    top: int
    left: int
    bottom: int
    right: int


class Worksheet(NamedTuple):
    """A sheet of a workbook."""

    name: str
    rows: Rows
    merged: list[Merged]


def read_workbook(path: Path, ledger: Ledger, member: str = "") -> list[Worksheet]:
    """The visible sheets that have cells."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    data, sheets, cells = all_bytes(path, member), [], 0
    errors = (CalamineError, ParseError, LookupError, *ZIP_ERRORS)
    with refusing(f"{path} is not a readable workbook ({{}}); unpack it or save it again", *errors):
        if data.startswith(ZIP):
            _check_archive(data, path)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        hidden = [about.name for about in book.sheets_metadata if about.visible != SheetVisibleEnum.Visible]
        ledger.leave_out("sheet", "hidden in its workbook", (f"{path} (sheet {name})" for name in hidden))
        visible = [name for name in book.sheet_names if name not in hidden]
        unmerged: set[str] = set()
        if data.startswith(ZIP):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                unmerged = xlsx.check_sheets(archive, visible, path)
        for name in visible:
            sheet = book.get_sheet_by_name(name, load_merged_cells=name not in unmerged)
            if sheet.end:
                cells += (sheet.end[0] + 1) * (sheet.end[1] + 1)
                remedy = "delete any stray cell far from the table, or save the table as CSV"
                limits.require_at_most(cells, limits.MOST_WORKBOOK_CELLS, "cells", path, remedy)
                values = sheet.to_python(skip_empty_area=False)
                rows = [[*map(cell_text, row)] if row.count("") < len(row) else [] for row in values]
                ranges = () if name in unmerged else sheet.merged_cell_ranges or ()
                sheets.append(Worksheet(name, rows, [Merged(*first, *last) for first, last in ranges]))
    return sheets


def _check_archive(data: bytes, path: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        limits.require_packing(unpacked, len(data), path)
        limits.require_at_most(unpacked, limits.MOST_WORKBOOK_BYTES, "bytes unpacked", path, "save it as CSV")
        if damaged := archive.testzip():  # which also holds each member to the size that it claims
            raise zipfile.BadZipFile(f"{damaged} is damaged")

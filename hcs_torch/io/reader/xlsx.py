"""What must be known of an .xlsx sheet before it is loaded: how far its cells reach, and whether they have values."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple
from xml.etree import ElementTree

from hcs_torch.errors import InputError
from hcs_torch.io import limits
from hcs_torch.io.reader.text import BLOCK_BYTES

WORKBOOK, RELATIONS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"

_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d{1,7})"[^>/]*>')  # a cell that only has a style closes itself
_FORMULA_TAG = re.compile(rb"f(?<=[<:]f)[> ]")  # starting with the rare letter makes the search ten times as fast
_FORMULA = re.compile(  # its cell's attributes, and the stored result
    rb"<(?:\w+:)?c ([^<>]*)>\s*<(?:\w+:)?f(?: [^<>]*?)?(?:/>|>[^<]*</(?:\w+:)?f>)\s*(?:<(?:\w+:)?v>([^<]*))?"
)
_PLACE = re.compile(rb'\br="(\w+)"')


def check_sheets(archive: zipfile.ZipFile, names: list[str], where: object) -> set[str]:
    """Refuse a workbook in which one of the sheets ``names`` has a stray cell, or formulas without results.

    Returns the sheets that are known to have no merged cells, as looking for those nearly doubles the time to load.
    """
    unmerged: set[str] = set()
    if not {WORKBOOK, RELATIONS} <= set(archive.namelist()):
        return unmerged
    book = ElementTree.fromstring(archive.read(WORKBOOK))
    targets = {link.get("Id"): link.get("Target", "") for link in ElementTree.fromstring(archive.read(RELATIONS))}
    awaits_computing = any(part.get("fullCalcOnLoad") in ("1", "true") for part in book.iterfind("{*}calcPr"))
    for sheet in book.iterfind("{*}sheets/{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        member = str(PurePosixPath("/xl", targets.get(link, ""))).lstrip("/")
        if (name := sheet.get("name", "")) in names and member in archive.namelist():
            named = f"{where} (sheet {name})"
            survey = _survey(_blocks(archive, member), awaits_computing, named)
            if survey.empty_cells > limits.MOST_EMPTY_CELLS:
                _require_compact(_blocks(archive, member), named)
            if not survey.has_merged_cells:
                unmerged.add(name)
    return unmerged


def _blocks(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    """A sheet's XML, cut between rows."""
    rest = b""
    with archive.open(member) as stream:
        while data := stream.read(BLOCK_BYTES):
            whole, end, rest = (rest + data).rpartition(b"row>")
            yield whole + end
    yield rest


class _Survey(NamedTuple):
    empty_cells: int  # up to the last filled row and column
    has_merged_cells: bool


def _survey(blocks: Iterator[bytes], awaits_computing: bool, where: str) -> _Survey:
    """Look through a sheet once, and refuse formulas without results."""
    last_columns, last_row, filled = {b"A"}, 0, 0
    first_formula, only_zeros, merged = b"", True, False
    for xml in blocks:
        merged = merged or b"mergeCell" in xml
        filled += xml.count(b"c>")
        for row in xml.split(b"row>"):
            if (end := row.rfind(b"c>")) > 0 and (cell := _FILLED_CELL.match(row, row.rfind(b' r="', 0, end))):
                last_columns.add(cell[1])
                last_row = max(last_row, int(cell[2]))
        for attributes, result in _formulas(xml):
            if not result and b't="str"' not in attributes:  # a formula may well give an empty text
                raise _never_computed(attributes, where)
            first_formula, only_zeros = first_formula or attributes, only_zeros and result == b"0"
    if first_formula and only_zeros and awaits_computing:  # XlsxWriter stores 0 for every result
        raise _never_computed(first_formula, where)
    return _Survey(empty_cells=max(map(_column_number, last_columns)) * last_row - filled, has_merged_cells=merged)


def _formulas(xml: bytes) -> list[tuple[bytes, bytes]]:
    """The attributes and the stored result of each cell that has a formula."""
    return _FORMULA.findall(xml) if _FORMULA_TAG.search(xml) else []


def _never_computed(cell: bytes, where: str) -> InputError:
    place = f", such as {found[1].decode()}" if (found := _PLACE.search(cell)) else ""
    return InputError(
        f"{where} has formulas that were never computed{place}; recalculate it in Excel or LibreOffice, and save it"
    )


def _require_compact(blocks: Iterator[bytes], where: str) -> None:
    """A sheet is loaded as a full rectangle, empty rows and columns included. A sparse table has none of those."""
    columns, rows = {b"A"}, {b"1"}
    for xml in blocks:
        for column, row in _FILLED_CELL.findall(xml):
            columns.add(column)
            rows.add(row)
    last_column, last_row = max(columns, key=_column_number), max(map(int, rows))
    if _column_number(last_column) * last_row - len(columns) * len(rows) > limits.MOST_EMPTY_CELLS:
        raise InputError(
            f"{where} has a stray cell far from its table: it reaches to column {last_column.decode()} and row "
            f"{last_row}, past the limit of {limits.MOST_EMPTY_CELLS:,} empty cells; delete that cell"
        )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))

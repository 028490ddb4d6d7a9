"""How a sheet is written: where its table starts, whether that has a header, and which columns hold numbers."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from statistics import median_high
from typing import NamedTuple

from hcs_torch.io.reader.sheets import Sheet
from hcs_torch.io.reader.text import Rows
from hcs_torch.tables.columns import plain
from hcs_torch.tables.values import MISSING, parse_numbers
from hcs_torch.tables.vocabulary import looks_like_number

HEADER_SEARCH = 200  # rows; instruments' preambles are shorter
SNIFFED_ROWS = 5000  # about what the head of a text file holds; a workbook's head is the whole sheet
NEARLY_AS_WIDE = 0.6  # of a table's width; a row with fewer filled cells above the table is a title
SERIES = 4  # rows whose accessions are alike
_ACCESSION = re.compile(r"[A-Za-z_]{2,}\d{2,}(\.\d+)?")
COMMENT = re.compile(r"#(\s|#|$)|```")  # or a code fence; but #node1 heads a column

# What heads a column of identifiers, as opposed to being one.
_HEADING = re.compile(
    r"(?i:.*(gene|name|symbol|probe|feature|transcript|protein|strain|sample|accession|ensembl|entrez|rna|locus)\D*"
    r"|.*id|id[_ .]\D*|orf|rows?|x|[xv]1|column ?1|unnamed: 0|\W*1?|#.*)|[A-Za-z][a-z_ .]{4,}"
)

RowTest = Callable[[list[str]], bool]


@dataclass(frozen=True)
class Dialect:
    """What :func:`sniff` found."""

    has_header: bool
    start: int  # the rows above the table
    first: list[str]  # the filled cells of the table's first row
    rows: Rows  # the filled cells of the first rows that are as wide as most, the header included
    caption: str  # the lone cell above the table, if nothing else stands there; R and pandas head one column so

    @property
    def width(self) -> int:
        """The number of cells that most rows fill."""
        return len(self.rows[0]) if self.rows else 0

    @cached_property
    def numeric(self) -> list[bool]:
        """Which columns hold mostly numbers."""
        return [*map(_mostly_numbers, zip(*self.rows, strict=True))]


def sniff(
    sheet: Sheet,
    known: Collection[str] | RowTest = (),
    *,
    is_value: Callable[[str], bool] = lambda cell: False,
    assume_header: bool = True,
) -> Dialect:
    """Tell from its first rows how ``sheet`` is written.

    It has a header if a row holds ``known`` column names, or if a word stands above a column of numbers. It has none
    if a cell of its first row ``is_value`` (a sample of the matrix, say), or if that row is an identifier with its
    numbers, or an accession like those below it. Where nothing tells, ``assume_header`` holds.
    Read a table without a header with ``names=``.
    """
    table = _locate(sheet.head[:SNIFFED_ROWS])
    if sheet.frame is not None or mentions(sheet, known):
        has_header = True
    elif table.starts_series or any(map(is_value, table.first)):
        has_header = False
    else:
        has_header = _first_row_is_header(table, assume_header)
    first_is_full = table.first and len(table.first) == table.width
    return Dialect(
        has_header=has_header,
        start=table.start,
        first=table.first,
        rows=[table.first, *table.below] if first_is_full else table.below,
        caption=_caption(table.above),
    )


class _Located(NamedTuple):
    """Where a table lies among the first rows of a sheet. Rows hold only their filled cells."""

    start: int
    width: int
    starts_series: bool  # whether its first row has an accession like those below it
    above: Rows
    first: list[str]
    below: Rows  # those of the usual width


def _locate(head: Rows) -> _Located:
    lines = {at: [*filter(None, row)] for at, row in enumerate(head) if any(row)}
    body = {at: cells for at, cells in lines.items() if not cells[0].startswith(("#", "```"))}
    width, start = _width_and_start(body)
    series = _start_of_series([(at, head[at]) for at in body], start)
    start = start if series is None else series
    return _Located(
        start=start,
        width=width,
        starts_series=series is not None,
        above=[cells for at, cells in lines.items() if at < start],
        first=body.get(start, []),
        below=[cells for at, cells in body.items() if at > start and len(cells) == width],
    )


def _width_and_start(body: dict[int, list[str]]) -> tuple[int, int]:
    """The usual width of the rows, which are given by their place, and the first that is nearly as wide."""
    width = median_high([len(cells) for cells in body.values()] or [0])
    fewest = max(min(width, 2), NEARLY_AS_WIDE * width)
    return width, next((at for at, cells in body.items() if len(cells) >= fewest), 0)


def _first_row_is_header(table: _Located, assume_header: bool) -> bool:
    """By the table's shape alone, where the caller knows none of its cells."""
    if not assume_header and not set(table.first).isdisjoint(cell for row in table.below for cell in row):
        return False  # as in a list of edges; but the header of a square matrix recurs too
    if _has_word_above_numbers(table.first, table.below):
        return True
    full_lines = (cells for cells in table.above if len(cells) == table.width)
    if any(cells[0].startswith("#") and not COMMENT.match(cells[0]) for cells in full_lines):
        return assume_header  # "#name score" may be the header or a comment
    return assume_header and not _is_identifier_with_numbers(table.first, table.below)


def _caption(above: Rows) -> str:
    is_one_cell = len(above) == 1 and len(above[0]) == 1
    return above[0][0] if is_one_cell and not COMMENT.match(above[0][0]) else ""


def mentions(sheet: Sheet, known: Collection[str] | RowTest) -> bool:
    """Whether one of the first rows holds a ``known`` plain column name, or passes that test."""
    rows = sheet.head[:HEADER_SEARCH] if known else []
    if callable(known):
        return any(map(known, rows))
    return any(plain(cell) in known for row in rows for cell in row if cell and not cell[0].isdigit())


def _start_of_series(rows: list[tuple[int, list[str]]], start: int) -> int | None:
    """The first row, up to ``start``, whose accession (ENSG00000141510) is like the next rows'."""
    for place, (at, row) in enumerate(takewhile(lambda numbered: numbered[0] <= start, rows)):
        run = [later for _, later in rows[place : place + SERIES]]
        shapes = {(re.sub(r"\d", "0", later[0]), len(later)) for later in run}
        if len(run) == SERIES and len(shapes) == 1 and _ACCESSION.fullmatch(row[0]):
            return at
    return None


def _mostly_numbers(cells: Iterable[str]) -> bool:
    marks = [looks_like_number(cell) for cell in cells if cell not in MISSING]
    return 2 * sum(marks) > len(marks)


def _has_word_above_numbers(first: list[str], below: Rows) -> bool:
    """Cells are paired from the right, as R gives its row names no header. A name does not recur in its column."""
    for place, cell in enumerate(first[::-1][: len(below[0]) if below else 0], 1):
        if cell.lstrip("%")[:1].isalpha() and not looks_like_number(cell) and cell not in MISSING:
            column = [row[-place] for row in below]
            if cell not in column and _mostly_numbers(column):
                return True
    return False


def _is_identifier_with_numbers(first: list[str], below: Rows) -> bool:
    """Samples may be named by numbers, so more must speak for a row of data: a digit in its name, or fractions."""
    if not below or len(first) < 2 or len(first) != len(below[0]) or _HEADING.fullmatch(first[0]):
        return False
    numbers, stray = parse_numbers([cell.replace(",", ".") for cell in [*first[1:], below[0][-1]]])
    return not stray.any() and bool(len(first) == 2 or re.search(r"\d", first[0]) or (numbers[:-1] % 1 > 0).all())

"""Any table file as sheets of cells, before anything is known about headers or types."""

import csv
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from statistics import median, mode
from typing import Any

import pyarrow as pa

from hcs_torch.errors import InputError, some
from hcs_torch.io import files, limits
from hcs_torch.io.reader import workbooks
from hcs_torch.io.reader.archives import ZIP, packed_files
from hcs_torch.io.reader.text import (
    GZIP,
    Rows,
    all_bytes,
    cells_of,
    first_bytes,
    is_gzipped,
    refusing,
    split_rows,
    text_blocks,
)
from hcs_torch.io.reader.workbooks import Merged
from hcs_torch.ledger import Ledger

HEAD_BYTES = 1 << 16  # the first lines, from which the separator, header and decimal mark are told ...
HEAD_LINES = 6  # ... and a few more, for very wide tables
SEPARATORS = "\t;,|"
NEARLY_MOST = 0.8  # of the lines that the best separator splits; titles and comments may hold other separators
EVEN_ROWS = 0.9  # of a table's rows have one width under its true separator; totals and footnotes need not
EVEN_LINES = 0.5  # and those rows are at least this share of the lines that it splits, titles included
PARQUET = b"PAR1"
TABBED = (".gmt", ".gmx", ".sif")  # formats in which any tab settles the separator
PACKED_TABLES = (*files.TABLE_SUFFIXES, *TABBED, ".rnk", ".gct", ".cls")
_ABOUT_A_DOWNLOAD = re.compile(r"(?i)read_?me|licen[cs]e|change_?log|release.?notes")


@dataclass(eq=False)
class Sheet:
    """A text file, a Parquet file or one sheet of a workbook."""

    path: Path
    name: str  # of the sheet, where a workbook or a zip archive has several
    head: Rows  # the first rows; all the rows of a workbook's sheet
    separator: str = ""
    rest: Iterator[bytes] | None = None  # the blocks of text after `head`
    frame: Any = None  # the table of a Parquet file, which has no rows of text
    merged: Sequence[Merged] = ()  # a workbook's merged cells, of which only the first is filled
    member: str = ""  # the file's name inside a zip archive

    def __str__(self) -> str:
        return f"{self.path} (sheet {self.name})" if self.name else str(self.path)

    @property
    def ending(self) -> str:
        """The ending of the file's name."""
        return _ending(self.path, self.member)

    def read_on(self) -> bool:
        """Move more lines into the head, if there are any."""
        if self.rest is None or not (block := next(self.rest, b"")):
            return False
        lines, self.rest = _cut_head(block, self.rest)
        self.head += split_rows(lines, self.separator, self)
        return True

    def all_rows(self) -> Rows:
        """Every row, as cells of text."""
        for block in self.rest or ():
            self.head += split_rows(block, self.separator, self)
        return self.head

    def preview(self, rows: int | None = None) -> "Sheet":
        """The head, or its first ``rows``, as a sheet that can be read without using this one up."""
        return replace(self, head=self.head[:rows], rest=None)

    def until(self, mark: str) -> "Sheet":
        """The rows above the line that starts with ``mark``, which a file that goes on past its head must have."""
        for at, row in enumerate(self.head):
            if next(filter(None, row), "").lower() == mark:
                return self.preview(at)
        return replace(self, rest=self._blocks_until(mark))

    def _blocks_until(self, mark: str) -> Iterator[bytes]:
        for block in self.rest or ():
            end = block.rfind(mark.encode())
            if lines := block if end < 0 else block[: block.rfind(b"\n", 0, end) + 1]:
                yield lines
            if end >= 0:
                return
        raise InputError(f"{self} ends before the line {mark}, so it is cut short; download it again")

    def unmerged(self, ranges: Iterable[Merged]) -> "Sheet":
        """The sheet with the text of each of ``ranges`` in all its cells. Empty rows stay empty."""
        head = list(self.head)
        for top, left, bottom, right in ranges:
            for at in range(top, min(bottom + 1, len(head))):
                if head[at] and head[top][left : left + 1]:
                    head[at] = [*head[at][:left], *[head[top][left]] * (right - left + 1), *head[at][right + 1 :]]
        return replace(self, head=head)

    def without_cut_row(self, ledger: Ledger, skip: int = 0) -> "Sheet":
        """A file that was not written to its end stops in the middle of a row, and perhaps of a number."""
        filled = [row for row in self.head[skip:] if any(row)]
        width = min(map(len, filled[len(filled) // 2 - 1 : -1] or filled), default=0)

        def is_cut(row: list[str]) -> bool:
            if short := 1 < len(row) < width and not row[0].startswith("#"):
                ledger.leave_out("file", "damaged: it ends in the middle of a row, which was left out", [self])
                ledger.note("Some files end in the middle of a row, so cells are missing; they are listed as left out.")
            return short

        def whole_rows(block: bytes) -> bytes:
            lines, _, last = (b"", b"", b"") if block.endswith(b"\n") else block.rpartition(b"\n")
            return lines if last and is_cut(split_rows(last, self.separator, self)[-1]) else block

        rest = self.rest or iter(())
        if first := next(rest, b""):
            return replace(self, rest=filter(None, map(whole_rows, chain([first], rest))))
        return self.preview(-1) if len(filled) > 1 and self.head[-1] is filled[-1] and is_cut(filled[-1]) else self


def read_sheets(path: Path, ledger: Ledger | None = None, *, tabs: bool = False) -> list[Sheet]:
    """Open ``path`` by what it holds, since instruments call text files .xls. With ``tabs``, any tab decides.

    Hidden sheets, and the files of a zip archive that are no tables, are passed over and listed in the ``ledger``.
    """
    ledger = ledger or Ledger()
    members, sheets = _packed_tables(path, ledger), []
    for member in members or [""]:
        prefix = files.stem(Path(member)) if len(members) > 1 else ""
        for sheet in _read_file(path, member, tabs, ledger):
            sheets.append(replace(sheet, name=f"{prefix} {sheet.name}".strip(), member=member))
    if len({sheet.name for sheet in sheets}) < len(sheets):  # files of one name in several folders
        sheets = [replace(sheet, name=f"{Path(sheet.member).parent}/{sheet.name}") for sheet in sheets]
    if not (sheets := [sheet for sheet in sheets if sheet.frame is not None or any(map(any, sheet.head))]):
        raise InputError(f"{path} is empty; export it again")
    return sheets


def _ending(path: Path, member: str) -> str:
    return files.ending(Path(member)) or files.ending(path)


def _packed_tables(path: Path, ledger: Ledger) -> list[str]:
    """The tables in a zip archive; none for any other file."""
    members = packed_files(path)
    if len(members) < 2:
        return members
    tables = [name for name in members if files.ending(Path(name)) in PACKED_TABLES]
    tables = [name for name in tables if not _ABOUT_A_DOWNLOAD.match(Path(name).name)]
    if not tables:
        raise InputError(f"{path} holds no table (found: {some(members)}); unpack it, and name the file")
    ledger.leave_out("file", "not a table", (f"{path} ({name})" for name in members if name not in tables))
    return tables


def _read_file(path: Path, member: str, tabs: bool, ledger: Ledger) -> list[Sheet]:
    start = first_bytes(path, member)
    if member and start.startswith(GZIP):
        raise InputError(f"{path} holds {member}, which is packed again; unpack the zip file, and name that file")
    if start.startswith(PARQUET):
        with parquet_file(path, member) as file:
            frame = file.read().to_pandas(split_blocks=True, self_destruct=True)
        return [Sheet(path, "", [], frame=frame.reset_index(drop=not any(frame.index.names)))]
    if start.startswith((ZIP, workbooks.OLE)):
        book = workbooks.read_workbook(path, ledger, member)
        return [Sheet(path, part.name if len(book) > 1 else "", part.rows, merged=part.merged) for part in book]
    return [_text(path, member, tabs or _ending(path, member) in TABBED)]


@contextmanager
def parquet_file(path: Path, member: str = "", **options: Any) -> Iterator[Any]:
    """Open a Parquet file whose claimed size is within the limits."""
    import pyarrow.parquet as pq

    errors = (pa.ArrowException, OSError, ValueError, KeyError, TypeError)  # the last three from pandas' metadata
    with refusing(f"{path} is not readable Parquet ({{}}); copy or export it again", *errors):
        packed = is_gzipped(path) or packed_files(path)
        source = pa.BufferReader(all_bytes(path, member)) if packed else pa.OSFile(os.fsencode(path))
        with source, pq.ParquetFile(source, **options) as file:
            about = file.metadata
            groups = [*map(about.row_group, range(about.num_row_groups))]
            limits.require_columns(about.num_columns, path)
            as_text = 2 * about.num_columns * sum(group.num_rows for group in groups)  # at the least
            limits.require_packing(max(as_text, sum(group.total_byte_size for group in groups)), source.size(), path)
            yield file


def _text(path: Path, member: str, tabs: bool) -> Sheet:
    blocks = text_blocks(path, member)
    head, rest = _cut_head(next(blocks, b""), blocks)
    text = head.decode()
    for line in text.split("\n") if len(text) > limits.MOST_COLUMNS else ():
        limits.require_columns(1 + (max(map(line.count, SEPARATORS)) or line.count(" ")), path)
    separator = "\t" if tabs and "\t" in text else _separator(text)
    return Sheet(path, "", split_rows(head, separator, path), separator, rest)


def _cut_head(block: bytes, blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The first lines of ``block``, not cut inside a quoted cell, and all that follows them."""
    end = HEAD_BYTES
    for _ in range(HEAD_LINES):
        end = block.find(b"\n", end) + 1 or len(block)
    quotes = block.count(b'"', 0, end)
    while end < len(block) and quotes % 2:
        start, quote = end, block.find(b'"', end)
        end = len(block) if quote < 0 else block.find(b"\n", quote) + 1 or len(block)
        quotes += block.count(b'"', start, end)
    return block[:end], chain(filter(None, [block[end:]]), blocks)


def _separator(head: str) -> str:
    """Of the separators that split nearly as many lines as any, one that does so evenly, or else into most cells."""
    widths = {separator: _widths(head, separator) for separator in SEPARATORS}
    if max(map(len, widths.values())) < 2:  # spaces separate only where nothing else does
        widths[" "] = _widths(head, " ")
    widths = {separator: found for separator, found in widths.items() if found}
    lines = {separator: len(found) for separator, found in widths.items()}
    # Titles with commas must not count for the decimal commas below them: a table starts at its usual width.
    rows = {separator: len(found) - found.index(mode(found[::-1])) for separator, found in widths.items()}
    viable = [mark for mark in widths if any(_nearly_most(count[mark], count.values()) for count in (lines, rows))]

    def merit(separator: str) -> tuple[bool, float, int, int]:
        found = widths[separator]
        leads = separator == "\t" or all(count[separator] == max(count.values()) for count in (lines, rows))
        even = found.count(mode(found)) >= max(EVEN_ROWS * rows[separator], EVEN_LINES * len(found))
        return leads and even, median(found), rows[separator], len(found)

    return max(viable, key=merit, default="\t")


def _widths(head: str, separator: str) -> list[int]:
    """The number of cells in each line that ``separator`` splits."""
    if separator not in head:
        return []
    try:
        return [len(row) for row in cells_of(head, separator) if len(row) > 1]
    except csv.Error:
        return []


def _nearly_most(count: int, counts: Collection[int]) -> bool:
    return count >= min(NEARLY_MOST * max(counts), max(counts) - 1)

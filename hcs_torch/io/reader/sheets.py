"""Any table file as sheets of cells, before anything is known about headers or types."""

import csv
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import median, mode
from typing import Any

import pyarrow as pa

from hcs_torch.errors import InputError
from hcs_torch.io import limits
from hcs_torch.io.reader import workbooks
from hcs_torch.io.reader.text import (
    Rows,
    all_bytes,
    cells_of,
    first_bytes,
    is_gzipped,
    refusing,
    split_rows,
    text_blocks,
)

HEAD_BYTES = 1 << 16  # the first lines, from which the separator, header and decimal mark are told ...
HEAD_LINES = 6  # ... and a few more, for very wide tables
SEPARATORS = "\t;,|"
PARQUET = b"PAR1"


@dataclass(eq=False)
class Sheet:
    """A text file, a Parquet file or one sheet of a workbook."""

    path: Path
    name: str  # of the sheet, where a workbook has several
    head: Rows  # the first rows; all the rows of a workbook's sheet
    separator: str = ""
    rest: Iterator[bytes] | None = None  # the blocks of text after `head`
    frame: Any = None  # the table of a Parquet file, which has no rows of text

    def __str__(self) -> str:
        return f"{self.path} (sheet {self.name})" if self.name else str(self.path)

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


def read_sheets(path: Path, tabs: bool = False) -> list[Sheet]:
    """Open ``path`` by what it holds, since instruments call text files .xls. With ``tabs``, any tab decides."""
    start = first_bytes(path)
    if start.startswith(PARQUET):
        with parquet_file(path) as file:
            frame = file.read().to_pandas(split_blocks=True, self_destruct=True)
        return [Sheet(path, "", [], frame=frame.reset_index(drop=not any(frame.index.names)))]
    if start.startswith((workbooks.ZIP, workbooks.OLE)):
        book = workbooks.read_workbook(path)
        sheets = [Sheet(path, name if len(book) > 1 else "", rows) for name, rows in book.items()]
    else:
        sheets = [_text(path, tabs)]
    if not (sheets := [sheet for sheet in sheets if any(map(any, sheet.head))]):
        raise InputError(f"{path} is empty; export it again")
    return sheets


@contextmanager
def parquet_file(path: Path, **options: Any) -> Iterator[Any]:
    """Open a Parquet file whose claimed size is within the limits."""
    import pyarrow.parquet as pq

    errors = (pa.ArrowException, OSError, ValueError, KeyError, TypeError)  # the last three from pandas' metadata
    with refusing(f"{path} is not readable Parquet ({{}}); copy or export it again", *errors):
        source = pa.BufferReader(all_bytes(path)) if is_gzipped(path) else pa.OSFile(os.fsencode(path))
        with source, pq.ParquetFile(source, **options) as file:
            about = file.metadata
            groups = [*map(about.row_group, range(about.num_row_groups))]
            limits.require_columns(about.num_columns, path)
            as_text = 2 * about.num_columns * sum(group.num_rows for group in groups)  # at the least
            limits.require_packing(max(as_text, sum(group.total_byte_size for group in groups)), source.size(), path)
            yield file


def _text(path: Path, tabs: bool) -> Sheet:
    blocks = text_blocks(path)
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
    widths = {}
    for separator in SEPARATORS + " ":
        try:
            split = cells_of(head, separator) if separator in head else ()
            widths[separator] = [len(row) for row in split if len(row) > 1]
        except csv.Error:
            widths[separator] = []
        if separator == SEPARATORS[-1] and max(map(len, widths.values())) > 1:
            break  # spaces separate only where nothing else does
    widths = {separator: found for separator, found in widths.items() if found}
    lines = {separator: len(found) for separator, found in widths.items()}
    # Titles with commas must not count for the decimal commas below them: a table starts at its usual width.
    rows = {separator: len(found) - found.index(mode(found[::-1])) for separator, found in widths.items()}
    viable = [mark for mark in widths if any(_nearly_most(count[mark], count.values()) for count in (lines, rows))]

    def merit(separator: str) -> tuple[bool, float, int, int]:
        found = widths[separator]
        leads = separator == "\t" or all(count[separator] == max(count.values()) for count in (lines, rows))
        even = found.count(mode(found)) >= max(0.9 * rows[separator], 0.5 * len(found))
        return leads and even, median(found), rows[separator], len(found)

    return max(viable, key=merit, default="\t")


def _nearly_most(count: int, counts: Collection[int]) -> bool:
    return count >= min(0.8 * max(counts), max(counts) - 1)

"""The rows under a header as arrays: regular blocks through Arrow, in parallel, and any others cell by cell."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from hcs_torch.errors import InputError
from hcs_torch.io import limits
from hcs_torch.io.reader import wide
from hcs_torch.io.reader.dialect import COMMENT
from hcs_torch.io.reader.header import Header
from hcs_torch.io.reader.sheets import Sheet
from hcs_torch.io.reader.text import GUARDED, Rows, count_quotes, split_rows
from hcs_torch.ledger import Ledger
from hcs_torch.tables.threads import parallel_map_batched, streamed_map
from hcs_torch.tables.values import MISSING, Decimal, decimal_evidence, parse_numbers


@dataclass
class Part:
    """Consecutive rows of a table, without the blank ones."""

    span: int  # the rows that it took in the file
    rows: np.ndarray  # the numbers of those that it kept
    texts: np.ndarray  # (text columns, rows)
    numbers: np.ndarray  # (number columns, rows)
    strays: dict[int, np.ndarray]  # by number column: its stray text, None elsewhere


class Parser:
    """Parses the rows of ``sheet``. Which way a block takes changes only the time."""

    def __init__(self, sheet: Sheet, header: Header, is_text: Sequence[bool], decimal: Decimal, ledger: Ledger) -> None:
        self.sheet, self.header, self.decimal, self.ledger = sheet, header, decimal, ledger
        self.text, self.numeric = np.flatnonzero(is_text), np.flatnonzero(np.logical_not(is_text))
        self.next_row = header.body + 1
        self.with_strays: frozenset[int] = frozenset()  # number columns that have held text
        self.options: dict[object, tuple[arrow_csv.ReadOptions, arrow_csv.ConvertOptions]] = {}

    def parts(self, head: Rows, blocks: Iterable[bytes]) -> Iterator[Part]:
        """A part for the rows of the ``head``, and one for each of the ``blocks`` of text that follow."""
        yield self._numbered(self._carefully(head))
        for block, part in streamed_map(lambda block: (block, self._quickly(block)), blocks):
            yield self._numbered(part or self._carefully(split_rows(block, self.sheet.separator, self.sheet)))
        pa.default_memory_pool().release_unused()

    def frame(self, parts: list[Part]) -> pd.DataFrame:
        """One frame: the text columns, then the others, each kind in the file's order. It uses up the ``parts``."""
        names, rows = np.array(self.header.names, dtype=object), np.concatenate([part.rows for part in parts])
        values = np.empty((len(self.numeric), len(rows)))

        def move(placed: tuple[Part, int]) -> None:
            part, end = placed
            values[:, end - len(part.rows) : end], part.numbers = part.numbers, np.empty(0)

        parallel_map_batched(
            move, [*zip(parts, np.cumsum([len(part.rows) for part in parts]), strict=True)], values.size
        )
        texts = np.concatenate([part.texts for part in parts], 1)
        numbers = pd.DataFrame(values.T, rows, names[self.numeric], copy=False)
        for column in sorted({column for part in parts for column in part.strays}):
            stray = np.concatenate([part.strays.get(column, np.full(len(part.rows), None)) for part in parts])
            numbers[numbers.columns[column]] = pd.Series(np.where(pd.isna(stray), values[column], stray), rows, object)
        return pd.concat([pd.DataFrame(texts.T, rows, names[self.text], dtype=object, copy=False), numbers], axis=1)

    def _numbered(self, part: Part) -> Part:
        part.rows += self.next_row
        self.next_row += part.span
        self.with_strays = self.with_strays.union(part.strays)
        return part

    def _carefully(self, rows: Rows) -> Part:
        """For any rows: short, long, comments or the header again."""
        written, width, kept = self.header.written, len(self.header.names), {}
        for at, row in enumerate(rows):
            if not any(row):
                continue
            if any(row[width:]):
                raise InputError(
                    f"{self.sheet}, row {self.next_row + at}, has more cells than the header's {width}; "
                    f"quote cells that hold {self.sheet.separator or ','!r}, or name every column"
                )
            if len(row) > 1 and row[0] == written[0] and row[:width] == written[: len(row)]:
                self.ledger.leave_out("row", "repeats the header", [f"{self.sheet} row {self.next_row + at}"])
            elif COMMENT.match(row[0]) or (row[0].startswith("#") and not any(row[1:])):
                self.ledger.leave_out("row", "a comment", [f"{self.sheet} row {self.next_row + at}"])
            else:
                kept[at] = row
        limits.require_packing(8 * width * len(kept), sum(map(len, kept.values())), self.sheet)
        cells = pa.array([cell for row in kept.values() for cell in [*row, *[""] * (width - len(row))][:width]], "str")
        texts, words = (
            cells.take((at[:, None] + width * np.arange(len(kept))).ravel()) for at in (self.text, self.numeric)
        )
        numbers = np.empty((len(self.numeric), len(kept)))
        return self._part(len(rows), np.array([*kept], np.int64), texts, numbers, words, np.arange(len(numbers)))

    def _quickly(self, block: bytes) -> Part | None:
        """For a block of regular rows; None for any other. It runs in any thread."""
        quotes = count_quotes(block)
        if quotes % 2:
            return None
        if len(self.numeric) > wide.WIDE and not self.with_strays and (part := self._folded(block)):
            return part
        every = frozenset(range(len(self.numeric)))
        return self._by_columns(block, quotes > 0, self.with_strays) or self._by_columns(block, quotes > 0, every)

    def _by_columns(self, block: bytes, quoted: bool, with_strays: frozenset[int]) -> Part | None:
        """Arrow converts the number columns but those ``with_strays``, which it leaves as strings."""
        mixed = np.array(sorted(with_strays), np.int64)
        clean = np.delete(np.arange(len(self.numeric)), mixed)
        table = self._arrow(block, len(self.header.names), self.numeric[clean], quoted)
        if table is None or not self._regular(table):
            return None
        numbers = np.empty((len(self.numeric), len(table)))
        if len(clean):
            (batch,) = table.select(self.numeric[clean].tolist()).combine_chunks().to_batches()
            numbers[clean] = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy().T
        texts, strings = _end_to_end(table, self.text), _end_to_end(table, self.numeric[mixed])
        if quoted and any(pc.starts_with(pc.ascii_ltrim(cells, " "), '"').true_count for cells in (texts, strings)):
            return None  # Arrow does not know quotes after a space
        return self._part(len(table), np.arange(len(table)), texts, numbers, strings, mixed)

    def _regular(self, table: pa.Table) -> bool:
        """Whether no row can be a comment or the header."""
        at = next(at for at, name in enumerate(self.header.written) if name)
        comments = table[0].type == "string" and pc.any(pc.starts_with(pc.ascii_ltrim(table[0], " "), "#")).as_py()
        if table[at].type != "string":
            return not comments
        return not (comments or pc.any(pc.equal(pc.ascii_trim(table[at], " "), self.header.written[at])).as_py())

    def _folded(self, block: bytes) -> Part | None:
        """A wide block whose text columns come first, with all its numbers as one column."""
        texts, width, separator = len(self.text), len(self.numeric), self.sheet.separator
        if not texts or self.text[-1] > self.numeric[0] or not (folded := wide.fold(block, separator, texts, width)):
            return None
        rows, table = split_rows(folded[0], separator, self.sheet), self._arrow(folded[1], 1, np.array([0]), False)
        if table is None or len(table) != len(rows) * (width + 1):
            return None
        if any(len(row) != texts + 1 or row[0] == self.header.written[0] for row in rows):
            return None
        cells = pa.array([row[at] for at in self.text for row in rows], "str")
        numbers = table[0].to_numpy().reshape(len(rows), -1)[:, 1:].T.copy()
        return self._part(len(rows), np.arange(len(rows)), cells, numbers, cells[:0], self.numeric[:0])

    def _arrow(self, block: bytes | np.ndarray, width: int, floats: np.ndarray, quoted: bool) -> pa.Table | None:
        """A table of strings, but for the columns ``floats``; None if a row or a number does not fit."""
        mark = "," if self.decimal == "comma" else "."
        if (key := (width, floats.tobytes(), mark)) not in self.options:
            names = [*map(str, range(width))]
            types = dict.fromkeys(names, pa.string()) | dict.fromkeys(map(str, floats), pa.float64())
            self.options[key] = (
                arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=4 * limits.LONGEST_LINE),
                arrow_csv.ConvertOptions(column_types=types, null_values=MISSING, decimal_point=mark, check_utf8=False),
            )
        reading, converting = self.options[key]
        parsing = arrow_csv.ParseOptions(
            delimiter=self.sheet.separator, newlines_in_values=quoted, ignore_empty_lines=False
        )
        try:
            return arrow_csv.read_csv(pa.py_buffer(block), reading, parsing, converting)
        except pa.ArrowInvalid:
            return None

    def _part(
        self, span: int, rows: np.ndarray, texts: pa.Array, numbers: np.ndarray, words: pa.Array, mixed: np.ndarray
    ) -> Part:
        """``texts`` and ``words`` hold column after column; the words are parsed into the rows ``mixed`` of numbers."""
        codes, distinct = _distinct(texts)
        codes, strays = codes.reshape(len(self.text), len(rows)), {}
        filled = (distinct != "")[codes].any(0)
        if len(words):
            numbers[mixed], stray = (x.reshape(len(mixed), -1) for x in parse_numbers(words, self.decimal))
            filled |= stray.any(0)
            for at in np.flatnonzero(stray.any(1)).tolist():
                column = words.slice(at * len(rows), len(rows))
                places, cells = _distinct(column.filter(stray[at]))
                self._require_one_mark(column, cells, self.numeric[mixed[at]])
                strays[int(mixed[at])] = np.full(len(rows), None)
                strays[int(mixed[at])][stray[at]] = cells[places]
        filled[~filled] = ~np.isnan(numbers[:, ~filled]).all(0)
        kept = slice(None) if filled.all() else filled
        strays = {at: cells[kept] for at, cells in strays.items()}
        return Part(span=span, rows=rows[kept], texts=distinct[codes[:, kept]], numbers=numbers[:, kept], strays=strays)

    def _require_one_mark(self, column: pa.Array, strays: np.ndarray, place: int) -> None:
        """Among decimal commas 2.125 is read as 2125, which it need not be in a ``column`` that also holds 1.5."""
        other = "point" if self.decimal == "comma" else "comma"
        if not decimal_evidence(strays)[0][other]:
            return
        proofs, doubtful = decimal_evidence(column)
        if other in doubtful and (other == "point" or proofs["point"]):  # else it may hold lists, such as 12,345
            raise InputError(
                f"{self.sheet}: the {other} in {doubtful[other]!r} may set off decimals or thousands, since column "
                f"{self.header.names[place]} has decimal {other}s and the file is read with {self.decimal}s; "
                "use one decimal mark"
            )


def _end_to_end(table: pa.Table, columns: np.ndarray) -> pa.Array:
    return pa.chunked_array([chunk for at in columns.tolist() for chunk in table[at].chunks], "str").combine_chunks()


def _distinct(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's place among the distinct texts, and those as Python strings, stripped and without a guard."""
    encoded = cells.dictionary_encode()
    texts = pc.utf8_trim_whitespace(encoded.dictionary)
    if pc.starts_with(texts, "'").true_count:
        texts = pc.replace_substring_regex(texts, GUARDED, r"\1")
    return encoded.indices.to_numpy(), texts.to_numpy(zero_copy_only=False)

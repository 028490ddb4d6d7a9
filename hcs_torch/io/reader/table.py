"""The table reader that serves every experiment: find the header and the decimal mark, then parse once."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, islice
from pathlib import Path
from typing import cast

import pandas as pd

from hcs_torch import progress
from hcs_torch.errors import InputError, some
from hcs_torch.io.files import source_names
from hcs_torch.io.reader.dialect import sniff
from hcs_torch.io.reader.header import Header, column_names, find_header, given_header, key_values
from hcs_torch.io.reader.parser import Parser, Part
from hcs_torch.io.reader.sheets import Sheet, read_sheets
from hcs_torch.io.reader.text import Rows, split_rows
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import WELL_COLUMNS, candidates
from hcs_torch.tables.threads import Result, streamed_map, threads
from hcs_torch.tables.values import Decimal, as_text, decimal_evidence, has_marked_number

PIECE_BLOCKS = 8  # blocks of text in a piece: each frame has a fixed cost


class UnclearDecimalMarkError(InputError):
    """A file is sound, but only the user can say how its numbers read."""


@dataclass
class Table:
    """A sheet's table. Text columns hold strings; the others float64, or floats and strings if text strayed in."""

    frame: pd.DataFrame  # indexed by the row's number in the file
    preamble: dict[str, str]  # the key-value lines above the header, by plain key

    @property
    def plate(self) -> str:
        """The plate that the preamble names, if any."""
        return next(filter(None, map(self.preamble.get, WELL_COLUMNS["plate"])), "")


def read_table(
    sheet: Sheet,
    ledger: Ledger,
    *,
    is_text: Callable[[str], bool] = lambda name: True,
    known: Collection[str] = (),
    decimal: str = "auto",
    names: Sequence[str] | None = None,
    skip: int | None = None,
    number_repeats: bool = False,
) -> Table:
    """Read the table of ``sheet``, whatever stands above or between its rows.

    Columns for which ``is_text`` holds stay as written (``NA``, ``007``, ``1E5``). ``known`` are plain column
    names that help to tell the header from a title. The first ``skip`` rows are passed over. With ``names``, no
    header is sought: the rows start there or, by default, below any titles. A column name that is there twice is an
    error, unless ``number_repeats``.
    """
    if sheet.frame is not None:
        columns = column_names([str(name) for name in sheet.frame.columns], sheet, number_repeats)
        frame = sheet.frame.set_axis(columns, axis=1).set_axis(sheet.frame.index + 1)
        return Table(frame.assign(**{name: as_text(frame[name]) for name in columns if is_text(name)}), {})

    header = _header(sheet, known, names, skip, ledger, number_repeats)
    parser, parts, preamble = _open(sheet, header, is_text, decimal, ledger)
    frame = parser.frame(list(parts))
    unnamed = [name for name, cell in zip(parser.header.names, parser.header.written, strict=True) if not cell]
    if blank := [name for name in unnamed if not as_text(frame[name]).any()]:
        frame = frame.drop(columns=blank)
    if frame.empty:
        raise InputError(f"{sheet} has a header but no rows; export it again")
    return Table(frame, preamble)


def read_pieces(
    sheet: Sheet,
    ledger: Ledger,
    *,
    is_text: Callable[[str], bool],
    known: Collection[str] = (),
    decimal: str = "auto",
    names: Sequence[str] | None = None,
    skip: int | None = None,
) -> Iterator[Table]:
    """Read a sheet of text as :func:`read_table` does, some blocks of rows at a time. A piece may have no rows."""
    parser, parts, preamble = _open(sheet, _header(sheet, known, names, skip, ledger), is_text, decimal, ledger)
    while piece := list(islice(parts, PIECE_BLOCKS)):
        yield Table(parser.frame(piece), preamble)


def _header(
    sheet: Sheet,
    known: Collection[str],
    names: Sequence[str] | None,
    skip: int | None,
    ledger: Ledger,
    number_repeats: bool = False,
) -> Header:
    if names is None:
        return find_header(sheet, known, skip or 0, number_repeats)
    if skip is None:
        skip = sniff(sheet).start
        titles = (" ".join(filter(None, row)) for row in sheet.head[:skip] if any(row))
        ledger.leave_out("row", "a title", (f"{sheet}: {title}" for title in titles))
    return given_header(sheet, names, skip)


def _open(
    sheet: Sheet, header: Header, is_text: Callable[[str], bool], decimal: str, ledger: Ledger
) -> tuple[Parser, Iterator[Part], dict[str, str]]:
    """A parser, the parts that it makes of the rows under the ``header``, and the preamble."""
    texts = [is_text(name) for name in header.names]
    numeric = [not text for text in texts]
    parser = Parser(sheet, header, texts, "point", ledger)
    body = _with_merged_names(sheet, header.body, texts)

    def settles_mark(rows: Rows) -> bool:
        cells = [cell for row in rows for cell in compress(row, numeric)]
        if settled := decimal != "auto" or has_marked_number("\n".join(cells).encode(), "\n"):
            parser.decimal = choose_decimal(cells, sheet, decimal)
        return settled

    def watched(blocks: Iterator[bytes]) -> Iterator[bytes]:
        """Whole numbers read the same with either mark, so the first block that has others decides."""
        for block in blocks:
            done = has_marked_number(block, sheet.separator) and settles_mark(split_rows(block, sheet.separator, sheet))
            yield block
            if done:
                yield from blocks

    blocks = sheet.rest or iter(())
    blocks = watched(blocks) if any(numeric) and not settles_mark(body) else blocks
    return parser, parser.parts(body, blocks), key_values(sheet.head[: max(header.body - 1, 0)])


def _with_merged_names(sheet: Sheet, top: int, texts: list[bool]) -> Rows:
    """The rows from ``top``. A name that is merged over several holds for each; a measurement was made only once."""
    in_one_column = (area for area in sheet.merged if area.top >= top and area.left == area.right < len(texts))
    return sheet.unmerged(area for area in in_one_column if texts[area.left]).head[top:]


def read_each(read: Callable[[Path, str, Ledger], Result], paths: Sequence[Path], ledger: Ledger) -> list[Result]:
    """Call ``read`` with each path, its short name and a ledger. Threads share many files, or the blocks of a few."""

    def one(named: tuple[Path, str]) -> tuple[Result, Ledger]:
        entries = Ledger()
        return read(*named, entries), entries

    results, named = [], zip(paths, source_names(paths), strict=True)
    with progress.task("Reading", len(paths)) as advance:
        for result, entries in streamed_map(one, named) if 2 * len(paths) > threads() else map(one, named):
            results.append(result)
            ledger.extend(entries)
            advance(1)
    return results


def read_pairs(paths: Sequence[Path], names: tuple[str, str], ledger: Ledger) -> dict[str, str]:
    """A map from the first of two named columns to the second."""
    pairs: dict[str, str] = {}
    for sheet in (sheet for path in paths for sheet in read_sheets(path, ledger)):
        frame = read_table(sheet, ledger, known=names).frame
        found = [candidates(frame.columns, (name, f"{name}s")) for name in names]
        if not all(found):
            raise InputError(f"{sheet} has the columns {some(frame.columns)}; it needs {names[0]} and {names[1]}")
        for key, value in frame[[found[0][0], found[1][0]]].to_numpy():
            if key and value and pairs.setdefault(key, value) != value:
                raise InputError(f"{sheet} gives {key!r} two {names[1]}s ({pairs[key]!r}, {value!r}); keep one")
    return pairs


def choose_decimal(cells: list[str], sheet: Sheet, setting: str) -> Decimal:
    """The decimal mark of ``cells``; an error where it matters and cannot be told."""
    if not sheet.separator and "," not in "".join(cells):
        return "point"  # a workbook's numbers have no mark of their own, whatever other files have
    if setting != "auto":
        return cast(Decimal, setting)
    proofs, doubtful = decimal_evidence(cells)
    if proofs["comma"] or proofs["point"]:
        return "comma" if proofs["comma"] > proofs["point"] else "point"
    usual: Decimal = "comma" if sheet.separator == ";" else "point"
    other = "point" if usual == "comma" else "comma"
    if other in doubtful and sheet.separator != ",":
        raise UnclearDecimalMarkError(
            f"{sheet}: the mark in {doubtful[other]!r} may set off decimals or thousands; "
            "set decimal=point or decimal=comma"
        )
    return usual if usual in doubtful else "point"

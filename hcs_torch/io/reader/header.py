"""Finding a table's header among titles, preambles and comments."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import takewhile
from statistics import median_high
from typing import NamedTuple

from hcs_torch.errors import InputError, some
from hcs_torch.io.reader.dialect import COMMENT, HEADER_SEARCH, NEARLY_AS_WIDE
from hcs_torch.io.reader.sheets import Sheet
from hcs_torch.io.reader.text import GUARDED, Rows
from hcs_torch.tables.columns import plain
from hcs_torch.tables.values import numbered_repeats
from hcs_torch.tables.vocabulary import looks_like_number


class Header(NamedTuple):
    """A table's header."""

    body: int  # the place in the sheet's head of the first row below it
    written: list[str]  # a cell for every column, which may be empty
    names: list[str]  # distinct, and none empty


def find_header(sheet: Sheet, known: Collection[str], skip: int = 0, number_repeats: bool = False) -> Header:
    """The header of ``sheet``, below ``skip`` rows. ``known`` are plain names that help to tell it from a title."""
    at = _header_row(sheet.head[skip:], set(known))
    if at is None:
        raise InputError(f"{sheet} holds no table; it needs a header row with column names")
    body = skip + at + 1
    written = _full_header(sheet.head[body - 1], sheet.head[body:])
    return Header(body=body, written=written, names=column_names(written, sheet, number_repeats))


def given_header(sheet: Sheet, names: Sequence[str], skip: int) -> Header:
    """``names`` as the header of the rows below the first ``skip``. Empty columns to their left need no name."""
    body = [row for row in sheet.head[skip:] if any(row) and not COMMENT.match(row[0])]
    margin = min(map(_margin, body), default=0) - _margin(names)
    written = _full_header([""] * margin + list(names), body)
    return Header(body=skip, written=written, names=column_names(written, sheet))


def _margin(row: Sequence[str]) -> int:
    return next((at for at, cell in enumerate(row) if cell), 0)


def key_values(rows: Rows) -> dict[str, str]:
    """The lines of ``rows`` that say "key: value", in one cell or two, by plain key."""
    pairs = {}
    for row in rows:
        cells = [cell for cell in row if cell]
        cells = cells[0].split(":", 1) if len(cells) == 1 else cells
        if len(cells) == 2:
            pairs[plain(cells[0])] = cells[1].strip()
    return pairs


def _header_row(rows: Rows, known: set[str]) -> int | None:
    """The first row that is as wide as the table and, if any has them, has the most ``known`` names."""
    filled = [len(row) - row.count("") for row in rows]
    width = _usual_width(filled)
    if not width:
        return None
    fewest = max(min(2, width), NEARLY_AS_WIDE * width)
    wide = [at for at, count in enumerate(filled[:HEADER_SEARCH]) if count >= fewest]
    names_known = {at: _count_known(rows[at], known) for at in wide}
    wide = [at for at in wide if not COMMENT.match(rows[at][0]) or names_known[at] > 1] or wide
    if not wide:
        return None
    if any(names_known[at] for at in wide):
        return max(wide, key=lambda at: (names_known[at], filled[at]))
    return _fullest_above_numbers(rows, {at: filled[at] for at in wide}, width)


def _usual_width(filled: list[int]) -> int:
    """Of rows with so many ``filled`` cells. Lone cells are titles, unless no row has more."""
    widths = [count for count in filled if count > 1]
    return median_high(widths) if widths else max(filled, default=0)


def _count_known(row: list[str], known: set[str]) -> int:
    words = (cell for cell in row[:HEADER_SEARCH] if cell[:1].isalpha())
    return len(known.intersection(map(plain, words)))


def _fullest_above_numbers(rows: Rows, filled: dict[int, int], width: int) -> int:
    """A header may be one cell short, but so may a title. ``filled`` counts the cells of each row that may be it."""
    full = [at for at in filled if filled[at] >= width - 1] or [*filled]
    wordy = takewhile(lambda at: not any(map(looks_like_number, rows[at])), full)
    return max(wordy, key=lambda at: min(filled[at], width), default=full[0])


def _full_header(header: list[str], body: Rows) -> list[str]:
    """Give R's row names, for which it writes no name, and separators at the ends of rows a place in the header."""
    rows = [row for row in body if len(row) - row.count("") > 1]
    if rows and all(len(row) == len(header) + 1 for row in rows) and sum(bool(row[-1]) for row in rows) > len(rows) / 2:
        return ["", *header]
    width = median_high(map(len, rows)) if rows else 0
    if any(any(row[len(header) :]) for row in rows):
        return header
    return header + [""] * (width - len(header))


def column_names(written: list[str], sheet: Sheet, number_repeats: bool = False) -> list[str]:
    """A name for each of the header's cells."""
    guard = re.compile(GUARDED)
    names = [guard.sub(r"\1", cell.strip()) or f"column {place}" for place, cell in enumerate(written, 1)]
    names = numbered_repeats(names) if number_repeats else names
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"{sheet} has two columns named {some(map(repr, repeated))}; rename or remove one")
    return names

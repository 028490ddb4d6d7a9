"""Tables of genes and of edges, which come with a header or without, and go by their files' names."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from statistics import median_high

import pandas as pd

from hcs_torch.io.files import stem
from hcs_torch.io.reader.header import HEADER_SEARCH
from hcs_torch.io.reader.sheets import Sheet, read_sheets
from hcs_torch.io.reader.table import read_table
from hcs_torch.io.reader.text import Rows
from hcs_torch.ledger import Ledger
from hcs_torch.tables.values import MISSING

_NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+|inf(inity)?)(e[-+]?\d+)?%?", re.IGNORECASE)


def short_names(paths: Sequence[Path]) -> list[str]:
    """A short name for each file or folder: its own, or with its folder's where two are the same."""
    own = [path.resolve().name if path.is_dir() else stem(path) for path in paths]
    longer = [f"{path.resolve().parent.name}/{name}" for path, name in zip(paths, own, strict=True)]
    return next((names for names in (own, longer) if len(set(names)) == len(names)), [*map(str, paths)])


def named_sheets(paths: Sequence[Path]) -> Iterator[tuple[str, Sheet]]:
    """Every sheet of ``paths``, with a short name."""
    for path, name in zip(paths, short_names(paths), strict=True):
        yield from ((f"{name} {sheet.name}".strip(), sheet) for sheet in read_sheets(path))


def body_of(sheet: Sheet) -> tuple[int, Rows]:
    """The first rows that are as wide as most, and where they start."""
    filled = {at: sum(map(bool, row)) for at, row in enumerate(sheet.head) if any(row) and not row[0].startswith("#")}
    width = median_high(filled.values() or [0])
    places = [at for at, count in filled.items() if count == width]
    return next((at for at, count in filled.items() if count >= min(width, 2)), 0), [sheet.head[at] for at in places]


def numeric_columns(rows: Rows) -> list[bool]:
    """Which of the filled columns of ``rows`` hold mostly numbers."""
    columns = zip(*([cell for cell in row if cell] for row in rows), strict=True)
    counts = [Counter(bool(_NUMBER.fullmatch(cell)) for cell in column if cell not in MISSING) for column in columns]
    return [count[True] > count[False] for count in counts]


def is_headed(sheet: Sheet, rows: Rows, names_columns: Callable[[list[str]], bool]) -> bool:
    """Whether a row has the usual column names, or the first has a word above a column of numbers."""
    if sheet.frame is not None or any(map(names_columns, sheet.head[:HEADER_SEARCH])):
        return True
    start = [cell for cell in sheet.head[body_of(sheet)[0]] if cell][::-1]  # from the right, as R names no row names
    if not set(start).isdisjoint(cell for row in rows[1:] for cell in row):
        return False  # column names do not come back as values
    words = [cell.lstrip("#%")[:1].isalpha() and not _NUMBER.fullmatch(cell) and cell not in MISSING for cell in start]
    return any(word and number for word, number in zip(words, numeric_columns(rows[1:])[::-1], strict=False))


def with_header(
    sheet: Sheet, start: int, header: list[str], numbers: Collection[str], decimal: str, ledger: Ledger
) -> pd.DataFrame:
    """The table that starts at row ``start``, under the ``header`` that it lacks."""
    indent = next(at for at, cell in enumerate(sheet.head[start]) if cell)
    sheet.head.insert(start, [""] * indent + header)
    frame = read_table(sheet, ledger, is_text=lambda name: name not in numbers, known=header, decimal=decimal).frame
    return frame.set_axis(frame.index - 1)

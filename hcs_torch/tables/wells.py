"""Well names, as instruments and people write them."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

SHAPES = {96: (8, 12), 384: (16, 24), 1536: (32, 48)}
MOST_ROWS, MOST_COLUMNS = 48, 72  # a plate of 3,456 wells

_WELL = re.compile(r"([a-z]{1,2})[\s_:.-]*(\d{1,3})|r(\d{1,2})[\s_-]*c(\d{1,2})", re.IGNORECASE)


def row_numbers(labels: Iterable[str]) -> dict[str, int]:
    """Row labels as numbers from 1, and 0 for what is no row.

    A plate of 1,536 wells counts its rows A-Z then AA-AF, or else in fours: Aa-Ad, Ba-Bd, up to Hd.

    >>> row_numbers(["b", "AA", "3"]), row_numbers(["Aa", "Bc"])
    ({'b': 2, 'AA': 27, '3': 3}, {'Aa': 1, 'Bc': 7})
    """
    labels = [label for label in dict.fromkeys(labels) if label]
    in_fours = all(re.fullmatch("[a-h][a-d]", label, re.I) for label in labels) and any(
        label.istitle() or label[0] not in "Aa" for label in labels
    )

    def number(label: str) -> int:
        if re.fullmatch("[0-9]{1,3}", label):
            return int(label)
        if not re.fullmatch("[A-Za-z]{1,2}", label):
            return 0
        *high, low = (ord(letter) - 64 for letter in label.upper())
        return low + sum((part - 1) * 4 if in_fours else part * 26 for part in high)

    return {label: row if (row := number(label)) <= MOST_ROWS else 0 for label in labels}


def is_well_name(text: str) -> bool:
    """Whether ``text`` is written as a well is."""
    return bool(_WELL.fullmatch(text))


def split_wells(names: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The row and column labels of wells written A1, a01, A-1 or r01c01; empty where a name is no well."""
    matches = {name: _WELL.fullmatch(name) for name in names.unique()}
    rows = {name: (match[1] or match[3]) if match else "" for name, match in matches.items()}
    columns = {name: (match[2] or match[4]) if match else "" for name, match in matches.items()}
    return names.map(rows), names.map(columns)


def positions(rows: pd.Series, columns: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Row and column labels as numbers from 1; both are 0 where either is not on a plate."""
    numbers = {label: int(label) if re.fullmatch("[0-9]{1,3}", label) else 0 for label in columns.unique()}
    row = rows.map({"": 0, **row_numbers(rows.unique())}).to_numpy(np.int64)
    column = columns.map(numbers).to_numpy(np.int64)
    valid = (row > 0) & (column > 0) & (column <= MOST_COLUMNS)
    return row * valid, column * valid


def row_name(row: int) -> str:
    """The letters of a row: A to Z, then AA."""
    return ("A" if row > 26 else "") + chr(65 + (row - 1) % 26)


def well_names(row: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Names such as A01 and AF48.

    >>> well_names(np.array([1, 32]), np.array([1, 48])).tolist()
    ['A01', 'AF48']
    """
    letters = np.array([row_name(number) for number in range(MOST_ROWS + 1)], dtype=object)
    return letters[row] + np.array([f"{number:02}" for number in range(MOST_COLUMNS + 1)], dtype=object)[column]

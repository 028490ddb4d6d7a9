"""Values as numbers and as text: missing-value markers, decimal marks, and identifiers that only look like numbers."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hcs_torch.errors import InputError, some

Decimal = Literal["point", "comma"]

STRIDE_PROBES = 8  # pairs of columns, spread over a table, whose direction in memory is looked at
FEWEST_NUMBERS = 0.1  # of its filled cells; a column with fewer is a remark that happens to hold a number
_ACCOUNTING_NEGATIVE = r"\(\d[\d.,eE+-]*\)|\d[\d.,eE+-]*-"
_MARKERS = "na n/a n.a. nan -nan null none nd n.d. - -- . ? #n/a #div/0! #value! #num! #ref! #name? #null! #nv <na>"
MISSING = sorted({"", "NaN", *_MARKERS.split(), *_MARKERS.upper().split(), *_MARKERS.title().split()})
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_FLOATS = (float, np.floating)
_USUAL = r"^-?\d+(\.\d+)?([eE][-+]?\d+)?$"
_MARKS = {"point": (r"\.", ","), "comma": (",", r"\.")}  # the decimal mark, and the one that groups thousands


def _grouped(decimal: str) -> str:
    mark, thousands = _MARKS[decimal]
    return rf"^[-+]?[1-9]\d{{0,2}}([{thousands}'’ \x{{a0}}\x{{202f}}]\d{{3}})+({mark}\d*)?%?$"


def decimal_evidence(cells: Any) -> tuple[dict[str, int], dict[str, str]]:
    """How many ``cells`` prove each decimal mark, and for each mark a cell such as 1,234 that reads both ways."""
    array = pc.utf8_trim_whitespace(pa.array(cells, pa.string()))
    proofs, doubtful = {}, {}
    for decimal, (mark, _) in _MARKS.items():
        either = rf"^[-+]?[1-9]\d{{0,2}}{mark}\d{{3}}$"
        fits = array.filter(
            pc.match_substring_regex(array, rf"^[-+−]?\d*{mark}\d+([eE][-+]?\d+)?%?$|{_grouped(decimal)}")
        )
        unsure = pc.match_substring_regex(fits, r"^[-+]?[1-9]\d{0,2}([.,]\d{3}|[^.,]*)$")
        proofs[decimal] = len(fits) - unsure.true_count
        examples = fits.filter(unsure).filter(pc.match_substring_regex(fits.filter(unsure), either))
        if len(examples):
            doubtful[decimal] = examples[0].as_py()
    return proofs, doubtful


def has_marked_number(text: bytes, separator: str) -> bool:
    """Whether a cell of ``text`` seems to be a number with a point or a comma.

    >>> has_marked_number(b"ENSG01.2,7,8", ","), has_marked_number(b"a;-7,8", ";")
    (False, True)
    """
    if b"." not in text and (b'"' if separator == "," else b",") not in text:
        return False
    number = r"[-+−]?[\d'’ \x{a0}\x{202f}]*([%s]\d+)+([eE][-+]?\d+)? ?%%?"
    cell, edge = f'{number % ".,".replace(separator, "")}|"{number % ".,"}"', f"[\n{separator}]"
    return pc.match_substring_regex(pa.scalar(text, pa.string()), f"(^|{edge}) *({cell}) *({edge}|$)").as_py()


def parse_numbers(cells: Any, decimal: Decimal = "point") -> tuple[np.ndarray, np.ndarray]:
    """Strings as float64, NaN where missing, and which of them were neither a number nor a missing-value marker.

    >>> parse_numbers(["1.234,5", " n/a", "OVER"], "comma")
    (array([1234.5,    nan,    nan]), array([False, False,  True]))
    """
    text = pa.array(cells, pa.string()).fill_null("")
    usual = pc.match_substring_regex(text, _USUAL.replace(r"\.", _MARKS[decimal][0]))
    digits = pc.if_else(usual, text, None)
    values = (pc.replace_substring(digits, ",", ".") if decimal == "comma" else digits).cast(pa.float64())
    values, stray = values.to_numpy(zero_copy_only=False, writable=True), np.zeros(len(text), bool)
    if usual.true_count < len(text):
        others = ~usual.to_numpy(zero_copy_only=False)
        distinct = text.filter(others).dictionary_encode()
        codes = distinct.indices.to_numpy()
        values[others], stray[others] = (found[codes] for found in _parse_any(distinct.dictionary, decimal))
    return values, stray


def _parse_any(text: pa.Array, decimal: Decimal) -> tuple[np.ndarray, np.ndarray]:
    text = pc.replace_substring(pc.utf8_trim_whitespace(text), "−", "-")
    grouped = pc.match_substring_regex(text, _grouped(decimal))
    if grouped.true_count:
        text = pc.if_else(grouped, pc.replace_substring_regex(text, rf"[^-+%\d{_MARKS[decimal][0]}]", ""), text)
    missing = pc.is_in(text, pa.array(MISSING))
    if decimal == "comma":
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    percent = pc.ends_with(text, "%").to_numpy(zero_copy_only=False)
    text = pc.utf8_rtrim(text, "% ")
    number = pc.match_substring_regex(text, _NUMBER)
    values = pc.if_else(number, text, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(percent, values / 100, values), ~pc.or_(number, missing).to_numpy(zero_copy_only=False)


def as_numbers(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """A column of any type as float64, and which of its cells hold stray text."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan), np.zeros(len(column), bool)
    return parse_numbers(as_text(column).tolist())


def is_garbled(strays: pd.Series) -> np.ndarray:
    """Which cells of stray text hold a digit, and so may be mistyped numbers rather than words such as OVER."""
    return strays.astype(str).str.contains(r"\d").to_numpy(bool)


def mostly_words(strays: pd.Series, numbers: int) -> bool:
    """Whether a column with these cells of stray text, and so many ``numbers``, holds remarks and no measurements.

    >>> mostly_words(pd.Series(["OVER"]), 5), mostly_words(pd.Series(["lot 7", "lot 8"]), 2)
    (False, True)
    >>> mostly_words(pd.Series(["(1.5)", "2.5-"]), 1)  # negatives as accountants write them, which are refused
    False
    """
    strays = strays[~strays.astype(str).str.fullmatch(_ACCOUNTING_NEGATIVE)] if numbers else strays
    few = numbers <= is_garbled(strays).sum() or numbers < FEWEST_NUMBERS * (numbers + len(strays))
    return bool(len(strays) and few)


def cell_text(cell: object) -> str:
    """One cell as text. A whole number has no decimals, however a spreadsheet or pandas stored it.

    >>> cell_text(7.0), cell_text(" 007 "), cell_text(float("nan"))
    ('7', '007', '')
    """
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, _FLOATS):
        return str(int(cell)) if cell.is_integer() else str(cell) if cell == cell else ""
    return "" if pd.isna(cell) is True else str(cell)


def plain_number(text: str) -> str:
    """A whole number without the decimals or exponent that a spreadsheet gave it; other text as it is.

    >>> [plain_number(text) for text in ("2.0", "1.20E+01", "03", "0.5", "A")]
    ['2', '12', '3', '0.5', 'A']
    """
    if re.fullmatch(r"-?\d{1,15}([.,]\d*)?([eE][-+]?0?\d)?", text):
        number = float(text.replace(",", "."))
        return str(int(number)) if number.is_integer() else text
    return text


def span(values: pd.Series | np.ndarray, form: str) -> str:
    """The range of ``values`` in words, NaN aside.

    >>> span(np.array([0.75, np.nan, 0.5]), ".0%"), span(pd.Series([2.1, 2.2]), ".0f")
    ('50% to 75%', '2')
    """
    ends = pd.Series(values).agg(["min", "max"])
    return " to ".join(dict.fromkeys(format(end, form) for end in ends))


def natural_key(name: str) -> str:
    """A key that sorts the numbers in names by their size.

    >>> sorted(["P10", "P2"], key=natural_key)
    ['P2', 'P10']
    """
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def as_text(column: pd.Series) -> pd.Series:
    """A column of any type as stripped strings, empty where missing."""
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:  # lists
        codes, distinct = pd.factorize(column.map(repr))
    spell: Any = str.strip if distinct.inferred_type == "string" else cell_text
    texts = np.array([*map(spell, distinct.tolist()), ""], dtype=object)
    return pd.Series(texts[codes], index=column.index, name=column.name, dtype=object)


def map_distinct(column: pd.Series, function: Callable[[str], Any]) -> pd.Series:
    """``column.map(function)``, with one call for each distinct value."""
    return column.map({value: function(value) for value in column.unique()})


def numbered_repeats(names: list[str]) -> list[str]:
    """``names``, with a number after each that is there more than once.

    >>> numbered_repeats(["T0", "T18", "T18"])
    ['T0', 'T18 (1)', 'T18 (2)']
    """
    counts, seen = Counter(names), Counter[str]()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(f"{name} ({seen[name]})" if counts[name] > 1 else name)
    return numbered


def with_forward_strides(table: pd.DataFrame) -> pd.DataFrame:
    """``table``, or a copy if it is a view that runs backwards, such as ``frame[::-1]``: torch takes no such array."""
    numeric = [isinstance(kind, np.dtype) and kind.kind in "fiub" for kind in table.dtypes]
    corner = table.iloc[:2]
    # Rows are reversed in every column, and columns in every pair that shares an array, so a few pairs tell.
    for at in np.flatnonzero(numeric)[:: max(sum(numeric) // STRIDE_PROBES, 1)]:
        if min(*corner.iloc[:, at].to_numpy().strides, *corner.iloc[:, at : at + 2].to_numpy().strides) < 0:
            return table.copy()
    return table


def with_text_header(table: Any, key: str, number_repeats: bool = False) -> pd.DataFrame:
    """A caller's DataFrame as readers give theirs: column names are distinct strings, and a named index is a column.

    A name that is there twice is an error, unless ``number_repeats``.
    """
    if not isinstance(table, pd.DataFrame) or table.empty:
        raise InputError(f"{key} must be a path or a pandas DataFrame with at least one row")
    if levels := [name for name in table.index.names if name is not None and name not in table]:
        table = table.reset_index(levels)
    names = [str(name).strip() for name in table.columns]
    table = with_forward_strides(table).set_axis(numbered_repeats(names) if number_repeats else names, axis=1)
    if not table.columns.is_unique:
        raise InputError(f"{key} has two columns named {some(table.columns[table.columns.duplicated()])}; rename one")
    return table

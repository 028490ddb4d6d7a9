"""Gene symbols that a spreadsheet turned into dates: they are reported, and two genes never become one.

SEPT7 comes back as 7-Sep, Sep-07, 07. Sep, 2021-09-07 00:00:00, 9/7/2021 or the serial number 44446, and is still one
gene. But 1-Mar is both MARC1 and MARCH1, and 2-Mar both MARC2 and MARCH2. Mar-21, which has a year and no day, may be
any of the family.
"""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import date, timedelta
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from hcs_torch.errors import some
from hcs_torch.ledger import Ledger

SHARED = {(3, 1), (3, 2)}  # (month, day) that two genes give
LAST_DAY = 15  # SEP15 has the highest number of the symbols that become dates

# Months that gene symbols resemble, as spreadsheets in European languages write them.
_MONTHS = {
    2: r"f[eé][bv]r?|februar\w{0,2}|février|lut|helmi|февр?",
    3: r"m[aä]r[sz]?|march|marzo|mrz|mrt|maart|maalis|márc|bře|март?",
    4: r"a[pbv]r(?:il)?|ápr|kwi|huhti|апр",
    9: r"sept?|september|set|szept|wrz|syys|zář|eyl|сент?",
    10: r"o[ckut]t|o[ck]tober|paź|loka|říj|eki|окт",
    11: r"nov|november|marras|ноя|нояб",
    12: r"de[czs]|de[cz]ember|déc|dic|gru|joulu|дек",
}
_MONTH = rf"(?P<month>{'|'.join(_MONTHS.values())})\.?"
_TIME = r"(?:[ T]\d\d?:\d\d[\d:.]*(?: [AP]M)?)?"
_NAMED = (
    re.compile(rf"(?P<day>\d\d?)[-./ ]{{1,2}}{_MONTH}(?:[-./ ]{{1,2}}\d{{2,4}})?{_TIME}", re.IGNORECASE),
    # The worm's sep-1 and set-25 are genes.
    re.compile(rf"(?!set-[1-9]){_MONTH}[-./ ](?P<day>\d\d)(?:,? \d{{4}})?{_TIME}", re.IGNORECASE),
    re.compile(r"(?P<month>Mar|Sep|Oct|Dec)[- ](?P<day>\d)"),
)
_YEAR_FIRST = re.compile(rf"(?:19|20)\d\d[-./](\d\d?)[-./](\d\d?){_TIME}")
_YEAR_LAST = re.compile(rf"(\d\d?)([-./])(\d\d?)\2(?:19|20)?\d\d{_TIME}")
_EASTERN = re.compile(r"(\d\d?)[月월] ?(\d\d?)[日일]")
_SERIAL = re.compile(r"(3[5-9]|4\d)\d{3}(\.0+)?")  # days since 1900, from 1995 to 2036
_NUMERAL = r"\d+(?:\.0+)?|\d\d?[-./]\d\d?[-./]\d\d"  # dates, or Entrez numbers and places in a library
_SUSPECT = r"^\d|[-./ ]\d\d?(?:,? \d{4})?(?: [\d:]+)?$"  # a quick first look


def keep_apart(genes: Iterable[Any], source: str, ledger: Ledger, by: Iterable[Any] | None = None) -> pd.Index:
    """Report the dates among ``genes``, and rename those that could merge two genes.

    Where a gene has one row, a date that repeats is numbered. Where it has several, ``by`` names each row's guide or
    reagent, and each of those under a date that two genes give becomes a gene of its own.

    >>> keep_apart(["1-Mar", "TP53", "1-Mar", "7-Sep"], "input", Ledger()).tolist()
    ['1-Mar (1)', 'TP53', '1-Mar (2)', '7-Sep']
    >>> keep_apart(["1-Mar", "1-Mar", "7-Sep", "7-Sep"], "input", Ledger(), by=["a", "b", "c", "d"]).tolist()
    ['1-Mar (a)', '1-Mar (b)', '7-Sep', '7-Sep']
    """
    names = _index(genes)
    dates = _report(names, source, ledger)
    if not dates:
        return names
    if by is None:
        apart = names.isin(list(dates)) & names.duplicated(keep=False)
    else:
        apart = names.isin([name for name, shared in dates.items() if shared])
    if not apart.any():
        return names
    seen: Counter[str] = Counter()
    renamed, labels = names.to_numpy(object, copy=True), None if by is None else _index(by)
    for at in np.flatnonzero(apart):
        seen[names[at]] += 1
        renamed[at] = f"{names[at]} ({seen[names[at]] if labels is None else labels[at]})"
    ledger.note(f"In {source}, the rows of {some(sorted(seen))} may be different genes, and were kept apart.")
    return pd.Index(renamed, dtype=names.dtype, name=names.name)


def two_genes(genes: Iterable[Any], source: str, ledger: Ledger) -> np.ndarray:
    """Report the dates among ``genes``, and mark those that two genes give: a set or a network must do without them.

    >>> two_genes(["2021-03-01 00:00:00", "TP53", "Sep-02"], "gene_sets", Ledger()).tolist()
    [True, False, False]
    """
    names = _index(genes)
    return names.isin(unclear_dates(names, source, ledger))


def unclear_dates(genes: Iterable[Any], source: str, ledger: Ledger) -> list[str]:
    """The names that :func:`two_genes` marks, each once, with the same reports."""
    shared = [name for name, both in _report(_index(genes), source, ledger).items() if both]
    ledger.leave_out("gene", "a date that may be either of two genes", (f"{name} in {source}" for name in shared))
    return shared


def _index(names: Any) -> pd.Index:
    return pd.Index(names if isinstance(names, pd.Index | pd.Series | np.ndarray) else list(names))


def _report(names: pd.Index, source: str, ledger: Ledger) -> dict[str, bool]:
    """The dates among ``names``, and whether two genes give each."""
    unique = names.unique().dropna()
    text = pd.Series(unique.astype(str), dtype="string[pyarrow]")
    suspects = text[text.str.contains(_SUSPECT)]
    numerals = suspects.str.fullmatch(f"(?:{_NUMERAL})").to_numpy(bool)
    if 2 * numerals.sum() >= len(text):
        suspects, numerals = suspects[~numerals], numerals[~numerals]
    days = [*map(_days, suspects)]
    dated = np.array([*map(bool, days)], bool)
    if 2 * dated[numerals].sum() <= numerals.sum():  # identifiers, of which some would pass for dates by chance
        dated &= ~numerals
    found = sorted(compress(zip(suspects, unique[suspects.index], days, strict=True), dated), key=lambda each: each[0])
    dates = {name: any(day in SHARED or day[1] > LAST_DAY for day in meanings) for _, name, meanings in found}
    if dates:
        ledger.note(
            f"A spreadsheet seems to have turned gene names of {source} into dates: {some(dates)}. "
            "Restore them, so that they match the same genes in other files."
        )
    return dates


def _days(name: str) -> set[tuple[int, int]]:
    """Each (month, day) that ``name`` may mean."""
    if named := next(filter(None, (pattern.fullmatch(name) for pattern in _NAMED)), None):
        months = (month for month, stems in _MONTHS.items() if re.fullmatch(stems, named["month"], re.IGNORECASE))
        return {(month, int(named["day"])) for month in months}
    if found := _YEAR_FIRST.fullmatch(name) or _EASTERN.fullmatch(name):
        return {(int(found[1]), int(found[2]))}
    if found := _YEAR_LAST.fullmatch(name):
        either = {(int(found[1]), int(found[3])), (int(found[3]), int(found[1]))}
    elif _SERIAL.fullmatch(name):
        day = date(1899, 12, 30) + timedelta(float(name))
        either = {(day.month, day.day)}
    else:
        return set()
    return {(month, day) for month, day in either if month in _MONTHS and 0 < day <= LAST_DAY}

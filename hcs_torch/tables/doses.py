"""Doses: the columns that hold them, and their amounts and units."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.tables.columns import OFF, candidates, plain
from hcs_torch.tables.values import MISSING, as_text, decimal_evidence, parse_numbers
from hcs_torch.tables.vocabulary import BEFORE_DOSE_UNIT, DOSE_HEADERS, DOSE_UNIT_HEADER

MOLAR, MASS = "µM", "µg/mL"  # the units to which a mixture of units is brought
DIGITS = 12  # kept after a change of unit, so that 300 nM equals 0.3 µM

_EXPONENTS = {"": 0, "m": -3, "µ": -6, "n": -9, "p": -12, "f": -15}
_PREFIXES = {"milli": "m", "micro": "µ", "nano": "n", "pico": "p", "mc": "µ", "u": "µ", "μ": "µ"}
_PREFIX = r"(milli|micro|nano|pico|mc|[muμnpf]|)"
_MOLAR_UNIT = re.compile(rf"{_PREFIX}(?:m|molar|mol(?:es?)?(?:(?:/|per)?(?:l|liter|litre))?)")
_MASS_UNIT = re.compile(rf"{_PREFIX}g(?:/|per)?{_PREFIX}l")
_AMOUNT_AND_UNIT = re.compile(r"([-+−]?[\d.,]*\d(?:[eE][-+]?\d+)?)[\s_]*((?:[^\W\d]|%)\D*)?")


class Doses(NamedTuple):
    """A value for each row of a column."""

    amounts: np.ndarray  # float64; NaN where the cell is blank or stray
    units: np.ndarray  # such as "nM" or "µg/mL"; "" where none is given
    stray: np.ndarray  # where the cell holds something else, such as "high" or "DMSO"


def is_dose(name: str) -> bool:
    """Whether a column gives a treatment's dose.

    >>> [is_dose(name) for name in ("Metadata_mg_per_ml", "dose_step", "Conc. [µM]", "Metadata_umol", "Area [µm]")]
    [True, True, True, True, False]
    """
    return any(header.fullmatch(plain(name)) for header in DOSE_HEADERS.values())


def is_dose_step(name: str) -> bool:
    """Whether a column numbers the doses of a series, and so gives their order but not their size."""
    return bool(DOSE_HEADERS["step"].fullmatch(plain(name)))


def dose_columns(header: Iterable[str], named: str | None = None) -> list[str]:
    """The columns that may hold the dose, best first: the ``named`` one, or else amounts before steps."""
    header = list(header)
    if named is not None:
        return [] if named == OFF else candidates(header, (), named)
    found = (name for usual in DOSE_HEADERS.values() for name in header if usual.fullmatch(plain(name)))
    return list(dict.fromkeys(found))


def unit_column(header: Iterable[str]) -> str | None:
    """The column that holds the doses' units, such as pert_dose_unit or else plain unit, if there is one."""
    header = list(header)
    found = [name for name in header if DOSE_UNIT_HEADER.fullmatch(plain(name))]
    return next(iter(found or candidates(header, ("unit", "units"))), None)


def parse_doses(column: pd.Series, units: pd.Series | None = None, *, strict: bool = False) -> Doses:
    """The doses in ``column``. A bare number takes its row's unit from ``units``, or else the one in the header.

    Several molar units are all brought to µM, and several of mass per volume to µg/mL. Where the amounts are fitted or
    reported, be ``strict``: a column that reads both with decimal points and with commas is then refused.

    >>> doses = parse_doses(pd.Series(["10 µM", "300nM", "0", "high"]))
    >>> doses.amounts.tolist(), doses.units[0], doses.stray.tolist()
    ([10.0, 0.3, 0.0, nan], 'µM', [False, False, False, True])
    """
    texts = as_text(column).to_numpy()
    beside = np.full(len(texts), "", object) if units is None else as_text(units).to_numpy()
    codes, distinct = pd.factorize(texts + "\t" + beside)
    cells, spare_units = zip(*(pair.rsplit("\t", 1) for pair in distinct), strict=True) if len(texts) else ((), ())
    matches = [_AMOUNT_AND_UNIT.fullmatch(cell) for cell in cells]
    numbers = [match[1] if match else cell for match, cell in zip(matches, cells, strict=True)]
    proofs, doubtful = decimal_evidence(numbers)
    if strict and doubtful and not any(proofs.values()):
        _require_clear_mark(numbers, doubtful, str(column.name))
    amounts, stray = parse_numbers(numbers, "comma" if proofs["comma"] > proofs["point"] else "point")

    usual = _standard_unit(BEFORE_DOSE_UNIT.sub("", plain(str(column.name))))
    written = [(match and match[2]) or spare for match, spare in zip(matches, spare_units, strict=True)]
    spelled = np.array([usual if unit in MISSING else _standard_unit(unit) or unit for unit in written], object)
    amounts, spelled = _in_common_units(amounts, spelled, str(column.name))
    return Doses(amounts[codes], spelled[codes], stray[codes])


def _require_clear_mark(numbers: list[str], doubtful: dict[str, str], name: str) -> None:
    """Doses are kept as text, so the decimal mark of their file is not known. Points are the usual one.

    Nobody pads some decimals with zeros and not others: beside a plain 300, the mark in 1,000 sets off thousands.
    """
    has_plain = any(re.fullmatch(r"[1-9]\d*([eE].*)?", number) for number in numbers)
    for mark, example in doubtful.items():
        sign = "," if mark == "comma" else "."
        thousands = has_plain and any(sign in number and number.endswith("0") for number in numbers)
        if thousands != (mark == "comma"):
            decimals = f"{float(example.replace(',', '.')):g}"
            raise InputError(
                f"column {name!r} has the dose {example!r}, whose {mark} may set off decimals or thousands; "
                f"write such doses as {decimals} or as {example.replace(sign, '')}"
            )


def _standard_unit(unit: str) -> str:
    """The usual spelling of a unit of concentration; empty for any other text."""
    word = re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", unit).casefold())
    if molar := _MOLAR_UNIT.fullmatch(word):
        return f"{_PREFIXES.get(molar[1], molar[1])}M"
    if mass := _MASS_UNIT.fullmatch(word):
        return f"{_PREFIXES.get(mass[1], mass[1])}g/{_PREFIXES.get(mass[2], mass[2])}L"
    return ""


def _in_common_units(amounts: np.ndarray, units: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    dosed = np.isfinite(amounts) & (amounts != 0)  # nothing is nothing in any unit
    used = set(units[dosed])
    if "" in used and len(used) > 2:
        bare = some(f"{amount:g}" for amount in amounts[dosed & (units == "")])
        raise InputError(f"column {name!r} has doses in {some(sorted(used - {''}))}, and {bare} in no unit; add it")
    for common in (MOLAR, MASS):
        exponents = {unit: _exponent(unit) for unit in used if _standard_unit(unit).endswith(common[-1])}
        for unit, exponent in exponents.items() if len(exponents) > 1 else ():
            rows = units == unit
            scaled = amounts[rows] * 10.0 ** (exponent - _exponent(common))
            amounts[rows], units[rows] = [float(f"{amount:.{DIGITS}g}") for amount in scaled], common
    if len(left := set(units[dosed]) - {""}) == 1:
        units[:] = left.pop()
    return amounts, units


def _exponent(unit: str) -> int:
    """The power of ten that turns a standard unit into mol/L or g/L."""
    amount, _, volume = unit.partition("/")
    return _EXPONENTS[amount[:-1]] - _EXPONENTS[volume[:-1]]

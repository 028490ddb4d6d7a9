"""Missing values: those that mean "none", the features that many cells lack, and the cells that lack any other."""

from collections.abc import Iterable

import numpy as np

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.phenotypes.method.cells import Cells

MISSING_LIMITS = (0.05, 0.01, 0.002, 0.0)  # shares of cells that a feature may lack, tried in turn ...
MOST_INCOMPLETE = 0.1  # ... until no more cells than this lack any
NEARLY_ALWAYS = 0.9  # a feature that more cells lack would hide what the others show


def settle_undefined(cells: Cells, features: list[str], keep_all: bool) -> list[str]:
    """Deal with features that have no value where a count is 0, such as the size of foci; return those that stay.

    Leaving those cells out would hide a treatment that abolishes the foci. Where they are few, the feature is 0 in
    them. Where they are many, it would only repeat the count, and goes unless told to ``keep_all``.
    """
    zeros = {name: np.flatnonzero(values == 0) for name, values in cells.numbers.items() if "count" in name.casefold()}
    undefined = {name: rows for name in features if len(rows := _undefined_rows(cells.numbers[name], zeros.values()))}
    dropped = [name for name, rows in undefined.items() if len(rows) > MISSING_LIMITS[0] * len(cells.well)]
    dropped = [] if keep_all or len(dropped) == len(features) else dropped
    cells.ledger.leave_out("feature", "undefined where a count is 0, as it often is", dropped)
    if filled := [name for name in undefined if name not in dropped]:
        cells.ledger.note(f"Where a count is 0, these features had no value and were taken to be 0: {some(filled)}.")
    for name in filled:
        cells.numbers[name] = cells.numbers[name].copy()  # it may be the caller's
        cells.numbers[name][undefined[name]] = 0
    return [name for name in features if name not in dropped]


def _undefined_rows(values: np.ndarray, zeros: Iterable[np.ndarray]) -> np.ndarray:
    """The first of ``zeros``, the rows in which a count is 0, that all lack ``values`` and are most that do."""
    lacking = (rows for rows in zeros if len(rows) and np.isnan(values[rows[0]]) and np.isnan(values[rows]).all())
    return next((rows for rows in lacking if len(rows) > np.isnan(values).sum() / 2), np.empty(0, np.intp))


def drop_incomplete(cells: Cells, features: list[str], keep_all: bool) -> tuple[list[str], np.ndarray]:
    """Drop the features that many cells lack, unless told to ``keep_all``, and then the cells that lack any other.

    Returns the features that are left, and how many cells of each well lacked a value.
    """
    usable = cells.reason == 0
    gaps = {name: np.flatnonzero(~np.isfinite(cells.numbers[name]) & usable).astype(np.int32) for name in features}
    measured = features if keep_all else _measured_on_every_plate(cells, gaps)
    kept = features if keep_all else _mostly_complete({name: gaps[name] for name in measured}, usable)
    cells.ledger.leave_out("feature", "missing for a whole plate", sorted(set(features) - set(measured)))
    cells.ledger.leave_out("feature", "missing in too many cells", sorted(set(measured) - set(kept)))
    informative = [gaps[name] for name in measured if len(gaps[name]) < NEARLY_ALWAYS * usable.sum()]
    lacking = cells.count(_union(informative, len(usable)))
    cells.leave_out(_union([gaps[name] for name in kept], len(usable)), "a value is missing")
    if not kept or not len(cells.rows()):
        raise InputError("no cell has a value for every feature; choose features that all cells have with features")
    return kept, lacking


def _union(gaps: list[np.ndarray], cells: int) -> np.ndarray:
    lacking = np.zeros(cells, bool)
    for rows in gaps:
        lacking[rows] = True
    return np.flatnonzero(lacking)


def _measured_on_every_plate(cells: Cells, gaps: dict[str, np.ndarray]) -> list[str]:
    """The features of ``gaps`` that no plate lacks altogether; failing any, those that some cell has."""
    sizes = np.bincount(cells.plate_of_well, cells.count(cells.rows()))

    def is_lost(rows: np.ndarray) -> bool:
        return bool((np.bincount(cells.plate_of_well, cells.count(rows)) >= sizes.clip(1)).any())

    everywhere = [name for name, rows in gaps.items() if not (len(rows) and is_lost(rows))]
    return everywhere or [name for name, rows in gaps.items() if len(rows) < sizes.sum()]


def _mostly_complete(gaps: dict[str, np.ndarray], usable: np.ndarray) -> list[str]:
    """The features under the loosest limit that leaves most cells complete, but never fewer than half of them."""
    count = usable.sum()
    kept = [name for name, rows in gaps.items() if len(rows) <= count / 2] or list(gaps)
    for limit in MISSING_LIMITS:
        fewer = [name for name, rows in gaps.items() if len(rows) <= limit * count]
        if 2 * len(fewer) < len(gaps):
            break
        kept = fewer
        if len(_union([gaps[name] for name in kept], len(usable))) <= MOST_INCOMPLETE * count:
            break
    return kept

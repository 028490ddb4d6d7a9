"""Plates, wells and cells that were given twice. They would pass for replicates that agree perfectly."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from hcs_torch.errors import some
from hcs_torch.ledger import Ledger
from hcs_torch.tables.identify import describe

COPIED = "a copy of another plate"
COPIED_WELL, COPIED_ROW = "a copy of another well", "a copy of another row of its well"
COMPARED_FEATURES = 8  # spread over all; no two real wells agree to the last bit in so many
MOSTLY = 0.5  # of a plate's wells
FEWEST_DISTINCT = 4  # sums of a well's features. With fewer it may be dead or empty, as other wells truly are
FEWEST_ROWS = 20  # different ones in a well; chance gives each an even count once in a million wells


def copied_wells(
    wells: pd.DataFrame, well: np.ndarray, features: Sequence[np.ndarray], ledger: Ledger
) -> dict[str, np.ndarray]:
    """Which ``wells`` repeat others and are to be left out, by reason. ``well`` (rows,) is each row's well, or -1."""
    bins = well.astype(np.intp) + 1
    sums = np.stack([np.bincount(bins, bits, len(wells) + 1)[1:] for bits in _compared(features)], 1)
    measured = wells[["plate", "well", "treatment"]].assign(fingerprint=_hashed(sums.T))
    plates = _copied_plates(measured, ledger)
    telling = (np.diff(np.sort(sums), axis=1) != 0).sum(1) + 1 >= FEWEST_DISTINCT
    return {COPIED: plates, COPIED_WELL: wells.index.isin(_copied_replicates(measured[telling & ~plates], ledger))}


def copied_rows(wells: pd.DataFrame, well: np.ndarray, features: Sequence[np.ndarray], ledger: Ledger) -> np.ndarray:
    """The repeats among the rows of wells that were given twice or more under one name."""
    keys = _hashed([well, *_compared(features)])
    ordered, copied = np.sort(keys), np.zeros(len(well), bool)
    if (ordered[1:] == ordered[:-1]).sum() < FEWEST_ROWS:
        return copied
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)
    by_well = pd.Series(counts).groupby(well[first]).agg(["size", np.gcd.reduce]).drop(-1, errors="ignore")
    repeated = by_well.index[(by_well["size"] >= FEWEST_ROWS) & (by_well["reduce"] > 1)]
    if len(repeated):
        names = some(describe(wells.iloc[repeated][["plate", "well"]]), 3)
        copied = np.isin(well, repeated)
        copied[first] = False
        detail = f"Every cell is there more than once in {names}. {copied.sum():,} repeats were left out."
        ledger.check("Repeated rows", "warn", detail)
    return copied


def _compared(features: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The bits of some of the ``features``, whose sums are exact and so do not depend on the order of the rows."""
    spread = features[:: -(-len(features) // COMPARED_FEATURES)]
    return [values.astype(np.float32, copy=False).view(np.int32) for values in spread]


def _hashed(columns: Iterable[np.ndarray]) -> np.ndarray:
    return pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(columns)), copy=False), index=False).to_numpy()


def _copied_plates(wells: pd.DataFrame, ledger: Ledger) -> np.ndarray:
    """Which ``wells`` lie on a plate that repeats another.

    A copy with other treatments, or of a part alone, is more likely a mix-up of names than a file given twice: it
    is not left out whole, and fails a check.
    """
    if wells["plate"].nunique() == 1:
        return np.zeros(len(wells), bool)
    measured = wells[~wells.duplicated(["plate", "fingerprint"], keep=False)]  # such as those without cells
    measured = measured.assign(size=measured.groupby("plate")["well"].transform("size"))
    measured = measured.sort_values("size", ascending=False, kind="stable")  # the fuller plate is the original
    first = measured.groupby(["well", "fingerprint"], sort=False)[["plate", "treatment"]].transform("first")
    measured = measured.assign(original=first["plate"], alike=first["treatment"] == measured["treatment"])
    pairs = measured[measured["plate"] != measured["original"]].groupby(["plate", "original"], as_index=False)
    copies = pairs.agg(shared=("well", "size"), size=("size", "first"), alike=("alike", "all"))
    copies = copies[copies["shared"] > (MOSTLY * copies["size"]).clip(lower=1)]
    if copies.empty:
        return np.zeros(len(wells), bool)
    whole = copies["shared"] > MOSTLY * copies["original"].map(measured["plate"].value_counts())
    copies = copies.assign(left_out=copies["alike"] & whole)
    _check(copies, ledger)
    return wells["plate"].isin(copies["plate"][copies["left_out"]]).to_numpy()


def _copied_replicates(wells: pd.DataFrame, ledger: Ledger) -> pd.Index:
    """The ``wells`` that repeat another of their treatment, unless values are so coarse that unrelated wells do too."""
    repeats = wells.duplicated(["fingerprint", "treatment"])
    if repeats.sum() <= (wells.duplicated("fingerprint") & ~repeats).sum():
        return wells.index[:0]
    names = describe(wells[repeats][["plate", "well"]])
    ledger.leave_out("well", COPIED_WELL, names)
    detail = f"No two real wells have the very same measurements, but a replicate's recur in {some(names, 3)}."
    ledger.check("Repeated wells", "warn", f"{detail} Each copy was left out.")
    return wells.index[repeats]


def _check(copies: pd.DataFrame, ledger: Ledger) -> None:
    ledger.leave_out("plate", COPIED, copies["plate"][copies["left_out"]])
    listed = some(copies["plate"] + " repeats " + copies["original"], 3)
    done = (
        "Each copy was left out."
        if copies["left_out"].all()
        else "A part of a plate, or a copy with other treatments, is a mix-up that may make false hits: remove it."
    )
    detail = f"No two real plates have the very same measurements, but {listed}. {done}"
    ledger.check("Repeated plates", "warn" if copies["left_out"].all() else "fail", detail)


def without_wells(wells: pd.DataFrame, well: np.ndarray, dropped: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """``wells`` without the ``dropped`` (wells,), and each row's ``well`` among them, or -1."""
    number = np.append(np.where(dropped, -1, (~dropped).cumsum() - 1), -1).astype(well.dtype)
    return wells[~dropped].reset_index(drop=True), number[well]

"""Plates that were given twice, under two names. They would pass for replicates that agree perfectly."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hcs_torch.errors import some
from hcs_torch.ledger import Ledger

COPIED = "a copy of another plate"
COMPARED_FEATURES = 8  # spread over all; no two real wells agree to the last bit in so many
MOSTLY = 0.5  # of a plate's wells


def copied_wells(wells: pd.DataFrame, well: np.ndarray, features: Sequence[np.ndarray], ledger: Ledger) -> np.ndarray:
    """Which ``wells`` lie on a plate that repeats another, and are to be left out.

    ``well`` (rows,) gives each row of the ``features`` its well, or -1. A copy with other treatments, or of a part
    alone, is more likely a mix-up of names than a file given twice: it stays, and fails a check.
    """
    if wells["plate"].nunique() == 1:
        return np.zeros(len(wells), bool)
    measured = wells[["plate", "well", "treatment"]].assign(fingerprint=_fingerprints(well, len(wells), features))
    measured = measured[~measured.duplicated(["plate", "fingerprint"], keep=False)]  # such as those without cells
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


def _fingerprints(well: np.ndarray, wells: int, features: Sequence[np.ndarray]) -> np.ndarray:
    """A number for each well that depends on its values, but not on their order."""
    compared, bins = features[:: -(-len(features) // COMPARED_FEATURES)], well.astype(np.intp) + 1
    sums = [np.bincount(bins, values.astype(np.float32).view(np.int32), wells + 1)[1:] for values in compared]
    return pd.util.hash_pandas_object(pd.DataFrame(np.stack(sums, 1)), index=False).to_numpy()


def _check(copies: pd.DataFrame, ledger: Ledger) -> None:
    ledger.leave_out("plate", COPIED, copies["plate"][copies["left_out"]])
    listed = some(copies["plate"] + " repeats " + copies["original"], 3)
    done = (
        "Each copy was left out."
        if copies["left_out"].all()
        else "A part of a plate, or a copy with other treatments, was kept and may make false hits: remove it."
    )
    detail = f"No two real plates have the very same measurements, but {listed}. {done}"
    ledger.check("Repeated plates", "warn" if copies["left_out"].all() else "fail", detail)


def without_wells(wells: pd.DataFrame, well: np.ndarray, dropped: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """``wells`` without the ``dropped`` (wells,), and each row's ``well`` among them, or -1."""
    number = np.append(np.where(dropped, -1, (~dropped).cumsum() - 1), -1).astype(well.dtype)
    return wells[~dropped].reset_index(drop=True), number[well]

"""Technical and biological replicates, and how well they agree."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from hcs_torch.cellular.treatments import CONTROL
from hcs_torch.experiments.phenotypes.method.cells import Cells

FEWEST_POINTS = 5  # for a correlation
MOST_COMPARED = 6  # biological replicates, in pairs
TECHNICAL = "technical"


class Replicates(NamedTuple):
    """Each cell's technical replicate (0 or 1), and each well's biological one (a place in ``names``)."""

    half: np.ndarray
    batch: np.ndarray
    names: list[str]

    def pairs(self) -> list[tuple[str, int, int]]:
        """The pairs of biological replicates that are compared, with their titles."""
        pairs = combinations(enumerate(self.names[:MOST_COMPARED]), 2)
        return [(f"biological: {first} and {second}", a, b) for (a, first), (b, second) in pairs]


def find_replicates(cells: Cells, seed: int) -> Replicates:
    """Alternate fields of a well are its technical replicates (random halves, if it has one field).

    Biological ones are those of a replicate column that is the same for a whole plate, or else copies of a plate.
    """
    wells, rows = cells.wells, cells.rows()
    well, fields = cells.well[rows].astype(np.int64), cells.about["field"].cat
    order = np.argsort([name.zfill(20) for name in fields.categories]).argsort()
    site, keys = pd.factorize(well * len(order) + order[fields.codes.to_numpy()[rows]], sort=True)
    owner = keys // len(order)
    nth = np.arange(len(keys)) - np.searchsorted(owner, owner)
    half = np.zeros(len(cells.well), np.int8)
    drawn = np.random.default_rng(seed).integers(0, 2, len(rows), np.int8)
    half[rows] = np.where(np.bincount(owner)[well] > 1, nth[site] % 2, drawn)

    label = wells["replicate"]
    if label.nunique() < 2 or label.groupby(wells["plate"]).nunique().max() > 1:
        treated = wells[wells["role"] != CONTROL].groupby("plate", sort=False)["treatment"]
        contents = treated.agg(lambda names: hash(frozenset(names)))
        copy = wells["plate"].map(contents.groupby(contents).cumcount()).fillna(0).astype(int) + 1
        label = "copy " + copy.astype(str)
    batch, names = pd.factorize(label)
    return Replicates(half, batch, list(names))


def penetrance_pairs(cells: Cells, outside: np.ndarray, replicates: Replicates, fewest: int) -> pd.DataFrame:
    """Penetrance in one replicate against another: of treated wells for the halves, and else of treatments."""
    wells, rows = cells.wells, cells.rows()
    treated, names = (wells["role"] != CONTROL).to_numpy(), (wells["plate"] + " " + wells["well"]).to_numpy()
    counts = [[cells.count(chosen[replicates.half[chosen] == half]) for chosen in (outside, rows)] for half in (0, 1)]
    first, second = (
        pd.Series(out / np.where(treated & (2 * size >= fewest), size, np.nan), names) for out, size in counts
    )
    parts = [paired(TECHNICAL, "penetrance", first, second)]
    sums = pd.DataFrame({"outside": cells.count(outside), "cells": cells.count(rows)})[treated]
    sums = sums.groupby([wells["treatment"][treated], replicates.batch[treated]]).sum()
    shares = (sums["outside"] / sums["cells"].where(sums["cells"] >= fewest)).unstack()
    shares = shares.reindex(columns=range(len(replicates.names)))
    parts += [paired(title, "penetrance", shares[a], shares[b]) for title, a, b in replicates.pairs()]
    return pd.concat(parts, ignore_index=True)


def paired(comparison: str, measure: str, first: pd.Series, second: pd.Series) -> pd.DataFrame:
    """Rows for the things that both replicates measured."""
    table = pd.DataFrame({"comparison": comparison, "measure": measure, "of": first.index})
    return table.assign(first=first.to_numpy(float), second=second.to_numpy(float)).dropna()


def agreement(pairs: pd.DataFrame) -> pd.DataFrame:
    """Pearson's r and its square for each comparison and measure; blank where the points are too few."""
    rows = []
    for (comparison, measure), points in pairs.groupby(["comparison", "measure"], sort=False):
        defined = len(points) >= FEWEST_POINTS and points[["first", "second"]].nunique().min() > 1
        r = points["first"].corr(points["second"]) if defined else np.nan
        rows.append((comparison, measure, len(points), r, r**2))
    return pd.DataFrame(rows, columns=["comparison", "measure", "points", "r", "r_squared"])

"""The folds of a run. Samples are taken in the order of their names, so a file's order changes nothing."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, counted
from hcs_torch.experiments.scudo.method.design import Design
from hcs_torch.experiments.scudo.options import ScudoOptions
from hcs_torch.ledger import Ledger

SMALL_GROUP = 10  # samples that a group keeps, if it has them, when only some are cross-validated


class Folds(NamedTuple):
    """The cross-validated samples."""

    samples: np.ndarray  # their places in the training set
    fold: np.ndarray
    unit: np.ndarray  # the same number for samples that count as one

    def fitted(self) -> np.ndarray:
        """Which samples (folds, samples) each fold's model learns from: none of its own, nor others of their units."""
        in_fold = np.zeros((self.fold.max() + 1, self.unit.max() + 1), bool)
        in_fold[self.fold, self.unit] = True
        return ~in_fold[:, self.unit]


def by_name(names: pd.Series) -> np.ndarray:
    """The order that sorts the samples' ``names``."""
    return np.argsort(names.to_numpy(str), kind="stable")


def subset(labels: np.ndarray, most: int | None, rng: np.random.Generator) -> np.ndarray:
    """About ``most`` samples, with the groups in their proportions."""
    if most is None or len(labels) <= most:
        return np.arange(len(labels))
    quota = np.maximum(np.bincount(labels) * most / len(labels), SMALL_GROUP).round()
    return np.flatnonzero(turns(labels, rng) < quota[labels])


def turns(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each sample's place, from 0, in a random order of its group."""
    order = rng.permutation(len(labels))
    return pd.Series(order).groupby(labels[order]).cumcount().to_numpy()[np.argsort(order)]


def draw_folds(
    design: Design, batch: np.ndarray | None, options: ScudoOptions, rng: np.random.Generator, ledger: Ledger
) -> np.ndarray:
    """Each sample's fold. With ``batch``, whole batches are left out."""
    labels = design.group
    if batch is not None:
        fold = _by_batch(batch, options.folds)
        if lone := int((pd.Series(fold).groupby(labels).transform("nunique") == 1).sum()):
            ledger.note(
                f"With fold_by={options.fold_by}, {counted(lone, 'sample')} cannot be predicted rightly in "
                "cross-validation: their whole group is left out with them."
            )
        return fold
    folds, smallest = options.folds, int(np.bincount(labels).min())
    if options.centre == "own" and folds > smallest:  # a fold is centred on itself, so it needs every group
        folds = smallest
        ledger.note(f"With centre=own there are {folds} folds, so that each has every group.")
    return stratified(design.cell, design.unit, folds, rng)


def stratified(labels: np.ndarray, unit: np.ndarray, folds: int, rng: np.random.Generator) -> np.ndarray:
    """Deal each group's units out to the folds in turn."""
    group = labels[np.unique(unit, return_index=True)[1]]
    order = np.lexsort((rng.random(len(group)), group))
    return (np.argsort(order) % min(folds, len(group)))[unit]


def _by_batch(batch: np.ndarray, folds: int) -> np.ndarray:
    """Put whole batches, the largest first, into the emptiest fold."""
    codes, _ = pd.factorize(batch)
    sizes = np.bincount(codes)
    filled, fold = np.zeros(min(folds, len(sizes))), np.zeros(len(sizes), int)
    if len(filled) < 2:
        raise InputError("the cross-validated samples are all of one batch; set cv_samples=null, or drop fold_by")
    for code in np.argsort(-sizes, kind="stable"):
        fold[code] = filled.argmin()
        filled[fold[code]] += sizes[code]
    return fold[codes]

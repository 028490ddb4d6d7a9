"""The folds of a run. Samples are taken in the order of their names, so a file's order changes nothing."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, counted
from hcs_torch.experiments.scudo.options import ScudoOptions
from hcs_torch.ledger import Ledger

SMALL_GROUP = 10  # samples that a group keeps, if it has them, when only some are cross-validated
DUPLICATE_R = 0.8  # of gene-centred normal scores; different patients seldom reach it ...
DUPLICATE_GAP = 1.5  # ... and if they do, others are nearly as close: their 1 - r is less than this factor larger
# Noisier repeats, and repeats in different batches, show in the partial correlation, given all other samples.
PARTIAL_LINKS = (0.5, 0.25)  # that join a pair, and three or four repeats, which divide the correlation among them
PARTIAL_SUM = 0.5  # of each sample's partial correlations with its repeats; patients of the public studies reach 0.45
PARTIAL_GAP = 2  # times any with another sample


class Folds(NamedTuple):
    """The cross-validated samples."""

    samples: np.ndarray  # their places in the training set
    fold: np.ndarray
    specimen: np.ndarray  # the same number for near-duplicates

    def fitted(self) -> np.ndarray:
        """Which samples (folds, samples) each fold's model learns from: none of its own, nor their duplicates."""
        in_fold = np.zeros((self.fold.max() + 1, self.specimen.max() + 1), bool)
        in_fold[self.fold, self.specimen] = True
        return ~in_fold[:, self.specimen]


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


def specimens(covariance: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A number for each sample, which its near-duplicates share, from the ``covariance`` of the profiles."""
    specimen = np.arange(len(labels))
    for found in (*_correlated_sets(covariance, labels), *_partially_correlated_sets(covariance, labels)):
        specimen[np.isin(specimen, specimen[found])] = specimen[found[0]]
    return pd.factorize(specimen)[0]


def _correlated_sets(covariance: np.ndarray, labels: np.ndarray) -> Iterator[np.ndarray]:
    """The sets of samples that depart alike from the average sample.

    A set that holds most of a group, or that other samples nearly belong to, is a tight group or a batch, not one
    specimen. It is searched again, with the genes centred on its own mean.
    """
    waiting = [np.arange(len(labels))]
    while waiting:
        members = waiting.pop()
        r = _gene_centred_r(covariance[np.ix_(members, members)])
        for linked in _linked_sets(r > DUPLICATE_R):
            found = members[linked]
            inside, outside = r[linked][:, linked].max(1).mean(), r[linked][:, ~linked].max(initial=-1)
            if _is_small(found, labels) and 1 - outside > DUPLICATE_GAP * (1 - inside):
                yield found
            elif len(found) < len(members):
                waiting.append(found)


def _partially_correlated_sets(covariance: np.ndarray, labels: np.ndarray) -> Iterator[np.ndarray]:
    """The sets of samples that share much which no other sample has. Groups and batches then play no part."""
    ridge = 1e-4 * covariance.diagonal().mean()  # exact copies would leave no inverse
    precision = np.linalg.inv(covariance + ridge * np.eye(len(labels)))
    spread = np.sqrt(precision.diagonal())
    partial = -precision / spread / spread[:, None]
    np.fill_diagonal(partial, 0)
    for link in PARTIAL_LINKS:
        for linked in _linked_sets(partial > link):
            inside, outside = partial[linked][:, linked], partial[linked][:, ~linked].max(initial=0)
            stands_out = inside.sum(1).min() > PARTIAL_SUM and inside.max(1).mean() > PARTIAL_GAP * outside
            if stands_out and _is_small(linked, labels):
                yield np.flatnonzero(linked)


def _is_small(members: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the ``members`` are at most half of each group."""
    sizes = np.bincount(labels)
    return bool((2 * np.bincount(labels[members], minlength=len(sizes)) <= sizes).all())


def _gene_centred_r(covariance: np.ndarray) -> np.ndarray:
    """The correlations once each gene's mean over these samples is taken off; 0 for a sample with itself."""
    centred = covariance - covariance.mean(0)
    centred -= centred.mean(1, keepdims=True)
    spread = np.sqrt(centred.diagonal().clip(min=1e-6))
    np.fill_diagonal(centred, 0)
    return centred / spread / spread[:, None]


def _linked_sets(linked: np.ndarray) -> list[np.ndarray]:
    """The connected sets of two samples or more, as masks."""
    first = np.arange(len(linked))
    while ((lowest := np.where(linked, first, first[:, None]).min(1)) < first).any():
        first = np.minimum(first, lowest)
    return [first == shared for shared in np.flatnonzero(np.bincount(first) > 1)]


def draw_folds(
    labels: np.ndarray,
    specimen: np.ndarray,
    batch: np.ndarray | None,
    options: ScudoOptions,
    rng: np.random.Generator,
    ledger: Ledger,
) -> np.ndarray:
    """Each sample's fold."""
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
    return stratified(labels, specimen, folds, rng)


def stratified(labels: np.ndarray, specimen: np.ndarray, folds: int, rng: np.random.Generator) -> np.ndarray:
    """Deal each group's specimens out to the folds in turn."""
    group = labels[np.unique(specimen, return_index=True)[1]]
    order = np.lexsort((rng.random(len(group)), group))
    return (np.argsort(order) % min(folds, len(group)))[specimen]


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

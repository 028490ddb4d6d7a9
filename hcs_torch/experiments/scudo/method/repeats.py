"""Training samples that are not independent: repeats of one specimen, and relatives such as one patient's biopsies."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from hcs_torch.ops.sort import MAD_TO_SD

DUPLICATE_R = 0.8  # of gene-centred normal scores; different patients seldom reach it ...
DUPLICATE_GAP = 1.5  # ... and if they do, others are nearly as close: their 1 - r is less than this factor larger
# Noisier repeats, and repeats in different batches, show in the partial correlation, given all other samples.
PARTIAL_LINKS = (0.5, 0.25)  # that join a pair, and three or four repeats, which divide the correlation among them
PARTIAL_SUM = 0.5  # of each sample's partial correlations with its repeats; patients of the public studies reach 0.45
PARTIAL_GAP = 2  # times any with another sample
RELATED_SDS = 4  # robust SDs above its group's median, from which a partial correlation makes two samples relatives
MOST_RELATIVES = 8  # more are a subtype, which new samples may share


def find_repeats(covariance: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two numbers for each sample: one that its near-duplicates share, and one that its relatives share too.

    Relatives may also be different patients who are much alike. To keep those in one fold costs little.
    """
    partial = _partial_correlations(covariance)
    sets = [*_correlated_sets(covariance, labels), *_partially_correlated_sets(partial, labels)]
    specimen = joined(np.arange(len(labels)), sets)
    return specimen, _with_relatives(specimen, partial, labels)


def joined(numbers: np.ndarray, sets: Iterable[np.ndarray]) -> np.ndarray:
    """``numbers`` counted from 0, once those of each of the ``sets`` of samples have been made one.

    >>> joined(np.array([5, 5, 7, 9]), [np.array([1, 3])])
    array([0, 0, 1, 0])
    """
    for found in sets:
        numbers = np.where(np.isin(numbers, numbers[found]), numbers[found[0]], numbers)
    return pd.factorize(numbers)[0]


def _with_relatives(specimen: np.ndarray, partial: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Join samples of one group whose partial correlation stands out, the closest first, while the sets stay small."""
    pairs = np.argwhere(np.triu(labels[:, None] == labels, 1))
    closeness = pd.Series(partial[pairs[:, 0], pairs[:, 1]])
    excess = (closeness - closeness.groupby(labels[pairs[:, 0]]).transform("median")).to_numpy()
    related = excess > RELATED_SDS * MAD_TO_SD * np.median(np.abs(excess))
    family = specimen.copy()
    for first, second in pairs[related][np.argsort(-excess[related], kind="stable")]:
        members = (family == family[first]) | (family == family[second])
        if members.sum() <= MOST_RELATIVES and _is_small(members, labels):
            family[members] = family[first]
    return pd.factorize(family)[0]


def _partial_correlations(covariance: np.ndarray) -> np.ndarray:
    """What two samples share, given all others. Groups and batches then play no part; 0 for a sample with itself."""
    ridge = 1e-4 * covariance.diagonal().mean()  # exact copies would leave no inverse
    precision = np.linalg.inv(covariance + ridge * np.eye(len(covariance)))
    spread = np.sqrt(precision.diagonal())
    partial = -precision / spread / spread[:, None]
    np.fill_diagonal(partial, 0)
    return partial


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


def _partially_correlated_sets(partial: np.ndarray, labels: np.ndarray) -> Iterator[np.ndarray]:
    """The sets of samples that share much which no other sample has."""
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

"""How well two label images agree."""

import numpy as np


def matches(truth, found, least=0.5):
    """Twice the pairs that share over ``least`` of their joint area, and the objects of both: F1 is their ratio."""
    truth, found = np.asarray(truth, np.int64), np.asarray(found, np.int64)
    width = found.max() + 1
    both = np.bincount((truth * width + found).ravel(), minlength=(truth.max() + 1) * width).reshape(-1, width)
    pairs = (both > least * (both.sum(1)[:, None] + both.sum(0) - both))[1:, 1:].sum()
    return np.array([2 * pairs, np.count_nonzero(both.sum(1)[1:]) + np.count_nonzero(both.sum(0)[1:])])


def f1(truth, found, least=0.5):
    return np.divide(*matches(truth, found, least))

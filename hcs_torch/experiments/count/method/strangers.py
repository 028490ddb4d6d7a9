"""Reads that are one letter from a guide, and too many to be its misreadings.

They come from something else: another library's guide, a mutant clone, or a read that went dark.
"""

import numpy as np
import torch

SPREAD = 2.0  # times the file's odds of a misreading that a guide may have, as some sequences are harder to read
CHANCE = 0.001  # that a guide loses reads of its own; it keeps the usual share, so the loss is then slight
FEWEST = 10  # reads; fewer make no hit
# Strangers are beside a few guides. If more have as many mismatches, a cycle was misread or the vector sets a letter.
MOST_GUIDES = 0.25
ROUNDS = 3  # each takes the strangers that were found out of the file's odds


def strangers(counts: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """How many of each guide's ``counts`` to take away, given that ``exact`` of them match it letter for letter.

    >>> strangers(np.array([1050, 1060, 1040, 1050, 710]), np.array([1000, 1000, 1000, 1000, 200])).tolist()
    [0, 0, 0, 0, 500]
    """
    near, is_suspect = counts - exact, np.zeros(len(counts), bool)
    is_read = counts >= FEWEST
    common = np.quantile(near[is_read] / counts[is_read], 1 - MOST_GUIDES) if is_read.any() else 0
    for _ in range(ROUNDS):
        odds = near[~is_suspect].sum() / max(exact[~is_suspect].sum(), 1)
        expected = counts * max(SPREAD * odds / (1 + SPREAD * odds), common)
        poisson_tail = torch.special.gammainc(torch.from_numpy(near).double(), torch.from_numpy(expected)).numpy()
        is_suspect = (near >= FEWEST) & (poisson_tail < CHANCE)
    return (near - np.rint(odds * exact).astype(np.int64)) * is_suspect

"""The CPU's form of the running sum for short gene sets: a sorting network, applied to many pairs at once.

A library sort spends most of a short row's time on the call. Here each of a set's genes is a vector over the pairs,
and sorting is a fixed series of minima and maxima of two vectors.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from hcs_torch.ops.blocks import split

LONGEST_SET = 20  # the network has about n log2(n)^2 / 4 steps, so a library sort wins for longer ones
PAIRS_PER_GENE = 300  # with fewer pairs than this for each gene of a set, NumPy's calls cost more than the work
TILE_PAIRS = 1 << 15


def extremes_by_network(positions: Tensor, members: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor] | None:
    """What :func:`hcs_torch.ops.signatures.distance.extremes` gives, or None where this would be no quicker."""
    (fits, profiles, _), (sets, size) = positions.shape, members.shape[1:]
    if size > LONGEST_SET or fits * profiles * sets < PAIRS_PER_GENE * size or positions.dtype != torch.int16:
        return None
    by_gene, genes = positions.mT.contiguous().numpy(), lengths.numpy().astype(np.int32)[:, None, None]
    lowest, highest = np.empty((2, fits, sets, profiles), np.int32)
    for tile in split(sets, fits * profiles, TILE_PAIRS):
        hits = list(by_gene[np.arange(fits)[:, None], members.numpy()[:, tile].transpose(2, 0, 1)])
        spare = np.empty_like(hits[0])
        for first, second in comparisons(size):
            np.minimum(hits[first], hits[second], out=spare)
            np.maximum(hits[first], hits[second], out=hits[second])
            hits[first], spare = spare, hits[first]
        walk = np.multiply(hits, -size, dtype=np.int32)
        walk += np.arange(size, dtype=np.int32)[:, None, None, None] * genes
        lowest[:, tile], highest[:, tile] = walk.min(0), walk.max(0) + (genes - size)
    return torch.from_numpy(lowest).mT, torch.from_numpy(highest).mT


@cache
def comparisons(count: int) -> list[tuple[int, int]]:
    """The pairs of places that Batcher's odd-even merge sort puts in order, one after another.

    >>> comparisons(4)
    [(0, 1), (2, 3), (0, 2), (1, 3), (1, 2)]
    """
    pairs = []
    for level in range((count - 1).bit_length()):
        run = 1 << level  # sorted runs of this length are merged two by two
        for gap in (run >> halvings for halvings in range(level + 1)):
            firsts = (first for first in range(count - gap) if (first - gap % run) // gap % 2 == 0)
            pairs += [(first, first + gap) for first in firsts if first // (2 * run) == (first + gap) // (2 * run)]
    return pairs

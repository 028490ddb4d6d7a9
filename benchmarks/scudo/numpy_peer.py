"""SCUDO's distances in vectorised NumPy, by sorting 16-bit positions, as a baseline."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np


def distances(values: np.ndarray, size: int, threads: int) -> np.ndarray:
    """The unshifted distances of ``values`` (samples, genes), with ``size`` genes at each end of a signature."""
    count, genes = values.shape
    positions, ends = np.empty(values.shape, np.int16), np.empty((2, count, size), np.intp)
    passed = np.arange(size, dtype=np.int32)

    def rank(sample: int) -> None:
        order = np.argsort(-values[sample])  # a stable sort is slower, and the job's values have no ties
        positions[sample, order] = np.arange(genes)
        ends[:, sample] = order[:size], order[-size:]

    def score(sample: int) -> np.ndarray:
        hits = positions[sample].take(ends)
        hits.sort()
        walk = passed * genes - size * hits.astype(np.int32)
        lowest, highest = walk.min(2), walk.max(2) + genes - size
        scores = np.where(highest > -lowest, highest, lowest) / (size * (genes - size))
        for end, other in np.argwhere(highest == -lowest):  # rounding decides, as in rScudo
            missed = (hits[end, other] - passed) / (genes - size)
            steps = np.stack([passed / size - missed, (passed + 1) / size - missed], 1).ravel()
            scores[end, other] = steps[np.abs(steps).argmax()]
        return (scores[0] - scores[1]) / 2

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(rank, range(count)))
        enrichment = np.array(list(pool.map(score, range(count))))
    return 1 - (enrichment + enrichment.T) / 2

"""dRIGER with rank weights in vectorised NumPy: the same algorithm as ours, as a baseline.

It gives ties mid-ranks and shares one null between columns, but handles no missing values.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

COLUMNS_AT_A_TIME = 16


def driger(values: np.ndarray, group: np.ndarray, draws: int, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """dES and dNES (columns, groups) of ``values`` (columns, wells)."""
    length, sizes = values.shape[1], np.bincount(group)
    by_group, first = np.argsort(group, kind="stable"), np.cumsum(sizes) - sizes
    members = {size: by_group[first[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)}
    raw = np.empty((len(values), len(sizes)))

    def score(start: int) -> None:
        ranks = _mid_ranks(values[start : start + COLUMNS_AT_A_TIME])
        for size, wells in members.items():
            raw[start : start + len(ranks), sizes == size] = _directional(np.sort(ranks[:, wells]), length)

    def null(size: int) -> float:
        rng, lists = np.random.default_rng(size), -(-draws // (length // size))
        dealt = rng.permuted(np.tile(np.arange(1.0, length + 1), (lists, 1)), axis=1)[:, : length // size * size]
        return np.abs(_directional(np.sort(dealt.reshape(-1, size)[:draws]), length)).mean()

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(score, range(0, len(values), COLUMNS_AT_A_TIME)))
        scale = dict(zip(members, pool.map(null, members), strict=True))
    return raw, raw / np.array([scale[size] for size in sizes])


def _mid_ranks(values: np.ndarray) -> np.ndarray:
    order = np.argsort(-values)
    ordered = np.take_along_axis(values, order, 1)
    starts = np.ones(values.shape, bool)
    starts[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    first = np.flatnonzero(starts)
    ties = np.diff(first, append=values.size)
    ranks = np.empty(values.shape)
    np.put_along_axis(ranks, order, np.repeat(first % values.shape[1] + (ties + 1) / 2, ties).reshape(values.shape), 1)
    return ranks


def _directional(hits: np.ndarray, length: int) -> np.ndarray:
    size = hits.shape[-1]

    def peak(ranks: np.ndarray) -> np.ndarray:
        running = ranks.cumsum(-1)
        total, passed = running[..., -1:], np.maximum(ranks - np.arange(1, size + 1), 0)
        return (running * (length - size) - passed * total).max(-1) / (total[..., 0] * (length - size))

    up, down = peak(hits), peak(length + 1 - hits[..., ::-1])
    return np.maximum(up, down) * np.sign(up - down)

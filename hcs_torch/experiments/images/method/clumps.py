"""Splitting clumps of nuclei: a watershed, whose hills are joined where one nucleus explains them better than two."""

import math
from operator import add

import numpy as np
import torch

from hcs_torch.ops.morphology.pieces import roots

RIPPLE = 0.004  # diameters: a pass this shallow is the pixel grid's doing
# A pass divides two nuclei if its depth, in diameters, is over NECK after two corrections.
NECK = 0.014
SHAPE_WEIGHT = 0.4  # adds to it where the two hills are more elliptical apart than together
SIZE_WEIGHT = 0.08  # takes from it where one of them is under half a nucleus

Moments = list[float]  # a region's sums of 1, y, x, yy, xx and yx


def split_clumps(relief: np.ndarray, mask: np.ndarray, diameter: float) -> np.ndarray:
    """The nucleus, numbered from 0, that each pixel of ``mask`` belongs to. ``relief`` is positive in the mask.

    Every pixel climbs to a summit, and passes are crossed from the highest down. That is a watershed from the
    h-maxima, without a priority queue or a reconstruction.

    >>> split_clumps(np.array([[1.0, 5, 4, 1, 4, 5, 1]]), np.ones((1, 7), bool), 4)
    array([0, 0, 0, 0, 1, 1, 1])
    """
    width = mask.shape[1] + 2
    at, heights = np.flatnonzero(np.pad(mask, 1)), np.pad(relief * mask / diameter, 1).ravel()
    height = heights[at]
    steepest, step = np.zeros_like(height), np.zeros(len(at), np.int64)
    for offset in (-width, -1, 1, width, -width - 1, -width + 1, width - 1, width + 1):
        slope = (heights.take(at + offset) - height) * (1 if abs(offset) in (1, width) else math.sqrt(0.5))
        np.putmask(step, slope > steepest, offset)
        np.maximum(steepest, slope, out=steepest)
    number = np.full(len(heights), -1, np.int32)
    number[at] = np.arange(len(at))
    hill = ((step == 0).cumsum() - 1).take(_roots(number.take(at + step)))
    number[at] = hill

    passes = []
    for offset in (1, width):
        other = number.take(at + offset)
        on = np.flatnonzero((other != hill) & (other >= 0))
        passes.append((np.minimum(height[on], heights[at[on] + offset]), hill[on], other[on]))
    level, a, b = map(np.concatenate, zip(*passes, strict=True))
    order = np.argsort(-level, kind="stable")
    highest = order[np.sort(np.unique((np.minimum(a, b) << 32 | np.maximum(a, b))[order], return_index=True)[1])]
    y, x = (place.astype(np.float64) for place in np.divmod(at, width))
    moments = np.stack([np.bincount(hill, term) for term in (None, y, x, y * y, x * x, y * x)], 1)
    listed = list(zip(level[highest].tolist(), a[highest].tolist(), b[highest].tolist(), strict=True))
    parent = _join(height[step == 0].tolist(), moments.tolist(), listed, math.pi / 8 * diameter**2)
    return np.unique(_roots(np.array(parent)), return_inverse=True)[1].take(hill)


def _join(summit: list[float], moments: list[Moments], passes: list[tuple[float, int, int]], half: float) -> list[int]:
    """Each hill's parent. Shapes count only once the ripples are gone, and again after they have changed."""
    parent = list(range(len(summit)))
    for by_shape in (False, True, True):
        left = []
        for level, a, b in passes:
            while parent[a] != a:
                parent[a] = a = parent[parent[a]]
            while parent[b] != b:
                parent[b] = b = parent[parent[b]]
            if a == b:
                continue
            lower, higher = (a, b) if summit[a] < summit[b] else (b, a)
            depth, both = summit[lower] - level, list(map(add, moments[a], moments[b]))
            if by_shape:
                depth += SHAPE_WEIGHT * (_misfit(both) - _misfit(moments[a]) - _misfit(moments[b])) / both[0]
                depth += SIZE_WEIGHT * math.log(min(moments[a][0], moments[b][0], half) / half)
            if depth < (NECK if by_shape else RIPPLE):
                parent[lower], moments[higher] = higher, both
            else:
                left.append((level, a, b))
        passes = left
    return parent


def _misfit(moments: Moments) -> float:
    """How many pixels larger than a region the ellipse with its covariance is: 0 for an ellipse, and never less."""
    area, y, x, yy, xx, yx = moments
    y, x = y / area, x / area
    determinant = (yy / area - y * y + 1 / 12) * (xx / area - x * x + 1 / 12) - (yx / area - y * x) ** 2
    return 4 * math.pi * math.sqrt(determinant) - area


def _roots(parent: np.ndarray) -> np.ndarray:
    return roots(torch.from_numpy(parent)).numpy()

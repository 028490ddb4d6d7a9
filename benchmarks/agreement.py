"""Whether a peer's answer is ours."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Agreement:
    """That the arrays which both answers hold under ``key`` are no further apart than ``tolerance``."""

    key: str
    distance: Callable[[np.ndarray, np.ndarray], float]  # of ours and theirs, which are finite and of one shape
    tolerance: float

    def measure(self, ours: Arrays, theirs: Arrays) -> float:
        """The distance. It is infinite if an array is missing, empty or not finite, or if the shapes differ."""
        if not (_is_complete(ours.get(self.key)) and _is_complete(theirs.get(self.key))):
            return np.inf
        if ours[self.key].shape != theirs[self.key].shape:
            return np.inf
        distance = float(self.distance(ours[self.key], theirs[self.key]))
        return np.inf if np.isnan(distance) else distance


def _is_complete(values: np.ndarray | None) -> bool:
    if values is None or not values.size:
        return False
    return values.dtype.kind != "f" or bool(np.isfinite(values).all())


def largest_difference(ours: np.ndarray, theirs: np.ndarray) -> float:
    """In the values' own unit."""
    return np.abs(ours - theirs).max()


def largest_relative_difference(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Each difference is taken as a share of the larger of its two values."""
    return _relative_differences(ours, theirs).max()


def mean_relative_difference(ours: np.ndarray, theirs: np.ndarray) -> float:
    """For answers that a solver's tolerance or a random draw moves."""
    return _relative_differences(ours, theirs).mean()


def _relative_differences(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    larger = np.maximum(np.abs(ours), np.abs(theirs))
    return np.abs(ours - theirs) / np.where(larger > 0, larger, 1)


def share_that_differs(ours: np.ndarray, theirs: np.ndarray) -> float:
    """For labels and choices."""
    return np.mean(ours != theirs)

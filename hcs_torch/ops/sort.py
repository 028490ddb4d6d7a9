"""Sorting, and order statistics, along the last axis.

On the CPU it goes through NumPy, whose SIMD sort is 5 to 15 times torch's speed. Sort here whatever may hold NaN:
torch's own sort, top-k and quantiles do not put NaN in the same place on every device.
"""

import numpy as np
import torch
from torch import Tensor

from hcs_torch.ops.dispatch import on_cpu

MAD_TO_SD = 1.4826  # makes the MAD estimate the standard deviation of normal data


def _plain_nan(values: Tensor) -> Tensor:
    """``values`` with no sign bit on any NaN. NumPy's 0 / 0 sets it, and CUDA sorts such a NaN before all numbers."""
    return values.nan_to_num(torch.nan, torch.inf, -torch.inf) if values.is_floating_point() else values


def _numpy_takes(values: Tensor) -> bool:
    return values.dtype != torch.bfloat16 and not values.requires_grad


def _sort_by_numpy(values: Tensor) -> Tensor | None:
    return torch.from_numpy(np.sort(values.contiguous().numpy())) if _numpy_takes(values) else None


@on_cpu(_sort_by_numpy)
def sort(values: Tensor) -> Tensor:
    """Sort ascending, NaN last.

    >>> sort(torch.tensor([2, 0, 1]))
    tensor([0, 1, 2])
    """
    return _plain_nan(values).sort().values


def argsort(values: Tensor, descending: bool = False) -> Tensor:
    """The order that sorts ``values``: ties keep their order, and NaN comes last in either direction.

    >>> argsort(torch.tensor([1.0, -torch.nan, 3.0, 1.0]), descending=True)
    tensor([2, 0, 3, 1])
    """
    if descending and values.is_floating_point():
        values, descending = -values, False
    return _plain_nan(values).argsort(dim=-1, descending=descending, stable=True)


def _sort_with_by_numpy(keys: Tensor, payload: Tensor) -> tuple[Tensor, Tensor] | None:
    if not _numpy_takes(keys):
        return None
    if keys.dtype == torch.float32:
        # A float64 whose high half is the key's bits sorts as the key does, so one plain sort moves both.
        packed = keys.view(torch.int32).long().bitwise_left_shift_(32).bitwise_or_(payload.long()).contiguous()
        packed.view(torch.float64).numpy().sort()
        carried = packed.int()
        return packed.bitwise_right_shift_(32).int().view(torch.float32), carried
    order = torch.from_numpy(np.argsort(keys.contiguous().numpy()))
    return keys.gather(1, order), payload.expand_as(order).gather(1, order)


@on_cpu(_sort_with_by_numpy)
def sort_with(keys: Tensor, payload: Tensor) -> tuple[Tensor, Tensor]:
    """Sort ``keys`` (rows, n), which hold no NaN, and carry the int32 ``payload`` (n,) along. Ties fall in any order.

    >>> sort_with(torch.tensor([[0.5, -1.0]]), torch.tensor([7, 8], dtype=torch.int32))
    (tensor([[-1.0000,  0.5000]]), tensor([[8, 7]], dtype=torch.int32))
    """
    ordered, order = keys.sort()
    return ordered, payload[order]


@on_cpu(lambda values: torch.from_numpy(np.flatnonzero(values.numpy() == 0)))
def zeros_at(values: Tensor) -> Tensor:
    """Where the vector ``values`` is 0."""
    return (values == 0).nonzero()[:, 0]


def _quantile_by_numpy(values: Tensor, share: float) -> Tensor | None:
    """The same bits in half the time: NumPy finds NaN faster, and its calls on the few results cost less."""
    if not (_numpy_takes(values) and values.is_floating_point() and values.numel()):
        return None
    ordered = np.sort(values.contiguous().numpy()).reshape(-1, values.shape[-1])
    row, last = np.arange(len(ordered)), np.full(len(ordered), ordered.shape[1] - 1)
    if np.isnan(ordered[:, -1]).any():
        first_gap = np.isnan(ordered).argmax(1)
        last = np.where(np.isnan(ordered[:, -1]), np.maximum(first_gap - 1, 0), last)
    at = last * share
    low, high = ordered[row, np.floor(at).astype(np.intp)], ordered[row, np.ceil(at).astype(np.intp)]
    part = (at % 1).astype(ordered.dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        between = np.where(part > 0, low * (1 - part) + high * part, low)
    return torch.from_numpy(between + 0).view(values.shape[:-1])


@on_cpu(_quantile_by_numpy)
def quantile(values: Tensor, share: float) -> Tensor:
    """The ``share`` quantile of the last axis, interpolated, ignoring NaN; NaN where nothing is left.

    >>> quantile(torch.tensor([4.0, 1.0, torch.nan, 2.0, 3.0]), 0.5)
    tensor(2.5000)
    """
    last = (values.shape[-1] - 1 - values.isnan().sum(-1, keepdim=True, dtype=torch.int32)).clamp_(min=0)
    at = last.double() * share
    ordered = sort(values)
    low, high = ordered.gather(-1, at.floor().long()), ordered.gather(-1, at.ceil().long())
    part = at.frac().to(values.dtype)
    between = torch.where(part > 0, low * (1 - part) + high * part, low)  # infinity times 0 would be NaN
    # Sorts leave 0 and -0 in any order, and a spread of -0 would turn a z-score round. Adding 0 makes them one.
    return between.squeeze(-1).add_(0.0)


def median(values: Tensor) -> Tensor:
    """The median of the last axis, ignoring NaN. Of an even count, it is the mean of the middle two.

    >>> median(torch.tensor([[1.0, torch.inf, torch.inf], [1.0, 2.0, torch.nan]]))
    tensor([   inf, 1.5000])
    """
    return quantile(values, 0.5)


def mad(values: Tensor) -> Tensor:
    """The median absolute deviation of the last axis, unscaled, ignoring NaN."""
    return median((values - median(values)[..., None]).abs_())


def robust_sd(values: Tensor) -> Tensor:
    """The standard deviation of the last axis, from its :func:`mad`."""
    return MAD_TO_SD * mad(values)

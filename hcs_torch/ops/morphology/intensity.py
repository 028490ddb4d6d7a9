"""The distribution of each object's pixel values."""

import numpy as np
import torch
from torch import Tensor

from hcs_torch.ops.dispatch import on_cpu
from hcs_torch.ops.morphology.objects import LANES, Features, Objects, pick
from hcs_torch.ops.sort import sort

QUANTILES = {"min": 0.0, "q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95, "max": 1.0}
_SIGN = 1 << 31


def intensity(objects: Objects, images: Tensor) -> Features:
    """19 statistics of float32 ``images`` (fields, height, width), in their own units.

    SDs divide by n, quantiles are NumPy's, the MAD is unscaled, and kurtosis is the excess. An even object has
    skewness and kurtosis 0.

    >>> found = intensity(Objects.of(torch.ones(1, 1, 4, dtype=torch.int32), 1), torch.tensor([[[1.0, 2, 4, 9]]]))
    >>> found["mean"].item(), found["median"].item(), found["mad"].item()
    (4.0, 3.0, 1.5)
    """
    values, size = objects.values(images), objects.size
    ordered = _sorted(objects, values)
    shares = torch.tensor(list(QUANTILES.values()), dtype=torch.float64, device=images.device)
    at, first = shares[:, None] * (size - 1), objects.offsets[:-1] * LANES
    low, high = pick(ordered, first + at.floor().long()), pick(ordered, first + at.ceil().long())
    quantiles = dict(zip(QUANTILES, low.double().lerp(high.double(), at.frac()), strict=True))

    mean, deviation = _centred(objects, values, quantiles["min"].float())
    square = deviation.square()
    y, x = (
        place - objects.spread(pick(place, first)) for place in objects.yx
    )  # deviations sum to 0, so any origin does
    products = (square, square * deviation, square.square(), y.mul_(deviation), x.mul_(deviation))
    sums = objects.gather(torch.stack([product.sum(1) for product in products], 1).double()).T
    (variance, third, fourth), pull = sums[:3] / size, torch.hypot(*sums[3:])

    edge = objects.edge
    rim = edge.values(images)
    rim_least = edge.min(rim)
    rim_mean, rim_deviation = _centred(edge, rim, rim_least)
    return {
        "sum": mean * size,
        "mean": mean,
        "sd": variance.sqrt(),
        **quantiles,
        "mad": _median_deviation(objects, ordered, quantiles["median"]),
        "skewness": (third / variance**1.5).where(variance > 0, 0),
        "kurtosis": (fourth / variance.square() - 3).where(variance > 0, 0),
        "displacement": (pull / (mean * size).abs()).where(mean != 0, 0),
        "edge_sum": rim_mean * edge.size,
        "edge_mean": rim_mean,
        "edge_sd": (edge.total(rim_deviation.square_()) / edge.size).sqrt(),
        "edge_min": rim_least,
        "edge_max": edge.max(rim),
    }


def _centred(objects: Objects, values: Tensor, least: Tensor) -> tuple[Tensor, Tensor]:
    """Means, and deviations from them (0 in the padding). Without the minimum, a camera's offset would cost digits."""
    above = values - objects.spread(least)
    mean = objects.mean(above)
    return mean + least, above.sub_(objects.spread(mean.float())).mul_(objects.inside)


def _sorted_by_numpy(objects: Objects, values: Tensor) -> Tensor:
    """Objects of one number of rows are one matrix, and many short sorts of floats beat a long one of keys."""
    ordered, starts, rows = values.numpy().copy(), objects.offsets[:-1].numpy(), objects.offsets.diff().numpy()
    last = objects.offsets[1:].numpy() - 1
    ordered[last] = np.where(objects.inside.numpy()[last], ordered[last], np.inf)
    for count in np.unique(rows):
        chosen = (starts[rows == count, None] + np.arange(count)).ravel()
        alike = ordered.take(chosen, 0)
        alike.reshape(-1, count * LANES).sort()
        ordered[chosen] = alike
    return torch.from_numpy(ordered)


@on_cpu(_sorted_by_numpy)
def _sorted(objects: Objects, values: Tensor) -> Tensor:
    """Each object's values in rising order, in the same layout, from one sort of (object, value) keys."""
    bits = values.where(objects.inside.bool(), torch.inf).view(torch.int32)
    keys = _order_bits(bits).long().add_((objects.owner[:, None] << 32) + _SIGN)
    return _order_bits(sort(keys.flatten()).sub_(_SIGN).int()).view(torch.float32).view_as(values)


def _order_bits(bits: Tensor) -> Tensor:
    """Between the bits of floats and integers that sort as the floats do, either way."""
    return (bits >> 31).bitwise_and_(_SIGN - 1).bitwise_xor_(bits)


def _median_deviation(objects: Objects, ordered: Tensor, median: Tensor) -> Tensor:
    """The k + 1 values nearest the median are neighbours in ``ordered``, so bisection finds them without a sort."""
    size, first = objects.size, objects.offsets[:-1] * LANES
    span = torch.stack([(size - 1) // 2, size // 2])
    last = first + size - 1 - span
    start = first.expand_as(span)  # of the last window whose middle is below the median, or of the first
    for bit in reversed(range(int(size.max()).bit_length() - 1)):
        trial = torch.minimum(start + (1 << bit), last)
        start = trial.where(pick(ordered, trial).double() + pick(ordered, trial + span) < 2 * median, start)
    both = torch.stack([start, torch.minimum(start + 1, last)])
    return torch.maximum(median - pick(ordered, both), pick(ordered, both + span) - median).amin(0).mean(0)

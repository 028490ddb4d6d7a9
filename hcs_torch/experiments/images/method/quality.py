"""What can be wrong with a field: its focus, saturated pixels, and debris."""

import math

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.experiments.images.method.field import Fields, windows
from hcs_torch.ops.morphology import filters
from hcs_torch.ops.sort import quantile

FLAGS = ("empty", "blurred", "saturated", "debris")
BLURRED = 0.5  # of the plate's typical focus
SATURATED_SHARE = 0.0005  # of a channel's pixels at its maximum; without clipping there are one or two


def focus(images: Tensor, noise: float) -> Tensor:
    """Fine structure over coarse in each image: the power of the wavelet plane w1, less its noise, over that of w3."""
    fine, coarse = images.new_zeros((2, len(images)))
    for rows, columns in windows(images.shape, images.device):
        _, c1, c2, c3, c4 = filters.smooth_planes(filters.despeckle(images[:, rows, columns]), 4)
        fine += c1.sub_(c2).square_().sum((1, 2))
        coarse += c3.sub_(c4).square_().sum((1, 2))
    fine -= images[0].numel() * (noise * filters.WAVELET_NOISE[1]) ** 2
    return (fine.clamp_(min=0) / coarse).where(coarse > 0, torch.nan)


def brightest(fields: Fields, diameter: float) -> Tensor:
    """The level over its background that each field's DNA stain reaches on half the area of a nucleus."""
    block = max(int(diameter / 4), 1)
    means = filters.shrink(fields.pixels[:, 0], block).flatten(1)
    share = math.pi / 8 * (diameter / block) ** 2 / means.shape[1]
    return quantile(means, max(1 - share, 0)) - fields.background[:, 0]


def saturation(raw: np.ndarray) -> float:
    """The largest share of a channel's pixels that sit at its maximum, where that can be a camera's ceiling."""
    tops = [(plane, plane.max()) for plane in raw]
    shares = [np.count_nonzero(plane == top) / plane.size for plane, top in tops if top >= 255 and plane.min() < top]
    return float(max(shares, default=0.0))


def worst_first(fields: pd.DataFrame) -> pd.DataFrame:
    """``fields`` with debris, blur, saturation and no cells, in that order; then the rest, least in focus first."""
    relative_focus = fields["focus"] / fields.groupby("plate")["focus"].transform("median")
    flags = [~fields[flag].to_numpy(bool) for flag in ("empty", "saturated", "blurred", "debris")]
    return fields.iloc[np.lexsort([relative_focus.to_numpy(float), *flags])]

"""The noise and the grey levels of a camera."""

import math
from typing import TypeVar

import numpy as np
from torch import Tensor

from hcs_torch.ops.morphology import filters
from hcs_torch.ops.sort import MAD_TO_SD, median

ROUNDING_NOISE = 0.29  # grey levels: 1 / sqrt(12), the least noise that a digital image can have
SAMPLE = 60_000  # pixels behind a median or a histogram
MIDDLE = 1500  # pixels a side that stand for a larger field

Images = TypeVar("Images", Tensor, np.ndarray)


def middle(images: Images) -> Images:
    """The images, or their middles if they are large."""
    top, left = (max(size - MIDDLE, 0) // 2 for size in images.shape[-2:])
    return images[..., top : top + MIDDLE, left : left + MIDDLE]


def thinned(images: Tensor) -> Tensor:
    """About :data:`SAMPLE` pixels of each image, on an even grid."""
    step = max(round(math.sqrt(images.shape[-2] * images.shape[-1] / SAMPLE)), 1)
    return images[..., ::step, ::step].flatten(-2)


def grey_level(plane: np.ndarray) -> float:
    """The step between two values: 1 for whole numbers, else that of 12 bits over the image's range."""
    whole = plane.dtype.kind != "f" or bool((plane == plane.round()).all())
    return 1.0 if whole else float(np.ptp(plane)) / 4096 or 1.0


def pixel_noise(images: Tensor, grey_step: float) -> Tensor:
    """The SD of the noise in each image, from the finest wavelet plane."""
    images = middle(images)
    finest = thinned(images) - thinned(filters.smooth(images, 0))
    return (MAD_TO_SD * median(finest.abs()).double() / filters.WAVELET_NOISE[0]).clamp(min=ROUNDING_NOISE * grey_step)

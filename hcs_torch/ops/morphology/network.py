"""A small U-Net that marks nuclei, and the form in which it sees an image."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from hcs_torch.ops.morphology import filters
from hcs_torch.ops.sort import quantile

WIDTHS = (16, 32, 64, 96)  # channels at 1/2, 1/4, 1/8 and 1/16 of the resolution
OFFSET_UNIT = 8.0  # pixels for an output of 1, so that all outputs are of one size
FLOOR_BLOCK, FLOOR_SHARE = 4, 0.05  # a field's floor is this quantile of the means of such squares


class Maps(NamedTuple):
    """What the network says of each pixel."""

    inside: Tensor  # (fields, height, width): the log odds of lying in a nucleus
    rim: Tensor  # likewise, of being among a nucleus' outermost pixels; only training looks at it
    offsets: Tensor  # (fields, 2, height, width): the way to the nucleus' centroid, as (y, x) in pixels


class Layer(nn.Module):
    """A 3 x 3 convolution and its rectifier, with batch normalization between them while it is first trained."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1)
        self.normalization: nn.Module = nn.Identity()

    def forward(self, planes: Tensor) -> Tensor:
        return self.normalization(self.convolution(planes)).relu_()


class NucleusNetwork(nn.Module):
    """A U-Net with added skips, on 2 x 2 squares of pixels. It knows nuclei of 11 to 34 pixels."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(Layer(inputs, width, stride=2 if level else 1), Layer(width, width))
            for level, (inputs, width) in enumerate(pairwise((4, *WIDTHS)))
        )
        self.narrow = nn.ModuleList(nn.Conv2d(wider, width, 1) for width, wider in pairwise(WIDTHS))
        self.up = nn.ModuleList(
            nn.Sequential(*(Layer(width, width) for _ in range(layers)))
            for width, layers in zip(WIDTHS, (1, 2, 1), strict=False)
        )
        self.head = nn.Conv2d(WIDTHS[0], 4 * 4, 3, padding=1)

    def forward(self, images: Tensor) -> Maps:
        """The maps of ``images`` (fields, height, width), which have been through :func:`compressed`."""
        height, width = images.shape[1:]
        even = functional.pad(images[:, None], (0, width % 2, 0, height % 2), mode="replicate")
        planes = functional.pixel_unshuffle(even, 2).contiguous(memory_format=torch.channels_last)
        skips = []
        for level in self.down:
            planes = level(planes)
            skips.append(planes)
        for narrow, level, skip in reversed(list(zip(self.narrow, self.up, skips, strict=False))):
            coarse = functional.interpolate(narrow(planes), scale_factor=2.0)
            planes = level(skip + coarse[..., : skip.shape[2], : skip.shape[3]])
        squares = self.head(planes).unflatten(1, (4, 2, 2)).permute(0, 1, 4, 2, 5, 3)  # pixel_shuffle, but quicker
        maps = squares.reshape(len(images), 4, *even.shape[2:])[..., :height, :width].float()
        return Maps(inside=maps[:, 0], rim=maps[:, 1], offsets=maps[:, 2:] * OFFSET_UNIT)


def floors(images: Tensor) -> Tensor:
    """The level of the darkest parts of each of ``images`` (fields, height, width)."""
    return quantile(filters.shrink(images, FLOOR_BLOCK).flatten(1), FLOOR_SHARE)


def compressed(light: Tensor) -> Tensor:
    """The network's input, from ``light`` that is 0 at the field's floor and 1 in a typical nucleus.

    It is linear in dim parts and logarithmic in bright ones, so that mitoses and debris stay in range.
    """
    doubled = (2 * light).clamp_(-10, 1e6)
    return (doubled * doubled).add_(1).sqrt_().add_(doubled).log_()  # asinh, in a tenth of torch.asinh's time

"""One field on the CPU: corrected, segmented and judged, ready to be measured."""

from dataclasses import dataclass, field

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from hcs_torch.experiments.images.method import nuclei as finder
from hcs_torch.experiments.images.options import ImagesOptions
from hcs_torch.ops.morphology import filters
from hcs_torch.ops.morphology.nearest import nearest_label
from hcs_torch.ops.sort import median, quantile

REACH = 0.75  # diameters from a nucleus' edge; 0.5 already holds 99% of a Golgi stain
RING = 0.25  # diameters
CELL_REACH = 4.0  # diameters that a cell with a cytoplasmic stain may span from its nucleus
BLOCK = 8  # pixels a side of the squares whose means show a field's background
DARK_SHARE = 0.02  # of those squares: even a confluent field has that much without signal
SATURATED_SHARE = 0.0005  # of a channel's pixels at its maximum; without clipping there are one or two


@dataclass(frozen=True)
class Channels:
    """The names of a field's planes. The nuclear stain comes first."""

    names: tuple[str, ...]
    markers: tuple[int, ...]
    cytoplasm: int | None = None
    positive: dict[int, float] = field(default_factory=dict)  # the thresholds that the user gave


@dataclass
class Field:
    """A segmented field. Labels run from 1 without gaps; ``ids`` has the number that the user sees for each."""

    pixels: Tensor  # (channels, height, width) float32
    nuclei: np.ndarray
    cells: np.ndarray
    distance: np.ndarray  # to the nearest nucleus; exact within the cells
    ids: np.ndarray
    background: list[float]  # a channel


def segment(
    pixels: Tensor,
    mask: np.ndarray | None,
    channels: Channels,
    diameter: float,
    grey_levels: list[float],
    options: ImagesOptions,
) -> Field:
    """Find the nuclei, or take those of ``mask``, and give each its territory or its cell."""
    if mask is None:
        nuclei = finder.find_nuclei(pixels[0], diameter, finder.pixel_noise(pixels[0], grey_levels[0]))
        ids = np.arange(1, nuclei.max() + 1)
    else:
        nuclei = np.zeros(mask.shape, np.int32)
        ids, compact = np.unique(mask[mask > 0], return_inverse=True)
        nuclei[mask > 0] = compact + 1
    background = [float(quantile(filters.shrink(plane, BLOCK).flatten(), DARK_SHARE)) for plane in pixels]
    outside = finder.thinned(pixels[0])[finder.thinned(torch.from_numpy(nuclei)) == 0]
    background[0] = float(median(outside)) if len(outside) else background[0]
    if not len(ids) or not (channels.markers or channels.cytoplasm is not None):
        return Field(pixels, nuclei, nuclei, np.zeros(nuclei.shape, np.float32), ids, background)

    distance, cells = _nearest(nuclei, (REACH if channels.cytoplasm is None else CELL_REACH) * diameter)
    if (plane := channels.cytoplasm) is not None:
        noise = finder.pixel_noise(pixels[plane], grey_levels[plane])
        cells = _outlines(pixels[plane] - background[plane], noise, nuclei, distance, diameter)
    elif options.territory == "centre":
        cells = _by_centre(nuclei, len(ids)) * (cells > 0)
    return Field(pixels, nuclei, cells, distance, ids, background)


def _nearest(labels: np.ndarray, reach: float) -> list[np.ndarray]:
    return [part.numpy() for part in nearest_label(torch.from_numpy(labels), reach)]


def _by_centre(nuclei: np.ndarray, count: int) -> np.ndarray:
    centres = np.array(ndimage.center_of_mass(nuclei > 0, nuclei, np.arange(1, count + 1))).round().astype(int)
    seeds = np.zeros_like(nuclei)
    seeds[centres[:, 0], centres[:, 1]] = np.arange(1, count + 1)
    return np.where(nuclei > 0, nuclei, _nearest(seeds, np.inf)[1])


def _outlines(stain: Tensor, noise: float, nuclei: np.ndarray, distance: np.ndarray, diameter: float) -> np.ndarray:
    """Grow the nuclei through the stained area; cells meet where it is dark, and else half way."""
    from skimage.segmentation import watershed

    smooth = filters.smooth(stain, 0).clamp_(min=0)
    ring = smooth.numpy()[(distance > 0) & (distance <= RING * diameter)]
    typical = max(float(np.median(ring)) if len(ring) else 0.0, noise)
    stained = (smooth.numpy() > max(0.3 * typical, noise)) & (distance <= CELL_REACH * diameter)
    mask = finder.fill_holes(stained | (nuclei > 0), diameter**2)
    return watershed(distance / diameter - np.minimum(smooth.numpy() / typical, 1), nuclei, mask=mask).astype(np.int32)


def focus(image: Tensor, noise: float) -> float:
    """Fine structure over coarse: the power of the wavelet plane w1, without its noise, over that of w3."""
    _, c1, c2, c3, c4 = filters.smooth_planes(filters.despeckle(image), 4)
    fine = max(float((c1 - c2).square_().mean()) - (noise * filters.WAVELET_NOISE[1]) ** 2, 0)
    coarse = float((c3 - c4).square_().mean())
    return fine / coarse if coarse else float("nan")


def saturation(raw: np.ndarray) -> float:
    """The largest share of a channel's pixels that sit at its maximum, where that can be a camera's ceiling."""
    tops = [(plane, plane.max()) for plane in raw]
    shares = [np.count_nonzero(plane == top) / plane.size for plane, top in tops if top >= 255 and plane.min() < top]
    return float(max(shares, default=0.0))

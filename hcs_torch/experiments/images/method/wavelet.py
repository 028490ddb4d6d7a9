"""Finding nuclei as the Golgi paper does: a wavelet plane over its background, a local threshold, then a watershed.

It runs on the CPU, a field to a worker, so that the masks are the same whichever device measures them.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from hcs_torch.experiments.images.method.clumps import split_clumps
from hcs_torch.experiments.images.method.noise import thinned
from hcs_torch.ops.morphology import filters
from hcs_torch.ops.morphology.nearest import nearest_label
from hcs_torch.ops.morphology.pieces import fill_holes
from hcs_torch.ops.sort import MAD_TO_SD, median, robust_sd

SCALES = range(1, 7)  # wavelet planes that may hold the nuclei: diameters of 5 to 166 pixels
DIAMETER_PER_SCALE = 2.6
LEAST_DIAMETER, MOST_DIAMETER = 6.0, DIAMETER_PER_SCALE * 2 ** SCALES[-1]
FAINT_FIELD = 0.25  # of the plate's strong fields: a fainter one may be blank, and says nothing of the diameter
EMPTY_CONTRAST = 3.0  # noise SDs; blank fields reach 2, and the faintest labelled ones 12

# Chosen on labelled fields of BBBC038 and U2OS. Lengths are in diameters.
SMOOTH_AT = 16.0  # pixels of diameter for each pixel of smoothing
BACKGROUND_RADIUS = 2.0
PEAK_RADIUS = 0.2
PEAK_BLUR = 0.125
PEAK_SHARE = 0.42  # of the local peak: where a clump ends
OWN_SHARE = 0.5  # of its own brightness: where a nucleus ends
TYPICAL_SHARE = 0.3  # of the typical nucleus' brightness: the faintest that counts
NOISE_SDS = 2.0
RELIEF_BLUR = 0.025
# The curvature, over the brightness, of a dark line between two nuclei. Large nuclei show dark nucleoli, and need more.
SEAM_CURVATURE, TEXTURED_DIAMETER = 0.025, 30.0
TEXTURE_SDS = 2.0  # of the curvature within nuclei, which a seam must exceed as well
SPECK_AREA = 0.125  # of a typical nucleus: a dark spot this small that no seam leads to lies within one
LEAST_SHARE = 0.1  # of a typical nucleus' area and of its stain, and half that where the field's border cuts it


class Look(NamedTuple):
    """What a nuclear image shows before it is segmented."""

    diameter: float
    strength: float  # of the wavelet plane that gave the diameter; blank fields have little


def look_at(image: Tensor, noise: float) -> Look:
    """The nuclear diameter: from the wavelet plane with the most bright structure, refined by a parabola."""
    planes = pairwise(filters.smooth_planes(filters.despeckle(image), SCALES[-1] + 1))
    cubes = np.array([float((fine - coarse).clamp_(min=0).pow_(3).mean()) for fine, coarse in planes])
    of_noise = math.sqrt(2 / math.pi) * (noise * np.array(filters.WAVELET_NOISE)) ** 3
    energy = np.log(np.maximum(cubes - of_noise, 1e-9 * noise**3))[SCALES[0] :]
    best = int(energy.argmax())
    scale = float(SCALES[best])
    if 0 < best < len(energy) - 1:
        before, at, after = energy[best - 1 : best + 2]
        scale += 0.5 * (before - after) / (before - 2 * at + after)
    return Look(max(DIAMETER_PER_SCALE * 2**scale, LEAST_DIAMETER), math.exp(energy[best] / 3))


def plate_diameter(looks: list[Look]) -> float:
    """The median over a plate's strong fields. Debris may make one far the strongest, so that sets no standard."""
    sizes, strengths = np.array(looks or [Look(LEAST_DIAMETER, 0.0)]).T
    strong = min(np.quantile(strengths, 0.9), np.sort(strengths)[-2]) if len(looks) > 2 else strengths.max()
    counted = strengths >= FAINT_FIELD * strong
    return round(float(np.median(sizes[counted])), 1)


def find_nuclei(image: Tensor, diameter: float, noise: float, debris: float = math.nan) -> np.ndarray:
    """Label the nuclei of a float32 ``image`` from 1, in reading order. A field of noise alone has none.

    What is over ``debris`` above the background has no say in how bright a nucleus must be.
    """
    level = min(max(round(math.log2(diameter / SMOOTH_AT)), 1), 3)
    *_, plane, coarser = filters.smooth_planes(filters.despeckle(image), level + 1)
    bright = plane - _background(coarser, diameter)

    sample = thinned(bright)
    sample = sample[~(sample > debris)]
    root = sample.clamp(min=0).sqrt()
    cut = filters.otsu(root) ** 2
    floor = median(sample[sample <= cut]) if (sample <= cut).any() else cut
    bright, sample, cut = bright - floor, sample - floor, cut - floor
    typical = float(median(sample[sample > cut])) if (sample > cut).any() else 0.0
    if typical < EMPTY_CONTRAST * noise:
        typical = _few_nuclei(bright, diameter, noise)
    if not typical:
        return np.zeros(image.shape, np.int32)
    spread = max(MAD_TO_SD * float(median(sample[sample <= cut].abs())), noise * filters.SMOOTH_NOISE[level])

    peak = filters.maximum_filter(bright, max(round(PEAK_RADIUS * diameter), 1))
    peak = filters.box_filter(peak, max(round(PEAK_BLUR * diameter), 1))
    least = max(NOISE_SDS * spread, TYPICAL_SHARE * typical)
    area = math.pi / 4 * diameter**2
    mask = _filled((bright > (PEAK_SHARE * peak).clamp_(min=least)).numpy(), area)
    if mask.all() or not mask.any():
        return mask.astype(np.int32)
    darkness = filters.valleys(coarser, 1 << level).div_(bright.clamp(min=least))
    texture = thinned(darkness)[thinned(bright) > (0.8 * thinned(peak)).clamp_(min=least)]
    limit = SEAM_CURVATURE * max(diameter / TEXTURED_DIAMETER, 1)
    limit += TEXTURE_SDS * float(robust_sd(texture)) if len(texture) else 0
    cores = _filled(mask & (darkness < limit).numpy(), SPECK_AREA * area)
    depth = nearest_label(torch.from_numpy(~cores), math.inf)[0]
    relief = filters.gaussian_filter(depth.add_(0.01), max(0.7, RELIEF_BLUR * diameter)).numpy()
    return _outlined(split_clumps(relief, mask, diameter), mask, bright.div_(typical).numpy(), area)


def _outlined(nucleus: np.ndarray, mask: np.ndarray, bright: np.ndarray, area: float) -> np.ndarray:
    """The label image of the ``mask``'s pixels, without each nucleus' haze and without pieces that are too small.

    ``bright`` is 1 in a typical nucleus. A piece needs its share of stain too, or the cytoplasm that DRAQ5 shows beside
    a nucleus would pass for a cell.
    """
    at = np.flatnonzero(mask)
    values = bright.take(at).clip(1e-30).astype(np.float64)
    level = np.bincount(nucleus, values * values) / np.bincount(nucleus, values)
    clear = np.zeros_like(mask)
    clear.ravel()[at] = values > OWN_SHARE * level.take(nucleus)
    patches = ndimage.label(_filled(clear, area))[0]
    patch, labels = patches.take(at).astype(np.int64), np.zeros(mask.shape, np.int32)
    pieces, piece, size = np.unique(nucleus << 32 | patch, return_inverse=True, return_counts=True)
    labels.ravel()[at] = piece + 1
    least = np.full(len(size) + 1, LEAST_SHARE * area)
    least[_border(labels)] /= 2
    kept = (size >= least[1:].clip(8)) & (np.bincount(piece, values) >= least[1:]) & (pieces.astype(np.int32) > 0)
    number = np.zeros(len(size), np.int32)
    number[kept] = np.unique(pieces[kept] >> 32, return_inverse=True)[1] + 1
    labels.ravel()[at] = number.take(piece)
    return labels


def _border(image: np.ndarray) -> np.ndarray:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def _background(plane: Tensor, diameter: float) -> Tensor:
    """A grey opening, then a mean, with a square that no clump of nuclei fills; on a coarser grid, as it is smooth."""
    step = max(int(diameter / 8), 1)
    small, radius = plane[step // 2 :: step, step // 2 :: step], round(BACKGROUND_RADIUS * diameter / step)
    if not small.numel():
        return plane.amin()
    opened = filters.maximum_filter(-filters.maximum_filter(-small, radius), radius)
    return filters.enlarge(filters.box_filter(opened, radius), plane.shape)


def _few_nuclei(bright: Tensor, diameter: float, noise: float) -> float:
    """The brightness of nuclei that are too few for Otsu's threshold, which then splits the noise; else 0."""
    clear = bright[bright > EMPTY_CONTRAST * noise]
    return float(median(clear)) if len(clear) >= math.pi / 8 * diameter**2 else 0.0


def _filled(mask: np.ndarray, largest: float) -> np.ndarray:
    return fill_holes(torch.from_numpy(mask)[None], largest)[0].numpy()

"""The size and brightness of a plate's nuclei: those at which the network recognises the most."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hcs_torch.experiments.images.method.nuclei import Typical, is_nucleus, look, zoom_for
from hcs_torch.ops.morphology import filters
from hcs_torch.ops.morphology.network import FLOOR_BLOCK, NucleusNetwork, floors
from hcs_torch.ops.morphology.objects import exact_sums

ZOOMS = (1, 1 / 2, 1 / 4, 1 / 8)  # for diameters of about 6 to 270 pixels
SEARCHED_SIDE = 720  # pixels of a field in which all zooms and brightnesses are tried
MEASURED_SIDE = 400  # pixels, after resizing, in which the nuclei are then measured
LEAST_SIDE = 24  # pixels after resizing: fewer cannot show a nucleus
BRIGHTNESS_STEP, BRIGHTNESS_STEPS = 4.0, 5  # debris may be 250 times as bright as the nuclei
LEAST_CONTRAST = 3.0  # noise SDs; blank fields reach 2, and the faintest labelled ones 12
SURE_CONFIDENCE, SURE_SCATTER = 0.88, 0.3  # of a nucleus that the network sees at a size and brightness that it knows
SURE_DIAMETERS = (6.0, 45.0)  # pixels after resizing


class Sighting(NamedTuple):
    """What one field says of the typical nucleus."""

    typical: Typical
    evidence: float  # the sum of the diameters of the nuclei behind it, which favours neither specks nor clumps


def search(network: NucleusNetwork, image: Tensor, noise: float, diameter: float | None) -> Sighting | None:
    """Try a field at several zooms, unless the ``diameter`` is given, and at several brightnesses."""
    light = _busiest(image, noise, SEARCHED_SIDE)
    zooms = [zoom for zoom in ZOOMS if zoom == 1 or zoom * min(light.shape) >= LEAST_SIDE]
    sightings = [
        _sighting(network, light, brightness, zoom, noise, sure=True)
        for brightness in _brightnesses(light, noise)
        for zoom in ([zoom_for(diameter)] if diameter else zooms)
    ]
    return max(filter(None, sightings), key=lambda sighting: sighting.evidence, default=None)


def measure(network: NucleusNetwork, image: Tensor, noise: float, roughly: Typical) -> Sighting | None:
    """Measure the nuclei of a field, which are ``roughly`` known."""
    zoom = zoom_for(roughly.diameter)
    light = _busiest(image, noise, round(MEASURED_SIDE / zoom))
    return _sighting(network, light, roughly.brightness, zoom, noise, sure=False)


def agreed(sightings: Sequence[Sighting]) -> Typical:
    """The median of the fields, each weighed by its evidence: an empty well or a lump of debris has next to none."""
    weights = [sighting.evidence for sighting in sightings]
    values = np.array([sighting.typical for sighting in sightings])
    diameter, brightness = np.quantile(values, 0.5, axis=0, weights=weights, method="inverted_cdf").tolist()
    return Typical(diameter=round(diameter, 1), brightness=brightness)


def _busiest(image: Tensor, noise: float, side: int) -> Tensor:
    """The square of ``side`` pixels that has the most bright structure, less the field's floor."""
    floor = floors(image[None])
    if max(image.shape) <= side:
        return image - floor
    means = filters.shrink(image, FLOOR_BLOCK)
    bright = (means - filters.box_filter(means, 16) > LEAST_CONTRAST * noise).float()
    step = max(side // FLOOR_BLOCK // 4, 1)
    coarse = filters.shrink(bright, step)
    shares = functional.avg_pool2d(coarse[None], (min(4, coarse.shape[0]), min(4, coarse.shape[1])), stride=1)[0]
    best = divmod(int(shares.argmax()), shares.shape[1])
    top, left = (max(min(at * step * FLOOR_BLOCK, size - side), 0) for at, size in zip(best, image.shape, strict=True))
    return image[top : top + side, left : left + side] - floor


def _brightnesses(light: Tensor, noise: float) -> Iterator[float]:
    """From the brightest place down, each level at which far more of the field shows than at the last one."""
    means = filters.shrink(filters.despeckle(light), FLOOR_BLOCK)
    level, shown = float(means.max()) / 1.5, 0
    for _ in range(BRIGHTNESS_STEPS):
        if level > LEAST_CONTRAST * noise / 2 and (area := int((means > level / 2).sum())) > 2 * shown:
            shown = area
            yield level
        level /= BRIGHTNESS_STEP


def _sighting(
    network: NucleusNetwork, light: Tensor, brightness: float, zoom: float, noise: float, sure: bool
) -> Sighting | None:
    found, _ = look(network, light[None] / brightness, zoom)
    diameters = (4 / math.pi * found.area).sqrt()
    resized = filters.resized(light[None], (found.labels.shape[1], found.labels.shape[2]))
    means = exact_sums(found.labels.long(), resized, len(diameters)) / found.area
    counted = is_nucleus(found, 2 * SURE_DIAMETERS[0]) & (means > LEAST_CONTRAST * noise / 2)
    if sure:
        counted &= (found.confidence > SURE_CONFIDENCE) & (found.scatter < SURE_SCATTER)
        counted &= (diameters > SURE_DIAMETERS[0]) & (diameters < SURE_DIAMETERS[1])
    diameters, means = torch.stack([diameters / zoom, means])[:, counted].cpu().numpy()
    if not len(diameters):
        return None
    each = [Sighting(Typical(size, mean), evidence=size) for size, mean in zip(diameters, means, strict=True)]
    return Sighting(agreed(each), evidence=float(diameters.sum()))

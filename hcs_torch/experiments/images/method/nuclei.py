"""Finding nuclei with the network: in a batch of fields, on any device, and in tiles where fields are large."""

import math
from itertools import pairwise, product
from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.morphology import filters
from hcs_torch.ops.morphology.instances import Candidates, at_size, candidates
from hcs_torch.ops.morphology.network import FLOOR_BLOCK, FLOOR_SHARE, NucleusNetwork, compressed
from hcs_torch.ops.morphology.objects import exact_sums, pick, where_true
from hcs_torch.ops.morphology.pieces import Runs, main_pieces
from hcs_torch.ops.sort import quantile

WORKING_DIAMETERS = (16.0, 20.0)  # pixels: a field is resized until its typical nucleus is within these
MOST_ZOOM = 2.5  # more shows the network nothing new
TILE, TILE_MARGIN = 1280, 64  # pixels after resizing

# What a nucleus needs. Chosen on labelled fields that were not trained on.
LEAST_CONFIDENCE = 0.8
MOST_SCATTER = 0.55
LEAST_AREA = 0.08  # of a typical nucleus
SMALL_AREA, LEAST_STAIN = 0.3, 0.1  # of its area and its DNA: what has less of both is a speck, as mycoplasma is
NEEDLE_LENGTH, NEEDLE_WIDTH = 0.75, 0.22  # diameters: what is longer, and thinner on average, is a crystal or a thread
SLIVER_BRIGHTNESS = 0.5  # of a typical nucleus, which is outlined at about half of its height

# The network copes with nuclei of a third to three times the plate's brightness. A field beyond that is met part of
# the way: no further, or the faint mottle of an empty well would be raised to the brightness of nuclei.
MOST_ADAPTATION = 3.0
BRIGHT_SHARE = 0.97  # the quantile that stands for the nuclei of a field that is too bright

DEBRIS_BRIGHTNESS = 8.0  # times a typical nucleus; mitoses and dying cells reach about 4
ORDINARY_VOTES = 3  # so many brighter specks are debris for each ordinary nucleus; more mean that the field is bright
SPECK_STEP = 3  # pixels between those from which a speck's brightness is taken


class Typical(NamedTuple):
    """The typical nucleus of a plate."""

    diameter: float  # pixels
    brightness: float  # its mean over the field's floor


def zoom_for(diameter: float) -> float:
    """By how much a field with nuclei of this ``diameter`` is enlarged for the network."""
    return min(min(max(diameter, WORKING_DIAMETERS[0]), WORKING_DIAMETERS[1]) / diameter, MOST_ZOOM)


def find_nuclei(network: NucleusNetwork, images: Tensor, typical: Typical) -> tuple[Tensor, list[int]]:
    """Label the nuclei of ``images`` (fields, height, width) from 1 in reading order, and count each field's."""
    floor, brightness = _levels(images, typical.brightness)
    zoom = zoom_for(typical.diameter)
    labels, count = torch.zeros(images.shape, dtype=torch.int32, device=images.device), 0
    margin = round(TILE_MARGIN / zoom)
    tiles = [*product(*(stretches(size, TILE / zoom) for size in images.shape[1:]))]
    for rows, columns in tiles:
        window = (slice(None), *(slice(max(part.start - margin, 0), part.stop + margin) for part in (rows, columns)))
        light = (images[window] - floor).div_(brightness)
        found, inside = look(network, light, zoom)
        in_tile = at_size(found.labels, inside, (labels[window].shape[1], labels[window].shape[2]))
        runs, area = Runs.of(in_tile), found.area / (math.pi / 4 * (typical.diameter * zoom) ** 2)
        mean, field = _brightness_and_field(in_tile, light, len(area))
        stain = area * mean * pick(brightness, field) / typical.brightness
        accepted = is_nucleus(found, typical.diameter * zoom)
        accepted = _without_scraps(accepted, runs, area, stain, field, typical.diameter)
        accepted = _without_debris(accepted, mean, field, len(images))
        if len(tiles) > 1:
            accepted &= _belongs(runs, len(accepted), rows, columns, margin)
            accepted &= exact_sums(in_tile.long(), 2 * (labels[window] > 0).int() - 1, len(accepted)) < 0
        labels[window].clamp_(min=runs.painted(((runs.label + count) * pick(accepted, runs.label)).int()))
        count += len(accepted)
    return main_pieces(labels, count)


def look(network: NucleusNetwork, light: Tensor, zoom: float) -> tuple[Candidates, Tensor]:
    """The candidates in ``light`` (fields, height, width) at ``zoom`` times its size, and each pixel's log odds."""
    height, width = (max(round(size * zoom), 1) for size in light.shape[1:])
    maps = network(compressed(filters.resized(light, (height, width))))
    return candidates(maps), maps.inside


def is_nucleus(found: Candidates, diameter: float) -> Tensor:
    """Which of the candidates count, where the typical one has this ``diameter``."""
    large = found.area >= LEAST_AREA * math.pi / 4 * diameter**2
    return large & (found.confidence > LEAST_CONFIDENCE) & (found.scatter < MOST_SCATTER)


def stretches(size: int, longest: float) -> list[slice]:
    """Cut ``size`` pixels evenly.

    >>> stretches(10, 6)
    [slice(0, 5, None), slice(5, 10, None)]
    """
    count = math.ceil(size / longest)
    return [slice(*ends) for ends in pairwise(size * at // count for at in range(count + 1))]


def _levels(images: Tensor, brightness: float) -> tuple[Tensor, Tensor]:
    """Each field's floor, and the brightness over it that the network is to take for typical."""
    means = filters.shrink(images, FLOOR_BLOCK).flatten(1)
    floor = quantile(means, FLOOR_SHARE)
    dimmer = (2 * (means.amax(1) - floor) / brightness).clamp_(1 / MOST_ADAPTATION, 1)
    brighter = ((quantile(means, BRIGHT_SHARE) - floor) / (MOST_ADAPTATION * brightness)).clamp_(1, MOST_ADAPTATION)
    return floor[:, None, None], (brightness * dimmer * brighter)[:, None, None]


def _brightness_and_field(labels: Tensor, light: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The mean ``light`` of each label, and the field that it is in."""
    labels, light = (one[:, ::SPECK_STEP, ::SPECK_STEP] for one in (labels, light))
    at = where_true(labels > 0)
    owner = pick(labels, at).long()
    mean = exact_sums(owner, pick(light, at), count) / exact_sums(owner, torch.ones_like(owner), count)
    return mean, owner.new_zeros(count).scatter_(0, owner, at // labels[0].numel())


def _without_scraps(
    accepted: Tensor, runs: Runs, area: Tensor, stain: Tensor, field: Tensor, diameter: float
) -> Tensor:
    """``accepted``, less specks and needles. ``area`` and ``stain`` are 1 for a typical nucleus.

    In a field with nuclei, what lies flat along the border and is as bright as they are is the sliver of another.
    """
    (fields, height, width), (top, left, bottom, right) = runs.shape, runs.boxes(len(area) - 1)
    length = torch.hypot((bottom - top).double(), (right - left).double()) / diameter
    is_needle = (length > NEEDLE_LENGTH) & (math.pi / 4 * area < NEEDLE_WIDTH * length)
    whole = accepted & ~is_needle & ~((area < SMALL_AREA) & (stain < LEAST_STAIN))
    is_wide = right - left >= bottom - top
    lies_flat = ((top == 0) | (bottom == height)).where(is_wide, (left == 0) | (right == width))
    is_sliver = lies_flat & (stain > SLIVER_BRIGHTNESS * area) & pick(exact_sums(field, whole, fields) > 0, field)
    return whole | (accepted & is_sliver)


def _without_debris(accepted: Tensor, mean: Tensor, field: Tensor, fields: int) -> Tensor:
    """``accepted``, less the specks that outshine their field's ordinary nuclei. A field may be bright throughout."""
    bright, ordinary = accepted & (mean > DEBRIS_BRIGHTNESS), accepted & (mean < MOST_ADAPTATION)
    among_ordinary = exact_sums(field, ORDINARY_VOTES * ordinary.long() - bright.long(), fields) >= 0
    return accepted & ~(bright & pick(among_ordinary, field))


def _belongs(runs: Runs, count: int, rows: slice, columns: slice, margin: int) -> Tensor:
    """Whether each label's middle lies in the tile. Both tiles claim one on their seam, and the first keeps it."""
    top, left, bottom, right = runs.boxes(count - 1)
    y, x = (top + bottom) / 2 - min(rows.start, margin), (left + right) / 2 - min(columns.start, margin)
    slack = margin / 8
    return (
        (y > -slack) & (y < rows.stop - rows.start + slack) & (x > -slack) & (x < columns.stop - columns.start + slack)
    )

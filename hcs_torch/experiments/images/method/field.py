"""A batch of fields on one device: their nuclei, and the territory or the outline of each cell."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hcs_torch.experiments.images.method.noise import pixel_noise, thinned
from hcs_torch.experiments.images.method.nuclei import stretches
from hcs_torch.ops.dispatch import tuned
from hcs_torch.ops.morphology import filters
from hcs_torch.ops.morphology.nearest import nearest_label
from hcs_torch.ops.morphology.objects import Objects, pick
from hcs_torch.ops.morphology.pieces import Runs, fill_holes
from hcs_torch.ops.morphology.watershed import watershed
from hcs_torch.ops.sort import median, quantile

REACH = 0.75  # diameters from a nucleus' edge; 0.5 already holds 99% of a Golgi stain
RING = 0.25  # diameters
CELL_REACH = 4.0  # diameters that a cell with a cytoplasmic stain may span from its nucleus
CELL_EDGE = 0.3  # of the stain around the nuclei: where a cell ends
BLOCK = 8  # pixels a side of the squares whose means show a field's background
DARK_SHARE = 0.02  # of those squares: even a confluent field has that much without signal


@dataclass(frozen=True)
class Channels:
    """The names of a field's planes. The nuclear stain comes first."""

    names: tuple[str, ...]
    markers: tuple[int, ...]
    cytoplasm: int | None = None
    positive: dict[int, float] = field(default_factory=dict)  # the thresholds that the user gave


@dataclass
class Fields:
    """Segmented fields of one size. In each, the labels run from 1 to its entry of ``counts``."""

    pixels: Tensor  # (fields, channels, height, width) float32
    nuclei: Tensor  # (fields, height, width) int32
    cells: Tensor  # likewise
    distance: Tensor  # to the nearest nucleus; exact within the cells
    counts: list[int]
    background: Tensor  # (fields, channels)
    clear: Tensor | None = None  # (fields,) the share of each in which cells could be measured, if not all


class Tile(NamedTuple):
    """A window of a field, with the cells that are measured in it and their neighbours."""

    fields: Fields
    measured: Tensor  # which of its cells
    rows: Tensor  # their places among the cells of the whole batch
    top: int
    left: int


def windows(shape: torch.Size, device: torch.device) -> list[tuple[slice, slice]]:
    """Cut fields of ``shape`` into windows whose temporaries take some hundred megabytes; on a GPU, more."""
    longest = tuned(device, cpu=1400, gpu=4096)
    return [*product(stretches(shape[-2], longest), stretches(shape[-1], longest))]


def in_windows(work: Callable[..., Sequence[Tensor]], images: Sequence[Tensor], margin: int) -> Sequence[Tensor]:
    """The images that ``work`` makes of ``images`` (fields, height, width), where it looks ``margin`` pixels far."""
    parts = windows(images[0].shape, images[0].device)
    if len(parts) == 1:
        return work(*images)
    results: list[Tensor] = []
    for rows, columns in parts:
        top, left = max(rows.start - margin, 0), max(columns.start - margin, 0)
        made = work(*(one[:, top : rows.stop + margin, left : columns.stop + margin].contiguous() for one in images))
        results = results or [one.new_empty(images[0].shape) for one in made]
        for whole, one in zip(results, made, strict=True):
            whole[:, rows, columns] = one[
                :, rows.start - top : rows.stop - top, columns.start - left : columns.stop - left
            ]
    return results


def backgrounds(pixels: Tensor, nuclei: Tensor, spoiled: Tensor | None) -> Tensor:
    """Each field's and channel's level without signal, away from the squares that are ``spoiled``."""
    means, is_taken = filters.shrink(pixels.flatten(0, 1), BLOCK).unflatten(0, pixels.shape[:2]), nuclei > 0
    if spoiled is not None:
        spoiled = filters.resized(spoiled.float(), (nuclei.shape[1], nuclei.shape[2]))
        is_spoiled = filters.shrink(spoiled, BLOCK) > 0
        means = means.masked_fill((is_spoiled & ~is_spoiled.all((1, 2), keepdim=True))[:, None], torch.nan)
        is_taken |= spoiled > 0
    background = quantile(means.flatten(2), DARK_SHARE)
    outside = median(thinned(pixels[:, 0]).masked_fill(thinned(is_taken), torch.nan))
    background[:, 0] = background[:, 0].where(outside.isnan(), outside)
    return background


def with_cells(
    pixels: Tensor,
    nuclei: Tensor,
    counts: list[int],
    channels: Channels,
    *,
    diameter: float,
    grey_levels: list[float],
    by_centre: bool,
    background: Tensor,
) -> Fields:
    """Give each nucleus its cell, where a channel shows that, or else its territory."""
    if not any(counts) or not (channels.markers or channels.cytoplasm is not None):
        return Fields(pixels, nuclei, nuclei, pixels.new_zeros(()).expand(nuclei.shape), counts, background)

    reach = (REACH if channels.cytoplasm is None else CELL_REACH) * diameter
    distance, cells = in_windows(partial(nearest_label, reach=reach), [nuclei], math.ceil(reach))
    if (plane := channels.cytoplasm) is not None:
        del cells
        cells = _outlines(pixels[:, plane], background[:, plane], grey_levels[plane], nuclei, distance, diameter)
    elif by_centre:
        cells = _by_centre(nuclei, counts, cells, round(CELL_REACH * diameter))
    return Fields(pixels, nuclei, cells, distance, counts, background)


def _by_centre(nuclei: Tensor, counts: list[int], territories: Tensor, reach: int) -> Tensor:
    objects = Objects.by_field(nuclei, counts)
    y, x = (axis.round().long() for axis in objects.centre)
    places = (objects.field * nuclei.shape[1] + y) * nuclei.shape[2] + x
    labels = pick(nuclei, objects.at[objects.offsets[:-1], 0])
    seeds = torch.zeros_like(nuclei).flatten().scatter_reduce_(0, places, labels, "amax").view_as(nuclei)

    def assign(nuclei: Tensor, seeds: Tensor, territories: Tensor) -> list[Tensor]:
        return [nuclei.where(nuclei > 0, nearest_label(seeds, torch.inf)[1].mul_(territories > 0))]

    return in_windows(assign, [nuclei, seeds, territories], reach)[0]


def _outlines(
    stain: Tensor, dark: Tensor, grey_level: float, nuclei: Tensor, distance: Tensor, diameter: float
) -> Tensor:
    """Grow the nuclei through the stained area; cells meet where it is dark, and else half way."""
    in_ring = (thinned(distance) > 0) & (thinned(distance) <= RING * diameter)
    noise = pixel_noise(stain, grey_level).float()
    typical = torch.fmax(median(thinned(stain).where(in_ring, torch.nan)) - dark, noise)
    dark, typical, edge = (level[:, None, None] for level in (dark, typical, (CELL_EDGE * typical).clamp(min=noise)))

    def grow(stain: Tensor, nuclei: Tensor, distance: Tensor) -> list[Tensor]:
        smooth = filters.smooth(stain, 0).sub_(dark).clamp_(min=0)
        stained = (smooth > edge) & (distance <= CELL_REACH * diameter)
        relief = (1 - (smooth / typical).clamp_(max=1) + distance / diameter) / (CELL_REACH + 1)
        return [watershed(relief.clamp_(0, 1), nuclei, fill_holes(stained | (nuclei > 0), diameter**2))]

    return in_windows(grow, [stain, nuclei, distance], round(2 * CELL_REACH * diameter))[0]


def tiles(fields: Fields, margin: int) -> Iterator[Tile]:
    """Each cell once, whole and with ``margin`` pixels around it. Fields that are small enough are one tile."""
    device, parts = fields.nuclei.device, windows(fields.nuclei.shape, fields.nuclei.device)
    if len(parts) == 1:
        everything = torch.arange(sum(fields.counts), device=device)
        yield Tile(fields, measured=everything, rows=everything, top=0, left=0)
        return
    for at, count in enumerate(fields.counts):
        boxes = Runs.of(fields.cells[at : at + 1]).boxes(count)[:, 1:].cpu().numpy()
        y, x = (boxes[:2] + boxes[2:] - 1) // 2
        for rows, columns in parts:
            chosen = np.flatnonzero((rows.start <= y) & (y < rows.stop) & (columns.start <= x) & (x < columns.stop))
            if len(chosen):
                top, left = (boxes[:2, chosen].min(1) - margin).clip(0).tolist()
                bottom, right = (boxes[2:, chosen].max(1) + margin).tolist()
                window, number = _window(fields, at, slice(top, bottom), slice(left, right))
                cells = torch.from_numpy(chosen).to(device)
                measured = pick(number, cells + 1).long() - 1
                yield Tile(window, measured=measured, rows=cells + sum(fields.counts[:at]), top=top, left=left)


def _window(fields: Fields, at: int, rows: slice, columns: slice) -> tuple[Fields, Tensor]:
    """A part of one field with the cells whose nuclei reach into it, and each label's number there."""
    part = slice(at, at + 1), ..., rows, columns
    nuclei, cells = fields.nuclei[part].contiguous(), fields.cells[part].contiguous()
    present = nuclei.new_zeros(fields.counts[at] + 1).index_fill_(0, Runs.of(nuclei).label, 1)
    present[:1] = 0
    number = present.cumsum(0).int() * present
    window = Fields(
        pixels=fields.pixels[part].contiguous(),
        nuclei=pick(number, nuclei),
        cells=pick(number, cells),
        distance=fields.distance[part].contiguous(),
        counts=[int(present.sum())],
        background=fields.background[at : at + 1],
    )
    return window, number

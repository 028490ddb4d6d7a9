"""Where in a field cells cannot be measured: under a fibre, a bubble or stray light, or beyond the well's wall.

Between the nuclei, a sound field is about as even as the others of its plate. The work is on squares of a quarter of
a nucleus' diameter.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from hcs_torch.experiments.images.method.field import Fields
from hcs_torch.experiments.images.method.nuclei import Typical
from hcs_torch.ops.morphology import filters
from hcs_torch.ops.morphology.objects import Objects, exact_sums, pick
from hcs_torch.ops.morphology.pieces import Runs
from hcs_torch.ops.sort import median, quantile

FEWEST_FIELDS = 3  # of which the median can say what is usual though one is spoiled
TAIL = 0.05  # of the squares between the nuclei: the darkest give the floor, and the brightest the unevenness
NOISE_SDS = 2.0  # of a pixel: far more than a square's mean strays by chance
UNEVENNESS = 2.0  # times the plate's usual, where foreign light ends; it must reach twice that somewhere
GLARE = 0.25  # of a nucleus' brightness, which foreign light must reach: the haze around real nuclei is fainter
WEIGHT_STEPS = 256  # light is summed in such parts of a nucleus' brightness, exactly and so in any order
LEAST_LIGHT = 1.5  # nuclei's worth of it, so that one nucleus that was missed or has fallen apart is not foreign
LITTER = 0.15  # of the nuclei's light, lying about in small pieces: far more than a few dead cells leave
OUTSHINES = 1.25  # times the field's brighter nuclei
BANDING = 4.0  # times as much between rows as along them; light that falls off to the corners gives about 2
LEAST_SHADE = 2.0  # nuclear areas; a single nucleus' worth could be a gap between cells


class Background(NamedTuple):
    """The DNA channel between the nuclei, as is usual on a plate."""

    floor: float
    unevenness: float
    noise: float

    @property
    def darkest(self) -> float:
        """The least that light would give."""
        return self.floor - max(NOISE_SDS * self.noise, self.unevenness)


class Squares(NamedTuple):
    """The DNA channel in squares, each as (fields, rows, columns)."""

    means: Tensor
    between: Tensor  # the same, but NaN in and beside the nuclei
    covered: Tensor  # the share of each that nuclei cover


def square_side(diameter: float) -> int:
    """In pixels."""
    return max(int(diameter / 4), 1)


def squares(dna: Tensor, nuclei: Tensor, diameter: float) -> Squares:
    """Those of the fields ``dna`` (fields, height, width), which have these ``nuclei``."""
    means, covered = (filters.shrink(image, square_side(diameter)) for image in (dna, (nuclei > 0).float()))
    return Squares(means, means.masked_fill(filters.maximum_filter(covered, 1) > 0, torch.nan), covered)


def usual_background(fields: Sequence[Tensor], noise: float) -> Background:
    """That of the median field, from each one's squares between the nuclei."""
    low, high = (torch.stack([quantile(one.flatten(), share) for one in fields]) for share in (TAIL, 1 - TAIL))
    return Background(floor=float(median(low)), unevenness=float(median(high - low)), noise=noise)


def obscured(dna: Tensor, nuclei: Tensor, typical: Typical, usual: Background) -> Tensor:
    """Which squares of the fields ``dna`` (fields, height, width) lie in a shade or under foreign light."""
    means, between, covered = squares(dna, nuclei, typical.diameter)
    nuclear_area = math.pi / 4 * (typical.diameter / square_side(typical.diameter)) ** 2

    # No treatment makes part of a field darker than both the rest of it and the plate's bare medium.
    is_dark = means < usual.darkest - (usual.floor - _level(between, 0.75)).clamp_(min=0)
    shade = _in_heavy_piece(is_dark, is_dark.float(), LEAST_SHADE * nuclear_area)

    between = between.masked_fill(filters.maximum_filter(shade.float(), 1) > 0, torch.nan)
    floor = _level(between, TAIL)
    brighter = (
        ((_level(means.where(covered == 1, torch.nan), 0.75) - floor) / typical.brightness).nan_to_num_(1).clamp_(min=1)
    )  # has more haze
    edge = (UNEVENNESS * usual.unevenness * brighter).clamp_(min=NOISE_SDS * usual.noise)
    excess = between - floor
    is_glare = excess > torch.maximum(GLARE * typical.brightness * brighter, 2 * edge)
    glare = (excess * WEIGHT_STEPS / typical.brightness).round_().div_(WEIGHT_STEPS).where(is_glare, 0)
    # A piece runs on through the nuclei, which would otherwise cut a fibre into bits.
    foreign = _in_heavy_piece(means - floor > edge, glare, LEAST_LIGHT * nuclear_area) & (excess > edge)

    # Where crystals lie all over a field, each one counts, and so does a nucleus that has one on it.
    stray, nuclear = (light.nansum((1, 2), keepdim=True) for light in (glare * ~foreign, covered * brighter))
    is_littered = stray > (LITTER * nuclear).clamp_(min=LEAST_LIGHT * nuclear_area)
    litter = is_littered & (is_glare | (means - floor > OUTSHINES * typical.brightness * brighter))
    return shade | foreign | litter | _is_banded(excess, edge)


def _is_banded(excess: Tensor, edge: Tensor) -> Tensor:
    """Whether stripes run along a field's rows, as a flickering lamp draws them. Cells never line up so well."""
    rows = median(excess)[..., None]
    span = _level(rows, 1 - TAIL) - _level(rows, TAIL)
    return (span > edge) & (span > BANDING * _level((excess - rows).abs_(), 1 - TAIL))


def clear_of(spoiled: Tensor, diameter: float, reach: float) -> Tensor:
    """The squares in which a nucleus may have its middle, if nothing within ``reach`` pixels of it is ``spoiled``."""
    return filters.maximum_filter(spoiled.float(), round((diameter / 2 + reach) / square_side(diameter))) == 0


def cells_within(clear: Tensor, fields: Fields, diameter: float) -> Fields:
    """``fields`` with only the cells whose nuclei have their middles in a ``clear`` square, which favours no size."""
    fields = replace(fields, clear=clear.float().mean((1, 2)))
    if not any(fields.counts):
        return fields
    nuclei, (_, rows, columns) = Objects.by_field(fields.nuclei, fields.counts), clear.shape
    y, x = ((axis / square_side(diameter)).long() for axis in nuclei.centre)
    kept = pick(clear, (nuclei.field * rows + y) * columns + x)
    left = exact_sums(nuclei.field, kept, len(fields.counts)).long()
    number = functional.pad((kept.cumsum(0) - pick(left.cumsum(0) - left, nuclei.field)) * kept, (1, 0)).int()
    before = number.new_tensor([0, *accumulate(fields.counts[:-1])])[:, None, None]
    renumbered = (pick(number, (labels + before) * (labels > 0)) for labels in (fields.nuclei, fields.cells))
    return replace(fields, nuclei=next(renumbered), cells=next(renumbered), counts=left.tolist())


def _level(values: Tensor, share: float) -> Tensor:
    return quantile(values.flatten(1), share)[:, None, None]


def _in_heavy_piece(mask: Tensor, weights: Tensor, least: float) -> Tensor:
    """Those connected pieces of ``mask`` whose ``weights`` sum to ``least``."""
    if not (weights.sum((1, 2)) >= least).any():
        return torch.zeros_like(mask)
    runs = Runs.of(mask)
    piece = runs.painted(runs.pieces()[0])
    return mask & (pick(exact_sums(piece, weights * mask, len(runs.start)), piece) >= least)

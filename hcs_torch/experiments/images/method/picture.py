"""Fields as small colour pictures."""

import torch
from torch import Tensor
from torch.nn import functional

from hcs_torch.experiments.images.method.field import Fields, in_windows
from hcs_torch.experiments.images.method.nuclei import stretches
from hcs_torch.experiments.images.method.plate import Plate
from hcs_torch.ops.morphology.filters import shrink

COLOURS = ((0.2, 0.35, 1.0), (0.1, 1.0, 0.1), (1.0, 0.1, 0.1), (0.8, 0.0, 0.8))  # the nuclei, then other channels
GREY = (0.8, 0.8, 0.8)  # for the nuclei alone
GAMMA = 0.7  # lifts faint cytoplasm
SHOWN_DIAMETER = 32  # pixels: larger nuclei are shown at a half, a third ... of their size
VIGNETTE_SIDE = 3  # diameters
BAND_PIXELS = 1 << 20  # of a picture that are coloured at once
NUCLEUS_LINE, CELL_LINE = 1, 2
CELL_LINES_FROM = 9  # pixels of a nucleus in the picture: around smaller ones, more lines would hide the cells


def pictures(fields: Fields, plate: Plate, step: int) -> Tensor:
    """RGB (fields, height, width, 3) at one pixel in ``step``, on the plate's scale, so that wells compare."""
    shown = min(fields.pixels.shape[1], len(COLOURS))
    colours = 255 * fields.pixels.new_tensor(COLOURS[:shown] if shown > 1 else [GREY])
    bright, least = colours.new_tensor([[high for _, high in plate.ranges], [10 * noise for noise in plate.noise]])
    dark = fields.background[:, :shown, None, None]
    span = (bright - fields.background).clamp(min=least)[:, :shown, None, None]
    small = shrink(fields.pixels[:, :shown].flatten(0, 1), step).unflatten(0, (-1, shown))
    bands = []
    for rows in stretches(small.shape[2], max(BAND_PIXELS / small.shape[3], 1)):
        lit = (small[:, :, rows] - dark).div_(span).clamp_(1e-6, 1).log_().mul_(GAMMA).exp_()
        bands.append((lit.flatten(2).mT @ colours).clamp_(max=255).byte().unflatten(1, lit.shape[2:]))
    return torch.cat(bands, 1)


def outlines(labels: Tensor, step: int) -> Tensor:
    """The ``labels`` (fields, height, width) at one pixel in ``step``, on their objects' edges alone."""
    return in_windows(_edges, [labels[:, ::step, ::step]], margin=1)[0]


def _edges(labels: Tensor) -> list[Tensor]:
    wide = functional.pad(labels, (1, 1, 1, 1))
    middle = wide[:, 1:-1, 1:-1]
    differences = (middle ^ wide[:, 2:, 1:-1]).bitwise_or_(middle ^ wide[:, :-2, 1:-1])
    differences.bitwise_or_(middle ^ wide[:, 1:-1, 2:]).bitwise_or_(middle ^ wide[:, 1:-1, :-2])
    return [differences.clamp_(max=1).mul_(middle)]


def lines(fields: Fields, plate: Plate, step: int) -> Tensor:
    """Where a picture has the outline of a nucleus (:data:`NUCLEUS_LINE`) or of a cell (:data:`CELL_LINE`)."""
    nuclear = outlines(fields.nuclei, step) > 0
    if plate.diameter / step < CELL_LINES_FROM:
        return nuclear.byte() * NUCLEUS_LINE
    return ((outlines(fields.cells, step) > 0).byte() * CELL_LINE).masked_fill_(nuclear, NUCLEUS_LINE)

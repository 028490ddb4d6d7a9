"""What can be wrong with a field: its focus, saturated pixels, debris, and being another's copy."""

import hashlib
import math

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.experiments.images.method.field import Fields
from hcs_torch.ops.morphology import filters
from hcs_torch.ops.morphology.objects import Objects, pick
from hcs_torch.ops.morphology.shape import on_border
from hcs_torch.ops.sort import median, quantile

FLAGS = ("empty", "blurred", "saturated", "debris", "obscured", "repeated")
BLURRED = 0.7  # of the plate's typical focus; sound fields lie within an eighth of it in BBBC013
SATURATED_SHARE = 0.0005  # of a channel's pixels at its maximum; without clipping there are one or two
OBSCURED = 0.8  # a field with less of it clear is flagged; a speck or a narrow margin takes less
LEAST_CLEAR = 0.25  # of a field; in less, what has not been recognised of the flaw would weigh too much
GAPS_PER_DIAMETER = 16  # an edge's slope is taken over a sixteenth of a nucleus to either side, or a pixel


def focus(fields: Fields, diameter: float) -> Tensor:
    """How steep the edge of each field's median nucleus is, as a share of its brightness a pixel.

    Of four directions the flattest counts, which shows a stage that moved. Edges depend little on what a treatment
    changes: the number, size, brightness and texture of the nuclei.
    """
    dna = fields.pixels[:, 0].contiguous()
    if not any(fields.counts):
        return dna.new_full((len(dna),), torch.nan)
    nuclei, gap = Objects.by_field(fields.nuclei, fields.counts), max(round(diameter / GAPS_PER_DIAMETER), 1)
    edge, (_, height, width) = nuclei.edge, dna.shape
    y, x = (axis.int() for axis in edge.yx)

    def beside(down: int, right: int) -> Tensor:
        rows, columns = (y + down * gap).clamp_(0, height - 1) - y, (x + right * gap).clamp_(0, width - 1) - x
        return pick(dna, edge.at + rows * width + columns)

    slopes = [
        edge.mean((beside(down, right) - beside(-down, -right)).square_()).sqrt() / (2 * gap * math.hypot(down, right))
        for down, right in ((0, 1), (1, 0), (1, 1), (1, -1))
    ]
    contrast = nuclei.mean(nuclei.values(dna)) - pick(fields.background[:, 0], nuclei.field)
    steepness = (torch.stack(slopes) / contrast).where(~on_border(nuclei) & (contrast > 0), torch.nan)
    in_field = nuclei.field == torch.arange(len(dna), device=dna.device)[:, None]
    return median(steepness[:, None].where(in_field, torch.nan)).amin(0).float()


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


def fingerprint(raw: np.ndarray) -> str:
    """What two fields share only if one is the other's copy: with a camera's noise, a few rows are enough."""
    return hashlib.blake2b(raw[:, :: max(raw.shape[1] // 32, 1)].tobytes(), digest_size=8).hexdigest()


def worst_first(fields: pd.DataFrame) -> pd.DataFrame:
    """``fields`` with flags, the gravest first; then the rest, least in focus first."""
    relative_focus = fields["focus"] / fields.groupby("plate")["focus"].transform("median")
    flags = [
        ~fields[flag].to_numpy(bool) for flag in ("repeated", "empty", "saturated", "blurred", "debris", "obscured")
    ]
    return fields.iloc[np.lexsort([relative_focus.to_numpy(float), *flags])]

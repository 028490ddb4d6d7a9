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
# A blurred field has both of these. Rounded cells have only soft edges, and condensed nuclei only little detail.
SOFT_EDGES = 0.8  # of the plate's typical focus; sound fields lie within an eighth of it in BBBC013
LITTLE_DETAIL = 0.7  # of its typical detail; the rounded cells of BBBC038 keep 0.8, and a blur of D / 8 leaves a half
SATURATED_SHARE = 0.0005  # of a channel's pixels at its maximum; without clipping there are one or two
OBSCURED = 0.8  # a field with less of it clear is flagged; a speck or a narrow margin takes less
LEAST_CLEAR = 0.25  # of a field; in less, what has not been recognised of the flaw would weigh too much
GAPS_PER_DIAMETER = 16  # a slope is taken over a sixteenth of a nucleus to either side, or a pixel


def focus(fields: Fields, diameter: float) -> Tensor:
    """How steep the edge of each field's median nucleus is, as a share of its brightness a pixel."""
    dna = fields.pixels[:, 0].contiguous()
    if not any(fields.counts):
        return dna.new_full((len(dna),), torch.nan)
    nuclei = Objects.by_field(fields.nuclei, fields.counts)
    edge, slopes = nuclei.edge, []
    for down, right in _steps(diameter):
        rise = _beside(edge, dna, down, right) - _beside(edge, dna, -down, -right)
        slopes.append(edge.mean(rise.square_()).sqrt() / (2 * math.hypot(down, right)))
    contrast = nuclei.mean(nuclei.values(dna)) - pick(fields.background[:, 0], nuclei.field)
    return _flattest(nuclei, (torch.stack(slopes) / contrast).where(contrast > 0, torch.nan))


def detail(fields: Fields, diameter: float) -> Tensor:
    """How fine the structure of each field's median nucleus is: its curvature over its slope. Some field has nuclei.

    In place of a square, each difference is multiplied by the one next to it, whose noise is another.
    """
    dna, nuclei = fields.pixels[:, 0].contiguous(), Objects.by_field(fields.nuclei, fields.counts)
    ratios = []
    for down, right in _steps(diameter):
        slope = curvature = torch.ones_like(nuclei.inside)
        for y, x in ((0, 0), (0, 1) if down else (1, 0)):
            before, here, after = (_beside(nuclei, dna, y + way * down, x + way * right) for way in (-1, 0, 1))
            slope, curvature = slope * (after - before), curvature * (after + before - 2 * here)
        ratios.append((nuclei.sum(curvature) / nuclei.sum(slope)).clamp_(min=0).sqrt() / math.hypot(down, right))
    return _flattest(nuclei, torch.stack(ratios))


def _steps(diameter: float) -> list[tuple[int, int]]:
    """(down, right) in four directions."""
    gap = max(round(diameter / GAPS_PER_DIAMETER), 1)
    return [(0, gap), (gap, 0), (gap, gap), (gap, -gap)]


def _beside(objects: Objects, images: Tensor, down: int, right: int) -> Tensor:
    """What ``images`` hold so far from each of the objects' pixels, or else at their border."""
    (_, height, width), (y, x) = images.shape, objects.yx
    rows, columns = (y + down).clamp_(0, height - 1).sub_(y).int(), (x + right).clamp_(0, width - 1).sub_(x).int()
    return pick(images, rows.mul_(width).add_(columns).add_(objects.at))


def _flattest(nuclei: Objects, values: Tensor) -> Tensor:
    """Each field's median of ``values`` (directions, nuclei) in its least direction, as a stage may move."""
    in_field = nuclei.field == torch.arange(nuclei.shape[0], device=values.device)[:, None]
    return median(values[:, None].where(in_field & ~on_border(nuclei), torch.nan)).amin(0).float()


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

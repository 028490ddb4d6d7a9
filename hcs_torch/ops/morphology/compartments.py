"""Where in each cell a marker lies: by distance from the nucleus, by direction and by scale."""

from itertools import pairwise

import torch
from torch import Tensor

from hcs_torch.ops.morphology.objects import Features, Objects, exact_sums

ZONES, WEDGES = 4, 8  # the nucleus and three bands around it
ENERGY_PLANES = 5
FINE = 256  # a signal is summed in whole numbers of this part of a grey level


def sectors(cells: Objects, centre: tuple[Tensor, Tensor], distance: Tensor, reach: float) -> Tensor:
    """Each pixel's (cell, zone, wedge) as one number, from its ``distance`` to the nucleus at ``centre``."""
    y, x = cells.around(centre)
    zone = (distance * ((ZONES - 1) / reach)).ceil_().clamp_(max=ZONES - 1).int()
    wedge = 4 * (y < 0).view(torch.uint8) + 2 * (x < 0).view(torch.uint8) + (y.abs() < x.abs()).view(torch.uint8)
    return zone.add_(cells.owner.int()[:, None] * ZONES).mul_(WEDGES).add_(wedge)


def radial(cells: Objects, sector: Tensor, signal: Tensor, grey_level: float) -> Features:
    """For each zone: its share of the ``signal``, that over its share of the area, and the CV of its wedges' means."""
    whole = (signal * (FINE / grey_level)).round_().mul_(cells.inside)
    amount, area = (
        exact_sums(sector, x, cells.count * ZONES * WEDGES).view(-1, ZONES, WEDGES) for x in (whole, cells.inside)
    )
    share = amount.sum(2) / amount.sum((1, 2))[:, None]
    means = amount / area
    middle = means.nanmean(2, keepdim=True)
    found = {
        "share": share,
        "density": share / (area.sum(2) / cells.size[:, None]),
        "cv": (means - middle).square().nanmean(2).sqrt() / middle[..., 0],
    }
    return {f"{name}_{zone}": values[:, zone] for name, values in found.items() for zone in range(ZONES)}


def compartments(cells: Objects, distance: Tensor, ring: float, above: Tensor, floor: float) -> Features:
    """The mean of the values ``above`` the background in nucleus, ring and cytoplasm, and log2(nucleus / ring).

    ``floor`` is added to both means of the ratio, so that a cell without signal has 0 and not noise over noise.
    """
    outside = (distance > 0) * cells.inside
    masks = {"nucleus": cells.inside - outside, "ring": (distance <= ring) * outside, "cytoplasm": outside}
    means = {f"mean_{name}": cells.total(above * mask) / cells.total(mask) for name, mask in masks.items()}
    nucleus, around = (means[name].clamp(min=0) + floor for name in ("mean_nucleus", "mean_ring"))
    return {**means, "log2_nucleus_to_ring": (nucleus / around).log2()}


def wavelet_energy(cells: Objects, planes: list[Tensor]) -> Features:
    """Each of the first wavelet planes' share of the summed squares in a cell, from the smooth ``planes`` there."""
    values = planes[: ENERGY_PLANES + 1]
    energy = torch.stack([cells.sum((finer - coarser).square_()) for finer, coarser in pairwise(values)])
    return {f"energy_{level}": share for level, share in enumerate(energy / energy.sum(0))}

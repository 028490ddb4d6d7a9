"""Bright structures inside cells: a marker's sub-objects (Golgi stacks, vesicles) and nuclear foci."""

import torch
from torch import Tensor
from torch.nn import functional

from hcs_torch.ops.morphology.filters import smooth_planes
from hcs_torch.ops.morphology.objects import LANES, Features, Objects, exact_sums, pick, where_true
from hcs_torch.ops.morphology.pieces import joined

PEAK_SHARE = 0.25  # of a cell's brightest structure; fainter pixels are its halo
FEWEST_PIXELS = 4  # of a sub-object
FOCUS_RADIUS = 2  # a focus is the maximum of a 5 x 5 square

Point = tuple[Tensor, Tensor]


def components(at: Tensor, shape: tuple[int, int, int]) -> tuple[Tensor, Tensor]:
    """Join the pixels ``at``, which rise, into 8-connected pieces.

    Returns each pixel's piece, named by its first pixel's place in ``at``, and its part of the Euler number.

    >>> piece, euler = components(torch.tensor([0, 3, 5]), (1, 2, 4))
    >>> piece.tolist(), euler.sum().item()
    ([0, 1, 0], 2)
    """
    _, height, width = shape
    x, below = at % width, at // width % height < height - 1
    right, left = x < width - 1, x > 0
    padded, piece = functional.pad(at, (0, 1), value=-1), torch.arange(len(at), device=at.device)
    places, found = [piece + 1, torch.searchsorted(at, at + width - 1)], [padded[1:] == at + 1]
    for step in (-1, 0, 1):  # the three pixels below follow each other in `at`, if they are there
        found.append(pick(padded, places[-1]) == at + width + step)
        places.append(places[-1] + found[-1])
    other, linked = (
        torch.stack(places[:4]),
        torch.stack(found) & torch.stack([right, below & left, below, below & right]),
    )
    east, south_west, south, south_east = linked
    west = east.roll(1)
    square = east & south & south_east
    south_east &= ~(east | south)  # a diagonal link counts only where no other joins the two
    south_west &= ~(west | south)
    links = where_true(linked)
    return joined(len(at), links % len(at), pick(other, links)), 1 - linked.sum(0) + square


def sub_objects(cells: Objects, band: Tensor, threshold: float, nuclear: Tensor, marker: Point, dna: Point) -> Features:
    """Murphy's 14 features of the pieces in which ``band`` is above ``threshold`` and bright for its cell.

    A piece that crosses a border goes whole to the cell that holds most of it. ``nuclear`` marks nuclear pixels;
    ``marker`` and ``dna`` are the cells' intensity centroids. What needs a piece is NaN for a cell without one.
    """
    count, (_, height, width) = cells.count, cells.shape
    cut = cells.spread((PEAK_SHARE * cells.max(band)).clamp(min=threshold))
    chosen = where_true((band > cut) & cells.inside.bool())
    at, order = pick(cells.at, chosen).long().sort()
    chosen = pick(chosen, order)
    piece, euler = components(at, cells.shape)

    shares, held = (piece * count + pick(cells.owner, chosen // LANES)).unique(return_counts=True)
    owner = torch.zeros_like(at).scatter_reduce_(0, shares // count, held * count + shares % count, "amax") % count
    by_pixel = (torch.ones_like(at), at // width % height, at % width, euler, pick(nuclear, chosen))
    sums = torch.stack([exact_sums(piece, values, len(at)) for values in by_pixel])
    kept = where_true(sums[0] >= FEWEST_PIXELS)
    owner, order = pick(owner, kept).sort(stable=True)
    size, y, x, euler, on_nucleus = sums[:, pick(kept, order)]

    pieces = _counts(owner, count)
    area = exact_sums(owner, size, count).where(pieces > 0, torch.nan)
    found = {"count": pieces.double(), "euler": exact_sums(owner, euler, count)}
    to_marker, to_dna = (torch.hypot(y / size - to[0][owner], x / size - to[1][owner]) for to in (marker, dna))
    for name, values in {"size": size, "distance": to_marker, "dna_distance": to_dna}.items():
        mean, variance = _mean_and_variance(values, owner, pieces)
        # Positions are known to half a pixel, and a piece that lies on the centroid must not give infinity.
        most, least = (_reduce(values.clamp(min=0.5), how, pieces) for how in ("max", "min"))
        found |= {f"{name}_mean": mean, f"{name}_variance": variance, f"{name}_ratio": most / least}
    return found | {
        "centroid_offset": torch.hypot(marker[0] - dna[0], marker[1] - dna[1]),
        "nuclear_area_ratio": cells.sum(nuclear) / area,
        "share_on_nucleus": exact_sums(owner, on_nucleus, count) / area,
    }


def focus_band(nuclei: Objects, images: Tensor) -> Tensor:
    """c1 - c3 at the nuclear pixels, smoothed within the nuclei alone, so that a stained nucleus' rim is no focus."""
    layers = images.new_zeros((2, images.numel()))
    at, values = nuclei.at.flatten().long(), nuclei.values(images)
    layers[0].scatter_(0, at, (values - nuclei.spread(nuclei.mean(values).float())).flatten())
    layers[1].scatter_(0, at, 1.0)
    _, fine, _, coarse = smooth_planes(layers.view(2, *images.shape), 3)
    return nuclei.values(fine[0]) / nuclei.values(fine[1]) - nuclei.values(coarse[0]) / nuclei.values(coarse[1])


def foci(nuclei: Objects, band: Tensor, threshold: float, above: Tensor) -> Features:
    """Each nucleus' foci: the local maxima of ``band`` over ``threshold``.

    Their area and summed intensity cover all pixels over the threshold; mean and SD are those of their peaks.
    Intensities are the values ``above`` the background.
    """
    bright = (band > threshold) & nuclei.inside.bool()
    chosen = where_true(bright)
    peak = chosen[nuclei.is_local_maximum(band, chosen, FOCUS_RADIUS)]
    owner = pick(nuclei.owner, peak // LANES)
    count = _counts(owner, nuclei.count)
    mean, variance = _mean_and_variance(pick(above, peak).double(), owner, count)
    return {
        "count": count.double(),
        "area": nuclei.total(bright.float()),
        "intensity_sum": nuclei.total(above * bright),
        "intensity_mean": mean,
        "intensity_sd": variance.sqrt(),
    }


def _counts(owner: Tensor, count: int) -> Tensor:
    return torch.searchsorted(owner, torch.arange(count + 1, device=owner.device)).diff()


def _reduce(values: Tensor, how: str, lengths: Tensor) -> Tensor:
    if not len(values):
        return values.new_full(lengths.shape, torch.nan)
    return torch.segment_reduce(values, how, lengths=lengths, unsafe=True).where(lengths > 0, torch.nan)


def _mean_and_variance(values: Tensor, owner: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    mean = _reduce(values, "sum", lengths) / lengths
    return mean, _reduce((values - mean[owner]).square(), "sum", lengths) / lengths

"""The size and shape of each object, as scikit-image defines them. Feret diameters join pixel centres."""

import math

import torch
from torch import Tensor

from hcs_torch.ops.blocks import budget, split
from hcs_torch.ops.morphology.objects import Features, Objects, pick, where_true

_FAR = 1e9  # beyond any field
_SLACK = 1e-7  # pixels: a centre on the hull is inside it, and the nearest one off it is 1 / (2 height) away
# scikit-image's length of an edge pixel, by the code 1 + 2 (edge pixels at its sides) + 10 (at its corners).
_LENGTHS = {
    **dict.fromkeys([5, 7, 15, 17, 25, 27], 1.0),
    **dict.fromkeys([21, 33], math.sqrt(2)),
    **dict.fromkeys([13, 23], (1 + math.sqrt(2)) / 2),
}


def shape(objects: Objects) -> Features:
    """19 features, in pixels.

    >>> found = shape(Objects.of(torch.ones(1, 4, 5, dtype=torch.int32), 1))
    >>> [found[name].item() for name in ("area", "perimeter", "convex_area", "feret_max", "feret_min")]
    [20.0, 14.0, 20.0, 5.0, 3.0]
    """
    area, perimeter = objects.size.double(), _perimeter(objects.edge)
    y, x = (place.double().mul_(objects.inside) for place in objects.centred)
    yy, xx = y.square(), x.square()
    second = [objects.total(product) / area for product in (yy, y * x, xx)]
    third = [objects.total(product) / area**2.5 for product in (yy * y, yy * x, xx * y, xx * x)]
    middle, half = (second[0] + second[2]) / 2, torch.hypot((second[0] - second[2]) / 2, second[1])
    box, convex, widest, narrowest = _hull(objects.edge)
    return {
        "area": area,
        "perimeter": perimeter,
        "form_factor": (4 * math.pi * area / perimeter.square()).where(perimeter > 0, torch.nan),
        "diameter": (4 / math.pi * area).sqrt(),
        "major_axis": 4 * (middle + half).sqrt(),
        "minor_axis": 4 * (middle - half).clamp(min=0).sqrt(),
        "eccentricity": (2 * half / (middle + half)).sqrt().where(middle > 0, 0),
        "extent": area / box,
        "convex_area": convex,
        "solidity": area / convex,
        "feret_max": widest,
        "feret_min": narrowest,
        **{f"hu_{n}": x for n, x in enumerate(_hu([moment / area for moment in second], third), 1)},
    }


def on_border(objects: Objects) -> Tensor:
    """Whether each object touches the border of its field."""
    (y, x), (_, height, width) = objects.edge.yx, objects.shape
    return objects.edge.min(torch.minimum(y * (height - 1 - y), x * (width - 1 - x))) == 0


def _perimeter(edge: Objects) -> Tensor:
    near = edge.same([(-1, 0), (1, 0), (0, -1), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1)])
    sides, corners = torch.stack(near).view(torch.uint8).unflatten(0, (2, 4)).sum(1, dtype=torch.uint8)
    lengths = torch.tensor([_LENGTHS.get(code, 0.0) for code in range(50)], device=sides.device)
    return edge.sum(pick(lengths, (1 + 2 * sides + 10 * corners).int()))


def _hu(second: list[Tensor], third: list[Tensor]) -> list[Tensor]:
    """Hu's seven invariants, from normalised central moments in falling powers of y."""
    (n20, n11, n02), (n30, n21, n12, n03) = second, third
    p, q, r, s = n30 + n12, n21 + n03, n30 - 3 * n12, 3 * n21 - n03
    u, v = p * (p * p - 3 * q * q), q * (3 * p * p - q * q)
    return [
        n20 + n02,
        (n20 - n02).square() + 4 * n11.square(),
        r * r + s * s,
        p * p + q * q,
        r * u + s * v,
        (n20 - n02) * (p * p - q * q) + 4 * n11 * p * q,
        s * u - r * v,
    ]


def _hull(edge: Objects) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The areas of the bounding box and the convex hull, and the largest and smallest Feret diameter.

    An object has two chains, each with an entry for every line of its box: its least x, and its least -x.
    Both sides of the hull are then lower convex envelopes.
    """
    y, x = edge.yx
    top = edge.min(y)
    heights = (edge.max(y) - top).long().repeat(2) + 1
    chain, starts = torch.repeat_interleave(heights), heights.cumsum(0) - heights
    lines = len(chain) // 2
    line = (y - edge.spread(top)).long().add_(edge.spread(starts[: edge.count])).flatten()
    least = x.new_full((2, lines), _FAR)
    least[0].scatter_reduce_(0, line, x.flatten(), "amin")
    least[1].scatter_reduce_(0, line, -x.flatten(), "amin")
    least = least.flatten().double()
    first = torch.zeros_like(least, dtype=torch.bool).index_fill_(0, starts, True)
    last = first.roll(-1)
    corners = _envelope(least, first | last)

    # scikit-image's hull is that of a diamond about each pixel: half a pixel further out, sideways or up or down.
    steps = corners.diff(append=corners[-1:] + 1)
    corner_x, before = pick(least, corners), torch.repeat_interleave(steps, output_size=2 * lines)
    along = torch.arange(2 * lines, device=x.device) - pick(corners, before)
    side = pick(corner_x, before) + pick(corner_x.diff(append=corner_x[-1:]) / steps, before) * along
    nearby = torch.minimum(side.roll(1).masked_fill_(first, _FAR), side.roll(-1).masked_fill_(last, _FAR))
    reach = torch.minimum(side - 0.5, (side + nearby) / 2).sub_(_SLACK).ceil_()
    convex = torch.segment_reduce(1 - reach[:lines] - reach[lines:], "sum", lengths=heights[: edge.count], unsafe=True)
    box = (edge.max(x) - edge.min(x) + 1).double() * heights[: edge.count]
    return box, convex, *_feret(corner_x, corners - pick(starts, pick(chain, corners)), pick(first, corners))


def _envelope(least: Tensor, end: Tensor) -> Tensor:
    """The corners of each chain's envelope. All points not below their neighbours' chord go at once, repeatedly."""
    kept = where_true(least < _FAR)
    while len(kept) > 2:
        rise, run = pick(least, kept).diff(), kept.diff()
        stays = pick(end, kept)
        stays[1:-1] |= rise[:-1] * run[1:] < rise[1:] * run[:-1]
        before, kept = len(kept), pick(kept, where_true(stays))
        if len(kept) == before:
            break
    return kept


def _feret(x: Tensor, y: Tensor, first: Tensor) -> tuple[Tensor, Tensor]:
    """The widest span joins a corner of each chain; the narrowest stands on a side of one, or is the height."""
    starts = where_true(first)
    sizes = starts.diff(append=starts.new_full((1,), len(x)))
    most = int(sizes.max())
    at = (starts + torch.minimum(torch.arange(most + 1, device=x.device)[:, None], sizes - 1)).unflatten(1, (2, -1))
    x, y = pick(x.float(), at), pick(y.float(), at)  # (corners, chain, objects)
    widest, narrowest = [], []
    for block in split(x.shape[2], 32 * most * most, budget(x.device)):
        block_x, block_y = x[..., block], y[..., block]
        across, down = -block_x[:-1, None] - block_x[:-1].flip(1), block_y[:-1].flip(1) - block_y[:-1, None]
        widest.append(across[:, :, 0].square().addcmul_(down[:, :, 0], down[:, :, 0]).amax((0, 1)))
        step_x, step_y = block_x.diff(dim=0), block_y.diff(dim=0)
        width = across.mul_(step_y[:, None]).addcmul_(down, step_x[:, None], value=-1).amax(1)
        width = (width / torch.hypot(step_x, step_y)).where(step_y > 0, torch.inf)
        narrowest.append(torch.minimum(width.amin((0, 1)), block_y[-1, 0]))
    return torch.cat(widest).double().sqrt(), torch.cat(narrowest).double()

"""Simulated nuclei of the kinds that labelled fields have few of, and things that are no nuclei.

Light is 0 where there is nothing and about 1 in a typical nucleus. The camera's noise is added to each crop later.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

SIDE = 192  # pixels of a field
DIAMETER = 22.0  # pixels of a typical nucleus
MOST_OVERLAP = 0.12  # of a nucleus' area, with those that were placed before it
TRIES = 4  # places that are tried for each nucleus


@dataclass(frozen=True)
class CellLine:
    """What the nuclei of one field have in common."""

    size_spread: float  # SD of the log diameter
    stain_spread: float  # SD of the log brightness
    elongation: float  # the largest ratio of the axes
    bend: float
    lobes: float  # of the radius: the depth of the outline's waves
    dome: float  # how much darker the thin edge is; below 0 the edge is brighter
    chromatin: float  # SD of the texture
    chromocentres: float  # their brightness over the rest of the nucleus
    nucleoli: float  # their darkness


def random_line(rng: np.random.Generator) -> CellLine:
    """A cell line, in which each unusual trait appears with its own chance."""

    def sometimes(chance: float, low: float, high: float, otherwise: float = 0.0) -> float:
        return rng.uniform(low, high) if rng.random() < chance else otherwise

    return CellLine(
        size_spread=rng.uniform(0.05, 0.25),
        stain_spread=rng.uniform(0.08, 0.45),
        elongation=sometimes(0.4, 1.8, 4.0, otherwise=rng.uniform(1.1, 1.7)),
        bend=sometimes(0.4, 0.15, 0.6),
        lobes=sometimes(0.3, 0.08, 0.2, otherwise=0.03),
        dome=rng.uniform(-0.2, 0.6),
        chromatin=rng.uniform(0.03, 0.25),
        chromocentres=sometimes(0.4, 0.5, 3.0),
        nucleoli=sometimes(0.5, 0.2, 0.75),
    )


def texture(rng: np.random.Generator, grain: float) -> np.ndarray:
    """A field of smooth noise with an SD of 1."""
    smooth = ndimage.gaussian_filter(rng.standard_normal((SIDE, SIDE), np.float32), grain, mode="wrap")
    return (smooth - smooth.mean()) / smooth.std()


def outline(rng: np.random.Generator, radius: float, ratio: float, bend: float, lobes: float) -> np.ndarray:
    """A square whose values are 0 at the middle of a shape, and 1 on its outline."""
    half = int(radius * np.sqrt(ratio) * (1.15 + 2 * lobes + bend / 2)) + 2
    y, x = np.ogrid[-half : half + 1, -half : half + 1]
    turned = (x + rng.random() + 1j * (y + rng.random())) * np.exp(2j * np.pi * rng.random()) / radius
    along = turned.real / np.sqrt(ratio)
    across = (turned.imag - bend * (along**2 - 0.3)) * np.sqrt(ratio)
    angle = np.arctan2(across, along)
    waves = sum(
        rng.normal(0, 3 * lobes / order**1.5) * np.cos(order * angle + rng.uniform(0, 7)) for order in (2, 3, 4, 5)
    )
    notch = rng.uniform(0, 3 * lobes) * np.exp(-(((angle - np.pi / 2) / 0.3) ** 2))
    return np.hypot(along, across) / np.clip(1 + waves - notch, 0.4, None)


def spots(rng: np.random.Generator, depth: np.ndarray, count: int, sd: float) -> np.ndarray:
    """Gaussian spots of height 1 within the shape whose :func:`outline` is ``depth``."""
    places = np.argwhere(depth <= max(0.85, depth.min()))
    chosen = places[rng.integers(len(places), size=count)]
    profiles = np.exp(-(((np.arange(len(depth)) - chosen[..., None]) / sd) ** 2) / 2)
    return np.minimum(profiles[:, 0].T @ profiles[:, 1], 1.2)


def nucleus(rng: np.random.Generator, line: CellLine) -> tuple[np.ndarray, np.ndarray]:
    """The :func:`outline` of an interphase nucleus, a mitosis or a micronucleus, and its stain."""
    kind = rng.choice(["interphase", "mitosis", "micronucleus"], p=[0.92, 0.04, 0.04])
    radius, stain = DIAMETER / 2 * rng.lognormal(0, line.size_spread), rng.lognormal(0, line.stain_spread)
    if kind == "mitosis":
        depth = outline(rng, 0.7 * radius, ratio=rng.uniform(1, 3.5), bend=rng.uniform(0, 0.3), lobes=0.12)
        return depth, stain * rng.uniform(1.4, 3) * (0.7 + 0.5 * spots(rng, depth, 14, 1.3))
    if kind == "micronucleus":
        depth = outline(rng, rng.uniform(0.2, 0.4) * radius, ratio=rng.uniform(1, 1.3), bend=0, lobes=0.02)
        return depth, np.full_like(depth, stain * rng.uniform(0.6, 1.5))
    depth = outline(rng, radius, rng.uniform(1, line.elongation), rng.uniform(0, line.bend), line.lobes)
    light = 1 + line.dome * (0.5 - np.minimum(depth, 1) ** 2)
    light *= 1 - line.nucleoli * spots(rng, depth, int(rng.integers(1, 4)), radius * rng.uniform(0.12, 0.28)) / 1.2
    light *= 1 + line.chromocentres * spots(rng, depth, int(rng.integers(4, 16)), radius * rng.uniform(0.06, 0.13))
    return depth, stain * light / light[depth < 1].mean()


def place_nuclei(rng: np.random.Generator, line: CellLine) -> tuple[np.ndarray, np.ndarray]:
    """The light and labels of nuclei that are scattered, grow in clumps, or are packed as in an epithelium."""
    margin = 3 * int(DIAMETER)
    shape = (SIDE + 2 * margin,) * 2
    light, labels, nearest = np.zeros(shape, np.float32), np.zeros(shape, np.int32), np.ones(shape)
    packed, clumping, pile_up = rng.random() < 0.25, rng.uniform(0, 0.9), rng.random() ** 2
    lattice = _lattice(rng) if packed else np.empty((0, 2))
    centres: list[np.ndarray] = []
    for number in range(len(lattice) if packed else rng.integers(6, 60)):
        depth, stain = nucleus(rng, line)
        inside, half = depth < 1, len(depth) // 2
        for attempt in range(TRIES):
            if packed:
                centre = lattice[number] + rng.normal(0, 1 + attempt, 2)
            elif centres and rng.random() < clumping:
                way = rng.standard_normal(2)
                centre = centres[rng.integers(len(centres))] + way / np.hypot(*way) * DIAMETER * rng.uniform(0.6, 1.2)
            else:
                centre = rng.uniform(0, SIDE, 2)
            top, left = centre.astype(int) + margin - half
            window = np.s_[max(top, 0) : top + len(depth), max(left, 0) : left + len(depth)]
            if labels[window].shape == depth.shape and (labels[window][inside] > 0).mean() <= MOST_OVERLAP:
                won = depth < nearest[window]
                light[window][inside] = np.where(won, stain + pile_up * light[window], light[window] + pile_up * stain)[
                    inside
                ]
                labels[window][won], nearest[window][won] = number + 1, depth[won]
                centres.append(centre)
                break
    field = np.s_[margin:-margin, margin:-margin]
    return light[field], labels[field]


def _lattice(rng: np.random.Generator) -> np.ndarray:
    """The sites of a hexagonal colony, whose edge may cross the field."""
    rows, columns = np.mgrid[:14, :12].reshape(2, -1)
    sites = np.stack([0.87 * rows, columns + rows % 2 / 2], 1) * DIAMETER * rng.uniform(0.95, 1.35)
    within = np.hypot(*(sites - rng.uniform(0.3, 0.7, 2) * SIDE).T) < rng.uniform(0.4, 1) * SIDE
    return sites[within & (sites.max(1) < SIDE + DIAMETER / 2)]


def debris(rng: np.random.Generator) -> np.ndarray:
    """The light of a lump or a fibre, far brighter than any nucleus."""
    if rng.random() < 0.25:
        depth = outline(rng, rng.uniform(0.6, 1) * DIAMETER, ratio=rng.uniform(15, 40), bend=1, lobes=0.02)
    else:
        depth = outline(rng, rng.uniform(0.8, 3) * DIAMETER, rng.uniform(1, 2), bend=0, lobes=rng.uniform(0, 0.2))
    profile = np.clip(1 - depth**2, 0, None) ** 2 if rng.random() < 0.3 else 1.0 * (depth < 1)
    middle = rng.uniform(0.2, 0.8, 2) * SIDE
    lump = ndimage.affine_transform(profile, [1, 1], len(depth) / 2 - middle, (SIDE, SIDE), order=0)
    lump = ndimage.gaussian_filter(lump * np.exp(rng.uniform(0, 0.3) * texture(rng, 3)), rng.uniform(0.5, 4))
    return np.exp(rng.uniform(np.log(6), np.log(80))) * lump


def simulated_field(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The light and the labels of a field of one cell line."""
    line = random_line(rng)
    light, labels = place_nuclei(rng, line)
    light = light * np.exp(line.chromatin * texture(rng, rng.uniform(0.6, 2)))
    covered = (labels > 0).astype(np.float32)
    if rng.random() < 0.35:  # cytoplasm, as DRAQ5 and propidium iodide stain it
        body = ndimage.gaussian_filter(covered, rng.uniform(4, 9)) * np.exp(0.6 * texture(rng, 7))
        light += rng.uniform(0.08, 0.4) * np.tanh(5 * body) ** 2 * np.exp(0.2 * texture(rng, 1.5))
    if rng.random() < 0.5:  # light from out of focus
        light += rng.uniform(0, 1.4) ** 2 * ndimage.gaussian_filter(covered, rng.uniform(8, 20))
    light = ndimage.gaussian_filter(light, rng.uniform(0.5, 2.0))
    light += rng.uniform(0, 0.25) ** 2 * (texture(rng, rng.uniform(2, 10)) + 1.5)
    if rng.random() < 0.15:
        lump = debris(rng)
        hidden = np.bincount(labels.ravel(), (lump > 3).ravel()) > 0.5 * np.bincount(labels.ravel())
        light, labels = light + lump, np.where(hidden[labels] | (lump > 3), 0, labels)
    return light.astype(np.float32), labels


def empty_field(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The light and the labels of a mottled field without cells."""
    mottle = texture(rng, np.exp(rng.uniform(np.log(0.7), np.log(14))))
    light = rng.uniform(0.05, 0.65) ** 2 * (mottle + 1.5) + (debris(rng) if rng.random() < 0.15 else 0)
    return light.astype(np.float32), np.zeros((SIDE, SIDE), np.int32)

"""What holds for every field of a plate, so that no treatment can change how its own wells are measured."""

from dataclasses import dataclass, field

import numpy as np
import torch
from scipy import special
from torch import Tensor
from torch.nn import functional

from hcs_torch.experiments.images.method import nuclei as finder
from hcs_torch.experiments.images.method.features import structure_band
from hcs_torch.experiments.images.method.field import BLOCK, RING, Channels, Field, focus
from hcs_torch.ops.morphology import filters
from hcs_torch.ops.morphology.objects import Objects
from hcs_torch.ops.morphology.shape import on_border
from hcs_torch.ops.morphology.spots import focus_band
from hcs_torch.ops.sort import robust_sd

FEWEST_FIELDS = 12  # to tell the illumination from the cells
FEWEST_CELLS = 100  # to fit its gain
GRID = 16  # squares a side, of the map of a field's background
GAIN_P = 0.001  # the chance that an even plate is given a gain
FAINT_FIELD = 0.25  # of the plate's strong fields: a fainter one may be blank, and says nothing of the diameter
CELL_PIXELS = 20_000  # a field, behind the grey range
GREY_RANGE = (0.1, 99.9)  # percentiles
SPOT_SDS = 3.0
POSITIVE_SDS = 5.0  # nuclear means are skewed: fewer would call the tail of the negative cells


@dataclass
class Glance:
    """A sampled field before segmentation."""

    shape: tuple[int, ...]
    grey_levels: list[float]
    noise: list[float]
    look: finder.Look
    backdrop: np.ndarray  # (channels, GRID, GRID)


@dataclass
class Survey:
    """A sampled field after segmentation. Places are (y, x) from -1 to 1, and values have a row a channel."""

    control: bool
    focus: float
    places: np.ndarray  # of whole cells ...
    brightness: np.ndarray  # ... their means in and near the nucleus ...
    nuclear: np.ndarray  # ... and in it
    pixel_places: list[np.ndarray]
    pixel_values: list[np.ndarray]
    spot_noise: np.ndarray  # (channels, 2): for sub-objects and for foci


@dataclass
class Plate:
    """The settings of a plate; lists have an entry a channel."""

    diameter: float
    grey_levels: list[float]
    noise: list[float]
    focus: float = float("nan")
    ranges: list[tuple[float, float]] = field(default_factory=list)
    spot_thresholds: list[tuple[float, float]] = field(default_factory=list)
    positive: list[float] = field(default_factory=list)
    backdrop: Tensor | None = None  # (channels, height, width), with mean 0: what the light adds ...
    gain: Tensor | None = None  # ... and how it scales what stands over ...
    level: Tensor | None = None  # ... the mean background

    def correct(self, raw: np.ndarray) -> Tensor:
        """A field as float32, as even light would have shown it. The mean background stays, as do the units."""
        pixels = torch.from_numpy(raw.astype(np.float32))
        if self.backdrop is None or self.gain is None or self.level is None or self.gain.shape != pixels.shape:
            return pixels
        return pixels.sub_(self.backdrop).sub_(self.level).div_(self.gain).add_(self.level)


def grey_level(plane: np.ndarray) -> float:
    """The step between two values: 1 for whole numbers, else that of 12 bits over the image's range."""
    whole = plane.dtype.kind != "f" or bool((plane == plane.round()).all())
    return 1.0 if whole else float(np.ptp(plane)) / 4096 or 1.0


def glance(raw: np.ndarray, mask: np.ndarray | None) -> Glance:
    """Look at a field's noise, background and nuclear size; a ``mask`` gives the size."""
    pixels, levels = torch.from_numpy(raw.astype(np.float32)), [grey_level(plane) for plane in raw]
    noise = [finder.pixel_noise(plane, level) for plane, level in zip(pixels, levels, strict=True)]
    if mask is None:
        look = finder.look_at(pixels[0], noise[0])
    elif len(areas := np.unique(mask[mask > 0], return_counts=True)[1]):
        look = finder.Look(max(2 * float(np.sqrt(np.median(areas) / np.pi)), finder.LEAST_DIAMETER), 1.0)
    else:
        look = finder.Look(finder.LEAST_DIAMETER, 0.0)
    darkest = -functional.adaptive_max_pool2d(-torch.stack([filters.shrink(plane, BLOCK) for plane in pixels]), GRID)
    return Glance(raw.shape, levels, noise, look, darkest.numpy())


def first_settings(glances: list[Glance], diameter: float | None) -> Plate:
    """What segmentation needs."""
    sizes, strengths = np.array([one.look for one in glances]).T
    found = float(np.median(sizes[strengths >= FAINT_FIELD * np.quantile(strengths, 0.9)]))
    levels = np.min([one.grey_levels for one in glances], 0).tolist()
    return Plate(diameter or round(found, 1), levels, np.median([one.noise for one in glances], 0).tolist())


def survey(one: Field, plate: Plate, channels: Channels, control: bool) -> Survey | None:
    """What a segmented field says of its plate; nothing if it has no cells."""
    if not len(one.ids):
        return None
    near = one.cells * (one.distance <= RING * plate.diameter)
    nuclei, cells, inner = (Objects.of(torch.from_numpy(x)[None], len(one.ids)) for x in (one.nuclei, one.cells, near))
    whole, size = ~on_border(nuclei).numpy(), np.array(one.nuclei.shape)[:, None]
    places, values, noise = [], [], np.zeros((len(one.pixels), 2))
    for channel, plane in enumerate(one.pixels):
        at = np.flatnonzero(one.cells if channel else one.nuclei)
        at = at[:: len(at) // CELL_PIXELS + 1]
        places.append((2 * np.array(np.divmod(at, size[1, 0])) + 1) / size - 1)
        values.append(plane.numpy().take(at))
        if channel in channels.markers:
            bands = structure_band(cells, plane[None], plate.diameter)[0], focus_band(nuclei, plane[None])
            noise[channel] = [robust_sd(x[o.inside > 0]) for x, o in zip(bands, (cells, nuclei), strict=True)]

    def means(first: Objects, others: Objects) -> np.ndarray:
        kinds = [first, *[others] * (len(one.pixels) - 1)]
        return np.array([o.mean(o.values(x)).numpy()[whole] for o, x in zip(kinds, one.pixels, strict=True)])

    centres = (2 * torch.stack(nuclei.centre).numpy()[:, whole] + 1) / size - 1
    sharpness = focus(one.pixels[0], plate.noise[0])
    return Survey(control, sharpness, centres, means(nuclei, inner), means(nuclei, nuclei), places, values, noise)


def settle(plate: Plate, glances: list[Glance], surveys: list[Survey], illumination: bool) -> None:
    """Add the illumination, the grey ranges and the thresholds. Thresholds come from the controls, if there are any."""
    even = not illumination or len(glances) < FEWEST_FIELDS or len({one.shape for one in glances}) > 1
    controls = [one for one in surveys if one.control] or surveys
    plate.focus = float(np.median([one.focus for one in surveys])) if surveys else float("nan")
    lights = []
    for channel, (level, noise) in enumerate(zip(plate.grey_levels, plate.noise, strict=True)):
        light = _Light(np.median([one.backdrop[channel] for one in glances], 0), even)
        if not even:
            light.fit_gain([(one.places, one.brightness[channel]) for one in surveys], noise)
        lights.append(light)
        pixels = [light.above(one.pixel_places[channel], one.pixel_values[channel]) + light.level for one in surveys]
        low, high = np.percentile(np.concatenate(pixels or [[light.level]]), GREY_RANGE).tolist()
        plate.ranges.append((low, max(high, low + level)))
        spots = np.median([one.spot_noise[channel] for one in controls] or [[0, 0]], 0)
        least = noise * filters.SMOOTH_NOISE[1]  # what noise alone gives these bands
        plate.spot_thresholds.append((SPOT_SDS * max(float(spots[0]), least), SPOT_SDS * max(float(spots[1]), least)))
        means = np.concatenate([[], *(light.above(one.places, one.nuclear[channel]) for one in controls)])
        means = means if len(means) else np.zeros(1)
        spread = max(float(robust_sd(torch.from_numpy(means))), noise / 2)
        plate.positive.append(float(np.median(means)) + POSITIVE_SDS * spread)
    if not even:
        backdrop, gain = zip(*(light.maps(glances[0].shape[1:]) for light in lights), strict=True)
        plate.backdrop, plate.gain = torch.stack(backdrop), torch.stack(gain)
        plate.level = torch.tensor([light.level for light in lights], dtype=torch.float32)[:, None, None]


def _grid(side: int) -> np.ndarray:
    return (2 * np.indices((side, side)).reshape(2, -1) + 1) / side - 1


def _terms(places: np.ndarray, degree: int) -> np.ndarray:
    y, x = (np.vander(axis, degree + 1, increasing=True).T for axis in places)
    return np.array([y[p] * x[q] for p in range(degree + 1) for q in range(degree + 1 - p)]).T


class _Light:
    """A channel's image as backdrop + gain x signal.

    The backdrop alone cannot give the gain, as a camera's offset is part of it. The cells can: on average they are
    equally bright everywhere. The gain's logarithm is quadratic, which is exact for a Gaussian beam.
    """

    def __init__(self, darkest: np.ndarray, even: bool) -> None:
        self.level = float(np.quantile(darkest, 0.25) if even else darkest.mean())
        fit = np.linalg.lstsq(_terms(_grid(GRID), 4), darkest.ravel() - self.level, rcond=None)[0]
        self.backdrop, self.gain = np.zeros_like(fit) if even else fit, np.zeros(6)

    def above(self, places: np.ndarray, values: np.ndarray) -> np.ndarray:
        return (values - self.level - _terms(places, 4) @ self.backdrop) / np.exp(_terms(places, 2) @ self.gain)

    def fit_gain(self, fields: list[tuple[np.ndarray, np.ndarray]], noise: float) -> None:
        rows = []
        for places, values in fields:
            signal = self.above(places, values)
            if (clear := signal > noise).sum() > 2:  # each field has its own level, as wells differ
                own = np.column_stack([_terms(places[:, clear], 2)[:, 1:], np.log(signal[clear])])
                rows.append(own - own.mean(0))
        if sum(map(len, rows)) < FEWEST_CELLS or len(rows) < FEWEST_FIELDS // 2 + 1:
            return
        x, y = np.concatenate(rows)[:, :-1], np.concatenate(rows)[:, -1]
        fit, kept = np.zeros(5), y
        for _ in range(4):  # Huber's regression, by pulling outliers in
            rest = y - x @ fit
            limit = 1.5 * float(robust_sd(torch.from_numpy(rest)))
            kept = x @ fit + (rest - np.median(rest)).clip(-limit, limit)
            fit = np.linalg.lstsq(x, kept, rcond=None)[0]
        # Neighbouring cells are often sisters, and alike; so the evidence is Hotelling's, between fields.
        scores = np.add.reduceat(x * (kept - x @ fit)[:, None], np.cumsum([0, *map(len, rows[:-1])]))
        pull, spare = x.T @ x @ fit, len(rows) - len(fit)
        ratio = pull @ np.linalg.pinv(scores.T @ scores) @ pull * spare / (len(rows) * len(fit))
        if special.fdtrc(len(fit), spare, ratio) < GAIN_P:
            self.gain = np.array([0, *fit])
            self.gain[0] = -np.log(np.exp(_terms(_grid(GRID), 2) @ self.gain).mean())

    def maps(self, shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        side = 8 * GRID
        coarse = _terms(_grid(side), 4) @ self.backdrop, np.exp(_terms(_grid(side), 2) @ self.gain)
        backdrop, gain = (filters.enlarge(torch.from_numpy(x).float().view(side, side), shape) for x in coarse)
        return backdrop, gain

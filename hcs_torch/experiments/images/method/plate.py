"""What holds for every field of a plate, so that no treatment can change how its own wells are measured."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from scipy import ndimage, special
from torch import Tensor
from torch.nn import functional

from hcs_torch.experiments.images.method import obscured, quality
from hcs_torch.experiments.images.method.features import filter_reach, structure_band
from hcs_torch.experiments.images.method.field import BLOCK, RING, Channels, Fields, Tile, tiles
from hcs_torch.experiments.images.method.noise import grey_level, pixel_noise
from hcs_torch.experiments.images.method.nuclei import DEBRIS_BRIGHTNESS, Typical
from hcs_torch.ops.morphology import filters
from hcs_torch.ops.morphology.objects import Objects, where_true
from hcs_torch.ops.morphology.shape import on_border
from hcs_torch.ops.morphology.spots import focus_band
from hcs_torch.ops.sort import median, robust_sd

FEWEST_FIELDS = 12  # to tell the illumination from the cells
FEWEST_CELLS = 100  # to fit its gain
GRID = 16  # squares a side, of the map of a field's background
GAIN_P = 0.001  # the chance that an even plate is given a gain
CELL_PIXELS = 20_000  # a field, behind the grey range
GREY_RANGE = (0.1, 99.9)  # percentiles
LONE_FIELD = 3.0  # a field whose cells are so many times as bright as any other's does not set the grey range
HOT_SDS = 10.0  # of the noise, by which a hot pixel stands over its brightest neighbour ...
HOT_RATIO = 4.0  # ... and times that neighbour's signal: a lens spreads any real spot more
HOT_FIELDS = 4  # the fewest in most of which a pixel must be so; a real spot is in one
SPOT_SDS = 3.0
POSITIVE_SDS = 5.0  # nuclear means are skewed: fewer would call the tail of the negative cells


@dataclass
class Glance:
    """A sampled field before segmentation."""

    shape: tuple[int, ...]
    grey_levels: list[float]
    noise: list[float]
    backdrop: np.ndarray  # (channels, GRID, GRID)
    spikes: np.ndarray  # the flat places of pixels that look hot


@dataclass
class Cells:
    """The cells of a sampled field. Places are (y, x) from -1 to 1, and values have a row a channel."""

    diameters: np.ndarray  # of all nuclei ...
    dna: np.ndarray  # ... and their means over the background
    places: np.ndarray  # of whole cells ...
    brightness: np.ndarray  # ... their means in and near the nucleus ...
    nuclear: np.ndarray  # ... and in it
    pixel_places: list[np.ndarray]
    pixel_values: list[np.ndarray]
    spot_noise: np.ndarray  # (channels, 2): for sub-objects and for foci


@dataclass
class Survey(Cells):
    """A sampled field after segmentation."""

    control: bool
    focus: float
    detail: float
    brightest: float  # over the background, in the DNA stain
    between_nuclei: Tensor  # that stain's means in small squares; NaN at the nuclei


@dataclass
class Plate:
    """The settings of a plate; lists have an entry a channel."""

    grey_levels: list[float]
    noise: list[float]
    diameter: float = float("nan")  # of the nuclei that are looked for
    brightness: float = float("nan")  # of a typical one, over the background
    found_diameter: float = float("nan")
    focus: float = float("nan")
    detail: float = float("nan")
    background: obscured.Background | None = None
    hot: dict[tuple[int, ...], np.ndarray] = field(default_factory=dict)  # pixels (channel, y, x), by the fields' size
    ranges: list[tuple[float, float]] = field(default_factory=list)
    spot_thresholds: list[tuple[float, float]] = field(default_factory=list)
    positive: list[float] = field(default_factory=list)
    backdrop: Tensor | None = None  # (channels, height, width), with mean 0: what the light adds ...
    gain: Tensor | None = None  # ... and how it scales what stands over ...
    level: Tensor | None = None  # ... the mean background

    @property
    def typical(self) -> Typical:
        """The nucleus that is looked for."""
        return Typical(self.diameter, self.brightness)

    def correct(self, raws: Sequence[np.ndarray], device: torch.device) -> Tensor:
        """Fields, or their first channels, as even light would have shown them. Mean background and units stay."""
        planes = np.array(raws, np.float32)
        if (hot := self.hot.get(planes.shape[2:])) is not None:
            channel, y, x = hot[:, hot[0] < planes.shape[1]]
            above, below = abs(y - 1), planes.shape[2] - 1 - abs(planes.shape[2] - 2 - y)  # mirrored at the borders
            planes[:, channel, y, x] = (planes[:, channel, above, x] + planes[:, channel, below, x]) / 2
        pixels = torch.from_numpy(planes).to(device)
        if self.backdrop is None or self.gain is None or self.level is None or self.gain.shape[1:] != pixels.shape[2:]:
            return pixels
        backdrop, gain, level = (part[: pixels.shape[1]].to(device) for part in (self.backdrop, self.gain, self.level))
        return pixels.sub_(backdrop).sub_(level).div_(gain).add_(level)


def glance(raw: np.ndarray) -> Glance:
    """Look at a field's noise and background."""
    levels, noise, means, is_spike = [grey_level(plane) for plane in raw], [], [], []
    for plane, level in zip(raw, levels, strict=True):
        image = torch.from_numpy(plane.astype(np.float32))
        noise.append(float(pixel_noise(image, level)))
        means.append(filters.shrink(image, BLOCK))
        around = filters.despeckle(image)
        is_spike.append(image - around > (HOT_RATIO * (around - means[-1].min())).clamp_(min=HOT_SDS * noise[-1]))
    darkest = -functional.adaptive_max_pool2d(-torch.stack(means), GRID)
    spikes = where_true(torch.stack(is_spike)).numpy()
    return Glance(shape=raw.shape, grey_levels=levels, noise=noise, backdrop=darkest.numpy(), spikes=spikes)


def first_settings(glances: list[Glance]) -> Plate:
    """What is known before any nucleus is."""
    levels = np.min([one.grey_levels for one in glances], 0).tolist()
    return Plate(grey_levels=levels, noise=np.median([one.noise for one in glances], 0).tolist(), hot=_hot(glances))


def _hot(glances: list[Glance]) -> dict[tuple[int, ...], np.ndarray]:
    """The camera's hot pixels: those that stand out in most fields of a size."""
    found = {}
    for shape in {one.shape for one in glances}:
        alike = [one.spikes for one in glances if one.shape == shape]
        places, times = np.unique(np.concatenate(alike), return_counts=True)
        if len(alike) >= HOT_FIELDS and len(hot := places[times > len(alike) / 2]):
            found[shape[1:]] = np.array(np.unravel_index(hot, shape))
    return found


def survey(one: Fields, plate: Plate, channels: Channels, control: bool) -> Survey | None:
    """What one segmented field says of its plate; nothing if it has no cells."""
    if not one.counts[0]:
        return None
    size = np.array(one.nuclei.shape[1:])[:, None]
    parts = [_survey_tile(tile, size, plate, channels) for tile in tiles(one, filter_reach(plate.diameter))]

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(part, name) for part in parts], -1)

    def by_channel(name: str) -> list[np.ndarray]:
        return [np.concatenate(pieces, -1) for pieces in zip(*(getattr(part, name) for part in parts), strict=True)]

    return Survey(
        control=control,
        focus=float(quality.focus(one, plate.diameter)),
        detail=float(quality.detail(one, plate.diameter)),
        between_nuclei=obscured.squares(one.pixels[:, 0], one.nuclei, plate.diameter).between[0].cpu(),
        brightest=float(quality.brightest(one, plate.diameter)),
        diameters=joined("diameters"),
        dna=joined("dna"),
        places=joined("places"),
        brightness=joined("brightness"),
        nuclear=joined("nuclear"),
        pixel_places=by_channel("pixel_places"),
        pixel_values=by_channel("pixel_values"),
        spot_noise=np.median([part.spot_noise for part in parts], 0),
    )


def _survey_tile(tile: Tile, size: np.ndarray, plate: Plate, channels: Channels) -> Cells:
    """The cells of a tile, in a field of ``size``."""
    one, corner = tile.fields, np.array([[tile.top], [tile.left]])
    near = one.cells * (one.distance <= RING * plate.diameter)
    nuclei, cells, inner = (Objects.by_field(labels, one.counts) for labels in (one.nuclei, one.cells, near))
    whole, planes = tile.measured[~on_border(nuclei)[tile.measured]], one.pixels[0]
    places, values, noise = [], [], np.zeros((len(planes), 2))
    for channel, plane in enumerate(planes):
        at = where_true((one.cells if channel else one.nuclei) > 0)
        at = at[:: len(at) // CELL_PIXELS + 1]
        places.append((2 * (np.divmod(at.cpu().numpy(), plane.shape[1]) + corner) + 1) / size - 1)
        values.append(plane.take(at).cpu().numpy())
        if channel in channels.markers:
            bands = structure_band(cells, plane[None], plate.diameter)[0], focus_band(nuclei, plane[None])
            noise[channel] = [float(robust_sd(x[o.inside > 0])) for x, o in zip(bands, (cells, nuclei), strict=True)]
    nuclear = torch.stack([nuclei.mean(nuclei.values(plane)) for plane in planes])
    around = torch.stack([nuclear[0], *(inner.mean(inner.values(plane)) for plane in planes[1:])])
    return Cells(
        diameters=2 * np.sqrt(nuclei.size[tile.measured].cpu().numpy() / np.pi),
        dna=(nuclear[0, tile.measured] - one.background[0, 0]).cpu().numpy(),
        places=(2 * (torch.stack(nuclei.centre)[:, whole].cpu().numpy() + corner) + 1) / size - 1,
        brightness=around[:, whole].cpu().numpy(),
        nuclear=nuclear[:, whole].cpu().numpy(),
        pixel_places=places,
        pixel_values=values,
        spot_noise=noise,
    )


def settle(plate: Plate, glances: list[Glance], surveys: list[Survey], illumination: bool) -> None:
    """Add the illumination, grey ranges and thresholds. Fields with debris have no say, unless all have some."""
    even = not illumination or len(glances) < FEWEST_FIELDS or len({one.shape for one in glances}) > 1
    if surveys:
        surveys = _add_nuclei(plate, surveys)
    controls = [one for one in surveys if one.control] or surveys
    lights = []
    for channel, noise in enumerate(plate.noise):
        light = _Light(np.median([_without_nuclei(one, channel, plate.diameter) for one in glances], 0), even)
        if not even:
            light.fit_gain([(one.places, one.brightness[channel]) for one in surveys], noise)
        lights.append(light)
        low, high = _grey_range(light, surveys, channel)
        plate.ranges.append((low, max(high, low + plate.grey_levels[channel])))
        _add_thresholds(plate, light, controls, channel)
    if not even:
        _add_illumination(plate, lights, glances[0].shape[1:])
    if len(surveys) >= obscured.FEWEST_FIELDS:
        _add_background(plate, surveys)


def _without_nuclei(one: Glance, channel: int, diameter: float) -> np.ndarray:
    """A field's backdrop, less the peaks where a nucleus fills whole squares of the grid."""
    radius = int(diameter * GRID / min(one.shape[1:]))
    return ndimage.grey_opening(one.backdrop[channel], 2 * radius + 1, mode="nearest")


def _add_nuclei(plate: Plate, surveys: list[Survey]) -> list[Survey]:
    """Add the size, brightness and focus of the nuclei that were found, and return the fields without debris."""
    plate.found_diameter = round(float(np.median(np.concatenate([one.diameters for one in surveys]))), 1)
    if np.isnan(plate.brightness):
        plate.brightness = max(float(np.median(np.concatenate([one.dna for one in surveys]))), plate.noise[0])
    clean = [one for one in surveys if one.brightest <= DEBRIS_BRIGHTNESS * plate.brightness] or surveys
    plate.focus, plate.detail = median(torch.tensor([(one.focus, one.detail) for one in clean]).T).tolist()
    return clean


def _add_illumination(plate: Plate, lights: list["_Light"], shape: tuple[int, ...]) -> None:
    backdrop, gain = zip(*(light.maps(shape) for light in lights), strict=True)
    plate.backdrop, plate.gain = torch.stack(backdrop), torch.stack(gain)
    plate.level = torch.tensor([light.level for light in lights], dtype=torch.float32)[:, None, None]


def _add_background(plate: Plate, surveys: list[Survey]) -> None:
    """Fields are judged once their light is evened, so what is usual must be found likewise."""
    fields = [one.between_nuclei for one in surveys]
    if plate.backdrop is not None and plate.gain is not None and plate.level is not None:
        side, level = obscured.square_side(plate.diameter), plate.level[0]
        backdrop, gain = (filters.shrink(part[0], side) for part in (plate.backdrop, plate.gain))
        fields = [(squares - backdrop - level) / gain + level for squares in fields]
    plate.background = obscured.usual_background(fields, plate.noise[0])


def _grey_range(light: "_Light", surveys: list[Survey], channel: int) -> list[float]:
    fields = [light.above(one.pixel_places[channel], one.pixel_values[channel]) for one in surveys]
    tops = np.array([np.percentile(values, GREY_RANGE[1]) for values in fields])
    if len(fields) > 2 and tops.max() > LONE_FIELD * np.sort(tops)[-2]:
        del fields[tops.argmax()]
    return (np.percentile(np.concatenate(fields or [np.zeros(1)]), GREY_RANGE) + light.level).tolist()


def _add_thresholds(plate: Plate, light: "_Light", controls: list[Survey], channel: int) -> None:
    noise = plate.noise[channel]
    pieces, foci = np.median([one.spot_noise[channel] for one in controls] or [[0, 0]], 0).tolist()
    least = noise * filters.SMOOTH_NOISE[1]  # what noise alone gives these bands
    plate.spot_thresholds.append((SPOT_SDS * max(pieces, least), SPOT_SDS * max(foci, least)))
    means = np.concatenate([[], *(light.above(one.places, one.nuclear[channel]) for one in controls)])
    means = means if len(means) else np.zeros(1)
    spread = max(float(robust_sd(torch.from_numpy(means))), noise / 2)
    plate.positive.append(float(np.median(means)) + POSITIVE_SDS * spread)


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
                terms = np.column_stack([_terms(places[:, clear], 2)[:, 1:], np.log(signal[clear])])
                rows.append(terms - terms.mean(0))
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

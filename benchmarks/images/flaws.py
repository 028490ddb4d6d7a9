"""What goes wrong under a microscope. Each flaw takes a field's light (DNA, marker) and returns it spoiled."""

import numpy as np
from scipy import ndimage

Random = np.random.Generator
STAIN = 900  # of a typical nucleus, in grey levels


def _distance(light: np.ndarray, centre: np.ndarray) -> np.ndarray:
    return np.hypot(*(np.indices(light.shape[1:]) - centre[:, None, None]))


def _somewhere(light: np.ndarray, random: Random) -> np.ndarray:
    return random.uniform(0.2, 0.8, 2) * light.shape[1:]


def blurred(light: np.ndarray, random: Random, *, pixels: tuple[float, float]) -> np.ndarray:
    """Out of focus, by a Gaussian whose SD is between these ``pixels``."""
    return ndimage.gaussian_filter(light, random.uniform(*pixels), axes=(1, 2))


def hot_pixels(light: np.ndarray, random: Random) -> np.ndarray:
    """One pixel in 2,000 of the camera reads up to 20 times a nucleus, in every field."""
    random = np.random.default_rng(0)
    return light + (random.random(light.shape[1:]) < 0.0005) * random.uniform(1, 20, light.shape[1:]) * STAIN


def fibre(light: np.ndarray, random: Random) -> np.ndarray:
    """A bent thread of lint, half as wide as a nucleus and uneven along its length, which shines in both channels."""
    radius, turn = random.uniform(150, 400), random.uniform(0, 2 * np.pi)
    away = _distance(light, _somewhere(light, random) + radius * np.array([np.sin(turn), np.cos(turn)])) - radius
    uneven = ndimage.gaussian_filter(random.standard_normal(away.shape), 8)
    thread = np.exp(-((away / random.uniform(3, 6)) ** 2) + 0.25 * uneven / uneven.std())
    return light + thread * STAIN * random.uniform(1, 4) * np.array([1, 0.3])[:, None, None]


def bubble(light: np.ndarray, random: Random) -> np.ndarray:
    """A bubble has a bright rim, and lets a fifth of the light through."""
    away = _distance(light, _somewhere(light, random)) - random.uniform(30, 55)
    return light * (0.6 + 0.4 * np.tanh(away / 2)) + 0.4 * STAIN * np.exp(-((away / 3) ** 2))


def well_rim(light: np.ndarray, random: Random) -> np.ndarray:
    """The well's wall glows, and beyond it there are neither cells nor medium."""
    turn, radius = random.uniform(0, 2 * np.pi), 600
    centre = np.array(light.shape[1:]) / 2 + (radius - light.shape[1] / 4) * np.array([np.sin(turn), np.cos(turn)])
    away = _distance(light, centre) - radius
    return light * (away < 0) + STAIN * np.exp(-((away / 12) ** 2)) * np.array([1, 0.3])[:, None, None]


def precipitate(light: np.ndarray, random: Random) -> np.ndarray:
    """A compound falls out as needles that shine in the DNA channel."""
    y, x = np.indices(light.shape[1:])
    spoiled = light.copy()
    for top, left, turn in random.random((8, 3)) * [*light.shape[1:], np.pi]:
        along, across = ((y - top) * np.sin(angle) + (x - left) * np.cos(angle) for angle in (turn, turn + np.pi / 2))
        spoiled[0] += random.uniform(1, 5) * STAIN * np.exp(-((along / 12) ** 4) - (across / 1.5) ** 2)
    return spoiled


def glowing_medium(light: np.ndarray, random: Random) -> np.ndarray:
    """A fluorescent compound in the medium lifts both channels evenly."""
    return light + random.uniform(0.5, 2) * STAIN


def stray_light(light: np.ndarray, random: Random) -> np.ndarray:
    """Room light, or a lump far out of focus, lays a broad glow over part of the field."""
    return light + 0.6 * STAIN * np.exp(-((_distance(light, _somewhere(light, random)) / 70) ** 2))


def mycoplasma(light: np.ndarray, random: Random) -> np.ndarray:
    """Specks of DNA lie all over the field."""
    specks = ndimage.gaussian_filter(1.0 * (random.random(light.shape[1:]) < 0.004), 1.2)
    return light + np.stack([5 * STAIN * specks, 0 * specks])


def bleed_through(light: np.ndarray, random: Random) -> np.ndarray:
    """Half of the marker shows in the DNA channel."""
    return np.stack([light[0] + 0.5 * light[1], light[1]])


def banding(light: np.ndarray, random: Random) -> np.ndarray:
    """A flickering lamp and a rolling shutter draw stripes of a nucleus' width."""
    rows = np.arange(light.shape[1])[:, None]
    return light + 0.08 * STAIN * (1 + np.sin(rows / random.uniform(3, 6) + random.uniform(0, 6)))


def shaken(light: np.ndarray, random: Random) -> np.ndarray:
    """The stage is still moving, by most of a nucleus' width."""
    return ndimage.uniform_filter1d(light, int(random.integers(9, 16)), axis=int(random.integers(1, 3)))


def vignetting(light: np.ndarray, random: Random) -> np.ndarray:
    """The corners get 40% of the light."""
    side = light.shape[1]
    return light * 0.4 ** (2 * (_distance(light, np.full(2, side / 2)) / side) ** 2)


def unlit(light: np.ndarray, random: Random) -> np.ndarray:
    """The shutter did not open, and the camera gives its offset alone."""
    return 0 * light


def rounded(light: np.ndarray, random: Random) -> np.ndarray:
    """No flaw: cells that have rounded up have soft outlines, and yet sharp chromatin."""
    soft = blurred(light, random, pixels=(2, 2.5))
    chromatin = ndimage.gaussian_filter(random.normal(0, 0.4, light.shape[1:]), 1)
    return soft + (soft - soft.min((1, 2), keepdims=True)) * chromatin

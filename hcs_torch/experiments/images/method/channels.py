"""Which channel is the nuclear stain, and which are markers."""

import re
from collections.abc import Callable, Mapping
from itertools import permutations
from typing import NamedTuple

import numpy as np
import torch

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.images.method import wavelet
from hcs_torch.experiments.images.method.field import Channels
from hcs_torch.experiments.images.method.noise import grey_level, middle, pixel_noise
from hcs_torch.experiments.images.options import ImagesOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.morphology import filters
from hcs_torch.ops.morphology.objects import Objects
from hcs_torch.ops.morphology.shape import shape
from hcs_torch.tables.values import plain_number

DNA_STAIN = re.compile(r"dapi|hoechst|draq|(?<![a-z])dna|nucle(i|us|ar)", re.IGNORECASE)
RESERVED = re.compile(r"(nucleus|cell|metadata)(_|$)|$", re.IGNORECASE)
PLAUSIBLE = 0.15  # a channel this far behind the best may still be the one that shows every nucleus
CLEAR_LEAD = 0.05  # in the share of variance explained, for a channel to be taken as the nuclear one


class _Appearance(NamedTuple):
    """A channel, segmented as if it showed nuclei."""

    likeness: float
    labels: list[np.ndarray]  # of each sampled field
    objects: float  # in the median field ...
    area: float  # ... and their pixels


def choose_channels(
    names: Mapping[str, str], options: ImagesOptions, sample: Callable[[str], list[np.ndarray]], ledger: Ledger
) -> tuple[list[str], Channels]:
    """The channels to read, the nuclear one first, and their parts. ``names`` has each channel's name, if any."""
    markers = None if options.markers is None else [_find(names, name, "markers") for name in options.markers]
    cytoplasm = None if options.cytoplasm is None else _find(names, options.cytoplasm, "cytoplasm")
    if options.nuclei is not None:
        dna = _find(names, options.nuclei, "nuclei")
    else:
        dna = _dna_stain(names, {*(markers or ()), cytoplasm}, sample, ledger)
    markers = list(dict.fromkeys([key for key in names if key != dna] if markers is None else markers))
    keys = [key for key in dict.fromkeys([dna, *markers, cytoplasm]) if key is not None]
    return keys, Channels(
        names=_titles(names, keys),
        markers=tuple(map(keys.index, markers)),
        cytoplasm=None if cytoplasm is None else keys.index(cytoplasm),
        positive={keys.index(_marker(names, name, markers)): float(level) for name, level in options.positive.items()},
    )


def _listed(names: Mapping[str, str]) -> str:
    return some((f"{key} ({name})" if name else key for key, name in names.items()), 12)


def _find(names: Mapping[str, str], given: str, setting: str) -> str:
    """The one channel that the user means, by its number, its name or a part of its name."""
    text = re.sub(r"^(channel|ch|[wcd]) ?(?=\d+$)", "", given.strip().casefold())
    spellings = {plain_number(text), given.casefold()}
    exact = [key for key, name in names.items() if {key.casefold(), name.casefold()} & spellings]
    partly = [key for key, name in names.items() if text in f"{name} {key}".casefold() and not (text + key).isdigit()]
    if len(exact or partly) != 1:
        raise InputError(f"{setting}={given} is not one channel of these images; choose from {_listed(names)}")
    return (exact or partly)[0]


def _marker(names: Mapping[str, str], given: str, markers: list[str]) -> str:
    if (key := _find(names, given, "positive")) not in markers:
        raise InputError(f"positive names {given}, which is no marker; add it to markers")
    return key


def _dna_stain(
    names: Mapping[str, str], taken: set[str | None], sample: Callable[[str], list[np.ndarray]], ledger: Ledger
) -> str:
    """The channel that is named as a DNA stain, or else looks most like one."""
    free = [key for key in names if key not in taken] or list(names)
    stains = [key for key in free if DNA_STAIN.search(f"{names[key]} {key}")] or free
    scores = _scores({key: sample(key) for key in stains}) if stains[1:] else {}
    dna, *rest = sorted(stains, key=lambda key: -scores.get(key, 0))
    if rest and scores[dna] and scores[dna] - scores[rest[0]] < CLEAR_LEAD:
        raise InputError(f"several channels look like nuclei; set nuclei to the DNA stain, from {_listed(names)}")
    if len(names) > 1:
        ledger.note(
            f"Channel {names[dna] or dna} was taken for the nuclei; set nuclei to choose from {_listed(names)}."
        )
    return dna


def _titles(names: Mapping[str, str], keys: list[str]) -> tuple[str, ...]:
    """The channels as their columns begin: distinct, and unlike the columns of the nucleus and the cell."""
    numbered = {key: f"ch{key}" if re.fullmatch(r"\d+(_A\d+)?", key) else key for key in keys}
    titles = [re.sub(r"\W+", "_", names[key] or numbered[key]).strip("_") for key in keys]
    return tuple(
        f"ch{at}_{title}" if titles.count(title) > 1 or RESERVED.match(title) else title
        for at, title in enumerate(titles, 1)
    )


def _scores(samples: dict[str, list[np.ndarray]]) -> dict[str, float]:
    """Each channel's likeness to a DNA stain. One that lights few of another's nuclei, as pHH3 does, has none.

    Having few objects is not enough, as spots outnumber nuclei too. Few that also cover little leave it a tie.
    """
    seen = {key: _appearance(planes) for key, planes in samples.items()}
    scores = {key: one.likeness for key, one in seen.items()}
    plausible = max(scores.values()) - PLAUSIBLE
    for (key, one), (_, rival) in permutations(seen.items(), 2):
        if rival.likeness >= plausible and one.objects < rival.objects / 2:
            pairs = [*zip(one.labels, rival.labels, strict=False)]
            if 2 * sum(_matches(*pair) for pair in pairs) >= sum(labels.max() for labels, _ in pairs):
                scores[key] = 0.0
            elif one.area < rival.area / 4:
                scores[key] = min(scores[key], rival.likeness)
    return scores


def _appearance(planes: list[np.ndarray]) -> _Appearance:
    seen = [*map(_likeness, planes)]
    labels = [one for _, one in seen]
    return _Appearance(
        likeness=_steady([share for share, _ in seen] or [0]),
        labels=labels,
        objects=float(np.median([int(one.max()) for one in labels] or [0])),
        area=float(np.median([int(np.count_nonzero(one)) for one in labels] or [0])),
    )


def _steady(shares: list[float]) -> float:
    """A DNA stain looks like nuclei in every field that has any; a marker that enters them does so in some."""
    return float(min(np.median(shares), np.quantile([share for share in shares if share] or [0], 0.2)))


def _matches(labels: np.ndarray, other: np.ndarray) -> int:
    """How many objects two label images have in common: those that share over half of their joint area."""
    if labels.shape != other.shape:
        return 0
    both = (labels > 0) & (other > 0)
    pairs, shared = np.unique(labels[both].astype(np.int64) << 32 | other[both], return_counts=True)
    first, second = np.divmod(pairs, 1 << 32)
    return int((3 * shared > np.bincount(labels)[first] + np.bincount(other)[second]).sum())


def _likeness(plane: np.ndarray) -> tuple[float, np.ndarray]:
    """How much of an image is explained by even, convex nuclei on an even background, and their flat labels."""
    plane = middle(plane)
    image = torch.from_numpy(plane.astype(np.float32))
    noise = float(pixel_noise(image, grey_level(plane)))
    found = wavelet.find_nuclei(image, wavelet.look_at(image, noise).diameter, noise)
    if not found.any():
        return 0.0, found.ravel()
    labels, sizes = found.ravel(), shape(Objects.of(torch.from_numpy(found)[None], int(found.max())))
    values = filters.smooth(image, 0).numpy().ravel().astype(np.float64)
    means = np.bincount(labels, values) / np.maximum(np.bincount(labels), 1)
    return float(means[labels].var() / values.var() * sizes["area"].sum() / sizes["convex_area"].sum()), labels

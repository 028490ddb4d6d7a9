"""Which channel is the nuclear stain, and which are markers."""

import re
from collections.abc import Callable, Mapping
from itertools import permutations

import numpy as np
import torch

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.images.method import nuclei as finder
from hcs_torch.experiments.images.method.field import Channels
from hcs_torch.experiments.images.method.plate import grey_level
from hcs_torch.experiments.images.options import ImagesOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.morphology import filters
from hcs_torch.ops.morphology.objects import Objects
from hcs_torch.ops.morphology.shape import shape
from hcs_torch.tables.values import plain_number

DNA_STAIN = re.compile(r"dapi|hoechst|draq|(?<![a-z])dna|nucle(i|us|ar)", re.IGNORECASE)
PLAUSIBLE = 0.15  # a channel this far behind the best may still be the one that shows every nucleus
CLEAR_LEAD = 0.05  # in the share of variance explained, for a channel to be taken as the nuclear one


def choose_channels(
    names: Mapping[str, str], options: ImagesOptions, sample: Callable[[str], list[np.ndarray]], ledger: Ledger
) -> tuple[list[str], Channels]:
    """The channels to read, the nuclear one first, and their parts. ``names`` has each channel's name, if any."""
    listed = some((f"{key} ({name})" if name else key for key, name in names.items()), 12)

    def find(given: str, key: str) -> str:
        text = re.sub(r"^(channel|ch|[wcd]) ?(?=\d+$)", "", given.strip().casefold())
        exact = [
            x for x, name in names.items() if {x.casefold(), name.casefold()} & {plain_number(text), given.casefold()}
        ]
        partly = [
            x for x, name in names.items() if text in f"{name} {x}".casefold() and not (text.isdigit() and x.isdigit())
        ]
        if len(exact or partly) != 1:
            raise InputError(f"{key}={given} is not one channel of these images; choose from {listed}")
        return (exact or partly)[0]

    markers = None if options.markers is None else [find(name, "markers") for name in options.markers]
    cytoplasm = None if options.cytoplasm is None else find(options.cytoplasm, "cytoplasm")
    if options.nuclei is not None:
        dna = find(options.nuclei, "nuclei")
    else:
        free = [x for x in names if x not in (*(markers or ()), cytoplasm)] or list(names)
        stains = [x for x in free if DNA_STAIN.search(f"{names[x]} {x}")] or free
        scores = _scores({x: sample(x) for x in stains}) if stains[1:] else {}
        dna, *rest = sorted(stains, key=lambda x: -scores.get(x, 0))
        if rest and scores[dna] and scores[dna] - scores[rest[0]] < CLEAR_LEAD:
            raise InputError(f"several channels look like nuclei; set nuclei to the DNA stain, from {listed}")
        if len(names) > 1:
            ledger.note(f"Channel {names[dna] or dna} was taken for the nuclei; set nuclei to choose from {listed}.")
    markers = list(dict.fromkeys([x for x in names if x != dna] if markers is None else markers))
    keys = [x for x in dict.fromkeys([dna, *markers, cytoplasm]) if x is not None]
    titles = [re.sub(r"\W+", "_", names[x] or (f"ch{x}" if x.isdigit() else x)).strip("_") for x in keys]
    titles = [
        f"ch{at}_{x}" if titles.count(x) > 1 or re.match(r"(?i)(nucleus|cell|metadata)(_|$)|$", x) else x
        for at, x in enumerate(titles, 1)
    ]
    for name in options.positive:
        if find(name, "positive") not in markers:
            raise InputError(f"positive names {name}, which is no marker; add it to markers")
    levels = {keys.index(find(name, "positive")): float(level) for name, level in options.positive.items()}
    place = None if cytoplasm is None else keys.index(cytoplasm)
    return keys, Channels(tuple(titles), tuple(map(keys.index, markers)), place, levels)


def _scores(samples: dict[str, list[np.ndarray]]) -> dict[str, float]:
    """Each channel's likeness to a DNA stain. One that lights few of another's nuclei, as pHH3 does, has none.

    Having few objects is not enough, as spots outnumber nuclei too. Few that also cover little leave it a tie.
    """
    seen = {x: [*map(_likeness, planes)] for x, planes in samples.items()}
    share = {x: _steady([one[0] for one in own] or [0]) for x, own in seen.items()}
    count, area = (
        {x: float(np.median([amount(labels) for _, labels in own] or [0])) for x, own in seen.items()}
        for amount in (np.max, np.count_nonzero)
    )
    scores = dict(share)
    for x, rival in permutations(seen, 2):
        if share[rival] >= max(share.values()) - PLAUSIBLE and count[x] < count[rival] / 2:
            pairs = [(own, other) for (_, own), (_, other) in zip(seen[x], seen[rival], strict=False)]
            if 2 * sum(_matches(*pair) for pair in pairs) >= sum(own.max() for own, _ in pairs):
                scores[x] = 0.0
            elif area[x] < area[rival] / 4:
                scores[x] = min(scores[x], share[rival])
    return scores


def _steady(shares: list[float]) -> float:
    """A DNA stain looks like nuclei in every field that has any; a marker that enters them does so in some."""
    return float(min(np.median(shares), np.quantile([share for share in shares if share] or [0], 0.2)))


def _matches(own: np.ndarray, other: np.ndarray) -> int:
    """How many objects two label images have in common: those that share over half of their joint area."""
    if own.shape != other.shape:
        return 0
    both = (own > 0) & (other > 0)
    pairs, shared = np.unique(own[both].astype(np.int64) << 32 | other[both], return_counts=True)
    first, second = np.divmod(pairs, 1 << 32)
    return int((3 * shared > np.bincount(own)[first] + np.bincount(other)[second]).sum())


def _likeness(plane: np.ndarray) -> tuple[float, np.ndarray]:
    """How much of an image is explained by even, convex nuclei on an even background, and their flat labels."""
    image = torch.from_numpy(plane.astype(np.float32))
    noise = finder.pixel_noise(image, grey_level(plane))
    found = finder.find_nuclei(image, finder.look_at(image, noise).diameter, noise)
    if not found.any():
        return 0.0, found.ravel()
    labels, sizes = found.ravel(), shape(Objects.of(torch.from_numpy(found)[None], int(found.max())))
    values = filters.smooth(image, 0).numpy().ravel().astype(np.float64)
    means = np.bincount(labels, values) / np.maximum(np.bincount(labels), 1)
    return float(means[labels].var() / values.var() * sizes["area"].sum() / sizes["convex_area"].sum()), labels

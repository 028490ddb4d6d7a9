"""The default classifier: a ridge regression on signature similarities, averaged over nested panels of marker genes.

Averaging over the panels' sizes is more accurate than choosing one. Only where groups differ a little in many genes
does a wider panel take their place.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch import progress
from hcs_torch.experiments.scudo.method.design import Design
from hcs_torch.ops.blocks import budget, split
from hcs_torch.ops.signatures.distance import distances
from hcs_torch.ops.signatures.extract import Signatures, rank_samples
from hcs_torch.ops.signatures.markers import Markers
from hcs_torch.ops.signatures.ridge import Ridge, fit_ridge

PANEL_SIZES = (12, 25, 50, 100, 200)
WIDER_PANELS = (800, 3200)  # each is tried in turn, for as long as cross-validation shows a clear gain
LONGEST_END = 100  # longer signatures cost in proportion, and add little
END_PARTS = (4, 8)  # a signature has a quarter of a panel at each end, and again an eighth; a mean of both is steadier
GROUPS_PER_PANEL = 8  # with more groups the panels grow in proportion, so that each group keeps its markers
MOST_LANDMARKS = 300  # training samples that others are compared with; the regression is still fitted on all
FITS_BYTES = 256 << 20  # for the folds that are fitted together on the CPU


class Panels(NamedTuple):
    """A fitted classifier. A panel is the first so many of the model's genes."""

    sizes: list[int]
    landmarks: Tensor  # places in the training set
    ridge: Ridge  # of one fit


class Landmarks(NamedTuple):
    """The samples that each fit compares others with."""

    samples: Tensor  # (fits, landmarks)
    real: Tensor  # (fits, landmarks) false in the padding


class MarkerFits(NamedTuple):
    """Several fits on the same samples: the folds' on those that are cross-validated, or the final one on all."""

    samples: Tensor  # places in the training set, in the order of their names
    design: Design  # of those samples
    belongs: Tensor  # (fits, samples, groups) weights; all 0 for a sample that the fit leaves out
    markers: Markers
    landmarks: Landmarks
    is_noise_uneven: bool  # between the groups


def panel_choices(groups: int, genes: int) -> list[list[int]]:
    """The usual panels' numbers of genes, rising, and then each wider panel's.

    >>> panel_choices(2, 60), panel_choices(16, 5000)
    ([[12, 25, 50, 60]], [[24, 50, 100, 200, 400], [1600], [5000]])
    """

    def scaled(sizes: tuple[int, ...]) -> list[int]:
        return sorted({min(size * max(groups, GROUPS_PER_PANEL) // GROUPS_PER_PANEL, genes) for size in sizes})

    usual = scaled(PANEL_SIZES)
    return [usual, *([size] for size in scaled(WIDER_PANELS) if size > usual[-1])]


def end_sizes(panel: int) -> list[int]:
    """The genes at each end of the signatures within a ``panel``, the longest first."""
    return [max(min(panel, END_PARTS[0] * LONGEST_END) // parts, 1) for parts in END_PARTS]


def choose_landmarks(fitted: Tensor, turn: Tensor) -> Landmarks:
    """Of the ``fitted`` (fits, samples), those with the earliest ``turn`` (samples,) in their group."""
    count = fitted.shape[1]
    width = min(int(fitted.sum(1).max()), MOST_LANDMARKS)
    samples = (turn + count * ~fitted).argsort(stable=True)[:, :width]
    return Landmarks(samples=samples, real=fitted.gather(1, samples))


def fit_panels(values: Tensor, fit: MarkerFits, sizes: list[int]) -> Panels:
    """The classifier of one ``fit`` on the training ``values``."""
    ridge = _fitted(values, fit, slice(None), sizes)[1]
    return Panels(sizes=sizes, landmarks=fit.samples[fit.landmarks.samples[0]], ridge=ridge)


def left_out_scores(values: Tensor, fits: MarkerFits, fold: Tensor, sizes: list[int]) -> Tensor:
    """The scores (samples, groups) of the samples of ``fits``, each by the fit of its ``fold``."""
    folds, count, groups = fits.belongs.shape
    scores = fits.belongs.new_zeros((count, groups))
    bytes_each = 8 * count * (6 * fits.landmarks.samples.shape[1] + 2 * sizes[-1])
    numbers = torch.arange(folds, device=fold.device)
    with progress.task("Cross-validating", folds) as advance:
        for block in split(folds, bytes_each, budget(values.device, FITS_BYTES)):
            left_out = (fold == numbers[block, None])[..., None]
            similarity, ridge = _fitted(values, fits, block, sizes)
            scores += (ridge.scores(similarity) * left_out).sum(0)
            advance(len(left_out))
    return scores


def panel_scores(panels: Panels, trained: Signatures, values: Tensor) -> Tensor:
    """The scores (samples, groups) of new ``values`` (samples, the model's genes)."""
    heights = -trained.positions[0, panels.landmarks].double()  # in the order of the landmarks' own values
    total = values.new_zeros((1, len(values), len(heights)))
    for size in panels.sizes:
        ends = end_sizes(size)
        new, known = (rank_samples(part[:, :size].contiguous(), ends[0], ends[0]) for part in (values, heights))
        for end in ends:
            total += distances(new.resized(end, end), known.resized(end, end))
    return panels.ridge.scores(1 - total / (len(panels.sizes) * len(END_PARTS)))[0]


def _fitted(values: Tensor, fits: MarkerFits, block: slice, sizes: list[int]) -> tuple[Tensor, Ridge]:
    """The similarities and the regressions of a ``block`` of ``fits``."""
    landmarks, real = (part[block] for part in fits.landmarks)
    similarity = _similarity(values, fits.samples.expand(len(real), -1), fits.markers.genes[block], landmarks, sizes)
    return similarity, fit_ridge(similarity, landmarks, real, fits.belongs[block], centred=not fits.is_noise_uneven)


def _similarity(values: Tensor, samples: Tensor, genes: Tensor, landmarks: Tensor, sizes: list[int]) -> Tensor:
    """1 - distance (fits, samples, landmarks), averaged over the panels of each fit's ``genes``."""
    total = values.new_zeros((*samples.shape, landmarks.shape[1]))
    for size in sizes:
        ends = end_sizes(size)
        longest = rank_samples(values, ends[0], ends[0], samples=samples, genes=genes[:, :size])
        for ranked in map(longest.resized, ends, ends):
            if 2 * landmarks.shape[1] >= samples.shape[1]:  # among all pairs each costs half as much, by symmetry
                total += distances(ranked).gather(2, landmarks[:, None].expand_as(total))
            else:
                total += distances(ranked, ranked.of_samples(landmarks))
    return 1 - total / (len(sizes) * len(END_PARTS))

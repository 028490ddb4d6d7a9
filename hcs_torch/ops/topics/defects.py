"""From intensities to fitness defects, and from scores to the weights of a topic model. Experiments are rows."""

from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.segments import Segments
from hcs_torch.ops.sort import MAD_TO_SD, argsort, median, quantile, sort
from hcs_torch.ops.topics.unaffected import (
    LEAST_SHARE,
    ONE_SD_ABOVE,
    around_zero,
    at_low_end,
    if_tight_as_noise,
    narrowed_by_bounds,
    restricted_to,
    unaffected,
)

HIT_Z = 3.0
# A defect is a squared deviation, whose noise has a long upper tail. It must pass two tests: on its own scale, which
# guards against a high floor, and on that of its square root, which works where half of the scores are 0.
DEFECT_MADS = 5.0
DEFECT_ROOT_Z = 4.0
SKEW_ALLOWED = 1.6  # the spread above the median over the MAD's: in the roots of pure noise it stays below this
AT_FLOOR = 0.4  # with this share of the scores at the floor, their MAD says nothing of the noise
FALSE_ALARMS = 0.01  # the chance that the top gene of an experiment without any effect passes for a real hit
UNTREATED = (1.0, 100.0)  # the usual scores of unaffected genes, in ratios and in per cent
EXTREMES = 10  # genes at each end that show which way a drug acts
MOST_FILLED = 1 / 3  # of the scores; more zeros are the unaffected genes
FLOOR_GAP = 1.5  # a floor lies this many times further above 0 than the median lies above the floor
NO_GAP = 0.35  # the smallest tenth of normal noise is below 0.19 of its median size, and of thresholded noise above 0.6
ZERO_EXCESS = 2  # zeros for each score of the smallest size, above which they were filled in; rounding gives 0.5
LIKE_TAGS = 200  # of about the same intensity, whose noise is pooled


class Weights(NamedTuple):
    """What counts as a hit, and how much."""

    weights: Tensor  # (experiments, genes), 0 unless a hit
    flat: Tensor  # (experiments,) whether there is no spread to judge hits by
    centre: Tensor  # (experiments,) the median ...
    noise: Tensor  # ... and the robust sd that they were judged by
    crowded: Tensor  # (experiments,) whether so many genes respond that these are of the unaffected group alone


def fitness_defect(treated: Tensor, controls: Tensor, gene: Tensor) -> Tensor:
    """Half the sum, over a gene's tags, of max(z, 0)^2 with z = (control mean - x) / control sd.

    ``treated`` and ``controls`` are (arrays, tags), and ``gene`` (tags,) numbers the genes from 0. Arrays are first
    brought to one brightness by their unaffected tags' median ratio to the controls. A tag's sd is at least the
    typical one of tags as bright as it is, because a few controls can agree by chance. The result is NaN where no tag
    has a value.
    """
    reference = controls.nanmean(0)
    reference = reference.where(reference > 0, torch.nan)
    ratios = treated / reference
    treated = treated / median(restricted_to(ratios, at_low_end(-ratios.log())))[:, None]
    controls = controls / median(controls / reference)[:, None]
    mean, count = controls.nanmean(0), (~controls.isnan()).sum(0)
    relative = ((controls / mean - 1).square_().nansum(0) / (count - 1)).where((count > 1) & (mean > 0), torch.nan)
    # The median of a chi-squared variable lies below its mean, by Wilson and Hilferty's factor.
    typical = _median_at_like_level(relative, mean) / (1 - 2 / (9 * (len(controls) - 1))) ** 3
    sd = mean * torch.fmax(relative, typical).sqrt_()
    halves = ((mean - treated) / sd.where(sd > 0, torch.nan)).clamp_(min=0).square_().mul_(0.5)
    tags = Segments.of(gene)
    return tags.mean(halves) * tags.sum((~halves.isnan()).to(halves.dtype))


def _median_at_like_level(values: Tensor, level: Tensor) -> Tensor:
    order = argsort(level)
    bins = max(len(order) // LIKE_TAGS, 1)
    size = len(order) // bins
    medians = median(values[order[: bins * size]].view(bins, size))
    return medians[(order.argsort() // size).clamp_(max=bins - 1)]


def extreme_squares(scores: Tensor) -> Tensor:
    """How far the lowest and the highest scores lie from the centre: mean squares (experiments, 2).

    The centre is the median of the group around 0, or else of all. Both are 0 if the further end may be the unaffected
    genes, seen from a majority that responds.

    >>> extreme_squares(torch.tensor([[0.0, 1.0, 4.0]]))
    tensor([[1., 9.]])
    """
    group = around_zero(scores).logical_and_((scores < 0).any(1, keepdim=True))
    ordered = sort((scores - median(restricted_to(scores, group))[:, None]).nan_to_num_())
    ends = max(min(EXTREMES, scores.shape[1] // 20), 1)
    squares = torch.stack([ordered[:, :ends], ordered[:, -ends:]], 1).square_().mean(2)
    low = squares[:, :1] > squares[:, 1:]
    inwards = scores.where(low, -scores)
    end = at_low_end(inwards) | (low & ((scores == 0).double().mean(1, keepdim=True) > LEAST_SHARE) & (scores == 0))
    # A group at the far end may be a floor of defects if it is low, and untreated growth if it is high.
    growth = torch.stack([(end & (scores <= level)).any(1) & (scores >= level).any(1) for level in UNTREATED]).any(0)
    doubtful = ((end & (low | growth[:, None])) | if_tight_as_noise(inwards, end)).any(1, keepdim=True)
    return squares.where(~doubtful | group.any(1, keepdim=True), 0.0)


def log_of_ratios(ratios: Tensor) -> Tensor:
    """Their logarithms. A ratio of 0 counts as the least one above 0 in its experiment."""
    return ratios.maximum(ratios.where(ratios > 0, torch.inf).amin(1, keepdim=True)).log()


def filled_zeros(scores: Tensor, signed: bool) -> Tensor:
    """Whether each experiment's zeros stand for missing scores, which would make its noise look other than it is.

    Among defects they then lie far below a floor. Among ``signed`` scores they lie amid the noise, with no gap as a
    threshold would leave, and are far more than rounding gives the next value.

    >>> filled_zeros(torch.tensor([[0.0, 9.1, 9.4, 9.9, 40], [0, 0.1, 0.4, 0.9, 31]]), signed=False)
    tensor([ True, False])
    """
    zeros, size = (scores == 0).sum(1), scores.abs().masked_fill_(scores == 0, torch.nan)
    least, usual = size.nan_to_num(torch.inf).amin(1), median(size)
    minority = zeros < MOST_FILLED * (~scores.isnan()).sum(1)
    if not signed:
        return minority & (least > FLOOR_GAP * (usual - least))
    return minority & (quantile(size, 0.1) < NO_GAP * usual) & (zeros > ZERO_EXCESS * (size == least[:, None]).sum(1))


def signed_weights(scores: Tensor, hit: Tensor | None = None, bounds: tuple[float, float] | None = None) -> Weights:
    """z^2 where z = (x - median) / (1.4826 MAD) is above 3. A given ``hit`` decides in place of z."""
    group = narrowed_by_bounds(scores, bounds, unaffected(scores))
    centre = median(restricted_to(scores, group))
    above = scores - centre[:, None]
    spread = MAD_TO_SD * median(restricted_to(above, group).abs())[:, None]
    z = above.div_(spread.where(spread > 0, 1.0))
    if hit is None:
        hit, flat = (z > HIT_Z) & _beyond_chance(z), spread[:, 0] == 0
    else:
        hit, flat = hit & (z > 0), torch.zeros_like(hit[:, 0])
    weights = z.square().where(hit, 0.0)
    return Weights(weights=weights, flat=flat, centre=centre, noise=spread[:, 0], crowded=group.any(1))


def defect_weights(
    scores: Tensor, soft: bool = False, bounds: tuple[float, float] | None = None, spared: Tensor | None = None
) -> Weights:
    """The height above the median of the defects that stand clear of their experiment's floor.

    Unless the noise has a ``soft`` low end, it is skewed, and the unaffected genes are looked for among the roots.
    The ``spared`` genes take the place of that group where their scores are lower.
    """
    floor = scores.nan_to_num(torch.inf).amin(1, keepdim=True)
    group = narrowed_by_bounds(scores, bounds, at_low_end(scores if soft else (scores - floor).sqrt_()))
    if spared is not None:
        top, other = (quantile(restricted_to(scores, one), ONE_SD_ABOVE)[:, None] for one in (group, spared))
        group = group.where(top <= other, spared)
    scores = scores - floor
    centre = median(restricted_to(scores, group))[:, None]
    above = scores - centre
    clear = above > DEFECT_MADS * MAD_TO_SD * median(restricted_to(above, group).abs())[:, None]
    root = scores.sqrt() - centre.sqrt()
    spread = quantile(restricted_to(root, group), ONE_SD_ABOVE)[:, None]
    # In a focused library that quantile may lie among the hits. The MAD then bounds it, unless it has collapsed.
    bound = SKEW_ALLOWED * MAD_TO_SD * median(restricted_to(root, group).abs())[:, None]
    spread = spread.where(quantile(restricted_to(scores, group), AT_FLOOR)[:, None] == 0, spread.minimum(bound))
    noise = ((centre.sqrt() + spread).square() - centre)[:, 0]
    z = root.div_(spread).mul_(HIT_Z / DEFECT_ROOT_Z)
    z = z.where(clear | scores.isnan(), 0.0)
    flat = above.abs().nansum(1) == 0
    weights = above.where((z > HIT_Z) & _beyond_chance(z), 0.0)
    return Weights(weights=weights, flat=flat, centre=(floor + centre)[:, 0], noise=noise, crowded=group.any(1))


def _beyond_chance(z: Tensor) -> Tensor:
    """Whether each experiment (experiments, 1) has a higher z, or more of them above 3, than noise would give it."""
    genes = (~z.isnan()).sum(1, keepdim=True).to(z.dtype)
    by_chance = genes * torch.special.ndtr(z.new_full((), -HIT_Z))
    many = (z > HIT_Z).sum(1, keepdim=True) > 2 * by_chance + 3 * by_chance.sqrt() + 1
    return many | (z > -torch.special.ndtri(FALSE_ALARMS / genes)).any(1, keepdim=True)

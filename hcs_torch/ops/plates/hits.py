"""Whether a treatment stands out, given the noise that its screen's replicates and reagents show."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.plates.scale import spread_about_zero
from hcs_torch.ops.segments import Segments, take
from hcs_torch.ops.sort import median, quantile, sort

FEWEST_DEGREES = 10  # of freedom, for replicates or reagents to give a variance
LEAST_NOISE = 0.05  # of the spread of all treatments; replicates that agree better repeat a value or round it
SPOILT_SHARE = 0.15  # of treatments that may have one spoilt well or off-target reagent, however extreme
STRAY, INERT = 4.0, 2.0  # SDs: a unit beyond the first is spoilt, if the rest of its treatment is within the second
FEWEST_OUTLIERS = 2  # to show that units get spoilt; normal noise often gives one
SPOILT_MARGIN = 2.0  # on the chance of two spoilt units: it rests on few outliers, and adds to that of plain noise
CLEAR_HIT = 3.0  # SDs; such a treatment's wells differ in potency, which is not noise
# A t distribution's 95th and 50th percentiles of size have a ratio of about NORMAL_RATIO * exp(TAIL_SLOPE / df).
NORMAL_RATIO, TAIL_SLOPE = 2.906, 1.0
TAIL_LOST = 1.5  # a difference between wells has lighter tails than the wells have
HEAVIEST_TAIL = 1 / 3  # 1 / df
MAD_EFFICIENCY = 0.37  # the MAD is as precise as an SD from this share of the values
SHARED_STEPS = (0.0, 0.25, 0.5, 0.75, 1.0)  # of the shared error that normal noise would make likeliest


class TreatmentTest(NamedTuple):
    """All are (features, treatments), and NaN where a treatment has no value."""

    effect: Tensor  # the mean of its reagents' means, less that of the null
    log_p: Tensor  # natural logarithm of the two-sided p-value, in float64
    ssmd: Tensor  # the effect over the SD of its wells, which is moderated by the screen's
    wells: Tensor  # with a value


class _Units(NamedTuple):
    """A treatment's independent measurements: its reagents, or the wells of its only one."""

    values: Tensor  # (features, units)
    sd: Tensor  # (features, units or 1) of one of them
    inverse_df: Tensor  # (features, 1) of their t distribution
    shared: Tensor  # (features, 1) the variance of an error that a treatment's units have in common
    treatment: Tensor  # (units,)
    treatments: Segments


class Design:
    """Which reagent each well has, and which treatment each reagent, both numbered from 0 without gaps."""

    def __init__(self, reagent: Tensor, treatment: Tensor) -> None:
        self.reagent, self.treatment, self.well_treatment = reagent, treatment, treatment[reagent]
        self.reagents, self.treatments = Segments.of(reagent), Segments.of(treatment)
        self.treatment_wells = Segments.of(self.well_treatment)


def treatment_test(
    values: Tensor, design: Design, control_error: Tensor, least_sd: Tensor | None = None
) -> TreatmentTest:
    """Test each treatment in each feature of ``values`` (features, wells).

    Where ``control_error`` (features,) is NaN, the bulk of treatments is the null. Elsewhere the values are in SDs of
    the negative controls, 0 is the null, and it is the variance of that centre. No well is taken to be more precise
    than ``least_sd`` (features,), such as that of counting.

    Noise has three parts: between wells, between reagents, and a normal error that all of a treatment's wells share.
    The first two follow t distributions, with the tails that the screen shows. Each unit becomes a normal score, and
    their sum is tested at the least favourable shared error. A treatment must also stand out without its most extreme
    unit: p is at least 0.15 of that p-value. Likewise without its two most extreme, by the chance that two are spoilt,
    which the screen's lone outliers give. A single well must stand out from those outliers.

    >>> values = torch.sin(torch.arange(300.0) ** 2)[None]
    >>> values[0, :4] = 6  # all three wells of treatment 0, and one of treatment 1
    >>> design = Design(torch.arange(300) // 3, torch.arange(100))
    >>> (treatment_test(values, design, torch.tensor([torch.nan])).log_p[0, :3].exp() < 0.001).tolist()
    [True, False, False]
    """
    by_controls = ~control_error.isnan()[:, None]
    replicates = design.reagents.sum((~values.isnan()).float())
    means = design.reagents.sum(values.nan_to_num()) / replicates
    reagents, wells = design.treatments.sum((replicates > 0).float()), design.treatments.sum(replicates)
    effect = design.treatments.sum(means.nan_to_num()) / reagents
    within = _contrasts(values, take(means, design.reagent), take(replicates, design.reagent))
    between = _contrasts(means, take(effect, design.treatment), take(reagents, design.treatment))
    well_scatter = design.treatment_wells.sum((values - take(effect, design.well_treatment)).square_().nan_to_num_())

    null = median(effect)[:, None].where(~by_controls, 0)
    effect, means = effect - null, means - null
    bulk = spread_about_zero(effect)[:, None].square()
    degrees = ((wells - reagents).sum(1, keepdim=True), (reagents - 1).clamp(min=0).sum(1, keepdim=True))
    well_variance, reagent_variance = _variances(within, between, degrees, replicates, bulk, by_controls)
    if least_sd is not None:
        well_variance = well_variance.maximum(least_sd[:, None].square())
    mean_variance = (reagent_variance + well_variance / replicates).where(replicates > 0, torch.nan)
    expected = design.treatments.sum(mean_variance.nan_to_num()) / reagents.square()
    shared = (bulk - median(expected)[:, None]).clamp_(min=0).where(~by_controls, control_error[:, None].float())

    few = (MAD_EFFICIENCY * (wells > 0).sum(1, keepdim=True)).reciprocal().where(~by_controls, 0)
    error = CLEAR_HIT * (shared + expected).sqrt()
    clear = _without_extreme(values - null, effect, wells, design.treatment_wells).abs() > error
    well_tail = _inverse_df(within.masked_fill_(take(clear, design.well_treatment), torch.nan), degrees[0], few)
    clear = _without_extreme(means, effect, reagents, design.treatments).abs() > error
    reagent_tail = _inverse_df(between.masked_fill_(take(clear, design.treatment), torch.nan), degrees[1], few)
    reagent_tail = reagent_tail.where(degrees[1] >= FEWEST_DEGREES, well_tail)
    log_p = _log_p(_Units(means, mean_variance.sqrt(), reagent_tail, shared, design.treatment, design.treatments))
    if (lone := (reagents == 1) & (wells > 1)).any():
        by_wells = (values - null, well_variance.sqrt(), well_tail, shared + reagent_variance)
        of_wells = _log_p(_Units(*by_wells, design.well_treatment, design.treatment_wells))
        log_p = of_wells.where(lone, log_p.maximum(of_wells).where(wells == 1, log_p))

    usual = well_variance + reagent_variance
    ssmd = effect / ((usual + well_scatter) / wells).where(wells > 1, 2 * usual).sqrt()
    return TreatmentTest(effect, log_p.nan_to_num_(0).where(wells > 0, torch.nan), ssmd, wells.int())


def _contrasts(values: Tensor, mean: Tensor, count: Tensor) -> Tensor:
    """Deviations from the ``mean`` of ``count`` values, scaled to the variance of one; NaN for a lone value."""
    return (values - mean).mul_((count / (count - 1)).sqrt_()).masked_fill_(count < 2, torch.nan)


def _variances(
    within: Tensor,
    between: Tensor,
    degrees: tuple[Tensor, Tensor],
    replicates: Tensor,
    bulk: Tensor,
    by_controls: Tensor,
) -> tuple[Tensor, Tensor]:
    """The variance (features, 1) between the wells of a reagent, and what reagents of one treatment add to it."""
    has_within, has_between = (part >= FEWEST_DEGREES for part in degrees)
    of_wells, of_means = (spread_about_zero(part)[:, None].square() for part in (within, between))
    of_means = of_means.where(has_between, bulk.where(~by_controls & ~has_within, 0))
    of_wells = of_wells.where(has_within, of_means / 2)
    of_wells = of_wells.maximum((LEAST_NOISE**2 * bulk).where(~by_controls, 1))
    averaged = replicates.reciprocal().where(replicates > 0, torch.nan).nanmean(1, keepdim=True)
    return of_wells, (of_means - of_wells * averaged).clamp_(min=0)


def _inverse_df(contrasts: Tensor, degrees: Tensor, otherwise: Tensor) -> Tensor:
    """1 / df (features, 1) of the t distribution that has the tails of ``contrasts``, and their SD's uncertainty."""
    size = contrasts.abs()
    ratio = (quantile(size, 0.95) / median(size))[:, None]
    tail = (TAIL_LOST / TAIL_SLOPE * (ratio / NORMAL_RATIO).log_()).nan_to_num_(HEAVIEST_TAIL).clamp_(min=0)
    tail = (tail + 1 / (MAD_EFFICIENCY * degrees)).where(degrees >= FEWEST_DEGREES, otherwise)
    return tail.clamp_(1e-4, HEAVIEST_TAIL)


def _without_extreme(values: Tensor, mean: Tensor, count: Tensor, groups: Segments) -> Tensor:
    """Each group's mean without the value that lies furthest in the direction of that ``mean``."""
    slabs = list(groups.slabs(take(values, groups.order)))
    highest = groups.join([slab.nan_to_num(-torch.inf).amax(2) for slab in slabs])
    lowest = groups.join([slab.nan_to_num(torch.inf).amin(2) for slab in slabs])
    return ((mean * count - highest.where(mean > 0, lowest)) / (count - 1)).where(count > 1, torch.nan)


def _log_p(units: _Units) -> Tensor:
    values, sd, inverse_df, shared, treatment, groups = units
    present = ~values.isnan()
    count = groups.sum(present.float())
    mean = groups.sum(values.nan_to_num()) / count
    unit_variance = groups.sum(sd.square().where(present, 0)) / count

    scale = sd / (1 + inverse_df)  # the MAD of differences exceeds the t distribution's scale by about this
    likeliest = mean * shared / (shared + unit_variance / count)
    evidence = torch.full_like(mean, torch.inf)  # chi-squared on 1 degree of freedom
    for step in SHARED_STEPS:
        error = step * likeliest
        scores = _normal_scores((values - take(error, treatment)).div_(scale), inverse_df).nan_to_num_()
        rest = (groups.sum(scores) * mean.sign()).clamp_(min=0).square_() / count
        evidence = evidence.minimum(rest.add_((error.square_() / shared).nan_to_num_()))

    trimmed = _without_extreme(values, mean, count, groups) * mean.sign()
    trimmed = trimmed.div_((shared + unit_variance / (count - 1)).sqrt_()).clamp_(min=0)
    spoilt = (_two_sided(trimmed) + math.log(SPOILT_SHARE)).masked_fill_(count < 2, -torch.inf)
    by_outliers = _log_p_of_outliers(units, mean, count, unit_variance, trimmed)
    return _two_sided(evidence.sqrt_()).maximum(spoilt).maximum(by_outliers)


def _log_p_of_outliers(units: _Units, mean: Tensor, count: Tensor, variance: Tensor, trimmed: Tensor) -> Tensor:
    """The chance that two units are spoilt as badly as a treatment's two most extreme, and the rest lie as they do.

    For a treatment of one unit, it is the chance that one is.
    ``variance`` is that of one unit, and ``trimmed`` the treatment's z without its most extreme one.
    """
    groups, sd = units.treatments, (units.shared + variance).sqrt()
    outward = (units.values * take(mean.sign(), units.treatment)).nan_to_num_(-torch.inf)
    slabs = list(groups.slabs(take(outward, groups.order)))
    tops = [slab.max(2, keepdim=True) for slab in slabs]
    first = groups.join([top.values[..., 0] for top in tops])
    second = groups.join([x.scatter(2, top.indices, -torch.inf).amax(2) for x, top in zip(slabs, tops, strict=True)])

    outliers = sort((first / sd).where(trimmed < INERT, 0).nan_to_num_(0)).contiguous()
    confirmable = count.where(count > 1, 0).sum(1, keepdim=True)

    def as_extreme(size: Tensor) -> Tensor:
        return outliers.shape[1] - torch.searchsorted(outliers, (size / sd).nan_to_num_(0).clamp_(min=STRAY))

    rate = as_extreme(second) / confirmable
    # Where wells do get spoilt, the worst of all may be an unconfirmed one, so it counts itself.
    alone = ((as_extreme(first) + 1) / (confirmable + 1)).where(outliers[:, -FEWEST_OUTLIERS:][:, :1] > STRAY, 0)
    rest = (mean.abs() * count - first - second) / (count - 2) / (units.shared + variance / (count - 2)).sqrt()
    log_p = (SPOILT_MARGIN * count * (count - 1) / 2 * rate.square()).clamp_(max=1).log_() + _two_sided(
        rest.clamp_(min=0).where(count > 2, 0)
    )
    return log_p.where(count > 1, alone.log_())


def _normal_scores(t: Tensor, inverse_df: Tensor) -> Tensor:
    """The normal deviates with the tail areas of ``t``, by Wallace's (1959) approximation."""
    size = (t.square() * inverse_df).log1p_().div_(inverse_df).sqrt_()
    return size.mul_((8 + inverse_df) / (8 + 3 * inverse_df)).copysign_(t)


def _two_sided(z: Tensor) -> Tensor:
    """ln 2 Phi(-z). The scaled error function does not underflow where the p-value would."""
    half = z.double() / math.sqrt(2)
    return torch.special.erfcx(half).log_().sub_(half.square_())

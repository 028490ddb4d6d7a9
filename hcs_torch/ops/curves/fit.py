"""Dose-response curves: their parameters, how well the wells determine them, and what is odd about their shape."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy import special
from torch import Tensor

from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.curves.intervals import midpoint_reach
from hcs_torch.ops.curves.solver import ZERO_DOSE, DoseMeans, logistic, solve
from hcs_torch.progress import Advance

PARAMETERS = 4
FEWEST_DOSES = 4
CURVE_BYTES, WELL_BYTES = 900, 40  # of temporaries: the grid of starts, and the solver's rows


class CurveFit(NamedTuple):
    """Curves y = bottom + (top - bottom) / (1 + (dose / ec50)^hill), each field with one value a curve.

    A curve with under four doses or five wells has NaN in all but ``wells`` and ``doses``.
    """

    ec50: Tensor
    ec50_low: Tensor  # with ec50_high, a 95% interval; 0 and infinity where the wells set no limit
    ec50_high: Tensor
    hill: Tensor  # from 0.1 to 20; a rising curve has its bottom above its top
    top: Tensor  # the response without treatment
    bottom: Tensor  # the response at an infinite dose
    rss: Tensor  # the residual sum of squares over wells
    flat_rss: Tensor  # that of a flat line
    wells: Tensor
    doses: Tensor  # distinct ones
    lowest_dose: Tensor  # above 0
    highest_dose: Tensor
    pure_rss: Tensor  # of the wells about the mean of their dose
    reversal: Tensor  # how far the response moves one way and then comes back
    largest_residual: Tensor  # unsigned
    r2_without_one: Tensor  # the least share of variance that the curve's shape explains when a well is left out


def fit_curves(dose: Tensor, response: Tensor, advance: Advance = lambda curves: None) -> CurveFit:
    """Fit a curve to each row of ``response`` (curves, wells), at ``dose`` (curves, wells). NaN is no well."""
    bytes_each = CURVE_BYTES + WELL_BYTES * response.shape[1]
    freedom = np.arange(response.shape[1] + 1) - PARAMETERS
    t_by_wells = torch.tensor(special.stdtrit(freedom.clip(min=1), 0.975), device=response.device)

    def fit_block(rows: slice) -> CurveFit:
        fit = _fit_block(dose[rows], response[rows], t_by_wells)
        advance(len(fit.rss))
        return fit

    blocks = in_blocks(fit_block, len(response), bytes_each, response.device, "Fitting")
    return CurveFit(*map(torch.cat, zip(*blocks, strict=True)))


def trend_p(rss: Tensor, flat_rss: Tensor, wells: Tensor) -> Tensor:
    """The p-value of an F test of each curve against a flat line; 1 where the response is constant.

    A flat line has neither midpoint nor slope, so the test's three degrees of freedom make it somewhat conservative.
    """
    unexplained = (rss / flat_rss).masked_fill_(flat_rss == 0, 1)
    freedom, share = (wells.cpu().numpy() - PARAMETERS).clip(min=1), unexplained.cpu().numpy().clip(0, 1)
    return torch.from_numpy(special.betainc(freedom / 2, (PARAMETERS - 1) / 2, share)).to(unexplained.device)


@dataclass(frozen=True)
class _Wells:
    """Wells (wells, curves) in the order of their doses, with the missing ones last and set to 0."""

    present: Tensor  # 1 or 0
    level: Tensor  # the rank of the well's dose among the curve's
    response: Tensor  # less the curve's mean
    count: Tensor  # (curves,)
    mean: Tensor  # (curves,)
    dose: Tensor  # (levels, curves)

    @classmethod
    def of(cls, dose: Tensor, response: Tensor) -> "_Wells":
        dose, response = dose.double(), response.double()
        dose = (dose + response * 0).nan_to_num_(torch.inf, torch.inf).T.contiguous()  # infinite where no well is
        response = response.T.contiguous()
        if (dose[1:] < dose[:-1]).any():
            dose, order = dose.sort(dim=0, stable=True)
            response = response.gather(0, order)
        present = (dose < torch.inf).double()
        count = present.sum(0)
        response = response.nan_to_num(0, 0, 0).mul_(present)
        # Counting from the first well makes a constant response exactly flat.
        first = response[0].clone()
        shift = response.sub_(first).mul_(present).sum(0) / count.clamp(min=1)
        is_new = (dose[1:] > dose[:-1]) * present[1:]
        level = torch.nn.functional.pad(is_new, (0, 0, 1, 0)).cumsum(0).long()
        levels = dose.new_zeros(int(level.max()) + 1, len(count))
        levels.scatter_reduce_(0, level, dose.nan_to_num_(posinf=0), "amax")
        centred = response.sub_(shift).mul_(present)
        return cls(present=present, level=level, response=centred, count=count, mean=first + shift, dose=levels)

    def by_dose(self, values: Tensor) -> Tensor:
        """The sums (levels, curves) of ``values`` (wells, curves)."""
        return torch.zeros_like(self.dose).scatter_add_(0, self.level, values)


def _fit_block(dose: Tensor, response: Tensor, t_by_wells: Tensor) -> CurveFit:
    wells = _Wells.of(dose, response)
    replicates, flat_rss = wells.by_dose(wells.present), wells.response.square().sum(0)
    doses, count = replicates.clamp(max=1).sum(0), wells.count.clamp(min=1)
    highest = wells.dose.amax(0).clamp_(min=1e-300)
    lowest = wells.dose.where(wells.dose > 0, highest).amin(0)
    centre, half_range = (highest.log() + lowest.log()) / 2, (highest / lowest).log_().clamp_(min=1e-6) / 2
    means = wells.by_dose(wells.response) / replicates.clamp(min=1)
    scale = (flat_rss / count).sqrt_().clamp_(min=1e-300)
    data = DoseMeans(
        log_dose=(wells.dose.log() - centre).clamp_(min=ZERO_DOSE),
        weight=replicates / count,
        mean=means / scale,
        variance=(flat_rss > 0).double(),
        half_range=half_range,
    )
    midpoint, log_hill = solve(data)

    shape, _, turn = logistic(data.log_dose, midpoint, log_hill.exp())
    mean_shape = (shape * data.weight).sum(0)
    shape = (shape - mean_shape).gather(0, wells.level).mul_(wells.present)
    span = (shape * wells.response).sum(0) / shape.square().sum(0).clamp_(min=1e-300)
    at_zero = wells.mean - span * mean_shape
    residual = torch.addcmul(wells.response, shape, span, value=-1)
    rss = residual.square().sum(0)
    allowance = t_by_wells[wells.count.long()].square() * rss / (wells.count - PARAMETERS) / flat_rss
    below, above = midpoint_reach(data, midpoint, log_hill, allowance)
    fit = CurveFit(
        ec50=(midpoint + centre).exp_(),
        ec50_low=(midpoint + centre - below).exp_(),
        ec50_high=(midpoint + centre + above).exp_(),
        hill=log_hill.exp(),
        top=at_zero + span * (turn < 0),
        bottom=at_zero + span * (turn > 0),
        rss=rss,
        flat_rss=flat_rss,
        wells=wells.count,
        doses=doses,
        lowest_dose=lowest,
        highest_dose=highest,
        pure_rss=(flat_rss - (replicates * means * means).sum(0)).clamp_(min=0),
        reversal=_reversal(means, replicates),
        largest_residual=residual.abs_().amax(0),
        r2_without_one=_r2_without_one(shape, wells),
    )
    too_few = (doses < FEWEST_DOSES) | (wells.count <= PARAMETERS)
    blanked = CurveFit(*(field.masked_fill(too_few, torch.nan) for field in fit))
    return blanked._replace(wells=wells.count.long(), doses=doses.long())


def _reversal(means: Tensor, replicates: Tensor) -> Tensor:
    """How far the response at some dose stands above, or below, that at both a lower and a higher one."""
    # A dose with a single well needs a neighbour to bear it out, so it gets the median of the three.
    before, here, after = means[:-2], means[1:-1], means[2:]
    is_lone = (replicates[1:-1] == 1) & (replicates[2:] > 0)
    smooth = means.clone()
    smooth[1:-1] = here.clamp(before.minimum(after), before.maximum(after)).where(is_lone, here)
    both_ways = torch.stack([smooth, -smooth], 1)
    absent = (replicates == 0)[:, None]
    lows = both_ways.masked_fill(absent, torch.inf)
    base = _running_minimum(lows)[:-2].maximum(_running_minimum(lows.flip(0)).flip(0)[2:])
    return torch.nn.functional.pad((both_ways[1:-1] - base).flatten(0, 1), (0, 0, 1, 0)).amax(0)


def _running_minimum(values: Tensor) -> Tensor:
    """``cummin`` down the rows by doubling, which takes a few whole-tensor steps."""
    values, reach = values.clone(), 1
    while reach < len(values):
        values[reach:] = values[reach:].minimum(values[:-reach])
        reach *= 2
    return values


def _r2_without_one(shape: Tensor, wells: _Wells) -> Tensor:
    """The least squared correlation of the centred ``shape`` (wells, curves) and the response without any one well."""
    leverage = wells.count / (wells.count - 1)

    def without_each(left: Tensor, right: Tensor) -> Tensor:
        products = left * right
        return torch.addcmul(products.sum(0), products, leverage, value=-1)

    spreads = without_each(shape, shape).mul_(without_each(wells.response, wells.response))
    # Where the well carried all the variation, what is left is rounding error, and explains nothing.
    floor = 1e-12 * shape.square().sum(0) * wells.response.square().sum(0) + 1e-300
    return without_each(shape, wells.response).square_().div_(spreads.maximum(floor)).amin(0).clamp_(max=1)

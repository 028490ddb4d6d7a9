"""Least squares for the four-parameter logistic curve, for many curves at once.

Top and bottom enter the curve linearly, so they are solved for at every step (variable projection), and the search is
over the midpoint and the slope alone. Everything here lies as (doses, curves): sums run over the short axis.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.sort import zeros_at

HILL = (0.1, 20.0)  # beyond these a curve is a straight line or a step, and the fit would never end
REACH = math.log(100)  # how far outside the doses an EC50 may lie
FOOT = math.log(1e4)  # and the doses must show at least a 10,000th of the curve's span
ZERO_DOSE = -1e4  # stands for log 0: so far below any EC50 that the curve is at its top
# The logistic function's argument is cut here, short of numbers so small that they slow a CPU.
SATURATED = {torch.float32: 20.0, torch.float64: 200.0}

# Starts are chosen on a grid, in units of the range of log doses, with each dose at the nearest of a few positions.
POSITIONS = 72  # holds 3, 4, 5, 7, 9, 10 or 13 evenly spaced doses exactly
MIDPOINTS = 36
SHALLOW, STEEP = (3.0, 8.0), (20.0, 60.0)  # a start from each: steep curves have a local optimum at every dose

# Both starts descend in float32, and the better goes on in float64. A descent ends after so many steps, or when the
# next would gain less than this share of the residual sum of squares.
STEPS = {torch.float32: 12, torch.float64: 50}
TOLERANCE = {torch.float32: 1e-3, torch.float64: 1e-6}


@dataclass(frozen=True)
class DoseMeans:
    """The mean response at each dose of each curve. Rows that a curve does not need have no weight."""

    log_dose: Tensor  # (doses, curves), counted from the middle of the range
    weight: Tensor  # (doses, curves) the dose's share of the curve's wells
    mean: Tensor  # (doses, curves) less the curve's mean
    variance: Tensor  # (curves,) of all wells
    half_range: Tensor  # (curves,) of the log doses, without dose 0

    def take(self, curves: Tensor) -> "DoseMeans":
        """Those of some ``curves``."""
        rows = curves.expand(len(self.mean), -1)
        return DoseMeans(
            log_dose=self.log_dose.gather(1, rows),
            weight=self.weight.gather(1, rows),
            mean=self.mean.gather(1, rows),
            variance=self.variance.index_select(0, curves),
            half_range=self.half_range.index_select(0, curves),
        )

    def to(self, dtype: torch.dtype) -> "DoseMeans":
        """In another precision."""
        return DoseMeans(**{name: part.to(dtype) for name, part in vars(self).items()})

    def with_axes(self, count: int) -> "DoseMeans":
        """With ``count`` axes of length 1 before the curves', to try several parameters on each."""
        return DoseMeans(**{name: part.unflatten(-1, (1,) * count + (-1,)) for name, part in vars(self).items()})


class Projection(NamedTuple):
    """The best top and bottom for given midpoints and slopes: a regression of the responses on the curve's shape."""

    shape: Tensor  # (doses, curves) less its mean
    spread: Tensor  # the shape's variance
    span: Tensor  # its coefficient

    @property
    def explained(self) -> Tensor:
        """The variance that the curve explains."""
        return self.span * self.span * self.spread


def logistic(log_dose: Tensor, midpoint: Tensor, hill: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The curve's shape from 0 to 1, its argument, and +1 where it rises with the dose or -1 where it falls.

    It is turned so that it is small at most doses, because small numbers keep their digits.
    """
    turn = torch.ones_like(midpoint).copysign_(midpoint)
    limit = SATURATED[midpoint.dtype]
    argument = ((log_dose - midpoint) * (hill * turn)).clamp_(-limit, limit)
    return argument.sigmoid(), argument, turn


def project(data: DoseMeans, midpoint: Tensor, hill: Tensor) -> Projection:
    """Solve for top and bottom."""
    return _regress(data, logistic(data.log_dose, midpoint, hill)[0])


def _regress(data: DoseMeans, shape: Tensor) -> Projection:
    shape -= (shape * data.weight).sum(0)
    weighted = shape * data.weight
    spread = (weighted * shape).sum(0).clamp_(min=_tiny(shape))
    return Projection(shape=shape, spread=spread, span=weighted.mul_(data.mean).sum(0) / spread)


def _tiny(like: Tensor) -> float:
    return torch.finfo(like.dtype).tiny ** 0.5


def linearise(data: DoseMeans, midpoint: Tensor, log_hill: Tensor) -> Tensor:
    """The best curve at these parameters, as rows (6, curves).

    They are its mean squared residual, half the downhill gradient in the midpoint and the log slope, and the
    Gauss-Newton matrix (midpoint twice, both, slope twice), with top and bottom projected out.
    """
    hill, weight = log_hill.exp(), data.weight
    shape, argument, turn = logistic(data.log_dose, midpoint, hill)
    by_argument = torch.addcmul(shape, shape, shape, value=-1)
    by_slope = argument.mul_(by_argument)
    fit = _regress(data, shape)
    # With these weights, the sum of a derivative is its regression on the shape.
    onto_shape = (fit.shape * weight).div_(fit.spread)
    for derivative in (by_argument, by_slope):
        derivative -= (derivative * weight).sum(0)
        derivative.addcmul_(fit.shape, (derivative * onto_shape).sum(0), value=-1)
    by_midpoint, by_slope = by_argument.mul_(-fit.span * hill * turn), by_slope.mul_(fit.span)
    weighted_midpoint, weighted_slope = by_midpoint * weight, by_slope * weight
    return torch.stack(
        [
            (data.variance - fit.explained).clamp_(min=0),
            (weighted_midpoint * data.mean).sum(0),
            (weighted_slope * data.mean).sum(0),
            by_midpoint.mul_(weighted_midpoint).sum(0),
            weighted_midpoint.mul_(by_slope).sum(0),
            by_slope.mul_(weighted_slope).sum(0),
        ]
    )


def solve(data: DoseMeans) -> tuple[Tensor, Tensor]:
    """The midpoint and log slope of each curve, whose responses have a variance of 1 or 0."""
    count, rough = len(data.variance), data.to(torch.float32)
    twice = rough.take(torch.arange(count, device=data.mean.device).repeat(2))
    shallow, steep = _descend(twice, *_starts(rough)).double().view(3, 2, count).unbind(1)
    # A step gives no pull on its slope, so it has to be clearly better.
    midpoint, log_hill, _ = steep.where(steep[2] < shallow[2] - 1e-5, shallow)
    midpoint, log_hill, _ = _descend(data, midpoint, log_hill.clamp(math.log(HILL[0]), math.log(HILL[1])))
    # Far out, the doses see only the curve's foot, whose shape no longer changes while top or bottom grows without end.
    limit = data.half_range + FOOT / log_hill.exp()
    return midpoint.clamp(-limit, limit), log_hill


def _starts(data: DoseMeans) -> tuple[Tensor, Tensor]:
    """The best shallow and the best steep curve of the grid, for all designs by the same three matrix products."""
    device = data.mean.device
    # Position 0 is dose 0. Only the positions that some curve uses are kept.
    position = (
        ((data.log_dose / data.half_range + 1) * (POSITIONS / 2)).round_().add_(1).clamp_(0, POSITIONS + 1).long()
    )
    used = torch.bincount(position.flatten(), minlength=POSITIONS + 2) > 0
    column = (used.cumsum(0) - 1)[position].T
    at = (used.nonzero()[:, 0] - 1).float() / POSITIONS - 0.5
    at = at.masked_fill(at < -0.5, ZERO_DOSE)
    weight = data.mean.new_zeros(len(column), len(at)).scatter_add_(1, column, data.weight.T)
    total = torch.zeros_like(weight).scatter_add_(1, column, (data.weight * data.mean).T)

    midpoints = torch.linspace(-0.6, 0.6, MIDPOINTS, dtype=at.dtype, device=device)
    starts = []
    for slopes in (SHALLOW, STEEP):
        midpoint = midpoints.repeat(len(slopes))
        slope = torch.cat([torch.full_like(midpoints, one) for one in slopes])
        shape = logistic(at[:, None], midpoint, slope)[0]
        shape = shape / shape.amax(0)
        mean = weight @ shape
        spread = (weight @ shape.square()).addcmul_(mean, mean, value=-1).clamp_(min=1e-5)
        best = _best_column((total @ shape).square_().div_(spread))
        starts.append(torch.stack([midpoint[best] * (2 * data.half_range), slope[best] / (2 * data.half_range)]))
    midpoint, hill = torch.cat(starts, 1)
    return midpoint, hill.clamp_(*HILL).log_()


def _best_column(score: Tensor) -> Tensor:
    """``argmax`` of each row of non-negative float32, which is overwritten, at the speed of a plain maximum."""
    # Such floats sort as their bits do, so the last eight bits can carry the column.
    column = torch.arange(score.shape[1], dtype=torch.int32, device=score.device)
    return score.view(torch.int32).bitwise_and_(~0xFF).bitwise_or_(column).amax(1).bitwise_and_(0xFF).long()


def _descend(data: DoseMeans, midpoint: Tensor, log_hill: Tensor) -> Tensor:
    """Levenberg-Marquardt within the bounds, dropping curves as they finish: (midpoint, log slope, loss)."""
    limit = data.half_range + REACH
    midpoint = midpoint.clamp(-limit, limit)
    state = torch.cat([torch.stack([midpoint, log_hill]), linearise(data, midpoint, log_hill)])
    result, curve = state[:3].clone(), torch.arange(len(midpoint), device=midpoint.device)
    damping = torch.full_like(midpoint, 1e-2)
    rounding = 10 * torch.finfo(midpoint.dtype).eps
    for _ in range(STEPS[state.dtype]):
        midpoint, log_hill, gain = _step(state, damping, data.half_range + REACH)
        running = zeros_at(gain <= TOLERANCE[state.dtype] * state[2] + rounding)
        if 4 * len(running) < 3 * len(curve):  # else dropping them costs more than carrying them
            result.index_copy_(1, curve, state[:3])
            if not len(running):
                return result
            data, state = data.take(running), state.gather(1, running.expand(len(state), -1))
            curve, damping, midpoint, log_hill, gain = (
                part.index_select(0, running) for part in (curve, damping, midpoint, log_hill, gain)
            )
        trial = torch.cat([torch.stack([midpoint, log_hill]), linearise(data, midpoint, log_hill)])
        gained = state[2] - trial[2]
        # Nielsen's rule: damp less the more of the promised gain came true.
        kept_promise = (gained / gain.clamp(min=_tiny(gain))).clamp_(-0.25, 1)
        damping *= (1 - (2 * kept_promise - 1).pow_(3)).clamp_(min=0.2)
        state = trial.where(gained > 0, state)
    return result.index_copy_(1, curve, state[:3])


def _step(state: Tensor, damping: Tensor, limit: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The next midpoint and log slope to try, and what that should gain. A parameter at its bound stays there."""
    midpoint, log_hill, loss, pull_midpoint, pull_slope, by_midpoint, by_both, by_slope = state
    lowest, highest = math.log(HILL[0]), math.log(HILL[1])
    free_midpoint = (midpoint + pull_midpoint.sign()).clamp_(-limit, limit).sub_(midpoint).abs_().sign_()
    free_slope = (log_hill + pull_slope.sign()).clamp_(lowest, highest).sub_(log_hill).abs_().sign_()
    pull_midpoint, pull_slope = pull_midpoint * free_midpoint, pull_slope * free_slope
    by_both = by_both * free_midpoint * free_slope
    # The loss joins the damping, which keeps steps short where the curve hardly depends on a parameter.
    by_midpoint = by_midpoint + damping * (by_midpoint + loss)
    by_slope = by_slope + damping * (by_slope + loss)
    determinant = (by_midpoint * by_slope - by_both * by_both).clamp_(min=_tiny(loss))
    move_midpoint = (by_slope * pull_midpoint - by_both * pull_slope) / determinant
    move_slope = (by_midpoint * pull_slope - by_both * pull_midpoint) / determinant
    gain = move_midpoint * pull_midpoint + move_slope * pull_slope
    return (midpoint + move_midpoint).clamp_(-limit, limit), (log_hill + move_slope).clamp_(lowest, highest), gain

"""Lasso logistic regression for many fits of one design matrix at once.

Each fit minimises, as glmnet does, on columns standardised over its own training rows::

    sum_i w_i log(1 + exp(-s_i (b + x_i . beta))) + lambda |beta|_1,      s = +-1, sum_i w_i = 1

A proximal gradient step proposes the support and its signs, and a Newton step on that support finishes the move.
Every fit walks down its own penalties at its own pace, so a slow one never holds up the batch.
"""

from dataclasses import dataclass, fields
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.blocks import budget
from hcs_torch.ops.dispatch import on_cpu
from hcs_torch.ops.lasso.newton import hessian, orthant_step
from hcs_torch.ops.products import inner

TOLERANCE = 5e-4  # largest KKT violation as a share of lambda; neighbouring penalties differ by 9e-2
POLISHED = 1e-11  # the same in float64 for the models that are used, which then round alike on every device
ROUNDING = 16  # units of precision lost in summing a gradient; large coefficients lose as many more
MOST_STEPS = 100  # at one penalty; two or three are usual
RIDGE = 100  # times the dtype's precision, on the diagonal: lets collinear columns be factorised
MOST_CROSSINGS = 4  # coefficients that one step may take to 0; the next step goes on from there
LONGEST_STEP = 10.0  # in log odds per standard deviation; saturated rows have no curvature to bound a step
CONSTANT = 1e-10  # a column that keeps less of its variance on a fit's rows is constant there
STEP_BYTES = 4 << 20  # of a Hessian's temporaries on the CPU, which then stay in the cache
BATCH_ENTRIES = 1 << 18  # of Hessians, from which the CPU gains by stepping narrow fits apart from wide ones
COLUMN_BLOCK = 128  # columns that are copied at a time; a copy of more is slow to allocate
WAITING_FROM = 0.25  # share of the fits that must have just finished a penalty for the others to wait for them
WIDE = 64  # columns, above which most are usually in no model
ROUGH_STEPS = 6  # at one penalty, after which a fit gets exact Hessians: a few odd rows may carry a whole column


class Design(NamedTuple):
    """The design matrix, standardised over all rows. A fit's own scaling goes into its penalties."""

    columns: Tensor  # (1 + features, rows); the first is the intercept
    mean: Tensor
    deviation: Tensor  # infinite for a constant column
    room: int  # bytes for a step's temporaries; asking a GPU for its free memory costs more than a step

    @classmethod
    def of(cls, x: Tensor) -> "Design":
        """Standardise ``x`` (rows, features)."""
        moments = torch.cat(
            [torch.stack(torch.std_mean(part.double(), 0, correction=0)) for part in x.split(COLUMN_BLOCK, 1)], 1
        )
        deviation, mean = moments.to(x.dtype)
        deviation = deviation.where(x.amax(0) > x.amin(0), torch.inf)
        columns = torch.cat([x.new_ones((1, len(x))), ((x - mean) / deviation).T])
        return cls(columns=columns, mean=mean, deviation=deviation, room=budget(x.device, STEP_BYTES))

    def spread(self, weight: Tensor) -> Tensor:
        """Each column's standard deviation (fits, 1 + features) under the row ``weight`` (fits, rows)."""
        share = weight.double() / weight.double().sum(1, keepdim=True)
        variance = self._sums(share, 2) - self._sums(share).square()
        spread = variance.sqrt().where(variance > CONSTANT, 1 / CONSTANT).to(self.columns.dtype)
        spread[:, 0] = 0  # the intercept is free; a constant column is priced out
        return spread

    def largest_penalty(self, label: Tensor, weight: Tensor, spread: Tensor) -> Tensor:
        """The smallest lambda (fits,) at which every coefficient is 0, given the :meth:`spread` under ``weight``."""
        share = weight.double() / weight.double().sum(1, keepdim=True)
        residual = share * (label.double() - (share * label).sum(1, keepdim=True))
        return (self._sums(residual).abs() / spread)[:, 1:].amax(1)

    def _sums(self, weight: Tensor, power: int = 1) -> Tensor:
        parts = (part.to(weight.dtype, copy=True).pow_(power) for part in self.columns.split(COLUMN_BLOCK))
        return torch.cat([inner(weight, part) for part in parts], 1)

    def on_input_scale(self, coef: Tensor) -> tuple[Tensor, Tensor]:
        """Coefficients (..., features) and intercept (...) for the columns as they were given."""
        slopes = coef[..., 1:] / self.deviation
        return slopes, (coef[..., 0] - slopes.double() @ self.mean.double()).to(coef.dtype)


class Solutions(NamedTuple):
    """The fits that have just finished a penalty."""

    fit: Tensor
    lambda_index: Tensor
    coef: Tensor  # (fits, 1 + features)
    gap: Tensor  # KKT violation over its tolerance: at most 1 if the fit converged
    error: Tensor  # weighted squared error of the probabilities, summed over the held-out rows


@dataclass
class Paths:
    """The fits still on their way. Every field has a row a fit."""

    fit: Tensor
    lambdas: Tensor  # (fits, lambdas), falling
    loss_sign: Tensor  # (fits, rows) -s: whether a row's loss rises (1) or falls (-1) with its log odds
    signed_weight: Tensor  # (fits, rows) -s w
    held_out: Tensor  # (fits, rows)
    spread: Tensor
    coef: Tensor
    solved: Tensor  # the solution at the last penalty
    step: Tensor  # the Newton step that led to `coef`, if one did
    slope: Tensor  # of the objective along that step, at its start
    penalty_slope: Tensor  # the penalty's part of it
    lambda_index: Tensor  # of the penalty that the fit is at
    tries: Tensor  # iterations at that penalty

    @classmethod
    def start(cls, label: Tensor, weight: Tensor, held_out: Tensor, spread: Tensor, lambdas: Tensor) -> "Paths":
        """Start from the intercept alone. ``label``, ``weight`` and ``held_out`` (weights) are (fits, rows)."""
        weight = weight / weight.sum(1, keepdim=True)
        loss_sign = 1 - 2 * label.to(weight.dtype)
        coef = torch.zeros_like(spread)
        coef[:, 0] = (weight * label).sum(1).logit()
        fit = torch.arange(len(weight), device=weight.device)
        return cls(
            fit=fit,
            lambdas=lambdas,
            loss_sign=loss_sign,
            signed_weight=loss_sign * weight,
            held_out=held_out,
            spread=spread,
            coef=coef,
            solved=coef.clone(),
            step=torch.zeros_like(coef),
            slope=coef.new_zeros(len(fit)),
            penalty_slope=coef.new_zeros(len(fit)),
            lambda_index=torch.zeros_like(fit),
            tries=torch.zeros_like(fit),
        )

    def keep(self, rows: Tensor) -> None:
        """Retire all fits but ``rows``."""
        for field in fields(self):
            setattr(self, field.name, getattr(self, field.name).index_select(0, rows))

    def advance(self, design: Design, tolerance: float = TOLERANCE, *, may_wait: bool = False) -> Solutions:
        """Check every fit: an optimal one moves on to its next penalty, the others take a step.

        Most fits step at every second check, and a batch of steps costs much the same for few as for many. So where
        many have just moved on, the others ``may_wait`` a turn to step with them. That changes no fit's course.
        """
        last = self.lambdas.shape[1] - 1
        level = self.lambdas.gather(1, self.lambda_index.clamp(max=last)[:, None])
        penalty = level * self.spread
        miss = _predict(self.coef, design.columns).mul_(self.loss_sign).sigmoid_()  # |y - p|
        residual = miss * self.signed_weight
        gradient = inner(residual, design.columns)

        # The smallest subgradient: 0 at the optimum, and else the direction of a short proximal gradient step.
        sign = self.coef.sign()
        steepest = torch.where(sign == 0, gradient - gradient.clamp(-penalty, penalty), gradient + penalty * sign)
        floor = torch.finfo(level.dtype).eps * (ROUNDING + self.coef.abs().sum(1)) * residual.abs_().sum(1)
        gap = steepest.abs().amax(1) / (tolerance * level[:, 0] + floor)

        self.tries += 1
        going = self.lambda_index <= last
        done = going & ((gap <= 1) | (self.tries > MOST_STEPS))
        end_slope = (gradient * self.step).sum(1) + self.penalty_slope
        overshot = ~done & (end_slope > -0.5 * self.slope) & (self.slope < 0)
        self._shorten(overshot, end_slope)

        finished = done.nonzero()[:, 0]
        error = (miss.index_select(0, finished).square_() * self.held_out.index_select(0, finished)).sum(1)
        solutions = Solutions(
            fit=self.fit[finished],
            lambda_index=self.lambda_index[finished],
            coef=self.coef[finished],
            gap=gap[finished],
            error=error,
        )
        self._extrapolate(done)

        moving = going & ~done & ~overshot
        if may_wait and len(finished) > WAITING_FROM * len(done):
            self.tries -= moving.long()
            return solutions
        for batch, rough in self._batches(moving, steepest):
            curvature = residual.index_select(0, batch)
            curvature.addcmul_(curvature, miss.index_select(0, batch), value=-1)
            self._take_step(design, batch, curvature, steepest[batch], penalty[batch], rough)
        return solutions

    def _shorten(self, overshot: Tensor, end_slope: Tensor) -> None:
        """Go back along an overshot step to where its slope should be 0, and forget all other steps."""
        share = (self.slope / (self.slope - end_slope)).clamp_(0.1, 0.9).where(overshot, 1)
        self.coef.addcmul_(self.step, share[:, None] - 1)
        share *= overshot
        self.step *= share[:, None]
        self.slope *= share
        self.penalty_slope *= share

    def _extrapolate(self, done: Tensor) -> None:
        """Guess the next solution on the line through the last two, stopping each coefficient at 0."""
        ahead = 2 * self.coef - self.solved
        ahead[:, 1:] *= ahead[:, 1:] * self.coef[:, 1:] > 0
        ahead = ahead.where(self.lambda_index[:, None] > 0, self.coef)
        self.solved = self.coef.where(done[:, None], self.solved)
        self.coef = ahead.where(done[:, None], self.coef)
        self.lambda_index += done
        self.tries *= ~done

    def _batches_by_width(self, moving: Tensor, steepest: Tensor) -> list[tuple[Tensor, bool]]:
        """The CPU is bound by arithmetic, and a batch is padded to its widest support, so like widths go together."""
        stalled = self.tries > ROUGH_STEPS
        slow, quick = (moving & stalled).nonzero()[:, 0], (moving & ~stalled).nonzero()[:, 0]
        widths, order = ((self.coef != 0) | (steepest != 0)).sum(1)[quick].sort(stable=True)
        count = round((len(quick) * int(widths[-1:].sum()) ** 2 / BATCH_ENTRIES) ** 0.5)
        batches = [(slow, False), *((batch, True) for batch in quick[order].chunk(max(count, 1)))]
        return [(batch, rough) for batch, rough in batches if len(batch)]

    @on_cpu(_batches_by_width)
    def _batches(self, moving: Tensor, steepest: Tensor) -> list[tuple[Tensor, bool]]:
        """The ``moving`` fits in batches, and whether rough Hessians will do for each. A GPU takes all at once."""
        return [(batch, False) for batch in moving.nonzero().T if len(batch)]

    def _take_step(
        self, design: Design, moving: Tensor, curvature: Tensor, steepest: Tensor, penalty: Tensor, rough: bool
    ) -> None:
        coef = self.coef[moving]
        sign = torch.where(coef == 0, -steepest, coef).sign_()
        support = sign != 0
        support[:, 0], sign[:, 0] = True, 0
        index, used = _pack(support)
        lower = hessian(design.columns, curvature, index, support.any(0), design.room, rough)
        gradient, start, side = (part.gather(1, index) * used for part in (steepest, coef, sign))
        move = orthant_step(lower, gradient, start, side, used, RIDGE, MOST_CROSSINGS)
        move *= (LONGEST_STEP / move.abs().amax(1, keepdim=True)).clamp_(max=1)
        step = torch.zeros_like(coef).scatter_add_(1, index, move)
        self.coef[moving], self.step[moving] = coef + step, step
        self.slope[moving] = (steepest * step).sum(1)
        self.penalty_slope[moving] = (penalty * sign * step).sum(1)


def polish(design: Design, label: Tensor, weight: Tensor, spread: Tensor, penalty: Tensor, near: Tensor) -> Tensor:
    """The solutions (fits, 1 + features) at each ``penalty`` (fits,), to the last digit.

    ``near`` (2, fits, 1 + features) holds rough ones there and at the next penalty, which shows what is about to enter.
    """
    coef, wanted = near[0].clone(), near.flatten(0, 1).any(0)
    wanted[:1] = True
    used = wanted.nonzero()[:, 0]
    design = design._replace(columns=design.columns[used].double())
    paths = Paths.start(label, weight.double(), weight * 0, spread[:, used].double(), penalty[:, None].double())
    paths.coef = coef[:, used].double()
    paths.tries += ROUGH_STEPS
    going = coef[:, 1:].any(1)  # a feature could enter an empty model by the rounding of its penalty
    while len(rows := going.nonzero()[:, 0]):
        paths.keep(rows)
        solved = paths.advance(design, POLISHED)
        coef[solved.fit[:, None], used] = solved.coef.to(coef.dtype)
        going = paths.lambda_index == 0
    return coef


def _predict_from_used_columns(coef: Tensor, columns: Tensor) -> Tensor | None:
    if len(columns) <= WIDE or 2 * len(used := coef.any(0).nonzero()[:, 0]) >= len(columns):
        return None
    parts = (inner(coef[:, part], columns.index_select(0, part).T) for part in used.split(2 * COLUMN_BLOCK))
    return reduce(Tensor.add_, parts)


@on_cpu(_predict_from_used_columns)
def _predict(coef: Tensor, columns: Tensor) -> Tensor:
    return inner(coef, columns.T)


def _pack(support: Tensor) -> tuple[Tensor, Tensor]:
    """The rising column numbers of each fit's ``support``, padded with 0, and which of them are no padding."""
    slot = support.cumsum(1)
    width = int(slot[:, -1].max())
    numbers = torch.arange(support.shape[1], device=support.device)
    index = slot.new_zeros((len(slot), width + 1)).scatter_(1, slot * support, numbers.expand_as(slot))
    return index[:, 1:], numbers[:width] < slot[:, -1:]

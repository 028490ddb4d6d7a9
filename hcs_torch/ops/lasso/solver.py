"""Lasso logistic regression for many fits of one design matrix at once.

Each fit minimises, as glmnet does, on columns standardised over its own training rows::

    sum_i w_i log(1 + exp(-s_i (b + x_i . beta))) + lambda |beta|_1,      s = +-1, sum_i w_i = 1

A proximal gradient step proposes the support and its signs, and a Newton step on that support finishes the move.
Every fit walks down its own penalties at its own pace, so a slow one never holds up the batch.
"""

import math
from dataclasses import dataclass, fields
from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.blocks import budget
from hcs_torch.ops.dispatch import on_cpu
from hcs_torch.ops.lasso.newton import COLUMN_BLOCK, column_sums, hessian, orthant_step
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
SPARSE = 0.2  # share of the coefficients below which summing each fit's own columns is quicker than a matrix product
USUAL_WIDTH = 0.8  # the share of fits that may admit as many columns as would enter,
GROWTH = 1.1  # as may any that stays within this many times the largest model
WIDE = 64  # columns, above which most are usually in no model
NEAR = 0.9  # of its penalty: the strong rule, which a column's gradient must have reached for it to enter at the next
ALL = slice(None)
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


class Check(NamedTuple):
    """How every fit stands at its penalty. The last three count only for those that are ``done`` with it."""

    done: Tensor
    lambda_index: Tensor
    coef: Tensor  # (fits, 1 + features)
    gap: Tensor  # KKT violation over its tolerance: at most 1 if the fit converged
    error: Tensor  # weighted squared error of the probabilities, summed over the held-out rows


@dataclass
class Paths:
    """The fits still on their way, which take turns to :meth:`check` and to :meth:`move`. A field has a row a fit."""

    fit: Tensor
    lambdas: Tensor  # (fits, lambdas), falling
    loss_sign: Tensor  # (fits, rows) -s: whether a row's loss rises (1) or falls (-1) with its log odds
    signed_weight: Tensor  # (fits, rows) -s w
    held_out: Tensor  # (fits, rows)
    spread: Tensor
    level: Tensor  # (fits, 1) the lambda that the fit is at
    lambda_index: Tensor
    tries: Tensor  # checks at that lambda
    coef: Tensor
    solved: Tensor  # the solution at the last penalty
    pull: Tensor  # the size of the loss's gradient at the last check
    step: Tensor  # the Newton step that led to `coef`
    slope: Tensor  # of the objective along that step, at its start
    penalty_slope: Tensor  # the penalty's part of it
    overshot: Tensor  # whether the step was shortened, and must be checked again before the next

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
            level=lambdas[:, :1],
            lambda_index=torch.zeros_like(fit),
            tries=torch.zeros_like(fit),
            coef=coef,
            solved=coef,
            pull=torch.zeros_like(coef),
            step=torch.zeros_like(coef),
            slope=coef.new_zeros(len(fit)),
            penalty_slope=coef.new_zeros(len(fit)),
            overshot=fit < 0,
        )

    def keep(self, rows: Tensor) -> None:
        """Retire all fits but ``rows``, which rise."""
        if len(rows) < len(self.fit):
            for field in fields(self):
                setattr(self, field.name, getattr(self, field.name).index_select(0, rows))

    def check(self, design: Design, tolerance: float = TOLERANCE) -> Check:
        """Test the KKT conditions in every column. A fit that meets them moves on to its next penalty."""
        miss, residual = self._residuals(design)
        gradient = inner(residual, design.columns)
        rounding = self.coef.abs().sum(1).add_(ROUNDING).mul_(residual.abs_().sum(1))
        allowed = torch.add(tolerance * self.level[:, 0], rounding, alpha=torch.finfo(rounding.dtype).eps)
        gap = _steepest(gradient, self.coef.sign(), self.level * self.spread).abs_().amax(1).div_(allowed)
        self.tries += 1
        done = (gap <= 1) | (self.tries > MOST_STEPS)
        check = Check(done, self.lambda_index, self.coef, gap, miss.square_().mul_(self.held_out).sum(1))
        self._shorten(~done, (gradient * self.step).sum(1).add_(self.penalty_slope))
        self._extrapolate(done)
        self.pull = gradient.abs_()
        return check

    def move(self, design: Design) -> None:
        """Take a Newton step in every fit."""
        miss, residual = self._residuals(design)
        penalty, sign = self.level * self.spread, self.coef.sign()
        steepest = _steepest(self._gradient_near_models(residual, design.columns), sign, penalty)
        curvature = residual.abs_().addcmul_(residual, miss, value=-1)
        support = _support(sign, steepest)
        sign = sign.mul_(2).sub_(steepest.sign()).sign_()  # a coefficient of 0 goes downhill
        sign[:, 0] = 0
        step = torch.zeros_like(sign)
        for batch, rough in self._batches(support):
            index, filled = _pack(support[batch])
            lower = hessian(design.columns, curvature[batch], index, design.room, rough)
            gradient, start, side = (part[batch].gather(1, index) for part in (steepest, self.coef, sign))
            packed = orthant_step(lower, gradient, start, side, filled, RIDGE, MOST_CROSSINGS)
            step[batch] = step[batch].scatter_add(1, index, packed)
        step *= ~self.overshot[:, None] / step.abs().amax(1, keepdim=True).div_(LONGEST_STEP).clamp_(min=1)
        self.coef, self.step = self.coef + step, step.addcmul(self.step, self.overshot[:, None])
        self.slope = (steepest * step).sum(1).addcmul_(self.slope, self.overshot)
        self.penalty_slope = penalty.mul_(sign).mul_(step).sum(1).addcmul_(self.penalty_slope, self.overshot)

    def _residuals(self, design: Design) -> tuple[Tensor, Tensor]:
        """|y - p| and w (p - y), both (fits, rows)."""
        miss = _predict(self.coef, design.columns).mul_(self.loss_sign).sigmoid_()
        return miss, miss * self.signed_weight

    def _shorten(self, unsolved: Tensor, end_slope: Tensor) -> None:
        """Go back along a step that overshot, to where its slope should be 0."""
        self.overshot = unsolved & (end_slope > -0.5 * self.slope) & (self.slope < 0)
        share = (self.slope / (self.slope - end_slope)).clamp_(0.1, 0.9).where(self.overshot, 1)
        self.coef = self.coef.addcmul(self.step, share[:, None] - 1)
        self.step *= share[:, None]
        self.slope *= share
        self.penalty_slope *= share

    def _extrapolate(self, done: Tensor) -> None:
        """Guess the next solution on the line through the last two, stopping each coefficient at 0."""
        onward = (done & (self.lambda_index > 0))[:, None].to(self.coef.dtype)
        ahead, sign = self.coef.addcmul(self.coef - self.solved, onward), self.coef.sign()
        self.solved = self.solved.lerp(self.coef, done[:, None].to(sign.dtype))
        self.coef = (ahead * sign).clamp_(min=0).mul_(sign)
        self.coef[:, 0] = ahead[:, 0]
        self.lambda_index = self.lambda_index + done
        self.level = self.lambdas.gather(1, self.lambda_index.clamp(max=self.lambdas.shape[1] - 1)[:, None])
        self.tries *= ~done

    def _gradient_by_strong_rule(self, residual: Tensor, columns: Tensor) -> Tensor | None:
        if len(columns) <= WIDE:
            return None
        used = ((self.pull >= NEAR * self.level * self.spread) | (self.coef != 0)).any(0).nonzero()[:, 0]
        if 3 * len(used) > 2 * len(columns):
            return None
        return torch.zeros_like(self.coef).index_copy_(1, used, column_sums(residual, columns, used))

    @on_cpu(_gradient_by_strong_rule)
    def _gradient_near_models(self, residual: Tensor, columns: Tensor) -> Tensor:
        """The gradient for a step. The CPU leaves at 0 the columns that no fit is near to; a check sees them all."""
        return inner(residual, columns)

    def _batches_by_width(self, support: Tensor) -> list[tuple[Tensor | slice, bool]]:
        """The CPU is bound by arithmetic, and a batch is padded to its widest support, so like widths go together."""
        stalled, widths = self.tries > ROUGH_STEPS, support.sum(1)
        count = round((len(widths) * int(widths.max()) ** 2 / BATCH_ENTRIES) ** 0.5)
        if count < 2 and not stalled.any():
            return [(ALL, True)]
        slow, quick = stalled.nonzero()[:, 0], (~stalled).nonzero()[:, 0]
        by_width = quick[widths[quick].argsort(stable=True)].chunk(max(count, 1))
        return [(batch, batch is not slow) for batch in (slow, *by_width) if len(batch)]

    @on_cpu(_batches_by_width)
    def _batches(self, support: Tensor) -> list[tuple[Tensor | slice, bool]]:
        """The fits in batches, and whether rough Hessians will do for each. A GPU takes all at once."""
        return [(ALL, False)]


def _steepest(gradient: Tensor, sign: Tensor, penalty: Tensor) -> Tensor:
    """The smallest subgradient: 0 at the optimum, and else the direction of a short proximal gradient step."""
    slack = penalty.addcmul(penalty, sign.abs(), value=-1)  # only a coefficient of 0 has any
    slope = gradient.addcmul(penalty, sign)
    return slope.sub_(slope.clamp(-slack, slack))


def _support(sign: Tensor, steepest: Tensor) -> Tensor:
    """1 in the columns of each fit's next step: the intercept, those in its model, and those that would enter.

    A poor guess calls in a crowd of correlated columns, of which few stay, and one wide fit widens its whole batch.
    So the widest fits admit only their most pressing column.
    """
    active = sign.abs()
    active[:, 0] = 1
    pressing = steepest.abs().mul_(1 - active)
    support = pressing.sign().add_(active)
    widths = support.sum(1, keepdim=True)
    usual = widths.kthvalue(math.ceil(USUAL_WIDTH * len(widths)), 0).values
    usual = usual.maximum(GROWTH * active.sum(1).max())
    return support.mul_(pressing >= pressing.amax(1, keepdim=True) * (widths > usual)).maximum(active)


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
    paths.tries += ROUGH_STEPS + 1
    paths.pull += torch.inf
    going = coef[:, 1:].any(1)  # a feature could enter an empty model by the rounding of its penalty
    while len(rows := going.nonzero()[:, 0]):
        paths.keep(rows)
        paths.move(design)
        check = paths.check(design, POLISHED)
        coef[paths.fit[:, None], used] = check.coef.to(coef.dtype)
        going = ~check.done
    return coef


def _predict_from_own_columns(coef: Tensor, columns: Tensor) -> Tensor | None:
    if len(columns) <= WIDE or coef.count_nonzero() > SPARSE * coef.numel():
        return None
    fit, column = coef.nonzero().T
    starts = torch.searchsorted(fit.contiguous(), torch.arange(len(coef), device=coef.device))
    return torch.nn.functional.embedding_bag(column, columns, starts, mode="sum", per_sample_weights=coef[fit, column])


@on_cpu(_predict_from_own_columns)
def _predict(coef: Tensor, columns: Tensor) -> Tensor:
    return inner(coef, columns.T)


def _pack(support: Tensor) -> tuple[Tensor, Tensor]:
    """The rising column numbers of each fit's ``support`` (1 or 0), padded with 0, and which are no padding."""
    support = support.long()
    slot = support.cumsum(1)
    width = int(slot[:, -1].max())
    numbers = torch.arange(support.shape[1], device=support.device)
    index = slot.new_zeros((len(slot), width + 1)).scatter_(1, support.mul_(slot), numbers.expand_as(slot))
    return index[:, 1:], numbers[:width] < slot[:, -1:]

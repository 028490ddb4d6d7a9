"""Cross-validated Lasso paths, with problems (training sets, left-out genes) and their folds as one batch."""

from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.blocks import budget, split, workers
from hcs_torch.ops.lasso.solver import Design, Paths, polish
from hcs_torch.progress import Advance

STOPS = 100  # penalties on the default path, which ends at ...
DEPTH = 1e-4  # ... this share of the largest
CHECK_EVERY = 6  # iterations between looks at which paths have ended
CPU_BYTES = 128 << 20  # iterations are many and short, so a large batch pays more than a warm cache
WORKER_BYTES = 24 << 20  # with less to do, threads spend their time waiting for the interpreter


class LassoCV(NamedTuple):
    """A path a problem. Past ``length`` a path was not followed: its error is NaN."""

    lambdas: Tensor  # (problems, stops)
    coef: Tensor  # (problems, stops, features), on the scale of the input
    intercept: Tensor  # (problems, stops)
    error: Tensor  # (problems, stops) cross-validated mean of (y - p)^2
    se: Tensor  # (problems, stops)
    length: Tensor  # (problems,)
    optimal: Tensor  # (problems,) the stop with the least error
    selective: Tensor  # (problems,) the first stop within one standard error of it
    converged: Tensor  # (problems,) whether every fit along the path met the KKT conditions

    def scores(self, x: Tensor, stop: Tensor) -> Tensor:
        """The linear predictor (problems, rows) of ``x`` (rows, features) at each problem's ``stop``."""
        problems = torch.arange(len(stop), device=stop.device)
        coef = self.coef[problems, stop].double()  # rounded only at the end, every device gives the same ranks
        used = coef.any(0).nonzero()[:, 0]
        return (coef[:, used] @ x[:, used].double().T + self.intercept[problems, stop, None]).to(x.dtype)


def deal_folds(label: Tensor, used: Tensor, order: Tensor, folds: Tensor) -> Tensor:
    """Deal the ``used`` rows of each class into ``folds`` (problems,), in the given ``order``; -1 for other rows.

    >>> label = torch.tensor([[True, False, True, False, False]])
    >>> deal_folds(label, torch.ones_like(label), torch.arange(5), torch.tensor([2]))
    tensor([[0, 0, 1, 1, 0]])
    """
    positive, negative = (label & used)[:, order], (~label & used)[:, order]
    turn = torch.where(positive, positive.cumsum(1), negative.cumsum(1)) - 1
    return (turn % folds[:, None])[:, order.argsort()].where(used, -1)


def problem_blocks(design: Design, problems: int, folds: int) -> list[slice]:
    """Blocks of problems that fit in memory, enough of them for every worker."""
    features, rows = design.columns.shape
    # A fit holds about 10 numbers a row and 16 a feature; a problem holds its whole path twice.
    each = design.columns.element_size() * ((folds + 1) * (10 * rows + 16 * features) + 2 * STOPS * features)
    device = design.columns.device
    shares = min(workers(device), max(problems * each // WORKER_BYTES, 1))
    return split(problems, each, budget(device, CPU_BYTES), shares)


def lasso_cv(
    design: Design,
    label: Tensor,
    weight: Tensor,
    fold: Tensor,
    *,
    lambdas: Tensor | None = None,
    patience: int | None = None,
    advance: Advance = lambda amount: None,
) -> LassoCV:
    """Fit each problem on all its rows and without each of its folds, and choose its two models.

    ``label``, ``weight`` and ``fold`` are (problems, rows); fold -1 is no part of the problem. ``lambdas`` (stops,)
    falls; by default each problem gets 100 from its own largest penalty down to 1e-4 of it. With ``patience``,
    a path ends that many stops after its least error so far.
    """
    problems, device = len(label), label.device
    weight = weight.to(design.columns.dtype) * (fold >= 0)
    # Slot 0 of a problem is its fit on all rows, and slot k + 1 the fit without fold k.
    folds = fold.amax(1)[:, None] + 1
    exists = torch.arange(int(folds.max()) + 1, device=device) <= folds
    problem, slot = exists.nonzero().T
    held_out = weight[problem] * (fold[problem] == slot[:, None] - 1)
    fitted = weight[problem] - held_out
    spread = design.spread(fitted)
    own_spread = spread[slot == 0]

    if lambdas is None:
        fall = DEPTH ** torch.linspace(0, 1, STOPS, dtype=torch.float64, device=device)
        lambdas = design.largest_penalty(label, weight, own_spread)[:, None] * fall
    lambdas = lambdas.to(weight.dtype).expand(problems, -1)
    stops = lambdas.shape[1]
    paths = Paths.start(label[problem], fitted, held_out, spread, lambdas[problem])
    fold_weight = weight.new_zeros(exists.shape).index_put_((problem, slot), held_out.sum(1))

    coef = weight.new_zeros((problems + 1, stops, len(design.columns)))  # the spare row takes the folds' fits
    coef_row = problem.where(slot == 0, problems)
    errors = weight.new_zeros((*exists.shape, stops)).masked_fill_(exists[:, :, None], torch.nan)
    gaps = torch.zeros_like(errors)
    reported = 0.0
    del fitted, held_out  # the paths shed rows as they end
    while len(paths.fit):
        for _ in range(CHECK_EVERY):
            fit, stop, solution, gap, error = paths.advance(design)
            coef[coef_row[fit], stop] = solution
            at = (problem[fit], slot[fit], stop)
            errors[at], gaps[at] = error, gap
        mean, se = _pool_folds(errors, fold_weight, folds)
        length = _path_length(mean, patience)
        paths.keep((paths.stop < length[problem[paths.fit]]).nonzero()[:, 0])
        share = float(((~mean.isnan()).sum(1) / length).clamp(max=1).sum())
        advance(share - reported)
        reported = share

    followed = torch.arange(stops, device=device) < length[:, None]
    mean, se = mean.where(followed, torch.nan), se.where(followed, torch.nan)
    least, optimal = mean.nan_to_num(torch.inf).min(1)
    selective = (mean <= least[:, None] + se.gather(1, optimal[:, None])).int().argmax(1)
    converged = ((gaps <= 1).all(1) | ~followed).all(1)
    own, stop = torch.arange(problems, device=device).repeat(2), torch.cat([optimal, selective])
    near = coef[own, torch.stack([stop, (stop + 1).clamp(max=stops - 1)])]
    coef[own, stop] = polish(design, label[own], weight[own], own_spread[own], lambdas[own, stop], near)
    slopes, intercept = design.on_input_scale(coef[:problems] * followed[:, :, None])
    return LassoCV(lambdas, slopes, intercept, mean, se, length, optimal, selective, converged)


def _pool_folds(errors: Tensor, fold_weight: Tensor, folds: Tensor) -> tuple[Tensor, Tensor]:
    """The mean error (problems, stops) and its standard error, with folds weighted by size; NaN until all are in."""
    total, size = fold_weight.sum(1, keepdim=True), fold_weight[:, :, None]
    mean = errors.sum(1) / total
    squares = (errors - size * mean[:, None]).square() / size.where(size > 0, 1)
    return mean, (squares.sum(1) / total / (folds - 1)).sqrt()


def _path_length(mean: Tensor, patience: int | None) -> Tensor:
    """How many stops each path needs, as far as the errors so far can tell."""
    stops = mean.shape[1]
    place = torch.arange(stops, device=mean.device)
    best = mean.nan_to_num(torch.inf).cummin(1).indices
    return torch.where((place - best >= (patience or stops)) & ~mean.isnan(), place + 1, stops).amin(1)

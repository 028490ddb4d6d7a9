"""Cross-validated Lasso paths, with problems (training sets, left-out genes) and their folds as one batch."""

from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.blocks import budget, split, workers
from hcs_torch.ops.lasso.solver import Design, Paths, polish
from hcs_torch.progress import Advance

PATH_LENGTH = 100  # penalties on the default path, as in glmnet
MIN_LAMBDA_RATIO = 1e-4  # its last penalty over its first
CHECK_EVERY = 3  # steps between looks at which paths have ended
CPU_BYTES = 128 << 20  # iterations are many and short, so a large batch pays more than a warm cache
CPU_BYTES_KEPT = 30 << 20  # just under the largest block by which glibc goes
WORKER_BYTES = 24 << 20  # with less to do, threads spend their time waiting for the interpreter


class LassoCV(NamedTuple):
    """A path a problem. Past ``length`` a path was not followed: its error is NaN."""

    lambdas: Tensor  # (problems, lambdas)
    coef: Tensor  # (problems, lambdas, features), on the scale of the input
    intercept: Tensor  # (problems, lambdas)
    error: Tensor  # (problems, lambdas) cross-validated mean of (y - p)^2
    se: Tensor  # (problems, lambdas)
    length: Tensor  # (problems,)
    optimal: Tensor  # (problems,) the index of the lambda with the least error
    selective: Tensor  # (problems,) that of the largest lambda within one standard error of it
    converged: Tensor  # (problems,) whether every fit along the path met the KKT conditions

    def scores(self, x: Tensor, lambda_index: Tensor) -> Tensor:
        """The linear predictor (problems, rows) of ``x`` (rows, features) at each problem's ``lambda_index``."""
        problems = torch.arange(len(lambda_index), device=lambda_index.device)
        coef = self.coef[problems, lambda_index].double()  # rounded only at the end, every device gives the same ranks
        used = coef.any(0).nonzero()[:, 0]
        return (coef[:, used] @ x[:, used].double().T + self.intercept[problems, lambda_index, None]).to(x.dtype)


class _Fits(NamedTuple):
    """The fits of all problems in a row. Slot 0 of a problem is its fit on all rows, slot k + 1 that without fold k."""

    problem: Tensor  # (fits,)
    slot: Tensor  # (fits,)
    exists: Tensor  # (problems, slots)
    held_out_weight: Tensor  # (problems, slots)


class _Walk(NamedTuple):
    """What the paths gave."""

    coef: Tensor  # (problems, lambdas, 1 + features) of the fits on all rows, standardised
    error: Tensor  # (problems, lambdas)
    se: Tensor
    length: Tensor
    converged: Tensor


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
    each = design.columns.element_size() * ((folds + 1) * (10 * rows + 16 * features) + 2 * PATH_LENGTH * features)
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

    ``label``, ``weight`` and ``fold`` are (problems, rows); fold -1 is no part of the problem. ``lambdas`` is a
    vector that falls; by default each problem gets 100 from its own largest penalty down to 1e-4 of it. With
    ``patience``, a path ends that many penalties after its least error so far.
    """
    weight = weight.to(design.columns.dtype) * (fold >= 0)
    fits, paths = _start_paths(design, label, weight, fold, lambdas)
    whole = (fits.slot == 0).nonzero()[:, 0]
    spread, lambdas = paths.spread[whole], paths.lambdas[whole]
    _keep_freed_memory()
    with torch.inference_mode():  # a step is hundreds of small ops, and each then costs less
        walk = _walk(design, fits, paths, patience, advance)
    walk = _Walk(*map(Tensor.clone, walk))

    least, optimal = walk.error.nan_to_num(torch.inf).min(1)
    selective = (walk.error <= least[:, None] + walk.se.gather(1, optimal[:, None])).int().argmax(1)
    problem, chosen = torch.arange(len(label), device=label.device).repeat(2), torch.cat([optimal, selective])
    near = walk.coef[problem, torch.stack([chosen, (chosen + 1).clamp(max=lambdas.shape[1] - 1)])]
    polished = polish(design, label[problem], weight[problem], spread[problem], lambdas[problem, chosen], near)
    walk.coef[problem, chosen] = polished

    followed = torch.arange(lambdas.shape[1], device=label.device) < walk.length[:, None]
    slopes, intercept = design.on_input_scale(walk.coef * followed[:, :, None])
    return LassoCV(
        lambdas=lambdas,
        coef=slopes,
        intercept=intercept,
        error=walk.error,
        se=walk.se,
        length=walk.length,
        optimal=optimal,
        selective=selective,
        converged=walk.converged,
    )


def _keep_freed_memory() -> None:
    """Let the heap keep a step's temporaries for the next one: fetching their pages anew takes a quarter of the time.

    glibc gives memory back from twice the largest block that it has freed. This one is never touched.
    """
    torch.empty(CPU_BYTES_KEPT, dtype=torch.uint8, device="cpu")


def _start_paths(
    design: Design, label: Tensor, weight: Tensor, fold: Tensor, lambdas: Tensor | None
) -> tuple[_Fits, Paths]:
    folds = fold.amax(1)[:, None] + 1
    exists = torch.arange(int(folds.max()) + 1, device=fold.device) <= folds
    problem, slot = exists.nonzero().T
    held_out = weight[problem] * (fold[problem] == slot[:, None] - 1)
    fitted = weight[problem] - held_out
    spread = design.spread(fitted)
    if lambdas is None:
        fall = MIN_LAMBDA_RATIO ** torch.linspace(0, 1, PATH_LENGTH, dtype=torch.float64, device=fold.device)
        lambdas = design.largest_penalty(label, weight, spread[slot == 0])[:, None] * fall
    lambdas = lambdas.to(weight.dtype).expand(len(label), -1)
    held_out_weight = weight.new_zeros(exists.shape).index_put_((problem, slot), held_out.sum(1))
    fits = _Fits(problem=problem, slot=slot, exists=exists, held_out_weight=held_out_weight)
    return fits, Paths.start(label[problem], fitted, held_out, spread, lambdas[problem])


def _walk(design: Design, fits: _Fits, paths: Paths, patience: int | None, advance: Advance) -> _Walk:
    """Follow the ``paths`` until each problem has all the penalties that it needs."""
    problems, penalties = len(fits.exists), paths.lambdas.shape[1]
    coef = paths.coef.new_zeros((problems + 1, penalties + 1, len(design.columns)))
    coef_row = fits.problem.where(fits.slot == 0, problems)  # the spare row takes the folds' fits
    errors = coef.new_zeros((*fits.exists.shape, penalties + 1)).masked_fill_(fits.exists[:, :, None], torch.nan)
    gaps, reported = torch.zeros_like(errors), 0.0
    while len(paths.fit):
        problem, slot, row = (part[paths.fit] for part in (fits.problem, fits.slot, coef_row))
        for _ in range(CHECK_EVERY):
            check = paths.check(design)
            stop = check.lambda_index.where(check.done, penalties).clamp_(max=penalties)  # the spare takes the rest
            coef[row, stop], errors[problem, slot, stop], gaps[problem, slot, stop] = check.coef, check.error, check.gap
            paths.move(design)
        mean, se = _pool_folds(errors[..., :-1], fits)
        length = _path_length(mean, patience)
        paths.keep((paths.lambda_index < length[problem]).nonzero()[:, 0])
        share = float(((~mean.isnan()).sum(1) / length).clamp(max=1).sum())
        advance(share - reported)
        reported = share

    followed = torch.arange(penalties, device=length.device) < length[:, None]
    return _Walk(
        coef=coef[:problems, :-1],
        error=mean.where(followed, torch.nan),
        se=se.where(followed, torch.nan),
        length=length,
        converged=((gaps[..., :-1] <= 1).all(1) | ~followed).all(1),
    )


def _pool_folds(errors: Tensor, fits: _Fits) -> tuple[Tensor, Tensor]:
    """The mean error (problems, lambdas) and its standard error, with folds weighted by size; NaN until all are in."""
    total, size = fits.held_out_weight.sum(1, keepdim=True), fits.held_out_weight[:, :, None]
    folds = fits.exists.sum(1, keepdim=True) - 1
    mean = errors.sum(1) / total
    squares = (errors - size * mean[:, None]).square() / size.where(size > 0, 1)
    return mean, (squares.sum(1) / total / (folds - 1)).sqrt()


def _path_length(mean: Tensor, patience: int | None) -> Tensor:
    """How many penalties each path needs, as far as the errors so far can tell."""
    penalties = mean.shape[1]
    index = torch.arange(penalties, device=mean.device)
    best = mean.nan_to_num(torch.inf).cummin(1).indices
    return torch.where((index - best >= (patience or penalties)) & ~mean.isnan(), index + 1, penalties).amin(1)

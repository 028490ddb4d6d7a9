"""Choosing alpha, the signature sizes and the levelling, and measuring how well the whole procedure predicts.

Genes are selected, and centred, anew in every fit. The reported figures are nested: the setting that predicts a fold
is chosen without it. The other folds serve as its inner ones, so five folds take 15 fits, not 30.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch import progress
from hcs_torch.errors import InputError, counted
from hcs_torch.experiments.scudo.method.cohorts import Cohort
from hcs_torch.experiments.scudo.method.fits import Fits
from hcs_torch.experiments.scudo.method.model import Setting
from hcs_torch.experiments.scudo.options import ALPHAS, SIZES, ScudoOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.blocks import budget, split
from hcs_torch.ops.signatures.beliefs import METRICS, beliefs, levelled, levelling, quality

FEWEST_GENES = 4  # of which a signature of a quarter at each end can be made
MOST_INNER_FOLDS = 10  # more folds are merged, or leaving out one sample at a time would take a fit for every pair
FITS_BYTES = 512 << 20  # for the fits that are scored together on the CPU
NEARLY_BEST = 0.005  # of accuracy: what a large cohort, whose distances cost in proportion to a signature, may give up
SMALL_GROUP = 10  # samples that a group keeps, if it has them, when only some are cross-validated


class Search(NamedTuple):
    """The outcome of cross-validation."""

    best: Setting
    lifts: Tensor  # (groups,) all 0 unless the groups are levelled
    surface: pd.DataFrame  # a row a setting, with its metrics
    samples: np.ndarray  # those that were cross-validated
    fold: np.ndarray
    scores: Tensor | None  # (samples, groups), nested; None if not asked for


def candidates(p: Tensor | None, genes: int, options: ScudoOptions, ledger: Ledger) -> dict[Setting, int]:
    """The settings for which enough genes pass, with how many do. ``p`` is None if there are no groups."""
    alphas = (1.0,) if p is None else tuple(dict.fromkeys(options.alpha or ALPHAS))
    passing = {alpha: genes if p is None else int((p <= alpha).sum()) for alpha in alphas}
    most = max(passing.values())
    if options.n_up and options.n_down:
        sizes = list(product(options.n_up, options.n_down))
    else:
        sizes = [(size, size) for size in options.n_up or options.n_down or SIZES]
    if not (options.n_up or options.n_down) and (p is None or most < 2 * min(SIZES)):
        size = max(min(max(SIZES), most // 4), 1)
        sizes = [(size, size)] if most >= FEWEST_GENES else [(FEWEST_GENES // 2,) * 2]
        ledger.note(f"Signatures have {counted(size, 'gene')} at each end: a quarter of the genes, and at most 250.")
    grid = {Setting(alpha, *size): passing[alpha] for alpha in alphas for size in sizes}
    usable = {setting: count for setting, count in grid.items() if setting.n_up + setting.n_down <= count}
    if not usable:
        need = f"but signatures need {min(map(sum, sizes)):,} (n_up + n_down)"
        if p is None or most == genes:
            raise InputError(f"the input has only {counted(genes, 'usable gene')}, {need}; lower n_up and n_down")
        raise InputError(
            f"only {most:,} of {genes:,} genes pass alpha={max(alphas):g}, {need}; raise alpha (1 keeps every gene), "
            "or lower n_up and n_down"
        )
    if p is None and len(usable) > 1:
        raise InputError("n_up and n_down can be searched only with labels; set labels, or give one size")
    if options.n_up or options.n_down or options.alpha:
        ledger.leave_out("setting", "too few genes pass its alpha", (one for one in grid if one not in usable))
    return usable


def search(train: Cohort, group: Tensor, settings: dict[Setting, int], options: ScudoOptions, ledger: Ledger) -> Search:
    """Cross-validate every one of ``settings``, choose one, and say whether to level the groups."""
    rng, device = np.random.default_rng(options.seed), group.device
    samples = _subset(group.cpu().numpy(), options.cv_samples, rng)
    values = train.values
    if len(samples) < len(group):
        ledger.note(
            f"Cross-validation uses {len(samples):,} of the {len(group):,} training samples; cv_samples=null uses all."
        )
        values, group = values[samples.tolist()], group[samples.tolist()]
    labels = group.cpu().numpy()
    batch = train.samples["batch"].to_numpy()[samples] if options.fold_by else None
    fold = _folds(labels, batch, options, rng, ledger)
    folds, listed = fold.max() + 1, list(settings)
    nested = options.evaluate and (len(listed) > 1 or options.may_level)
    sizes = np.array([one.n_up + one.n_down for one in listed]) if len(samples) < len(train.values) else None
    truth, everyone = group.cpu(), np.arange(len(fold))

    with progress.task("Cross-validating", len(listed) * (1 + 3 * nested)) as advance:

        def held_out(fitted: np.ndarray, weight: float) -> Tensor:
            chosen = torch.tensor(fitted, device=device)
            parts = []
            for block in split(len(chosen), 4 * values.numel() + 40 * len(fold) ** 2, budget(device, FITS_BYTES)):
                share = weight * (block.stop - block.start) / len(chosen)
                fits = Fits(values, group, chosen[block], train.log, options)
                parts.append(fits.scores(listed, lambda count, share=share: advance(count * share)))  # type: ignore[misc]
            return torch.cat(parts, 1).cpu()  # what follows is many small steps

        outer = held_out(fold != np.arange(folds)[:, None], 1)[:, fold, everyone]
        best, lifts, metrics = _choose(outer, truth, sizes, options)
        predicted = outer[best].clone()
        if nested:
            # With two folds there is no third to fit on, so each is split again.
            inner = fold % MOST_INNER_FOLDS if folds > 2 else _stratified(labels + fold * len(labels), 3, rng)
            parts = inner.max() + 1
            fitted = (fold != np.arange(folds)[:, None, None]) & (inner != np.arange(parts)[:, None])
            needed = fitted.sum(2) < (fold != np.arange(folds)[:, None]).sum(1, keepdims=True)
            distinct, which = np.unique(fitted[needed], axis=0, return_inverse=True)
            fit = np.zeros(needed.shape, int)
            fit[needed] = which.ravel()
            scores = held_out(distinct, 3)
            for left_out in range(folds):
                rest, own = np.flatnonzero(fold != left_out), np.flatnonzero(fold == left_out)
                pick, lift, _ = _choose(scores[:, fit[left_out, inner[rest]], rest], truth[rest], sizes, options)
                predicted[own] = levelled(outer[pick, own], lift)

    surface = pd.DataFrame(listed).assign(genes=list(settings.values()), **dict(zip(METRICS, metrics.T, strict=True)))
    surface = surface.assign(chosen=surface.index == best).sort_values(list(Setting._fields), ignore_index=True)
    scored = predicted.to(device) if options.evaluate else None
    return Search(listed[best], lifts.to(device), surface, samples, fold, scored)


def _choose(
    scores: Tensor, truth: Tensor, sizes: np.ndarray | None, options: ScudoOptions
) -> tuple[int, Tensor, np.ndarray]:
    """From left-out ``scores`` (settings, samples, groups): the best setting, its lifts, and every setting's metrics.

    Levelling rescues a diverse group, but sends a new batch's odd samples to it too. So it must earn its place: the
    balanced accuracy has to rise by more than the standard error of that rise.
    """

    def judged(lifts: Tensor) -> tuple[tuple[int, Tensor, np.ndarray], Tensor]:
        shares, called = beliefs(levelled(scores, lifts[:, None]))
        metrics = quality(shares, called, truth).numpy()
        best = _best(metrics, sizes)
        return (best, lifts[best], metrics), (called[best] == truth).double()

    plain, right = judged(torch.zeros_like(scores[:, 0]))
    if not options.may_level:
        return plain
    level, right_if_level = judged(levelling(scores, truth))
    gains = (right_if_level - right) / truth.bincount()[truth]
    return level if options.level_groups or gains.sum() > gains.norm() + 1e-9 else plain


def _best(metrics: np.ndarray, sizes: np.ndarray | None) -> int:
    """The most accurate setting, then that of the best AUPR. With ``sizes``, the shortest that is nearly the best."""
    accuracy, aupr = (np.nan_to_num(metrics[:, METRICS.index(name)]).round(9) for name in ("accuracy", "aupr"))
    cost = np.where(accuracy >= accuracy.max() - NEARLY_BEST, 0 if sizes is None else sizes, np.inf)
    return int(np.lexsort((-aupr, -accuracy, cost))[0])


def _subset(labels: np.ndarray, most: int | None, rng: np.random.Generator) -> np.ndarray:
    """About ``most`` samples, with the groups in their proportions."""
    if most is None or len(labels) <= most:
        return np.arange(len(labels))
    quota = np.maximum(np.bincount(labels) * most / len(labels), SMALL_GROUP).round()
    order = rng.permutation(len(labels))
    return np.sort(order[pd.Series(order).groupby(labels[order]).cumcount() < quota[labels[order]]])


def _folds(
    labels: np.ndarray, batch: np.ndarray | None, options: ScudoOptions, rng: np.random.Generator, ledger: Ledger
) -> np.ndarray:
    """Each sample's fold."""
    if batch is not None:
        fold = _by_batch(batch, options.folds)
        if lone := int((pd.Series(fold).groupby(labels).transform("nunique") == 1).sum()):
            ledger.note(
                f"With fold_by={options.fold_by}, {counted(lone, 'sample')} cannot be predicted rightly in "
                "cross-validation: their whole group is left out with them."
            )
        return fold
    folds, smallest = options.folds, int(np.bincount(labels).min())
    if options.centre == "own" and folds > smallest:  # a fold is centred on itself, so it needs every group
        folds = smallest
        ledger.note(f"With centre=own there are {folds} folds, so that each has every group.")
    return _stratified(labels, folds, rng)


def _stratified(labels: np.ndarray, folds: int, rng: np.random.Generator) -> np.ndarray:
    """Deal each group's samples out to the folds in turn."""
    order = np.lexsort((rng.random(len(labels)), labels))
    return np.argsort(order) % min(folds, len(labels))


def _by_batch(batch: np.ndarray, folds: int) -> np.ndarray:
    """Put whole batches, the largest first, into the emptiest fold."""
    codes, _ = pd.factorize(batch)
    sizes = np.bincount(codes)
    filled, fold = np.zeros(min(folds, len(sizes))), np.zeros(len(sizes), int)
    if len(filled) < 2:
        raise InputError("the cross-validated samples are all of one batch; set cv_samples=null, or drop fold_by")
    for code in np.argsort(-sizes, kind="stable"):
        fold[code] = filled.argmin()
        filled[fold[code]] += sizes[code]
    return fold[codes]

"""With rScudo's selection: choosing alpha, the signature sizes and the levelling, and measuring the whole.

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
from hcs_torch.experiments.scudo.method.folds import Folds, stratified
from hcs_torch.experiments.scudo.method.model import Setting
from hcs_torch.experiments.scudo.options import ALPHAS, SIZES, ScudoOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.blocks import budget, split
from hcs_torch.ops.signatures.beliefs import METRICS, beliefs, levelled, levelling, quality

FEWEST_GENES = 4  # of which a signature of a quarter at each end can be made
MOST_INNER_FOLDS = 10  # more folds are merged, or leaving out one sample at a time would take a fit for every pair
FITS_BYTES = 512 << 20  # for the fits that are scored together on the CPU
NEARLY_BEST = 0.005  # of accuracy: what a large cohort, whose distances cost in proportion to a signature, may give up


class Search(NamedTuple):
    """The outcome of cross-validation."""

    best: Setting
    lifts: Tensor  # (groups,) all 0 unless the groups are levelled
    surface: pd.DataFrame  # a row a setting, with its metrics
    best_scores: Tensor  # (samples, groups) left out, at the best setting
    scores: Tensor  # the same with the choice repeated in each fold, if the run is evaluated


def candidates(p: Tensor | None, genes: int, options: ScudoOptions, ledger: Ledger) -> dict[Setting, int]:
    """The settings for which enough genes pass, with how many do. ``p`` is None if there are no groups."""
    alphas = (1.0,) if p is None else tuple(dict.fromkeys(options.alpha or ALPHAS))
    passing = {alpha: _passing(p, alpha, genes) for alpha in alphas}
    most = max(passing.values())
    sizes = _sizes(most, p is not None, options, ledger)
    grid = {Setting(alpha, *size): passing[alpha] for alpha in alphas for size in sizes}
    usable = {setting: count for setting, count in grid.items() if setting.n_up + setting.n_down <= count}
    if not usable:
        raise _too_few_genes(min(map(sum, sizes)), most, genes, max(alphas))
    if p is None and len(usable) > 1:
        raise InputError("n_up and n_down can be searched only with labels; set labels, or give one size")
    if options.changed(Setting._fields):
        ledger.leave_out("setting", "too few genes pass its alpha", (one for one in grid if one not in usable))
    return usable


def _passing(p: Tensor | None, alpha: float, genes: int) -> int:
    return genes if p is None else int((p <= alpha).sum())


def _too_few_genes(needed: int, passing: int, genes: int, alpha: float) -> InputError:
    need = f"but signatures need {needed:,} (n_up + n_down)"
    if passing == genes:
        return InputError(f"the input has only {counted(genes, 'usable gene')}, {need}; lower n_up and n_down")
    return InputError(
        f"only {passing:,} of {genes:,} genes pass alpha={alpha:g}, {need}; raise alpha (1 keeps every gene), "
        "or lower n_up and n_down"
    )


def _sizes(genes: int, labelled: bool, options: ScudoOptions, ledger: Ledger) -> list[tuple[int, int]]:
    """The pairs of n_up and n_down to try, where at most so many ``genes`` are selected."""
    if options.n_up and options.n_down:
        return list(product(options.n_up, options.n_down))
    if options.n_up or options.n_down or (labelled and genes >= 2 * min(SIZES)):
        return [(size, size) for size in options.n_up or options.n_down or SIZES]
    size = max(min(max(SIZES), genes // 4), 1)
    ledger.note(f"Signatures have {counted(size, 'gene')} at each end: a quarter of the genes, and at most 250.")
    return [(size, size) if genes >= FEWEST_GENES else (FEWEST_GENES // 2, FEWEST_GENES // 2)]


def search(train: Cohort, group: Tensor, folds: Folds, settings: dict[Setting, int], options: ScudoOptions) -> Search:
    """Cross-validate every one of ``settings``, choose one, and say whether to level the groups."""
    device, fold, listed = group.device, folds.fold, list(settings)
    values, group = train.values[folds.samples.tolist()], group[folds.samples.tolist()]
    nested = options.evaluate and (len(listed) > 1 or options.may_level)
    sizes = np.array([one.n_up + one.n_down for one in listed]) if len(fold) < len(train.values) else None
    truth = group.cpu()

    with progress.task("Cross-validating", len(listed) * (1 + 3 * nested)) as advance:

        def held_out(fitted: np.ndarray, weight: float) -> Tensor:
            chosen = torch.tensor(fitted, device=device)
            parts = []
            for block in split(len(chosen), 4 * values.numel() + 40 * len(fold) ** 2, budget(device, FITS_BYTES)):
                share = weight * (block.stop - block.start) / len(chosen)
                fits = Fits(values, group, chosen[block], train.log, options)
                parts.append(fits.scores(listed, lambda count, share=share: advance(count * share)))  # type: ignore[misc]
            return torch.cat(parts, 1).cpu()  # what follows is many small steps

        outer = held_out(folds.fitted(), 1)[:, fold, np.arange(len(fold))]
        best, lifts, metrics = _choose(outer, truth, sizes, options)
        best_scores = levelled(outer[best], lifts)
        scores = best_scores.clone()
        if nested:
            inner_fits, fit_of = _inner_fits(folds, truth.numpy(), options.seed)
            inner = held_out(inner_fits, 3)
            for left_out in range(fold.max() + 1):
                rest, held = np.flatnonzero(fold != left_out), np.flatnonzero(fold == left_out)
                pick, lift, _ = _choose(inner[:, fit_of[left_out, rest], rest], truth[rest], sizes, options)
                scores[held] = levelled(outer[pick, held], lift)

    surface = pd.DataFrame(listed).assign(genes=list(settings.values()), **dict(zip(METRICS, metrics.T, strict=True)))
    return Search(
        best=listed[best],
        lifts=lifts.to(device),
        surface=surface.assign(chosen=surface.index == best).sort_values(list(Setting._fields), ignore_index=True),
        best_scores=best_scores.to(device),
        scores=scores.to(device),
    )


def _inner_fits(folds: Folds, labels: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The samples (fits, samples) of the inner fits, and the fit (folds, samples) that scores a sample in a fold."""
    if folds.fold.max() > 1:
        inner = folds.fold % MOST_INNER_FOLDS
    else:  # there is no third fold to fit on, so each is split again
        inner = stratified(labels + folds.fold * len(labels), folds.unit, 3, np.random.default_rng(seed))
    outer = folds.fitted()[:, None]
    fitted = outer & folds._replace(fold=inner).fitted()
    needed = fitted.sum(2) < outer.sum(2)
    distinct, which = np.unique(fitted[needed], axis=0, return_inverse=True)
    fit = np.zeros(needed.shape, int)
    fit[needed] = which.ravel()
    return distinct, fit[:, inner]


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

"""Scores to counts: which genes are hits, and how much each weighs."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.llda.method.recipe import (
    UNSIGNED,
    Recipe,
    choose_recipe,
    has_both_signs,
    is_clipped_normal,
    log_unit,
)
from hcs_torch.experiments.llda.method.screen import Screen
from hcs_torch.experiments.llda.options import LldaOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.sort import median, quantile
from hcs_torch.ops.topics.defects import filled_zeros, log_of_ratios, normal_scores
from hcs_torch.ops.topics.noise import HIT_Z, PEERS, Noise, beyond_chance, noise_by_peers, noise_of
from hcs_torch.ops.topics.profiles import correlation_distances

TOTAL = 1000.0  # of each experiment's counts, so that a noisy high dose weighs no more than a clean low one
PAPER_MAXIMUM = 100
TAIL_Z = 2.0  # profiles are compared beyond this z, as genes that just miss being hits still tell drugs apart
DEFECT_Z = (
    4.0  # the roots of defects are still skewed, so their noise is as often above this as normal noise is above 3
)
REPEATED = 0.25  # the correlation from which two experiments without hits hold more than noise
PANEL_GENES = 2000  # at most, in a focused panel; in a genome-wide screen most genes never respond
WIDENED = 1.25  # times the noise of the unaffected genes, from which an experiment's own is put down to responses
FLOOR_Z = 1.0  # nine genes in ten fall below this in a tenth of the experiments, if all have one floor
BROAD = 0.02  # of all scores; fewer responses hardly move a median and a MAD
SAMPLED = 256  # experiments that are enough to tell what kind of table this is
WORK_BYTES = 64  # of temporaries for each score


@dataclass
class Profiles:
    """The experiments that have a hit. Genes are in the order of their identifiers, so that the file's has no say."""

    experiments: pd.Index
    counts: Tensor  # (experiments, genes that are a hit somewhere), float32
    rows: np.ndarray  # of those genes, in the screen
    tails: Tensor  # (experiments, all genes): how far z lies beyond TAIL_Z, with its sign
    tail_rows: np.ndarray  # of all genes, in the screen
    noise: pd.Series  # the sd of every experiment with scores, also without a hit; NaN where it was not estimated
    recipe: Recipe
    two_ended: bool  # whether the scores have an insensitive end that mirrors their noise


class _Judged(NamedTuple):
    weights: Tensor  # (experiments, genes), 0 unless a hit
    tails: Tensor
    centre: Tensor  # (experiments,) of the noise, and ...
    sd: Tensor  # ... its sd; NaN where they were not estimated
    filled: Tensor  # (experiments,) whether zeros were taken as missing


@dataclass(frozen=True)
class _Scale:
    """Takes scores to a scale on which they rise with sensitivity, and their noise is about normal."""

    recipe: Recipe
    signed: bool  # whether 0 on that scale means no effect, with noise on both sides
    log_unit: float  # of log_p: 1 for natural logarithms
    rooted: bool  # whether the scores are squares, as defects are unless they are z-scores clipped at 0

    @classmethod
    def of(cls, sample: Tensor, recipe: Recipe) -> "_Scale":
        signed = has_both_signs(sample) if recipe.scores == "log_p" else recipe.scores not in UNSIGNED
        unit = log_unit(sample) if recipe.scores == "log_p" else 1.0
        rooted = recipe.scores == "defect" and (recipe.plain_defects or not is_clipped_normal(sample))
        return cls(recipe=recipe, signed=signed, log_unit=unit, rooted=rooted)

    def __call__(self, scores: Tensor) -> Tensor:
        sign = 1 if self.recipe.sensitive == "high" else -1
        if self.rooted:
            return (scores - scores.nan_to_num(torch.inf).amin(1, keepdim=True)).sqrt_()
        if self.recipe.scores == "log_p":
            size = scores.abs() / self.log_unit
            return sign * scores.sign() * normal_scores(size + math.log(2)) if self.signed else normal_scores(size)
        return sign * (log_of_ratios(scores) if self.recipe.scores == "ratio" else scores)


def to_counts(
    screen: Screen, options: LldaOptions, trained: Recipe | None, device: torch.device, ledger: Ledger
) -> Profiles:
    """Weigh the hits of each experiment. What ``options`` leave open comes from ``trained``, or from the scores."""
    order = screen.scores.index.argsort()
    names, table = _with_scores(screen, order, ledger)
    sample = torch.tensor(table[names.argsort()[:: math.ceil(len(names) / SAMPLED)]], device=device)
    recipe = choose_recipe(sample, options, trained, ledger)
    scale = _Scale.of(sample, recipe)

    judged = _judge_all(table, scale, device)
    if recipe.cutoff is None and not trained:
        judged = _with_panel_noise(judged, table, scale, ledger)
        judged = _with_borrowed_noise(judged, table, names, scale, ledger)
    counts, tails, _, sd, filled = judged
    if len(with_gaps := names[filled.cpu().numpy()]):
        ledger.note(f"The zeros of {some(with_gaps)} do not fit the other scores, and were taken as missing values.")
    noise = pd.Series(sd.cpu().numpy(), names)
    has_hit, is_hit = (counts.amax(1) > 0).cpu().numpy(), (counts.amax(0) > 0).cpu().numpy()
    _leave_out_experiments(noise, has_hit, recipe, ledger)
    ledger.leave_out("gene", "a hit in no experiment", screen.names[np.sort(order[~is_hit])])
    experiments, genes = (torch.tensor(np.flatnonzero(wanted), device=device) for wanted in (has_hit, is_hit))
    counts = counts[experiments][:, genes]
    if recipe.scale == "none" and counts.sum() < TOTAL * len(counts) and counts.frac().any():
        counts *= TOTAL * len(counts) / counts.sum()  # in small units, the priors would outweigh the scores
    return Profiles(
        experiments=names[has_hit],
        counts=counts,
        rows=order[is_hit],
        tails=tails[experiments],
        tail_rows=order,
        noise=noise,
        recipe=recipe,
        two_ended=recipe.scores in ("signed", "ratio") or scale.signed,
    )


def _with_scores(screen: Screen, order: np.ndarray, ledger: Ledger) -> tuple[pd.Index, np.ndarray]:
    """The experiments that are not empty, and their scores (experiments, genes in ``order``)."""
    names, table = screen.scores.columns, screen.scores.to_numpy().T.take(order, axis=1)
    empty = np.isnan(table).all(1)
    if empty.all():
        raise InputError("input holds no scores, only empty cells; export it again")
    ledger.leave_out("experiment", "no scores", names[empty])
    return (names[~empty], table[~empty]) if empty.any() else (names, table)


def _judge_all(table: np.ndarray, scale: _Scale, device: torch.device, noise: Noise | None = None) -> _Judged:
    def work(block: slice) -> _Judged:
        judged = _judge(torch.tensor(table[block], device=device), scale, noise)
        return judged._replace(weights=_scaled(judged.weights, scale.recipe.scale).float(), tails=judged.tails.float())

    parts = in_blocks(work, len(table), table.shape[1] * WORK_BYTES, device, "Finding hits")
    return _Judged(*map(torch.cat, zip(*parts, strict=True)))


def _judge(scores: Tensor, scale: _Scale, noise: Noise | None) -> _Judged:
    recipe = scale.recipe
    unknown = scores.new_full((len(scores),), torch.nan)
    filled = torch.zeros_like(scores[:, :1], dtype=torch.bool)
    if recipe.scores == "counts" or (recipe.scores == "defect" and recipe.cutoff is not None):
        weights = scores.where(scores > (recipe.cutoff or 0), 0.0)
        return _Judged(weights=weights, tails=weights.sqrt(), centre=unknown, sd=unknown, filled=filled[:, 0])
    if recipe.cutoff is None:
        filled = filled_zeros(scores)
        scores = scores.masked_fill(filled, torch.nan)
        values = scale(scores)
        noise = noise or noise_of(values, scale.signed, graded=not recipe.plain_defects)
        z, sd = noise.z(values), noise.sd.flatten().expand(len(scores))
        hit = (z > HIT_Z) & beyond_chance(z * (HIT_Z / DEFECT_Z) if scale.rooted else z)
    else:
        hit = scores > recipe.cutoff if recipe.sensitive == "high" else scores < recipe.cutoff
        values = scale(torch.cat([scores, scores.new_full((len(scores), 1), recipe.cutoff)], 1))
        values, noise = values[:, :-1], _noise_by_cutoff(values[:, :-1], values[:, -1:], hit)
        z, sd = noise.z(values), unknown
    weights = z.square()
    if recipe.plain_defects and recipe.scores == "defect":
        weights, hit = values.square() - noise.centre.square(), hit & (z > DEFECT_Z)
    tails = torch.nn.functional.softshrink(z.nan_to_num(), TAIL_Z)
    centre = noise.centre.flatten().expand(len(scores))
    return _Judged(weights=weights.where(hit, 0.0), tails=tails, centre=centre, sd=sd, filled=filled.any(1))


def _noise_by_cutoff(values: Tensor, cutoff: Tensor, hit: Tensor) -> Noise:
    """The noise that puts the ``cutoff`` at the z of a hit."""
    centre = median(values.masked_fill(hit, torch.nan))[:, None].nan_to_num()
    sd = (cutoff - centre) / HIT_Z
    return Noise(centre, sd.where(sd > 0, 1.0))


def _leave_out_experiments(noise: pd.Series, has_hit: np.ndarray, recipe: Recipe, ledger: Ledger) -> None:
    flat = (noise == 0).to_numpy()
    if flat.any() and (recipe.scores != "defect" or flat.all()):
        raise InputError(
            f"{some(noise.index[flat])}: no spread (half or more of the scores are equal), so hits cannot be told from "
            "noise; set exclude to leave such experiments out, or set cutoff to the score that a hit must pass"
        )
    ledger.leave_out("experiment", "no spread, so no hit", noise.index[flat])
    ledger.leave_out("experiment", "no hit", noise.index[~has_hit & ~flat])


def _with_panel_noise(judged: _Judged, table: np.ndarray, scale: _Scale, ledger: Ledger) -> _Judged:
    """In a focused panel, weak responses of most genes can widen the noise of every experiment.

    The true noise then shows in the genes that score lowest in an experiment's nearest ones, and judges them all.
    """
    if table.shape[1] > PANEL_GENES or len(table) <= 2 * PEERS or not (judged.sd > 0).all():
        return judged
    scores = torch.tensor(table, device=judged.sd.device)
    scores = scores.masked_fill(filled_zeros(scores), torch.nan)
    values = scale(scores)
    repeating = _repeat_another(values)
    responding = repeating & _one_sided(scores, scale.recipe)
    if 2 * responding.sum() <= len(table):
        return judged
    noise = noise_by_peers(values[responding], scale.signed)
    z, widened = noise.z(values), repeating & (judged.sd > WIDENED * noise.sd.flatten())
    is_broad = (z > HIT_Z).double().mean() > BROAD and 4 * widened.sum() > len(table)
    # Where genes have floors of their own, the lowest ones say nothing of the others' noise.
    if not is_broad or quantile(quantile(z.T, 0.1), 0.9) > FLOOR_Z:
        return judged
    rows = widened.nonzero()[:, 0].tolist()
    for part, again in zip(judged, _judge_all(table[rows], scale, scores.device, noise), strict=True):
        part[rows] = again
    ledger.note(
        "Most genes respond in most experiments, so the noise was taken from the genes that score lowest in similar "
        "experiments; set cutoff to draw the line yourself."
    )
    return judged


def _with_borrowed_noise(judged: _Judged, table: np.ndarray, names: pd.Index, scale: _Scale, ledger: Ledger) -> _Judged:
    """Where an experiment has no hit and yet repeats another, what passed for its noise is a response.

    It is judged again by the noise of the quietest quarter of the experiments.
    """
    quiet = Noise(*(quantile(part, 0.25) for part in (judged.centre, judged.sd)))
    without_hits = judged.weights.amax(1) == 0
    if not (without_hits & (judged.sd > 0)).sum() > 1:
        return judged
    scores = torch.tensor(table, device=judged.sd.device)
    lost = without_hits & _one_sided(scores, scale.recipe) & _repeat_another(scale(scores))
    if rows := (lost & (judged.sd > quiet.sd)).nonzero()[:, 0].tolist():
        for part, again in zip(judged, _judge_all(table[rows], scale, judged.sd.device, quiet), strict=True):
            part[rows] = again
    found = judged.weights.amax(1) > 0
    if 4 * (lost & ~found).sum() > len(names):
        raise InputError(
            "many experiments have no gene that stands out, yet their scores repeat each other's, so too many genes "
            "seem to respond for the noise to show; set cutoff to the score that a hit must pass"
        )
    if len(saved := names[(lost & found).cpu().numpy()]):
        ledger.note(
            f"Many genes respond in {some(saved)}, so hits were judged by the noise of the quieter experiments; "
            "set cutoff to draw the line yourself."
        )
    return judged


def _one_sided(scores: Tensor, recipe: Recipe) -> Tensor:
    """Whether each experiment's scores lean to the sensitive side, as responses do and batch effects do not."""
    low, middle, high = (quantile(scores, share) for share in (0.1, 0.5, 0.9))
    up, down = high - middle, middle - low
    return up > 1.5 * down if recipe.sensitive == "high" else down > 1.5 * up


def _repeat_another(values: Tensor) -> Tensor:
    """Whether each experiment correlates with another, both with and without what a strain scores in all of them."""
    filled = values.where(values.isfinite(), median(values)[:, None]).float()
    distances = torch.maximum(correlation_distances(filled), correlation_distances(filled - filled.mean(0)))
    return 1 - distances.fill_diagonal_(1).amin(1) > max(REPEATED, 4 / math.sqrt(values.shape[1]))  # 4 sd of r in noise


def _scaled(weights: Tensor, scale: str) -> Tensor:
    if scale == "none":
        return weights
    size = weights.sum(1, keepdim=True) / TOTAL if scale == "total" else weights.amax(1, keepdim=True) / PAPER_MAXIMUM
    weights = weights.div_(size.where(size > 0, 1.0))
    return weights.round_() if scale == "paper" else weights

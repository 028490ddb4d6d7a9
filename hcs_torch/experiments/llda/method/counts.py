"""Scores to counts: which genes are hits, and how much each weighs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.llda.method.recipe import Recipe, choose_recipe
from hcs_torch.experiments.llda.method.screen import Screen
from hcs_torch.experiments.llda.options import LldaOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.sort import quantile
from hcs_torch.ops.topics.defects import Weights, defect_weights, filled_zeros, log_of_ratios, signed_weights
from hcs_torch.ops.topics.unaffected import has_soft_end, is_focused, spared

TOTAL = 1000.0  # of each experiment's counts, so that a noisy high dose weighs no more than a clean low one
PAPER_MAXIMUM = 100
SAMPLED = 256  # experiments that are enough to tell what kind of table this is
FEW_ZEROS = 0.01  # of signed scores; so few cannot narrow the noise, whatever they stand for
CROWDED = 0.8  # share of hits among all scores, beyond which they cannot be hits
WIDE = 2.5  # times the noise of the quieter experiments: what looks like noise may then be the response of most genes
QUIETER = 0.25  # the quantile of the experiments' noise
FOCUSED = 0.15  # share of experiments that are crowded or too wide, from which the table is a focused panel
NOISE_BOUND, ROOT_BOUND = 3.0, 2.3  # in sd; among roots it starts from a spread that responses have widened
LOST_NOISE = 1.25  # times the quieter experiments' noise, which inert experiments do not pass
MOST_LOST = 0.05  # share of the experiments that may be that noisy, and show no hit for it
PASSES = 6  # each takes responses out of the noise that the next starts from
WORK_BYTES = 64  # of temporaries for each score


@dataclass
class Profiles:
    """The counts of the experiments that have a hit, on the genes that are a hit somewhere."""

    counts: Tensor  # (experiments, genes), float32
    experiments: pd.Index
    rows: np.ndarray  # (genes,) in the screen
    recipe: Recipe


def to_counts(
    screen: Screen, options: LldaOptions, trained: Recipe | None, device: torch.device, ledger: Ledger
) -> Profiles:
    """Weigh the hits of each experiment. What ``options`` leave open comes from ``trained``, or from the scores."""
    names, table = screen.scores.columns, screen.scores.to_numpy().T
    empty = np.isnan(table).all(1)
    ledger.leave_out("experiment", "no scores", names[empty])
    if empty.all():
        raise InputError("input holds no scores, only empty cells; export it again")
    if empty.any():
        names, table = names[~empty], table[~empty]
    recipe = choose_recipe(_sample(table, device), bool(np.nanmin(table) < 0), options, trained, ledger)

    if recipe.cutoff is None and recipe.scores in ("signed", "defect"):
        table = _without_filled_zeros(table, names, recipe, device, ledger)
    found = _find_hits(table, recipe, device)
    counts = found.weights
    flat, crowded, wide = (part.cpu().numpy() for part in (found.flat, found.crowded, _too_wide(found, recipe)))
    if flat.any() and recipe.scores != "defect":
        raise InputError(
            f"{some(names[flat])}: no spread (half or more of the scores are equal), so hits cannot be told from "
            "noise; set exclude to leave such experiments out, or set cutoff to the score that a hit must pass"
        )
    hit, kept = (counts.amax(1) > 0).cpu().numpy(), (counts.amax(0) > 0).cpu().numpy()
    ledger.leave_out("experiment", "no spread, so no hit", names[flat])
    ledger.leave_out("experiment", "no hit", names[~hit & ~flat & ~wide])
    ledger.leave_out("experiment", "too wide a spread to tell hits from noise", names[wide])
    if wide.any():
        ledger.note(
            f"Left out {some(names[wide])}: no gene stands out, but the scores spread far more than the others'. "
            "If that is the response of most genes and not noise, set cutoff to the score that a hit must pass."
        )
    if crowded.any() and recipe.cutoff is None:
        ledger.note(
            f"Many genes respond in {some(names[crowded])}, so hits were judged against the "
            "unaffected genes alone; set cutoff to draw the line yourself."
        )
    ledger.leave_out("gene", "a hit in no experiment", screen.names[~kept])
    if (share := int(counts.count_nonzero()) / table.size) > CROWDED:
        ledger.note(
            f"{share:.0%} of all scores count as hits, so their floor will drown the drugs' effects. "
            "Raise cutoff, or unset cutoff and scores."
        )
    for axis, wanted in enumerate((hit, kept)):
        if not wanted.all():
            counts = counts.index_select(axis, torch.tensor(np.flatnonzero(wanted), device=device))
    if recipe.scale == "none" and counts.sum() < TOTAL * len(counts) and counts.frac().any():
        counts *= TOTAL * len(counts) / counts.sum()  # in small units, the priors would outweigh the scores
    return Profiles(counts, names[hit], np.flatnonzero(kept), recipe)


def _sample(table: np.ndarray, device: torch.device) -> Tensor:
    return torch.tensor(table[:: -(-len(table) // SAMPLED)], device=device)


def _without_filled_zeros(
    table: np.ndarray, names: pd.Index, recipe: Recipe, device: torch.device, ledger: Ledger
) -> np.ndarray:
    zeros = table == 0
    rows = np.flatnonzero(zeros.sum(1) > (0 if recipe.scores == "defect" else FEW_ZEROS * table.shape[1]))

    def work(block: slice) -> np.ndarray:
        return filled_zeros(torch.tensor(table[rows[block]], device=device), recipe.scores == "signed").cpu().numpy()

    filled = np.zeros(len(table), bool)
    if len(rows):
        filled[rows] = np.concatenate(in_blocks(work, len(rows), table.shape[1] * WORK_BYTES, device, "Checking zeros"))
    if not filled.any():
        return table
    ledger.note(f"The zeros of {some(names[filled])} do not fit the other scores, and were taken as missing values.")
    return np.where(zeros & filled[:, None], np.nan, table)


def _find_hits(table: np.ndarray, recipe: Recipe, device: torch.device) -> Weights:
    """Judge each experiment by its own noise. In a focused panel, also let the other experiments show what noise is."""
    bounds, sample, defects = None, _sample(table, device), recipe.scores == "defect" and recipe.cutoff is None
    soft, patterned = defects and has_soft_end(sample), defects and is_focused(sample)
    least = spared(torch.tensor(table, device=device)) if patterned else None

    def work(block: slice) -> Weights:
        scores = torch.tensor(table[block], device=device).contiguous()
        if defects:
            part = defect_weights(scores, soft, bounds, None if least is None else least[block])
        else:
            part = _weigh(scores, recipe, bounds)
        return part._replace(weights=_scale(part.weights, recipe.scale).float())

    for _ in range(PASSES):
        parts = in_blocks(work, len(table), table.shape[1] * WORK_BYTES, device, "Finding hits")
        found = Weights(*map(torch.cat, zip(*parts, strict=True)))
        focused = patterned or (found.crowded | _too_wide(found, recipe)).double().mean() >= FOCUSED
        if recipe.cutoff is not None or not focused:
            return found
        centre, noise = (float(quantile(part, QUIETER)) for part in (found.centre, found.noise))
        bounds = (centre - NOISE_BOUND * noise, centre + NOISE_BOUND * noise)
        if defects:  # their noise is skewed, and that of their roots far less
            bounds = (bounds[0], (centre**0.5 + ROOT_BOUND * ((centre + noise) ** 0.5 - centre**0.5)) ** 2)
    lost = (found.weights.amax(1) == 0) & (found.noise > LOST_NOISE * noise)
    if patterned and lost.double().mean() >= MOST_LOST:
        raise InputError(
            f"so many genes seem to respond that {int(lost.sum()):,} of {len(lost):,} experiments have too few "
            "unaffected ones to show their noise; set cutoff to the score that a hit must pass"
        )
    return found


def _too_wide(found: Weights, recipe: Recipe) -> Tensor:
    usual = quantile(found.noise, QUIETER)
    return (found.weights.amax(1) == 0) & (found.noise > WIDE * usual) & (usual > 0) & (recipe.cutoff is None)


def _weigh(scores: Tensor, recipe: Recipe, bounds: tuple[float, float] | None) -> Weights:
    sign = 1 if recipe.sensitive == "high" else -1
    if recipe.scores in ("signed", "ratio"):
        hit = None if recipe.cutoff is None else sign * scores > sign * recipe.cutoff
        return signed_weights(sign * (log_of_ratios(scores) if recipe.scores == "ratio" else scores), hit, bounds)
    noise = scores.new_zeros(len(scores))
    return Weights(scores.where(scores > (recipe.cutoff or 0), 0.0), noise.bool(), noise, noise, noise.bool())


def _scale(weights: Tensor, scale: str) -> Tensor:
    if scale == "none":
        return weights
    size = weights.sum(1, keepdim=True) / TOTAL if scale == "total" else weights.amax(1, keepdim=True) / PAPER_MAXIMUM
    weights = weights.div_(size.where(size > 0, 1.0))
    return weights.round_() if scale == "paper" else weights

"""Each experiment's scores as z, and its hits by its own noise."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hcs_torch.experiments.llda.method.recipe import UNSIGNED, Recipe, has_both_signs, is_clipped_normal, log_unit
from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.sort import median
from hcs_torch.ops.topics.defects import filled_zeros, log_of_ratios, normal_scores
from hcs_torch.ops.topics.noise import HIT_Z, TAIL_Z, Noise, beyond_chance, noise_of

DEFECT_Z = 4.0  # the roots of defects are still skewed: their noise is as often above this as normal noise is above 3
TOTAL = 1000.0  # of each experiment's counts, so that a noisy high dose weighs no more than a clean low one
PAPER_MAXIMUM = 100
WORK_BYTES = 64  # of temporaries for each score


class Judged(NamedTuple):
    """The scores of some experiments, judged."""

    weights: Tensor  # (experiments, genes), 0 unless a hit
    z: Tensor  # NaN where there is no score
    centre: Tensor  # (experiments,) of the noise, and ...
    sd: Tensor  # ... its sd; NaN where they were not estimated
    filled: Tensor  # (experiments,) whether zeros were taken as missing


@dataclass(frozen=True)
class Scale:
    """Takes scores to a scale on which they rise with sensitivity, and their noise is about normal."""

    recipe: Recipe
    signed: bool  # whether 0 on that scale means no effect, with noise on both sides
    log_unit: float  # of log_p: 1 for natural logarithms
    rooted: bool  # whether the scores are squares, as defects are unless they are z-scores clipped at 0

    @classmethod
    def of(cls, sample: Tensor, recipe: Recipe) -> "Scale":
        """The scale for the table of which ``sample`` holds some experiments."""
        signed = has_both_signs(sample) if recipe.scores == "log_p" else recipe.scores not in UNSIGNED
        unit = log_unit(sample) if recipe.scores == "log_p" else 1.0
        rooted = recipe.scores == "defect" and (recipe.plain_defects or not is_clipped_normal(sample))
        return cls(recipe=recipe, signed=signed, log_unit=unit, rooted=rooted)

    def __call__(self, scores: Tensor) -> Tensor:
        """``scores`` (experiments, genes) on this scale."""
        sign = 1 if self.recipe.sensitive == "high" else -1
        if self.rooted:
            return (scores - scores.nan_to_num(torch.inf).amin(1, keepdim=True)).sqrt_()
        if self.recipe.scores == "log_p":
            size = scores.abs() / self.log_unit
            return sign * scores.sign() * normal_scores(size + math.log(2)) if self.signed else normal_scores(size)
        return sign * (log_of_ratios(scores) if self.recipe.scores == "ratio" else scores)


def judge_all(table: np.ndarray, scale: Scale, device: torch.device, noise: Noise | None = None) -> Judged:
    """Judge the rows of ``table``, each by its own noise unless one is given for all."""

    def work(block: slice) -> Judged:
        judged = _judge(torch.tensor(table[block], device=device), scale, noise)
        return judged._replace(weights=scaled(judged.weights, scale.recipe.scale).float(), z=judged.z.float())

    parts = in_blocks(work, len(table), table.shape[1] * WORK_BYTES, device, "Finding hits")
    return Judged(*map(torch.cat, zip(*parts, strict=True)))


def _judge(scores: Tensor, scale: Scale, noise: Noise | None) -> Judged:
    recipe = scale.recipe
    unknown = scores.new_full((len(scores),), torch.nan)
    filled = torch.zeros_like(scores[:, :1], dtype=torch.bool)
    if recipe.takes_scores_as_weights:
        weights = scores.where(scores > (recipe.cutoff or 0), 0.0)
        return Judged(weights=weights, z=_z_of_weights(weights), centre=unknown, sd=unknown, filled=filled[:, 0])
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
    centre = noise.centre.flatten().expand(len(scores))
    return Judged(weights=weights.where(hit, 0.0), z=z, centre=centre, sd=sd, filled=filled.any(1))


def _z_of_weights(weights: Tensor) -> Tensor:
    """A z whose part beyond TAIL_Z goes with the root of the weight, and which is twice TAIL_Z for a mean hit."""
    roots, hit = weights.sqrt(), weights > 0
    mean = roots.sum(1, keepdim=True) / hit.sum(1, keepdim=True)
    return (TAIL_Z * (1 + roots / mean)).where(hit, 0.0)


def _noise_by_cutoff(values: Tensor, cutoff: Tensor, hit: Tensor) -> Noise:
    """The noise that puts the ``cutoff`` at the z of a hit."""
    centre = median(values.masked_fill(hit, torch.nan))[:, None].nan_to_num()
    sd = (cutoff - centre) / HIT_Z
    return Noise(centre, sd.where(sd > 0, 1.0))


def scaled(weights: Tensor, scale: str) -> Tensor:
    """``weights`` (experiments, genes), scaled in place as the key ``scale`` says."""
    if scale == "none":
        return weights
    size = weights.sum(1, keepdim=True) / TOTAL if scale == "total" else weights.amax(1, keepdim=True) / PAPER_MAXIMUM
    weights = weights.div_(size.where(size > 0, 1.0))
    return weights.round_() if scale == "paper" else weights

"""Focused panels, in which so many genes respond that an experiment's own spread is no measure of its noise."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.llda.method.judging import Judged, Scale, judge_all
from hcs_torch.experiments.llda.method.recipe import Recipe
from hcs_torch.ledger import Ledger
from hcs_torch.ops.sort import median, quantile
from hcs_torch.ops.topics.defects import filled_zeros
from hcs_torch.ops.topics.noise import HIT_Z, PEERS, Noise, noise_by_peers
from hcs_torch.ops.topics.profiles import chance_correlation, correlation_distances

REPEATED = 0.25  # the correlation from which two experiments without hits hold more than noise
PANEL_GENES = 2000  # at most, in a focused panel; in a genome-wide screen most genes never respond
WIDENED = 1.25  # times the noise of the unaffected genes, from which an experiment's own is put down to responses
FLOOR_Z = 1.0  # nine genes in ten fall below this in a tenth of the experiments, if all have one floor
BROAD = 0.02  # of all scores; fewer responses hardly move a median and a MAD


def rejudge_by_peers(judged: Judged, table: np.ndarray, scale: Scale, ledger: Ledger) -> bool:
    """In a focused panel, weak responses of most genes can widen the noise of every experiment.

    The true noise then shows in the genes that score lowest in an experiment's nearest ones, and judges them all.
    Returns whether ``judged`` was changed.
    """
    if table.shape[1] > PANEL_GENES or len(table) <= 2 * PEERS or not (judged.sd > 0).all():
        return False
    scores = torch.tensor(table, device=judged.sd.device)
    scores = scores.masked_fill(filled_zeros(scores), torch.nan)
    values = scale(scores)
    repeating = _repeat_another(values)
    responding = repeating & _one_sided(scores, scale.recipe)
    if 2 * responding.sum() <= len(table):
        return False
    noise = noise_by_peers(values[responding], scale.signed)
    z, widened = noise.z(values), repeating & (judged.sd > WIDENED * noise.sd.flatten())
    is_broad = (z > HIT_Z).double().mean() > BROAD and 4 * widened.sum() > len(table)
    # Where genes have floors of their own, the lowest ones say nothing of the others' noise.
    if not is_broad or quantile(quantile(z.T, 0.1), 0.9) > FLOOR_Z:
        return False
    rows = widened.nonzero()[:, 0].tolist()
    for part, again in zip(judged, judge_all(table[rows], scale, scores.device, noise), strict=True):
        part[rows] = again
    ledger.note(
        "Most genes respond in most experiments, so the noise was taken from the genes that score lowest in similar "
        "experiments; set cutoff to draw the line yourself."
    )
    return True


def rejudge_by_quiet_ones(judged: Judged, table: np.ndarray, names: pd.Index, scale: Scale, ledger: Ledger) -> bool:
    """Where an experiment has no hit and yet repeats another, what passed for its noise is a response.

    It is judged again by the noise of the quietest quarter of the experiments. Returns whether that gave any hits.
    """
    quiet = Noise(*(quantile(part, 0.25) for part in (judged.centre, judged.sd)))
    without_hits = judged.weights.amax(1) == 0
    if not (without_hits & (judged.sd > 0)).sum() > 1:
        return False
    scores = torch.tensor(table, device=judged.sd.device)
    lost = without_hits & _one_sided(scores, scale.recipe) & _repeat_another(scale(scores))
    if rows := (lost & (judged.sd > quiet.sd)).nonzero()[:, 0].tolist():
        for part, again in zip(judged, judge_all(table[rows], scale, judged.sd.device, quiet), strict=True):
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
    return bool(len(saved))


def _one_sided(scores: Tensor, recipe: Recipe) -> Tensor:
    """Whether each experiment's scores lean to the sensitive side, as responses do and batch effects do not."""
    low, middle, high = (quantile(scores, share) for share in (0.1, 0.5, 0.9))
    up, down = high - middle, middle - low
    return up > 1.5 * down if recipe.sensitive == "high" else down > 1.5 * up


def _repeat_another(values: Tensor) -> Tensor:
    """Whether each experiment correlates with another, both with and without what a strain scores in all of them."""
    filled = values.where(values.isfinite(), median(values)[:, None]).float()
    distances = torch.maximum(correlation_distances(filled), correlation_distances(filled - filled.mean(0)))
    return 1 - distances.fill_diagonal_(1).amin(1) > max(REPEATED, chance_correlation(values.shape[1]))

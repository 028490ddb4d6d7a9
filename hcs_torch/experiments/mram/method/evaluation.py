"""Leave-one-gene-out AUCs of M-RAM's models and of four one-column baselines, every choice made inside the fold."""

from statistics import mode
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch import progress
from hcs_torch.experiments.mram.method.discriminant import Ranking
from hcs_torch.experiments.mram.method.training import Fits, TrainingSets, by_unit
from hcs_torch.experiments.mram.method.visibility import DECIMALS
from hcs_torch.ops.blocks import budget, in_blocks, split
from hcs_torch.ops.ranking.auc import BYTES_PER_ENTRY, fold_auc, training_auc
from hcs_torch.ops.ranking.rank_scores import GroupRanks, rsa_tables
from hcs_torch.ops.ranking.ranks import doubled_ranks
from hcs_torch.ops.segments import Segments
from hcs_torch.ops.sort import argsort, quantile, sort

METHODS = ("mram", "mram_optimal", "mram_selective", "second_best", "driger", "rsa", "quartile")
LASSO = slice(1, 3)  # of the methods
QUARTILE_COLUMNS = 3  # as many features as the paper's thresholding used
BYTES_PER_VALUE = 160  # RSA's float64 and int64 temporaries for one reagent


class Evaluation(NamedTuple):
    """The methods side by side."""

    areas: pd.DataFrame  # a row a set and method
    left_out: pd.DataFrame  # a row a set, method and training gene, with its AUC
    control_ranks: np.ndarray  # (sets, methods but the last, controls) among the library's genes


class _Baselines:
    """Each baseline's score of every gene and control in any columns, larger for a stronger hit."""

    def __init__(self, reagents: Tensor, group: Tensor, dnes: Tensor, sets: TrainingSets) -> None:
        self.reagents, self.groups, self.dnes, self.sets = reagents, Segments.of(group), dnes, sets
        self.tails = rsa_tables(self.groups, len(reagents))

    def scores(self, columns: slice | Tensor) -> Tensor:
        """(baseline, end, column, unit): second best, dRIGER, RSA and the mean, at the high end and the low one."""
        values = self.reagents[columns]
        ranks = GroupRanks(values, self.groups)
        dnes, mean = self.dnes[columns], self.groups.mean(values)
        high = [-ranks.second_best(), dnes, -ranks.rsa(known=self.tails).float(), mean]
        low = [-ranks.mirror().second_best(), -dnes, -ranks.rsa(known=self.tails).float(), -mean]
        scores = by_unit(torch.cat([part for pair in zip(high, low, strict=True) for part in pair]), self.sets)
        return scores.nan_to_num(torch.finfo(scores.dtype).min).view(4, 2, len(values), -1)

    def choose(self) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        """The scores in the columns that any fold chose, and each set's ends and places (choices, folds) in them."""
        sets, device, bytes_each = self.sets, self.reagents.device, self.reagents.shape[1] * BYTES_PER_VALUE
        label, fold = sets.label[:, : sets.genes], sets.outer[:, : sets.genes]
        positives = label.sum(1).tolist()

        def judge(block: slice) -> list[Tensor]:
            scores = self.scores(block)[..., : sets.genes]
            ranks, areas = doubled_ranks(scores.flatten(0, 2)).long(), []
            for some in split(len(label), ranks.numel() * BYTES_PER_ENTRY, budget(device)):
                found = training_auc(ranks, label[some], fold[some], max(positives[some])).float()
                by_set = zip(found.unflatten(1, scores.shape[:3]), positives[some], strict=True)
                areas += [area[..., :count] for area, count in by_set]
            return areas

        parts = in_blocks(judge, len(self.reagents), bytes_each, device, "Judging baselines")
        ends, chosen = zip(*(_choose(torch.cat(areas, 2)) for areas in zip(*parts, strict=True)), strict=True)
        columns, places = torch.cat(chosen, 1).unique(return_inverse=True)
        scores = torch.cat(
            [self.scores(columns[block]) for block in split(len(columns), bytes_each, budget(device))], 2
        )
        means = scores[3].where(scores[3] > torch.finfo(scores.dtype).min, torch.nan)
        scores[3] = means >= quantile(means[..., : sets.genes], 0.75)[..., None]
        return scores, list(zip(ends, places.split(positives, 1), strict=True))


def evaluate(
    reagents: Tensor, group: Tensor, dnes: Tensor, sets: TrainingSets, ranking: Ranking, fits: Fits, lasso: Tensor
) -> Evaluation:
    """Each method's mean over folds of the left-out positive's AUC among left-out library genes.

    ``reagents`` is (columns, reagents), ``group`` (reagents,) and ``dnes`` (columns, groups). ``lasso`` (2, sets,
    groups) holds the scores of the two final Lasso models.
    """
    scores, choices = _Baselines(reagents, group, dnes, sets).choose()
    label, fold = sets.label[:, : sets.genes], sets.outer[:, : sets.genes]
    left_out = by_unit(torch.cat([ranking.left_out[None], fits.left_out]).flatten(0, 1), sets).unflatten(0, (3, -1))
    final = by_unit(torch.cat([ranking.scores[None], lasso]).flatten(0, 1), sets).unflatten(0, (3, -1))
    kind = torch.arange(3 + min(QUARTILE_COLUMNS, len(reagents)), device=dnes.device).clamp(max=3)[:, None]
    genes, positives = torch.arange(sets.genes, device=dnes.device), label.sum(1).tolist()
    codes = torch.cat([place[:3] * 2 + end[:3] for end, place in choices], 1).cpu().split(positives, 1)
    areas, control_ranks = [], []
    with progress.task("Measuring AUCs", sum(positives)) as advance:
        for at, (end, place) in enumerate(choices):
            picked = scores[kind, end[:, fold[at]], place[:, fold[at]], genes]
            methods = torch.cat([left_out[:, at, : sets.genes], picked[:3], picked[3:].amin(0, keepdim=True)])
            areas.append(fold_auc(methods, label[at], fold[at], positives[at]))
            usual = [mode(folds) for folds in codes[at].tolist()]  # each baseline's most frequent choice
            whole = torch.stack([*final[:, at], *(scores[number, x % 2, x // 2] for number, x in enumerate(usual))])
            control_ranks.append(_control_ranks(whole, sets.genes))
            advance(positives[at])
    by_gene = _by_gene(torch.cat(areas, 1).cpu().numpy(), sets, fits)
    return Evaluation(_by_set(by_gene, fits), by_gene, torch.stack(control_ranks).cpu().numpy())


def _control_ranks(scores: Tensor, genes: int) -> Tensor:
    """The mid-rank (methods, controls) that each control would have among the first ``genes`` of ``scores``."""
    library, controls = sort(scores[:, :genes]), scores[:, genes:].contiguous()
    below = torch.searchsorted(library, controls) + torch.searchsorted(library, controls, right=True)
    return genes + 1 - below / 2


def _by_gene(areas: np.ndarray, sets: TrainingSets, fits: Fits) -> pd.DataFrame:
    """From ``areas`` (methods, the folds of all sets), a row a method and left-out gene."""
    at, unit = sets.label.nonzero().T
    at, unit, fold, nested = (part.cpu().numpy() for part in (at, unit, sets.outer[at, unit], fits.nested))
    areas[LASSO, ~nested[at]] = np.nan
    folds = pd.DataFrame({"training_set": np.array(sets.names, object)[at], "unit": unit[np.lexsort((fold, at))]})
    rows = folds.loc[folds.index.repeat(len(METHODS))].reset_index(drop=True)
    return rows.assign(method=METHODS * len(folds), auc=areas.T.ravel())


def _by_set(by_gene: pd.DataFrame, fits: Fits) -> pd.DataFrame:
    areas = by_gene.groupby(["training_set", "method"], sort=False)["auc"]
    table = areas.agg(auc="mean", se="sem", folds="size").round(DECIMALS).reset_index()
    empty = np.full((len(fits.nested), len(METHODS)), np.nan)
    empty[:, LASSO] = fits.empty.float().where(fits.nested, torch.nan).T.cpu().numpy()
    return table.assign(empty_folds=pd.array(empty.ravel(), "Int64"))


def _choose(areas: Tensor) -> tuple[Tensor, Tensor]:
    """From training AUCs (baseline, end, column, fold), the ends and columns (choices, folds) that each fold takes.

    Three baselines take their best one; quartile thresholding takes the best few at one end.
    """
    columns = areas.shape[2]
    best = areas[:3].flatten(1, 2).argmax(1)
    column = argsort(areas[3].mT, descending=True)[..., :QUARTILE_COLUMNS].mT
    area = areas[3].gather(1, column)
    end = area.sum(1).argmax(0).expand_as(column[0])
    return torch.cat([best // columns, end]), torch.cat([best % columns, column.gather(0, end[None])[0]])

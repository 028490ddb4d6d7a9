"""Leave-one-gene-out AUC of M-RAM and of four one-column baselines, every choice made inside the fold."""

import pandas as pd
import torch
from torch import Tensor

from hcs_torch import progress
from hcs_torch.experiments.mram.method.training import Fits, TrainingSets
from hcs_torch.ops.blocks import budget, in_blocks, split
from hcs_torch.ops.ranking.auc import BYTES_PER_ENTRY, fold_auc, training_auc
from hcs_torch.ops.ranking.rank_scores import GroupRanks
from hcs_torch.ops.segments import Segments
from hcs_torch.ops.sort import quantile

METHODS = ("mram", "mram_selective", "second_best", "driger", "rsa", "quartile")
QUARTILE_COLUMNS = 3  # as many features as the paper's thresholding used
DECIMALS = 12  # AUCs that are equal on paper are then equal, in whatever order their folds were summed
BYTES_PER_VALUE = 160  # RSA's float64 and int64 temporaries for one reagent


class _Baselines:
    """Each baseline's score of every library gene in any columns, larger for a stronger hit."""

    def __init__(self, reagents: Tensor, group: Tensor, dnes: Tensor, sets: TrainingSets) -> None:
        self.reagents, self.groups, self.dnes = reagents, Segments.of(group), dnes
        library = sets.unit[sets.unit < sets.genes]
        self.rows, self.genes = len(library), Segments.of(library)

    def by_gene(self, values: Tensor) -> Tensor:
        """Leave out the controls, and average a gene's groups where it has one a plate."""
        return values[:, : self.rows] if self.rows == self.genes.count else self.genes.mean(values[:, : self.rows])

    def scores(self, columns: slice | Tensor) -> Tensor:
        """(baseline, end, column, gene): second best, dRIGER, RSA and the mean, at the high end and the low one."""
        values = self.reagents[columns]
        ranks = GroupRanks(values, self.groups)
        dnes, mean = self.dnes[columns], self.groups.mean(values)
        high = [-ranks.second_best(), dnes, -ranks.rsa().float(), mean]
        low = [-ranks.mirror().second_best(), -dnes, -ranks.rsa().float(), -mean]
        scores = self.by_gene(torch.cat([part for pair in zip(high, low, strict=True) for part in pair]))
        return scores.nan_to_num(torch.finfo(scores.dtype).min).view(4, 2, len(values), -1)


def evaluate(reagents: Tensor, group: Tensor, dnes: Tensor, sets: TrainingSets, fits: Fits) -> pd.DataFrame:
    """A row a set and method: the mean over folds of the left-out positive's AUC among left-out library genes.

    ``reagents`` is (columns, reagents), ``group`` (reagents,) and ``dnes`` (columns, groups).
    """
    baselines, device = _Baselines(reagents, group, dnes, sets), reagents.device
    label, fold = sets.label[:, : sets.genes], sets.outer[:, : sets.genes]
    positives = label.sum(1).tolist()

    def judge(block: slice) -> list[Tensor]:
        scores = baselines.scores(block)
        flat, areas = scores.flatten(0, 2), []
        for some in split(len(label), flat.numel() * BYTES_PER_ENTRY, budget(device)):
            found = (
                training_auc(flat, label[some], fold[some], max(positives[some])).float().unflatten(1, scores.shape[:3])
            )
            areas += [area[..., :count] for area, count in zip(found, positives[some], strict=True)]
        return areas

    parts = in_blocks(judge, len(reagents), reagents.shape[1] * BYTES_PER_VALUE, device, "Judging baselines")
    choices = [_choose(torch.cat(areas, 2)) for areas in zip(*parts, strict=True)]
    columns, places = torch.cat([column for _, column in choices], 1).unique(return_inverse=True)
    blocks = split(len(columns), reagents.shape[1] * BYTES_PER_VALUE, budget(device))
    scores = torch.cat([baselines.scores(columns[block]) for block in blocks], 2)
    means = scores[3].where(scores[3] > torch.finfo(scores.dtype).min, torch.nan)
    scores[3] = means >= quantile(means, 0.75)[..., None]

    kind = torch.arange(3 + min(QUARTILE_COLUMNS, len(reagents)), device=device).clamp(max=3)[:, None]
    genes, rows = torch.arange(sets.genes, device=device), []
    with progress.task("Measuring AUCs", sum(positives)) as advance:
        for at, ((end, _), place) in enumerate(zip(choices, places.split(positives, 1), strict=True)):
            picked = scores[kind, end[:, fold[at]], place[:, fold[at]], genes]
            methods = torch.cat([baselines.by_gene(fits.left_out[:, at]), picked[:3], picked[3:].amin(0, keepdim=True)])
            areas = fold_auc(methods, label[at], fold[at], positives[at])
            rows.append(torch.stack([areas.mean(1), areas.std(1) / positives[at] ** 0.5], 1))
            advance(positives[at])
    table = pd.DataFrame({"training_set": pd.Index(sets.names).repeat(len(METHODS)), "method": METHODS * len(label)})
    table[["auc", "se"]] = torch.cat(rows).cpu().numpy().round(DECIMALS)
    table["folds"] = pd.Index(positives).repeat(len(METHODS))
    empty = torch.nn.functional.pad(fits.empty.T.float(), (0, len(METHODS) - 2), value=torch.nan)
    table["empty_folds"] = pd.array(empty.flatten().cpu().numpy(), "Int64")
    return table


def _choose(areas: Tensor) -> tuple[Tensor, Tensor]:
    """From training AUCs (baseline, end, column, fold), the ends and columns (choices, folds) that each fold takes.

    Three baselines take their best one; quartile thresholding takes the best few at one end.
    """
    columns = areas.shape[2]
    best = areas[:3].flatten(1, 2).argmax(1)
    area, column = (part[:, :QUARTILE_COLUMNS] for part in areas[3].sort(dim=1, descending=True, stable=True))
    end = area.sum(1).argmax(0).expand_as(column[0])
    return torch.cat([best // columns, end]), torch.cat([best % columns, column.gather(0, end[None])[0]])

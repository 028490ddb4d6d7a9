"""Which training sets the screen can see: their left-out AUC against chance, and against their place on the plates."""

import pandas as pd
import torch
from torch import Tensor

from hcs_torch.experiments.mram.method.discriminant import Profiles
from hcs_torch.experiments.mram.method.training import TrainingSets, by_unit
from hcs_torch.ops.blocks import budget, split
from hcs_torch.ops.multiple_testing import adjust, student_to_normal
from hcs_torch.ops.ranking.auc import fold_auc

DECIMALS = 12  # AUCs that are equal on paper are then equal, in whatever order their folds were summed
# By chance a left-out gene's AUC has variance 1/12. Two genes that are alike raise each other's, which doubles it.
CHANCE_VARIANCE = 2 / 12
SEEN_FDR, SEEN_P = 0.05, 0.01  # the latter keeps a lone set from passing one time in twenty
SHAMS = 64  # shifted copies of a set, which give the spread of their AUCs to a tenth
RIVALS = 512  # genes at most that a sham's are ranked among; more would hardly move its AUC
WHOLE = 0.75  # of the largest sham's genes; one with fewer lies mostly on the set itself
SUREST = 0.999  # an AUC nearer to 0 or 1 counts as this near, so that its normal deviate is finite


def judge_sets(left_out: Tensor, sets: TrainingSets, profiles: Profiles, placed: bool) -> pd.DataFrame:
    """A row a set: its genes, the AUC of its ``left_out`` scores (sets, groups), and whether the screen sees it.

    If the genes are ``placed``, a set must also beat its shams. That can only raise p, so only small ones are retested.
    """
    scores, positives = by_unit(left_out, sets)[:, None, : sets.genes], sets.label.sum(1)
    label, fold, sizes = sets.label[:, : sets.genes], sets.outer[:, : sets.genes], positives.tolist()
    areas = [fold_auc(scores[at], label[at], fold[at], count).mean() for at, count in enumerate(sizes)]
    auc = torch.stack(areas).round(decimals=DECIMALS)
    p = torch.special.ndtr((0.5 - auc) * (positives / CHANCE_VARIANCE).sqrt())
    if placed:
        x, weights = (by_unit(part, sets)[:, sets.by_place].T for part in (profiles.x, profiles.own_weights))
        for at in (p <= SEEN_FDR).nonzero()[:, 0].tolist():
            member = label[at, sets.by_place]
            shams, separate = _deviate(sham_aucs(x, weights, member, sizes[at])), _separate_shams(member)
            centre = shams.nanmean()
            spread = (shams - centre).square().nanmean().sqrt().clamp(min=torch.finfo(shams.dtype).tiny)
            t = (centre.clamp(min=0) - _deviate(auc[at])) / spread * ((separate - 1) / (separate + 1)).sqrt()
            p[at] = p[at].fmax(torch.special.ndtr(student_to_normal(t, separate - 1)))
    columns = {"genes": positives, "auc": auc, "p": p, "fdr": adjust(p)}
    table = pd.DataFrame({"training_set": sets.names, **{name: x.cpu().numpy() for name, x in columns.items()}})
    return table.assign(seen=(table["fdr"] <= SEEN_FDR) & (table["p"] <= SEEN_P))


def sham_aucs(x: Tensor, weights: Tensor, member: Tensor, size: int) -> Tensor:
    """The left-out AUCs (shams,) of a set's pattern of wells, moved along the plates on to other genes.

    Libraries are often plated by family, and neighbours share whatever is left of position effects. ``x`` holds the
    genes' profiles and ``weights`` each one's own discriminant, both (genes, columns) in the order of the plates.
    ``member`` (genes,) marks the set's ``size`` genes, which take no part. A sham that this leaves too small is NaN.
    """
    genes, device = len(x), x.device
    shifts = _shifts(member)
    places = member.int().argsort(descending=True, stable=True)[:size]
    rivals = torch.arange(0, genes, -(-genes // RIVALS), device=device)
    rival_x, areas = x[rivals].T, []
    for block in split(SHAMS, 16 * size * (len(rivals) + x.shape[1]), budget(device)):
        sham = (places + shifts[block]) % genes
        kept, fair = ~member[sham], ~member[rivals] & ~member[(rivals - shifts[block]) % genes]
        own = weights[sham] * kept[:, :, None]
        without = own.sum(1, keepdim=True) - own
        lead = ((without * x[sham]).sum(2, keepdim=True) - without @ rival_x).sign_().mul_(fair[:, None])
        areas.append(0.5 + (lead.sum(2) * kept).sum(1) / (2 * kept.sum(1) * fair.sum(1)))
    left = size - _overlaps(member)
    return torch.cat(areas).where(left >= WHOLE * left.max(), torch.nan)


def _shifts(member: Tensor) -> Tensor:
    """By how many genes (shams, 1) each sham is moved."""
    return torch.arange(1, SHAMS + 1, device=member.device)[:, None] * len(member) // (SHAMS + 1)


def _overlaps(member: Tensor) -> Tensor:
    """How many genes (shams,) each sham shares with the set."""
    moved = member[(torch.arange(len(member), device=member.device) + _shifts(member)) % len(member)]
    return (moved & member).sum(1)


def _separate_shams(member: Tensor) -> Tensor:
    """How many independent shams these are worth. An AUC is of pairs of genes, and near shams share some."""
    shared = _overlaps(member).double() / member.sum()
    return SHAMS / (1 + shared.square().sum())


def _deviate(auc: Tensor) -> Tensor:
    return torch.special.ndtri(auc.double().clamp(1 - SUREST, SUREST))

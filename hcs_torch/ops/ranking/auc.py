"""How well scores tell true genes from false ones: AUCs of leave-one-out folds, and measures of a hit list."""

import torch
from torch import Tensor

from hcs_torch.ops.segments import take

BYTES_PER_ENTRY = 64  # training_auc's int64 temporaries, for one set, column and gene


def training_auc(ranks: Tensor, label: Tensor, fold: Tensor, folds: int) -> Tensor:
    """The AUC (sets, columns, folds) of each column of ``ranks`` (columns, genes) on the genes outside each fold.

    The ranks are doubled mid-ranks, with none missing; ``label`` and ``fold`` are (sets, genes). All folds together
    cost one pass: each takes the wins of its own positive, and the losses of its own negatives, off the Mann-Whitney
    count of all genes.
    """
    (columns, genes), sets = ranks.shape, len(label)
    ranks = ranks.long().expand(sets, -1, -1)
    positive_of = fold.new_zeros((sets, folds + 1))
    positive_of.scatter_(1, fold.where(label, folds), torch.arange(genes, device=fold.device).expand_as(fold))
    positive_ranks = ranks.gather(2, positive_of[:, None, :folds].expand(-1, columns, -1))
    positives = label.sum(1)[:, None, None]
    real = (torch.arange(folds, device=fold.device) < positives).expand_as(positive_ranks).long()

    # Twice the number of positives above a gene, and those level with it once.
    level = ranks.new_zeros((sets, columns, 2 * genes + 1)).scatter_add_(2, positive_ranks, real)
    beaten = level.cumsum(2).mul_(2).sub_(level).gather(2, ranks)
    fold_of = fold[:, None].expand_as(ranks)
    by_own_positive = (ranks - positive_ranks.gather(2, fold_of)).sign_().add_(1)
    wins = 2 * (genes - positives) - (ranks - 1 - beaten)  # of a positive, over all negatives
    lost_with = wins.where(label[:, None], beaten - by_own_positive)
    removed = torch.zeros_like(positive_ranks).scatter_add_(2, fold_of, lost_with)
    negatives = torch.zeros_like(positive_of).scatter_add_(1, fold, (~label).long())[:, None, :folds]
    pairs = (positives - 1) * (genes - positives - negatives)
    return ((beaten * ~label[:, None]).sum(2, keepdim=True) - removed).double() / (2 * pairs)


def fold_auc(scores: Tensor, label: Tensor, fold: Tensor, folds: int) -> Tensor:
    """The AUC (methods, folds) of ``scores`` (methods, genes) within each ``fold`` (genes,), which has one positive.

    That is the share of the fold's negatives below its positive, where a tie counts half.

    >>> fold_auc(torch.tensor([[2.0, 1, 2, 3, 0]]), torch.arange(5) == 0, torch.zeros(5, dtype=torch.long), 1)
    tensor([[0.6250]], dtype=torch.float64)
    """
    positive_score = scores.new_zeros((len(scores), folds + 1)).scatter_(
        1, fold.where(label, folds).expand_as(scores), scores
    )
    positive_score = take(positive_score, fold)
    counts = torch.cat(
        [(scores < positive_score).long() + (scores <= positive_score), 2 * torch.ones_like(fold)[None]]
    ).mul_(~label)
    sums = counts.new_zeros((len(counts), folds)).index_add_(1, fold, counts).double()
    return sums[:-1] / sums[-1]


def hit_metrics(rank: Tensor, called: Tensor, label: Tensor) -> Tensor:
    """Average precision, Matthews correlation and balanced accuracy (rows, 3) of rankings of the same genes.

    All are (rows, genes): ``rank`` from 1, which genes are ``called`` hits, and ``label``, which is 1 for a true
    gene, 0 for a false one and -1 for any other. A row that lacks either kind is NaN.

    >>> rank = torch.tensor([[1, 2, 3, 4, 5]])
    >>> hit_metrics(rank, rank <= 2, torch.tensor([[1, -1, 0, 1, 0]]))
    tensor([[0.8333, 0.5774, 0.7500]])
    """
    from torchmetrics.functional import classification as metrics

    rows = []
    for ranks, calls, labels in zip(rank.cpu(), called.long().cpu(), label.long().cpu(), strict=True):
        share, calls, truth = (part[labels >= 0] for part in (1 - ranks.double() / len(ranks), calls, labels))
        if not 0 < int(truth.sum()) < len(truth):
            rows.append([torch.nan] * 3)
            continue
        recalls = metrics.binary_recall(calls, truth) + metrics.binary_specificity(calls, truth)
        # With no call, or nothing else, the correlation is 0 / 0; the usual value is 0.
        correlation = metrics.binary_matthews_corrcoef(calls, truth) if 0 < int(calls.sum()) < len(calls) else 0
        rows.append([float(metrics.binary_average_precision(share, truth)), float(correlation), float(recalls / 2)])
    return torch.tensor(rows, device=rank.device)

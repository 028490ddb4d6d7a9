"""The overlap of all gene sets with the hits of all rankings at once, and of the sets with each other."""

import torch
from torch import Tensor

from hcs_torch.ops.blocks import budget, in_blocks, split
from hcs_torch.ops.ranking.factorials import LogFactorials
from hcs_torch.ops.segments import take


def hypergeometric_tail(overlap: Tensor, size: Tensor, drawn: Tensor, total: Tensor) -> Tensor:
    """ln P(X >= ``overlap``), where X of ``drawn`` genes out of ``total`` fall in a set of ``size``. All broadcast.

    >>> hypergeometric_tail(*torch.tensor([[2], [2], [2], [4]])).exp()
    tensor([0.1667], dtype=torch.float64)
    """
    overlap, size, drawn, total = torch.broadcast_tensors(overlap, size, drawn, total)
    result = torch.zeros_like(overlap, dtype=torch.float64)
    uncertain = overlap > (size + drawn - total).clamp(min=0)
    cases = torch.stack([part[uncertain] for part in (overlap, size, drawn, total)]).long()
    if not cases.numel():
        return result
    terms, largest = torch.stack([(torch.minimum(cases[1], cases[2]) - cases[0]).max() + 1, cases[3].max()]).tolist()
    log_choose = LogFactorials(largest, result.device).choose
    steps = torch.arange(max(terms, 1), device=result.device)

    def tail(block: slice) -> Tensor:
        least, good, draws, length = cases[:, block, None]
        most = torch.minimum(good, draws)
        x = torch.minimum(least + steps, most)
        ways = log_choose(good, x).add_(log_choose(length - good, draws - x))
        return ways.masked_fill_(least + steps > most, -torch.inf).logsumexp(1) - log_choose(length, draws)[:, 0]

    tails = in_blocks(tail, cases.shape[1], 64 * len(steps), result.device, "Testing overlaps")
    return result.masked_scatter_(uncertain, torch.cat(tails).clamp_(max=0))


def count_members(marked: Tensor, members: Tensor, sizes: Tensor) -> Tensor:
    """How many genes of each set are ``marked`` (rankings, genes). ``members`` lists the sets' genes, set by set.

    >>> count_members(torch.tensor([[True, False, True]]), torch.tensor([0, 1, 0, 2]), torch.tensor([2, 2]))
    tensor([[1, 2]])
    """
    ends = sizes.cumsum(0)
    parts = []
    for block in split(len(marked), 24 * len(members), budget(marked.device)):
        running = torch.nn.functional.pad(take(marked[block], members).cumsum(1), (1, 0))
        parts.append(take(running, ends) - take(running, ends - sizes))
    return torch.cat(parts)


def normal_scores(ranks: Tensor, lengths: Tensor) -> Tensor:
    """The value that a standard normal sample of ``lengths`` would have at ``ranks``, the largest at rank 1."""
    return torch.special.ndtri((lengths - ranks.double() + 0.5) / lengths)


def kappa(marked: Tensor, total: int) -> Tensor:
    """Cohen's kappa (sets, sets) between the rows of ``marked`` (sets, genes), among ``total`` genes.

    >>> kappa(torch.tensor([[True, True, False], [True, False, True]]), 4)[0]
    tensor([1., 0.], dtype=torch.float64)
    """
    both = (marked.float() @ marked.float().T).double()
    size = both.diagonal()
    chance = size[:, None] * size / total
    return (2 * (both - chance) / (size[:, None] + size - 2 * chance)).nan_to_num_(1)

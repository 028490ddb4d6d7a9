"""SCUDO's distance: how well each of two samples' signatures is enriched in the other's ranking (Lauria et al.).

The running sum is that of :func:`hcs_torch.ops.ranking.running_sum.peaks` with unit weights, which judges it in
the tests. Here the hits must be sorted anew for every pair of samples, and there are no ties, weights or gaps. So the
sort and the sum are one step, in 32-bit integers.
"""

from itertools import product

import torch
from torch import Tensor

from hcs_torch import progress
from hcs_torch.kernels import fused
from hcs_torch.ops.blocks import budget, in_blocks, split
from hcs_torch.ops.dispatch import on_cpu, tuned
from hcs_torch.ops.signatures.extract import Signatures
from hcs_torch.ops.signatures.long_sets import extremes_by_stacks
from hcs_torch.ops.signatures.short_sets import extremes_by_network
from hcs_torch.ops.sort import sort

BYTES_PER_HIT = 24  # its position, the running sum there, and the indices that torch's sort keeps
BYTES_PER_PAIR = 64  # both extremes, and what becomes of them
FUSED_HITS = 1 << 30  # the torch form takes 0.1 s for these on an H100; a kernel takes seconds to compile, once
FUSED_SIZE = 1024  # longer signatures do not fit a GPU's registers


def _extremes_on_cpu(positions: Tensor, members: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor] | None:
    return extremes_by_network(positions, members, lengths) or extremes_by_stacks(positions, members, lengths)


@fused("signature_distance")
@on_cpu(_extremes_on_cpu)
def extremes(positions: Tensor, members: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """The lowest and highest point (fits, profiles, sets) of each gene set's running sum in each profile.

    For n genes at the sorted positions p_0 ... of a list of G, in units of 1 / (n (G - n))::

        lowest = min_k (k G - n p_k)        highest = max_k (k G - n p_k) + G - n

    ``positions`` is (fits, profiles, genes), ``members`` (fits, sets, n) and ``lengths`` (fits,) is G.

    >>> extremes(torch.arange(10)[None, None], torch.tensor([[[0, 4, 9]]]), torch.tensor([10]))
    (tensor([[[-7]]], dtype=torch.int32), tensor([[[7]]], dtype=torch.int32))
    """
    (fits, profiles, genes), (sets, size) = positions.shape, members.shape[1:]
    kind = torch.int32 if genes * size < 1 << 31 else torch.int64
    steps = (lengths[:, None] * torch.arange(size, device=lengths.device)).to(kind)[:, None, None]
    lowest, highest = steps.new_empty((2, fits, profiles, sets))
    room = budget(positions.device) // BYTES_PER_HIT
    by_set = split(sets, size, room)
    row = size * -(-sets // len(by_set))
    for fit, block, part in product(split(fits, profiles * row, room), split(profiles, row, room), by_set):
        hits = _sorted_hits(positions[fit, block], members[fit, part]).to(kind)
        torch.sub(steps[fit], hits, alpha=size, out=hits)
        lowest[fit, block, part], highest[fit, block, part] = hits.amin(3), hits.amax(3)
    return lowest, highest.add_((lengths - size).to(kind)[:, None, None])


def _sorted_hits(positions: Tensor, members: Tensor) -> Tensor:
    """Where each set's genes stand in each profile (fits, profiles, sets, n), rising."""
    hits = positions.gather(2, members.flatten(1)[:, None].expand(-1, positions.shape[1], -1))
    return sort(hits.unflatten(2, members.shape[1:]))


def enrichment(positions: Tensor, members: Tensor, lengths: Tensor) -> Tensor:
    """The extreme of :func:`extremes` that is farther from 0: the enrichment score, times n (G - n)."""
    size = members.shape[2]
    worthwhile = positions.shape[1] * members.numel() >= FUSED_HITS and size <= FUSED_SIZE
    form = extremes if worthwhile and positions.shape[2] * size < 1 << 31 else extremes.__wrapped__  # type: ignore[attr-defined]
    lowest, highest = form(positions, members, lengths)
    balance = highest + lowest
    scores = highest.where(balance > 0, lowest)
    level = (balance == 0).nonzero()
    for block in split(len(level), 64 * size, budget(positions.device)):
        fit, profile, member = level[block].T
        hits = sort(positions[fit[:, None], profile[:, None], members[fit, member]].int())
        scores[fit, profile, member] *= -_sign_by_rounding(hits.double(), lengths[fit, None].double()).to(scores.dtype)
    return scores


def _sign_by_rounding(hits: Tensor, lengths: Tensor) -> Tensor:
    """Where both extremes are equally far from 0, rScudo's floating-point sum picks one. This picks the same."""
    size = torch.full_like(lengths, hits.shape[1])  # a GPU would multiply by the reciprocal of a plain number
    passed = torch.arange(hits.shape[1], dtype=hits.dtype, device=hits.device)
    missed = (hits - passed) / (lengths - size)
    walk = torch.stack([passed / size - missed, (passed + 1) / size - missed], 2).flatten(1)
    return walk.gather(1, walk.abs().argmax(1, keepdim=True))[:, 0].sign()


def distances(rows: Signatures, columns: Signatures | None = None) -> Tensor:
    """The distance (fits, rows, columns) between samples, from 0 to 2; without ``columns``, among the ``rows``.

    With E(i, j) = (ES(up_i in j) - ES(down_i in j)) / 2, it is 1 - (E(i, j) + E(j, i)) / 2. Everything before one last
    division is a whole number, so it is symmetric to the last bit, and the same on every device.

    >>> from hcs_torch.ops.signatures.extract import rank_samples
    >>> distances(rank_samples(torch.tensor([[1.0, 2, 3, 4], [4, 3, 2, 1]]).double(), 1, 1)).tolist()
    [[[0.0, 2.0], [2.0, 0.0]]]
    """
    sizes = (rows.up.shape[2], rows.down.shape[2])
    up_unit, down_unit = ((size * (rows.lengths - size)).double()[:, None, None] for size in sizes)
    other = rows if columns is None else columns
    fits, count = other.up.shape[:2]
    total = up_unit.new_empty((fits, rows.up.shape[1], count))

    def add(profiles: Signatures, sets: Signatures, into: Tensor, fresh: bool) -> None:
        # Ends of one size go together, so that the profiles are prepared once.
        ends = [sets.up.contiguous(), sets.down.contiguous()]
        ends = [torch.cat(ends, 1)] if sizes[0] == sizes[1] else ends

        def score(block: slice) -> None:
            scores = [enrichment(profiles.positions[:, block], end, rows.lengths) for end in ends]
            ups, downs = scores if len(scores) == 2 else scores[0].chunk(2, 2)
            part = (ups * down_unit).addcmul_(downs, up_unit, value=-1)
            if fresh:
                into[:, block].copy_(part)
            else:
                into[:, block].add_(part)
            advance(part.numel())

        # On the CPU a block is at most a few milliseconds of work, so that small batches fill the threads too.
        per_pair = tuned(total.device, cpu=max(BYTES_PER_PAIR, sum(sizes)), gpu=BYTES_PER_PAIR)
        bytes_each = fits * (into.shape[2] * per_pair + 4 * profiles.positions.shape[2])
        in_blocks(score, into.shape[1], bytes_each, total.device, "Distances")

    with progress.task("Distances", total.numel() * (1 if columns is None else 2)) as advance:
        add(rows, other, total, fresh=True)
        if columns is not None:
            add(columns, rows, total.mT, fresh=False)
    if columns is None:
        _add_transpose(total)
    return total.div_(-4 * up_unit * down_unit).add_(1)


def _add_transpose(matrices: Tensor) -> None:
    """Make each of ``matrices`` (fits, n, n) its sum with its transpose, in place and without a copy of it."""
    fits, count = matrices.shape[:2]
    for band in split(count, 8 * fits * count, budget(matrices.device)):
        both = matrices[:, band, band.start :] + matrices[:, band.start :, band].mT
        matrices[:, band, band.start :], matrices[:, band.start :, band] = both, both.mT

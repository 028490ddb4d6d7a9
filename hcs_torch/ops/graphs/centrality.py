"""Joint spectral centrality (Diaz et al. 2015): one vector that is nearly the leading eigenvector of every network."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

STEPS = 40  # of Lanczos between restarts
RESTARTS = 100
TOLERANCE = 1e-13  # of the residual, relative to the eigenvalue
SAME = 1e-4  # two unit vectors that differ by more in an entry are different answers


class Centrality(NamedTuple):
    """The unit vector (nodes,), and how far it can be trusted."""

    values: Tensor
    converged: bool
    unique: bool  # false if the eigenvalue is repeated, as when two separate parts are equally dense


def joint_centrality(pairs: Tensor, weights: Tensor, layer: Tensor, nodes: int) -> Centrality:
    """The unit x that minimises sum_m |A_m x - lambda_m x|^2, lambda_m being the top eigenvalue of network m.

    It is the lowest eigenvector of sum_m (A_m - lambda_m I)^2, signed to a positive sum; for one network, eigenvector
    centrality. Of several equal answers it is the one nearest to all ones. ``pairs`` (edges, 2) are undirected and
    distinct within their network, which ``layer`` (edges,) numbers; ``weights`` (edges,) are positive.

    >>> star = torch.tensor([[0, 1], [0, 2]])
    >>> joint_centrality(star, torch.ones(2), torch.zeros(2, dtype=torch.long), 3).values.square()
    tensor([0.5000, 0.2500, 0.2500], dtype=torch.float64)
    """
    present, layer = layer.unique(return_inverse=True)
    layers = len(present)
    # All networks form one block-diagonal sparse matrix, whose rows are summed in a fixed order on every device.
    rows, columns = (torch.cat([pairs, pairs.flip(1)]) + (layer * nodes).repeat(2)[:, None]).T
    rows, order = rows.sort(stable=True)
    columns, entries = columns[order], (weights.double() / weights.max()).repeat(2)[order]
    offsets = torch.searchsorted(rows, torch.arange(layers * nodes + 1, device=rows.device))

    def adjacency(x: Tensor) -> Tensor:
        """A_m x_m for ``x`` (..., layers, nodes)."""
        flat = x.reshape(-1, layers * nodes)
        products = flat.gather(1, columns.expand(len(flat), -1)).mul_(entries)
        ends = offsets.expand(len(flat), -1).contiguous()
        return torch.segment_reduce(products, "sum", offsets=ends, axis=1, unsafe=True, initial=0).view(x.shape)

    # A second, arbitrary start ends at another vector exactly when the answer is not unique.
    starts = torch.from_numpy(np.stack([np.ones(nodes), np.random.default_rng(0).random(nodes)])).to(rows.device)
    if layers == 1:
        _, vectors, converged = _leading(adjacency, starts)
    else:
        tops, _, settled = _leading(adjacency, starts[:1].expand(layers, -1))
        ceiling = 4 * tops.square().sum()  # no eigenvalue of the sum is larger

        def reversed_misfit(x: Tensor) -> Tensor:
            misfit = x[:, None].expand(-1, layers, -1)
            for _ in range(2):
                misfit = adjacency(misfit) - tops[:, None] * misfit
            return ceiling * x - misfit.sum(1)

        _, vectors, converged = _leading(reversed_misfit, starts)
        converged &= settled
    vectors = vectors * (1 - 2 * (vectors.sum(1, keepdim=True) < 0))
    return Centrality(vectors[0], converged, bool((vectors[0] - vectors[1]).abs().max() < SAME))


def _leading(multiply: Callable[[Tensor], Tensor], start: Tensor) -> tuple[Tensor, Tensor, bool]:
    """The largest, positive eigenvalue and its vector from each ``start`` (batch, n), by restarted Lanczos."""
    batch, size = start.shape
    steps = min(STEPS, size)
    basis, images = start.new_empty((2, batch, steps, size))
    vector = start / start.norm(dim=1, keepdim=True)
    for _ in range(RESTARTS):
        for step in range(steps):
            basis[:, step], images[:, step] = vector, multiply(vector)
            rest, known = images[:, step, None], basis[:, : step + 1]
            for _ in range(2):  # once leaves rounding errors that grow
                rest = torch.baddbmm(rest, rest @ known.mT, known, alpha=-1)
            length = rest.norm(dim=2)
            # Once the space is exhausted, what remains is rounding, and the other vectors are zero.
            vector = (rest[:, 0] / length).where(length > TOLERANCE / 8 * images[:, 0].norm(dim=1, keepdim=True), 0)
        values, mixes = (part.to(start.device) for part in torch.linalg.eigh((basis @ images.mT).cpu()))
        value, mix = values[:, -1], mixes[:, None, :, -1]
        vector = (mix @ basis)[:, 0]
        if converged := bool((((mix @ images)[:, 0] - value[:, None] * vector).norm(dim=1) <= TOLERANCE * value).all()):
            break
    return value, vector, converged

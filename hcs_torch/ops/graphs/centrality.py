"""Joint spectral centrality (Diaz et al. 2015): one vector that is nearly the leading eigenvector of every network.

A network of hits is too small and too sparse to repay a GPU, so this op runs on the CPU, on SciPy's eigensolver.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, aslinearoperator, cg, eigsh
from torch import Tensor

LANCZOS_VECTORS = 40
RESTARTS = 200
TOLERANCE = 1e-13  # of the residual, relative to the eigenvalue
ROUGH_TOLERANCE = 1e-3  # for an approximate answer, where the top eigenvalues lie too close for an exact one
SAME = 1e-4  # two unit vectors that differ by more in an entry are different answers


class Centrality(NamedTuple):
    """The unit vector (nodes,), and how far it can be trusted."""

    values: Tensor
    converged: bool
    unique: bool  # false if the eigenvalue is repeated, as when two separate parts are equally dense


class _Eigenpair(NamedTuple):
    value: float
    vector: np.ndarray  # of length 1, with a sum of 0 or more
    converged: bool


def joint_centrality(pairs: Tensor, weights: Tensor, layer: Tensor, nodes: int) -> Centrality:
    """The unit x that minimises sum_m |A_m x - lambda_m x|^2, lambda_m being the top eigenvalue of network m.

    It is the lowest eigenvector of sum_m (A_m - lambda_m I)^2, signed to a positive sum; for one network, eigenvector
    centrality. Of several equal answers it is the one nearest to all ones. ``pairs`` (edges, 2) are undirected and
    distinct within their network, which ``layer`` (edges,) numbers; ``weights`` (edges,) are positive.

    >>> star = torch.tensor([[0, 1], [0, 2]])
    >>> joint_centrality(star, torch.ones(2), torch.zeros(2, dtype=torch.long), 3).values.square()
    tensor([0.5000, 0.2500, 0.2500], dtype=torch.float64)
    """
    networks = _adjacencies(pairs.cpu().numpy(), weights.double().cpu().numpy(), layer.cpu().numpy(), nodes)
    start, other_start = np.random.default_rng(0).random((2, nodes))
    tops = [_leading(network, start) for network in networks]
    operator = networks[0] if len(networks) == 1 else _reversed_misfit(networks, [top.value for top in tops])
    found = tops[0] if len(networks) == 1 else _leading(operator, start)

    # Another start ends at another vector exactly when the answer is not unique.
    unique = bool(np.abs(found.vector - _leading(operator, other_start).vector).max() < SAME)
    vector = found.vector if unique or not found.converged else _nearest_to_ones(operator, found)
    converged = all(pair.converged for pair in (*tops, found))
    return Centrality(values=torch.from_numpy(vector).to(weights.device), converged=converged, unique=unique)


def _adjacencies(pairs: np.ndarray, weights: np.ndarray, layer: np.ndarray, nodes: int) -> list[LinearOperator]:
    edges_of = (layer == number for number in np.unique(layer))
    halves = (csr_array((weights[edges] / weights.max(), tuple(pairs[edges].T)), (nodes, nodes)) for edges in edges_of)
    return [aslinearoperator(half + half.T) for half in halves]


def _reversed_misfit(networks: list[LinearOperator], tops: list[float]) -> LinearOperator:
    """c I - sum_m (A_m - lambda_m I)^2, with c so large that no eigenvalue is negative."""
    ceiling = 4 * sum(top**2 for top in tops)

    def multiply(x: np.ndarray) -> np.ndarray:
        product = ceiling * x
        for network, top in zip(networks, tops, strict=True):
            misfit = network @ x - top * x
            product -= network @ misfit - top * misfit
        return product

    return LinearOperator(networks[0].shape, multiply, dtype=float)


def _leading(operator: LinearOperator, start: np.ndarray) -> _Eigenpair:
    """The largest eigenvalue of a symmetric ``operator``, and its vector."""

    def solve(tolerance: float, restarts: int | None) -> _Eigenpair:
        basis = min(LANCZOS_VECTORS, len(start))
        (value,), vectors = eigsh(operator, 1, which="LA", v0=start, ncv=basis, maxiter=restarts, tol=tolerance)
        vector = vectors[:, 0] * np.copysign(1, vectors.sum())
        return _Eigenpair(value=float(value), vector=vector, converged=tolerance <= TOLERANCE)

    with suppress(ArpackNoConvergence):
        return solve(TOLERANCE, RESTARTS)
    return solve(ROUGH_TOLERANCE, None)


def _nearest_to_ones(operator: LinearOperator, found: _Eigenpair) -> np.ndarray:
    """The projection of all ones on the eigenspace that holds ``found``, at length 1.

    Conjugate gradients on the singular (lambda I - M) y = (lambda I - M) 1 find the part y that lies outside it.
    """
    ones = np.ones_like(found.vector)
    shifted = LinearOperator(operator.shape, lambda x: found.value * x - operator @ x, dtype=float)
    outside, _ = cg(shifted, shifted @ ones, rtol=0, atol=TOLERANCE * found.value * np.linalg.norm(ones))
    length = np.linalg.norm(ones - outside)
    return (ones - outside) / length if length > SAME else found.vector

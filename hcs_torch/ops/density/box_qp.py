"""Small dense quadratic programs over a box with one sum constraint, solved together."""

import torch
from torch import Tensor

from hcs_torch.ops.sort import sort

MOST_STEPS = 40  # about 10 are usual
GAP = 1e-9  # the largest product of a slack and its multiplier at which to stop
TO_THE_EDGE = 0.995  # of the way to the boundary that a step may go
RIDGE = 1e-10  # keeps the factorisation alive where two cells are the same


def solve_box_qp(quadratic: Tensor, linear: Tensor, upper: Tensor, total: Tensor) -> Tensor:
    """Minimise a'Qa / 2 + c'a subject to 0 <= a <= ``upper`` and sum a = ``total``, by Mehrotra's interior points.

    Its number of steps does not depend on how ill-conditioned Q is, as a Gaussian kernel of few features always is.
    Q is (problems, size, size), c and ``upper`` (problems, size) and ``total`` (problems,), in float64. Variables
    at a bound are returned exactly on it.

    >>> ones = torch.ones(1, 3).double()
    >>> solve_box_qp(ones.diag_embed(), ones * torch.tensor([0, 0, 9]), ones, ones[:, 0])
    tensor([[0.5000, 0.5000, 0.0000]], dtype=torch.float64)
    """
    start = (total / upper.sum(1)).clamp(1e-9, 1 - 1e-9)[:, None] * upper
    sign = linear.new_tensor([1, -1])[:, None]
    slack = torch.stack([start, upper - start], 1)  # (problems, 2, size): the distances to both bounds
    gradient = (start[:, None] @ quadratic)[:, 0] + linear
    middle = sort(gradient)[:, (gradient.shape[1] - 1) // 2, None]  # CUDA's own median refuses a deterministic run
    gradient = (gradient - middle)[:, None]
    dual = (sign * gradient).clamp(min=0) + gradient.abs().mean(2, keepdim=True) + 0.01  # feasible, and stays so
    system, diagonal = quadratic.clone(), quadratic.diagonal(dim1=1, dim2=2) + RIDGE
    for _ in range(MOST_STEPS):
        products = slack * dual
        gap, going = products.mean((1, 2), keepdim=True), products.amax((1, 2), keepdim=True) > GAP
        if not bool(going.any()):
            break
        weight = dual / slack
        system.diagonal(dim1=1, dim2=2).copy_(diagonal + weight.sum(1))
        factor = torch.linalg.cholesky_ex(system).L
        along_sum = _solve(factor, torch.ones_like(slack[:, :1]))
        newton = (factor, along_sum / along_sum.sum(2, keepdim=True), sign, weight)
        move, dual_move = _direction(*newton, -dual)
        length = _longest_step(slack, dual, move, dual_move)
        reached = (slack.addcmul(length, move) * dual.addcmul(length, dual_move)).mean((1, 2), keepdim=True)
        target = (reached / gap) ** 3 * gap
        move, dual_move = _direction(*newton, (target - move * dual_move) / slack - dual)
        length = TO_THE_EDGE * _longest_step(slack, dual, move, dual_move) * going
        slack, dual = slack.addcmul(length, move), dual.addcmul(length, dual_move)
    bound = slack < dual
    return upper.where(bound[:, 1], slack[:, 0].masked_fill(bound[:, 0], 0))


def _solve(factor: Tensor, rows: Tensor) -> Tensor:
    half = torch.linalg.solve_triangular(factor, rows.mT, upper=False)
    return torch.linalg.solve_triangular(factor.mT, half, upper=True).mT


def _direction(factor: Tensor, along_sum: Tensor, sign: Tensor, weight: Tensor, pull: Tensor) -> tuple[Tensor, Tensor]:
    """Newton's move of the slacks and the multipliers that keeps the sum."""
    free = _solve(factor, pull[:, :1] - pull[:, 1:])
    move = sign * free.addcmul(along_sum, free.sum(2, keepdim=True), value=-1)
    return move, pull.addcmul(weight, move, value=-1)


def _longest_step(slack: Tensor, dual: Tensor, move: Tensor, dual_move: Tensor) -> Tensor:
    return -1 / torch.minimum(move / slack, dual_move / dual).amin((1, 2), keepdim=True).clamp_(max=-1)

"""The one-class support vector machine with a Gaussian kernel (Schölkopf et al. 2001). No n x n kernel is formed."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hcs_torch.ops.blocks import budget, in_blocks, parallel_map, split
from hcs_torch.ops.density.box_qp import solve_box_qp
from hcs_torch.ops.products import inner

TOLERANCE = 1e-3  # libsvm's, on the same scale
MOST_ROUNDS = 200  # 2 or 3 are usual
WORKING_SET = 256  # cells solved for at a time
LARGEST_SET = 2048  # where many cells lie on the boundary itself
QUICK_ROUNDS = 3  # after so many, a working set is drawn from further down the list of violations
SPREAD = 32  # times its size: how much further
GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly between 0 and 1
DENSITY_SAMPLE = 256  # cells from which a first density is estimated
KERNEL_BYTES = 2 << 20  # of one block of the kernel on the CPU, which should stay in a core's own cache


class OneClassFit(NamedTuple):
    """A batch of fitted boundaries."""

    alpha: Tensor  # (problems, cells) from 0 to 1; the first of identical cells carries the weight of them all
    rho: Tensor  # (problems,) the kernel sum on the boundary
    violation: Tensor  # (problems,) of the optimality conditions; below the tolerance where a fit converged


class Boundary(NamedTuple):
    """One fitted boundary: its support vectors (vectors, features) and their weights, alpha / rho."""

    vectors: Tensor
    weights: Tensor

    @classmethod
    def of(cls, fit: OneClassFit, x: Tensor, problem: int = 0) -> "Boundary":
        """The boundary of one ``problem`` of a fit to ``x``."""
        support = fit.alpha[problem].nonzero()[:, 0]
        return cls(x[problem, support], (fit.alpha[problem, support] / fit.rho[problem]).to(x.dtype))

    def score(self, x: Tensor) -> Tensor:
        """s(x) = sum_i alpha_i k(x_i, x) / rho - 1 for the cells ``x`` (cells, features): below 0 is outside."""
        right = _lift(self.vectors, left=False)

        def block_score(block: slice) -> Tensor:
            return _kernel_sums(_lift(x[block], left=True)[None], right[None], self.weights[None])[0]

        each = 4 * x.element_size() * x.shape[1] + len(right) // 2
        return (
            torch.cat([x.new_empty(0), *in_blocks(block_score, len(x), each, x.device, "Scoring cells")]).double() - 1
        )


def fit_one_class(x: Tensor, used: Tensor, nu: float = 0.05, tolerance: float = TOLERANCE) -> OneClassFit:
    """Enclose all but a share ``nu`` of the ``used`` (problems, cells) cells of ``x`` (problems, cells, features).

    With k(x, y) = exp(-|x - y|^2 / features), on z-scores, it minimises a'Ka / 2 over 0 <= a <= 1, sum a = nu n.
    Each round solves exactly for the cells that are furthest from optimal or nearest the boundary, and then brings
    the gradient Ka of all cells up to date with the columns that changed.

    >>> x = torch.linspace(-2, 2, 100)[None, :, None]
    >>> boundary = Boundary.of(fit_one_class(x, torch.ones(1, 100, dtype=torch.bool)), x)
    >>> (boundary.score(torch.tensor([[0.3], [3.0]])) < -0.1).tolist()
    [False, True]
    """
    each = 32 * x[0].numel() + 32 * min(x.shape[1], LARGEST_SET) ** 2  # copies of the cells; a working set's matrices
    shares = split(len(x), each, budget(x.device, 1))  # a CPU's core does best with one at a time
    fits = parallel_map(lambda share: _fit(x[share], used[share], nu, tolerance), shares, x.device)
    return OneClassFit(*map(torch.cat, zip(*fits, strict=True)))


def _fit(x: Tensor, used: Tensor, nu: float, tolerance: float) -> OneClassFit:
    copies = _copies(x, used)
    cells = int(copies.count_nonzero(1).max())
    place = (copies == 0).byte().argsort(dim=1, stable=True)[:, :cells]
    x, upper = _rows(x, place), copies.gather(1, place)
    left, right = _lift(x, left=True), _lift(x, left=False)

    alpha, gradient = _first_weights(left, right, upper, nu)
    for rounds in range(MOST_ROUNDS + 1):
        may_fall, may_rise = gradient.where(alpha > 0, -torch.inf), gradient.where(alpha < upper, torch.inf)
        highest, lowest, free = may_fall.amax(1), may_rise.amin(1), (alpha > 0) & (alpha < upper)
        worst, most_free = torch.stack([(highest - lowest).max(), free.sum(1).max()]).tolist()
        if worst < tolerance or rounds == MOST_ROUNDS:
            break
        size = min(max(WORKING_SET, int(1.5 * most_free)), LARGEST_SET, cells)
        chosen = _working_set(may_fall, may_rise, free & (most_free < 0.9 * LARGEST_SET), size, rounds)
        before = alpha.gather(1, chosen)
        after = _improve(_rows(x, chosen), before, upper.gather(1, chosen), gradient.gather(1, chosen))
        alpha.scatter_(1, chosen, after)
        change = after - before
        moved = change.abs().topk(max(int(change.count_nonzero(1).max()), 1)).indices
        gradient += _kernel_sums(left, _rows(right, chosen.gather(1, moved)), change.gather(1, moved).to(x.dtype))

    rho = (gradient.where(free, 0).sum(1) / free.sum(1)).where(free.any(1), (highest + lowest) / 2)
    return OneClassFit(
        alpha=torch.zeros_like(copies).scatter_(1, place, alpha), rho=rho, violation=(highest - lowest).clamp(min=0)
    )


def _first_weights(left: Tensor, right: Tensor, upper: Tensor, nu: float) -> tuple[Tensor, Tensor]:
    """A start with all weight on the cells that have the fewest others near them, and its gradient."""
    cells, total = upper.shape[1], nu * upper.sum(1, keepdim=True)
    sample = slice(None, None, max(cells // DENSITY_SAMPLE, 1))
    density = _kernel_sums(left, right[:, sample], upper[:, sample].to(left.dtype))
    density[:, sample] -= 1
    sparsest = density.masked_fill_(upper == 0, torch.inf).topk(min(int(total.max()) + 1, cells), largest=False).indices
    room = upper.gather(1, sparsest)
    start = (total - room.cumsum(1) + room).clamp_(min=0).minimum(room)
    gradient = _kernel_sums(left, _rows(right, sparsest), start.to(left.dtype)).double()
    return torch.zeros_like(upper).scatter_(1, sparsest, start), gradient


def _copies(x: Tensor, used: Tensor) -> Tensor:
    """How many used cells each one stands for: the first of identical cells counts them all, and the others 0.

    Counts and coarse intensities repeat thousands of times, and weight would pass between the copies for ever.
    """
    mixer = torch.tensor(np.random.default_rng(0).integers(1, 1 << 62, x.shape[2]), device=x.device)
    hashes = x.float().contiguous().view(torch.int32).long().mul_(mixer).sum(2).bitwise_or_(1).mul_(used)
    ordered, order = hashes.sort(stable=True)
    first = order.gather(1, torch.searchsorted(ordered, ordered))
    return torch.zeros_like(order).scatter_add_(1, first, used.gather(1, order).long()).double()


def _working_set(may_fall: Tensor, may_rise: Tensor, free: Tensor, size: int, rounds: int) -> Tensor:
    """The ``free`` cells, then in turn the next that most wants to lose weight and the next that most wants to gain.

    With one or two features, those are all neighbours that can do no more than one of them. So a fit that is not done
    in a few rounds draws from further down both lists.
    """
    depth = min(size if rounds < QUICK_ROUNDS else SPREAD * size, free.shape[1])
    turn = torch.arange(depth, device=free.device, dtype=may_fall.dtype)
    if rounds >= QUICK_ROUNDS:
        turn *= ((turn + rounds) * GOLDEN).frac().square()
    order = torch.full_like(may_fall, torch.inf)
    for wish in (may_fall, -may_rise):
        strength, cells = wish.masked_fill(free, -torch.inf).topk(depth)
        order.scatter_reduce_(1, cells, turn.where(strength > -torch.inf, torch.inf), "amin")
    return order.masked_fill_(free, -1).topk(size, largest=False).indices


def _improve(x: Tensor, alpha: Tensor, upper: Tensor, gradient: Tensor) -> Tensor:
    """The best weights of the cells ``x``, which now have ``alpha``, while all other cells keep theirs."""
    x, total = x.double(), alpha.sum(1)
    kernel = (_lift(x, left=True) @ _lift(x, left=False).mT).exp2_()
    linear = gradient - (alpha[:, None] @ kernel)[:, 0]
    ceiling = linear.amax(1, keepdim=True) + total[:, None] + 1  # at this price, padding gets no weight
    return solve_box_qp(kernel, linear.where(upper > 0, ceiling), upper.clamp(min=1), total).minimum(upper)


def _rows(x: Tensor, index: Tensor) -> Tensor:
    return x[torch.arange(len(x), device=x.device)[:, None], index]


def _lift(x: Tensor, left: bool) -> Tensor:
    """Add two columns, so that a left row times a right row is log2 k; exp2 is four times exp's speed on the CPU."""
    gamma = math.log2(math.e) / x.shape[-1]
    length = torch.linalg.vector_norm(x, dim=-1, keepdim=True).square_().mul_(-gamma)
    ones = torch.ones_like(length)
    return torch.cat([x, length, ones] if left else [x * (2 * gamma), ones, length], -1)


def _kernel_sums(left: Tensor, right: Tensor, weights: Tensor) -> Tensor:
    """The kernel (problems, cells, vectors) between lifted rows, times ``weights`` (problems, vectors)."""

    def sums(block: slice) -> Tensor:
        logs = inner(left[0, block], right[0])[None] if len(left) == 1 else left[:, block] @ right.mT
        return (logs[0].exp2_() @ weights[0])[None] if len(left) == 1 else (logs.exp2_() @ weights[..., None])[..., 0]

    rows = max(budget(left.device, KERNEL_BYTES) // (weights.numel() * left.element_size()), 64)
    blocks = [slice(start, start + rows) for start in range(0, left.shape[1], rows)]
    return torch.cat([sums(block) for block in blocks], 1)

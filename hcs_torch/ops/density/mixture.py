"""Gaussian mixtures with full covariances, every size and start as one batch.

Each cell is expanded once into (1, x_i, x_i x_j). A component's log density is linear in that expansion, and its
new mean and covariance are sums of it, so each half of an EM step is one matrix product for all models.
"""

import math
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hcs_torch import progress
from hcs_torch.ops.blocks import budget, in_blocks, parallel_map, split, workers
from hcs_torch.ops.dispatch import on_cpu
from hcs_torch.ops.products import inner

TOLERANCE = 1e-3  # change of the mean log-likelihood at which a model stops
MOST_ITERATIONS = 100
HORIZON = 10  # steps at its present pace within which a start must reach the best BIC to stay in the race
TIE = 1.0  # of BIC: starts often find the same model, and rounding must not choose between them
LLOYD_STEPS = 8  # EM does the rest
LLOYD_CELLS = 4096  # k-means only has to find a start
CANDIDATES = 4  # for each centre of greedy k-means++
FAINTEST = -50.0  # log2 of the least responsibility: smaller ones turn into denormals, which are slow
BLOCK_BYTES = 8 << 20  # of responsibilities on the CPU
LOG2E = math.log2(math.e)


class Mixture(NamedTuple):
    """Components, of one model or of several in a row, in float64."""

    weights: Tensor  # (components,)
    means: Tensor  # (components, dimensions)
    covariances: Tensor  # (components, dimensions, dimensions)

    def log_densities(self, x: Tensor) -> Tensor:
        """log(weight x density) of each of the cells ``x`` (cells, dimensions) in each component."""
        weights, means, covariances = self
        factor = torch.linalg.cholesky_ex(covariances).L
        unmix = torch.linalg.solve_triangular(factor, _identity(factor), upper=False)
        shift, level = (unmix @ means[..., None]).flatten().to(x), _log_peak(weights, factor).to(x)
        unmix = unmix.flatten(0, 1).to(x)

        def distances(block: slice) -> Tensor:
            return torch.linalg.vector_norm(inner(x[block], unmix).sub_(shift).view(-1, *self.means.shape), dim=2)

        parts = in_blocks(distances, len(x), 16 * len(unmix), x.device, "Assigning cells")
        return level - torch.cat([x.new_empty((0, len(level))), *parts]).square_() / 2


class MixtureFits(NamedTuple):
    """A model for each size and start, in that order."""

    sizes: list[int]
    components: Mixture
    bic: Tensor  # (models,) infinite where a model broke down
    converged: np.ndarray  # (models,) false too for a start that was given up

    def model(self, number: int) -> Mixture:
        """One model's components."""
        first = sum(self.sizes[:number])
        return Mixture(*(part[first : first + self.sizes[number]] for part in self.components))


class _Batch(NamedTuple):
    """Which rows of a table (components, cells) are each model's."""

    shapes: list[tuple[int, int]]  # (models, size) of each run of models of one size
    offsets: Tensor  # (models + 1,) each model's first component
    owner: Tensor  # (components,) each component's model

    @classmethod
    def of(cls, sizes: np.ndarray, device: torch.device) -> "_Batch":
        shapes = [(len(list(same)), size) for size, same in groupby(sizes.tolist())]
        offsets = torch.tensor(np.append(0, sizes.cumsum()), device=device)
        return cls(shapes, offsets, torch.repeat_interleave(offsets.diff(), output_size=int(sizes.sum())))

    def _reduce_by_slab(self, table: Tensor, how: str, take_out: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """The CPU is quickest on a dense slab for each size; a GPU would spend longer on their launches."""
        parts = []
        for piece, shape in zip(table.split([count * size for count, size in self.shapes]), self.shapes, strict=True):
            slab = piece.unflatten(0, shape)
            parts.append(slab.amax(1) if how == "max" else slab.sum(1))
            take_out(slab, parts[-1][:, None])
        return torch.cat(parts)

    @on_cpu(_reduce_by_slab)
    def reduce(self, table: Tensor, how: str, take_out: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """The "max" or the "sum" of each model's rows of ``table``, which ``take_out`` takes out of them in place."""
        reduced = torch.segment_reduce(table, how, offsets=self.offsets, unsafe=True)
        take_out(table, reduced.index_select(0, self.owner))
        return reduced


def fit_mixtures(
    x: Tensor, sizes: Sequence[int], starts: int, ridge: float, seed: int = 0, polish: float = TOLERANCE
) -> MixtureFits:
    """Fit ``starts`` mixtures of each of ``sizes`` to ``x`` (cells, dimensions), which should be centred.

    ``ridge`` is added to every variance. BIC = -2 log L + (K (d (d + 3) / 2 + 1) - 1) ln n. A model leaves the
    batch once it has converged, or is out of the race for the best BIC and not the best of its size. Those in the race
    converge to the tolerance ``polish``.

    >>> x = torch.cat([torch.linspace(-6, -4, 50), torch.linspace(4, 6, 50)])[:, None]
    >>> fits = fit_mixtures(x, [1, 2], starts=1, ridge=0.01)
    >>> sorted(fits.model(int(fits.bic.argmin())).means.round().flatten().tolist())
    [-5.0, 5.0]
    """
    (cells, dimensions), models = x.shape, np.repeat(sizes, starts)
    design, batch = _blocks(x, models.sum(), quadratic=True), _Batch.of(models, x.device)
    sums = _step(design, _nearness(kmeans(x, sizes, starts, seed)).to(x.dtype), batch, hard=True)[0]
    final, rows = sums.clone(), torch.arange(len(sums), device=x.device)
    penalty = (models * (dimensions * (dimensions + 3) // 2 + 1) - 1) * math.log(cells)
    bic, live, converged = np.full(len(models), np.inf), np.arange(len(models)), np.zeros(len(models), bool)
    with progress.task("Fitting mixtures", len(rows)) as advance:
        for _ in range(MOST_ITERATIONS + 1):
            final[rows] = sums
            coefficients = _coefficients(_components(sums, dimensions, cells, ridge))
            sums, scores = _step(design, coefficients.to(x.dtype), batch, hard=False)
            now = penalty[live] - 2 * np.nan_to_num(scores.cpu().numpy(), nan=np.nan, neginf=np.nan)
            sound, pace = np.isfinite(now), np.abs(bic[live] - now)
            bic[live] = np.where(sound, now, np.inf)
            racing = now - bic.min() <= HORIZON * pace
            leading = now - bic.reshape(-1, starts).min(1)[live // starts] <= TIE
            going = sound & ~converged[live] & (racing | leading)  # a converged model needs this pass to score it
            converged[live] |= pace <= 2 * cells * np.where(racing, polish, TOLERANCE)
            advance(models[live[~going]].sum())
            if not going.any():
                break
            if not going.all():
                staying = torch.tensor(np.flatnonzero(going.repeat(models[live])), device=x.device)
                live, rows, sums = live[going], rows[staying], sums[staying]
                batch = _Batch.of(models[live], x.device)
    components = _components(final, dimensions, cells, ridge)
    return MixtureFits(
        sizes=models.tolist(), components=components, bic=torch.tensor(bic, device=x.device), converged=converged
    )


def kmeans(x: Tensor, sizes: Sequence[int], starts: int, seed: int) -> Tensor:
    """The centres (components, dimensions) of every size and start in a row, from greedy k-means++ and Lloyd's steps.

    A start's first K centres seed its model of size K, so seeding costs no more than for the largest.
    """
    rng = np.random.default_rng(seed)
    x = x[torch.tensor(rng.permutation(len(x))[:LLOYD_CELLS], device=x.device)]
    draws = torch.tensor(rng.random((max(sizes), starts, CANDIDATES)), device=x.device)
    exact, each = x.double(), torch.arange(starts, device=x.device)
    lengths = exact.square().sum(1)
    nearest = (4 * lengths.max() + 1e-30).expand(starts, len(x))
    seeds: list[Tensor] = []
    for draw in draws:
        chances = (nearest / nearest.amax(1, keepdim=True).clamp(min=1e-30) * 2**30).long().add_(1).cumsum(1)
        tried = torch.searchsorted(chances, (draw * chances[:, -1:]).long(), right=True)
        after = (lengths[tried, None] + lengths - 2 * exact[tried] @ exact.T).clamp_(min=0).minimum(nearest[:, None])
        best = after.sum(2).argmin(1) if seeds else each * 0  # the first is any cell, so that starts differ
        nearest = after[each, best]
        seeds.append(tried[each, best])
    chosen, batch = torch.stack(seeds, 1), _Batch.of(np.repeat(sizes, starts), x.device)
    centres = exact[torch.cat([chosen[:, :size].flatten() for size in sizes])]
    design = _blocks(x, len(centres), quadratic=False)
    for _ in range(LLOYD_STEPS):
        sums = _step(design, _nearness(centres).to(x.dtype), batch, hard=True)[0]
        centres = (sums[:, 1:] / sums[:, :1]).where(sums[:, :1] > 0, centres)
    return centres


def _blocks(x: Tensor, components: int, quadratic: bool) -> list[Tensor]:
    """The expansion (terms, cells) of each block of cells."""

    def expand(block: slice) -> Tensor:
        linear = x[block].T.contiguous()
        terms = [torch.ones_like(linear[:1]), linear]
        if quadratic:
            first, second = torch.triu_indices(len(linear), len(linear), device=x.device)
            terms.append(linear.index_select(0, first).mul_(linear.index_select(0, second)))
        return torch.cat(terms)

    each = x.element_size() * max(components, 512)
    return parallel_map(expand, split(len(x), each, budget(x.device, BLOCK_BYTES), workers(x.device)), x.device)


def _step(design: list[Tensor], coefficients: Tensor, batch: _Batch, hard: bool) -> tuple[Tensor, Tensor]:
    """Each component's sums of the expansion, weighted by responsibility, and each model's log-likelihood.

    ``coefficients`` (components, terms) give log2 densities. With ``hard``, a cell belongs to its best component.
    """

    def block_sums(block: Tensor) -> tuple[Tensor, Tensor]:
        shares = inner(coefficients, block[: coefficients.shape[1]].T)
        tops = batch.reduce(shares, "max", Tensor.sub_)
        shares = shares.sign_().add_(1) if hard else shares.clamp_(min=FAINTEST).exp2_()
        totals = batch.reduce(shares, "sum", Tensor.div_)
        return inner(block, shares).T, totals.log2_().add_(tops).sum(1, dtype=torch.float64)

    parts = parallel_map(block_sums, design, coefficients.device)
    sums, likelihoods = (torch.stack(part).sum(0).double() for part in zip(*parts, strict=True))
    return sums, likelihoods / LOG2E


def _nearness(centres: Tensor) -> Tensor:
    return torch.cat([centres.square().sum(1, keepdim=True) / -2, centres], 1)


def _components(sums: Tensor, dimensions: int, cells: int, ridge: float) -> Mixture:
    count = sums[:, :1] + 1e-14  # an empty component gets the ridge as its covariance, and no weight
    means, products = (sums[:, 1:] / count).split([dimensions, sums.shape[1] - 1 - dimensions], 1)
    first, second = torch.triu_indices(dimensions, dimensions, device=sums.device)
    term = first.new_empty((dimensions, dimensions))
    term[first, second] = term[second, first] = torch.arange(len(first), device=sums.device)
    covariances = products.gather(1, term.flatten().expand(len(sums), -1)).view(-1, dimensions, dimensions)
    covariances.addcmul_(means[:, :, None], means[:, None], value=-1).diagonal(dim1=1, dim2=2).add_(ridge)
    return Mixture(weights=count[:, 0] / cells, means=means, covariances=covariances)


def _coefficients(mixture: Mixture) -> Tensor:
    """What to multiply the expansion by for log2(weight x density); NaN for a covariance that has broken down."""
    dimensions, device = mixture.means.shape[1], mixture.means.device
    first, second = torch.triu_indices(dimensions, dimensions, device=device)

    def convert(block: slice) -> Tensor:
        weights, means, covariances = (part[block] for part in mixture)
        factor, failed = torch.linalg.cholesky_ex(covariances)
        unmix = torch.linalg.solve_triangular(factor, _identity(factor), upper=False)
        precision = unmix.mT @ unmix
        linear = (precision * means[:, None]).sum(2)
        constant = (_log_peak(weights, factor) - (linear * means).sum(1) / 2).masked_fill_(failed > 0, torch.nan)
        upper = precision.flatten(1).gather(1, (first * dimensions + second).expand(len(means), -1))
        return torch.cat([constant[:, None], linear, upper * ((first == second) / 2 - 1)], 1).mul_(LOG2E)

    blocks = split(len(mixture.means), 40 * dimensions**2, budget(device), workers(device))
    return torch.cat(parallel_map(convert, blocks, device))


def _identity(like: Tensor) -> Tensor:
    return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device).expand_as(like)


def _log_peak(weights: Tensor, factor: Tensor) -> Tensor:
    return weights.log() - factor.diagonal(dim1=1, dim2=2).log().sum(1) - factor.shape[1] / 2 * math.log(2 * math.pi)

"""HiTSelect's Pareto score: genes compete in the size of their effect and in their number of active guides."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from hcs_torch.ops.pooled.pairwise import TANH_SCALE, erf_sum
from hcs_torch.ops.pooled.random_effects import Genes, Guides
from hcs_torch.ops.sort import median, sort

Rule = Literal["erf", "tanh", "deterministic"]
Scorer = Callable[[Genes, Tensor], Tensor]  # of genes (chosen rows, any number), and which rows those are

GRID = (32, 256)  # variances x effects of the table that scores pseudo-genes, to about 1e-4 of the scores' range


@dataclass(frozen=True)
class Contest:
    """The genes (rows, genes) that every gene is set against.

    A gene wins a point from each rival that it dominates, and half a point where neither dominates (Diaz et al.
    2015, Algorithms 1 and 2). With a the chance that its effect is the larger and b the same for its number of
    active guides, the expected points ab + (1 - ab - (1 - a)(1 - b)) / 2 are just (a + b) / 2.

    >>> genes = Genes(torch.tensor([[2.0, 1.0, 3.0]]), torch.ones(1, 3), torch.tensor([[4, 1, 2]]))
    >>> Contest(genes, "deterministic").scores()
    tensor([[1.5000, 0.0000, 1.5000]], dtype=torch.float64)
    """

    rivals: Genes
    rule: Rule = "erf"
    fewest_active: int = 0
    mirrored: bool = False  # every second row is the one before with its effects negated, which halves `scores`

    def competes(self, genes: Genes) -> Tensor:
        """Which ``genes`` take part: those with a guide behind their effect, and with enough active guides."""
        return (genes.variance < torch.inf) & (genes.active >= self.fewest_active)

    def scores(self) -> Tensor:
        """Each rival's points against the others; NaN for one that does not compete."""
        genes, competes = self.rivals, self.competes(self.rivals)
        if self.rule == "deterministic":
            points = _dominance(genes, genes, competes)
        else:
            points = self._by_count(int(genes.active.max())).gather(1, genes.active)
            points.add_(self._by_effect(genes.effect, _finite(genes.variance)), alpha=0.25)
        return points.sub_(0.5).masked_fill_(~competes, torch.nan)  # it ties with itself

    def scorer(self, guides: Guides, most: int) -> Scorer:
        """The points against all the rivals of very many genes made of up to ``most`` of ``guides``, from a table.

        The table holds the logit of the share of rivals beaten, which is nearly linear between its nodes. Nodes
        are dense where the rivals are: even in asinh of the effect, and in the logarithm of the variance. The
        contest must not be mirrored.
        """
        competes = self.competes(self.rivals)
        if self.rule == "deterministic":
            return lambda genes, rows: _dominance(
                genes, Genes(*(part[rows] for part in self.rivals)), competes[rows]
            ).mul_(self.competes(genes))
        count = competes.sum(1, keepdim=True).clamp_(min=1)
        centre = median(self.rivals.effect.where(competes, torch.nan)).nan_to_num()[:, None]
        usual = median(self.rivals.variance.where(competes, torch.nan)).nan_to_num(1)[:, None]
        frame = torch.stack([centre, usual.sqrt(), usual / 4])

        def warp(effect: Tensor, variance: Tensor, frame: Tensor) -> Tensor:
            z = (effect - frame[0]).div_(frame[1])
            asinh = z.square().add_(1).sqrt_().add_(z.abs()).log_().copysign_(z)  # torch.asinh is 5 times slower
            return torch.stack([asinh, (variance + frame[2]).log_()])

        effects = torch.stack(guides.effect.aminmax(dim=1), 1) + 1e-3 * frame[1] * _steps(2, centre)
        narrowest = 1 / (most * guides.precision.amax(1, keepdim=True))
        widest = (1 / guides.precision).nan_to_num_(posinf=0).amax(1, keepdim=True) + effects.diff().square() / 4
        corners = warp(effects, torch.cat([narrowest, 2 * widest], 1), frame)
        middle, half = corners.mean(2, keepdim=True), corners.diff() / 2
        effect = (middle[0] + half[0] * _steps(GRID[1], centre)).sinh() * frame[1] + frame[0]
        variance = (middle[1] + half[1] * _steps(GRID[0], centre)).exp() - frame[2]
        lead = self._by_effect(effect.repeat(1, GRID[0]), variance.repeat_interleave(GRID[1], 1))
        table = (lead / (2 * count) + 0.5).logit(1e-7).float().unflatten(1, (1, *GRID))
        by_count = self._by_count(most) - count / 4
        frame, middle, half = frame.float(), middle.float(), half.float()

        def score(genes: Genes, rows: Tensor) -> Tensor:
            at = warp(genes.effect, _finite(genes.variance), frame[:, rows]).sub_(middle[:, rows]).div_(half[:, rows])
            at = at.permute(1, 2, 0)[:, None].contiguous()
            share = torch.nn.functional.grid_sample(table[rows], at, padding_mode="border", align_corners=True)
            points = by_count[rows].gather(1, genes.active).addcmul_(share[:, 0, 0].sigmoid_(), count[rows] / 2)
            return points.mul_(self.competes(genes))

        return score

    def _by_effect(self, effect: Tensor, variance: Tensor) -> Tensor:
        """The lead in effect over the rivals."""
        rival_variance = self.rivals.variance.where(self.competes(self.rivals), torch.inf)
        rows = slice(None, None, 1 + self.mirrored)
        lead = erf_sum(
            effect[rows], variance[rows], self.rivals.effect[rows], rival_variance[rows], self.rule == "tanh"
        )
        if not self.mirrored:
            return lead
        return torch.stack([lead, -lead], 1).flatten(0, 1)

    def _by_count(self, most: int) -> Tensor:
        """The points (rows, most + 1) of a gene with 0, 1, 2 ... active guides, if effects were a toss-up."""
        active, competes = self.rivals.active, self.competes(self.rivals)
        levels = int(active.max()) + 1
        histogram = active.new_zeros((len(active), levels)).scatter_add_(1, active, competes.long()).double()
        anscombe = 2 * (torch.arange(max(most + 1, levels), device=active.device).double() + 3 / 8).sqrt()
        gene, rival = anscombe[: most + 1], anscombe[:levels, None]
        z = (gene - rival) / (2 * (gene + rival)).sqrt()
        return histogram @ ((TANH_SCALE * z).tanh() if self.rule == "tanh" else z.erf()).div_(4).add_(0.5)


def _finite(variance: Tensor) -> Tensor:
    return variance.nan_to_num(posinf=1)


def _steps(count: int, like: Tensor) -> Tensor:
    return torch.linspace(-1, 1, count, dtype=like.dtype, device=like.device)


def _dominance(genes: Genes, rivals: Genes, competes: Tensor) -> Tensor:
    """Algorithm 1 by sorting. With y and t the signs of a pair's differences, sign(y + t) is half of
    y + t + (y if t = 0) + (t if y = 0), and each of the four is a count in one sorted list.
    """
    count = competes.sum(1, keepdim=True)
    effects = sort(rivals.effect.float().where(competes, torch.inf))
    place, rival_place = (_doubled_place(effects, part.effect.float()) for part in (genes, rivals))
    base = 2 * effects.shape[1] + max(int(genes.active.max()), int(rivals.active.max())) + 2
    lead = place - count
    for first, second, rival_first, rival_second in (
        (genes.active, place, rivals.active, rival_place),
        (place, genes.active, rival_place, rivals.active),
    ):
        keys = sort((rival_first * base + rival_second).where(competes, base * base))
        level = torch.searchsorted(keys, first * base) + torch.searchsorted(keys, (first + 1) * base)
        lead += _doubled_place(keys, first * base + second) - level
    lead += _doubled_place(sort(rivals.active.where(competes, base)), genes.active) - count
    return lead.double() / 4 + count / 2


def _doubled_place(ordered: Tensor, values: Tensor) -> Tensor:
    """Twice the number of ``ordered`` below each of ``values``, and those equal to it once."""
    values = values.contiguous()
    return torch.searchsorted(ordered, values) + torch.searchsorted(ordered, values, right=True)

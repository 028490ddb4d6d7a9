"""Edge, row, column and regional effects of plates, estimated only as far as the data show them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.segments import take, take_padded
from hcs_torch.ops.sort import MAD_TO_SD, median

FORMATS = ((2, 3), (3, 4), (4, 6), (6, 8), (8, 12), (16, 24), (32, 48), (48, 72))  # rows and columns
FEWEST_TREATMENTS = 12  # on a plate; with fewer, position and treatment cannot be told apart
FEWEST_IN_LEVEL = 4  # treatments in a row, column or other level; fewer could all be hits
BLOCK = 4  # wells along the side of a block
HUBER = 1.5  # residuals beyond this many SDs count for no more, so that hits do not bend the surface
SWEEPS = 4  # of backfitting; more change little
LONE_LEVEL_ODDS = 20  # against any one level of a term standing out by itself, as a clogged dispenser's row does
SHARED_TERMS = 5  # ring, row, column, block and well
BYTES_PER_VALUE = 40


class _Term(NamedTuple):
    """One kind of effect, such as that of rows."""

    levels: Tensor  # (positions, levels) 1 where a position lies in a level
    weight: Tensor  # (plates, positions) a treatment's wells in one level weigh 1 together
    shared: bool  # whether all plates have the same effects
    of_rings: bool

    def totals(self, weighted: Tensor) -> Tensor:
        """The sums (features, plates or 1, levels) of ``weighted`` (features, plates, positions)."""
        return (weighted.sum(1, keepdim=True) if self.shared else weighted) @ self.levels


def plate_format(rows: int, columns: int) -> tuple[int, int]:
    """The rows and columns of the smallest standard plate that has as many.

    >>> plate_format(7, 11)
    (8, 12)
    """
    return next((shape for shape in FORMATS if shape[0] >= rows and shape[1] >= columns), (rows, columns))


class PositionModel:
    """The layout of a screen, prepared once for any number of features. See :func:`position_effects`."""

    def __init__(self, plate: Tensor, row: Tensor, column: Tensor, treatment: Tensor) -> None:
        rows, columns = plate_format(int(row.max()) + 1, int(column.max()) + 1)
        plates, positions = int(plate.max()) + 1, rows * columns
        position = row * columns + column
        self.place = plate * positions + position

        known = treatment >= 0
        on_plate = plate.new_zeros(plates, dtype=torch.float32)
        on_plate.index_add_(0, plate, known / _repeats(plate, treatment))
        self.corrected = on_plate > FEWEST_TREATMENTS - 0.5  # (plates,)
        fitted = (known & self.corrected[plate]).nonzero()[:, 0]
        self.grid = plate.new_full((plates * positions,), len(plate)).index_put_((self.place[fitted],), fitted)
        self.grid = self.grid.view(plates, positions)

        def term(level: Tensor, shared: bool) -> _Term:
            group = level[position] if shared else plate * positions + level[position]
            weight = plate.new_zeros(plates * positions, dtype=torch.float32)
            weight[self.place[fitted]] = 1 / _repeats(group[fitted], treatment[fitted])
            levels = level[:, None] == torch.arange(int(level.max()) + 1, device=level.device)
            weight = weight.view(plates, positions)
            # Terms in a row that weigh the wells alike share one tensor, and with it a part of the work.
            if self.terms and torch.equal(weight, self.terms[-1].weight):
                weight = self.terms[-1].weight
            return _Term(levels.float(), weight, shared, level is ring)

        well = torch.arange(positions, device=plate.device)
        down, across = well // columns, well % columns
        ring = torch.stack([down, rows - 1 - down, across, columns - 1 - across]).amin(0)
        if len(fitted):  # rows and columns of controls, outside those that are fitted, take their neighbours' effects
            down, across = down.clamp(*row[fitted].aminmax()), across.clamp(*column[fitted].aminmax())
        block = down // BLOCK * math.ceil(columns / BLOCK) + across // BLOCK
        regions = [ring, down, across, block]
        self.terms: list[_Term] = []
        for level in (*regions, well):
            self.terms.append(term(level, True))
        for level in regions if plates > 1 else ():
            self.terms.append(term(level, False))

    def effects(self, values: Tensor, only_rings: Tensor | None = None) -> Tensor:
        """What position adds to each of ``values`` (features, wells).

        In the features marked ``only_rings``, nothing but the distance from the rim is fitted.
        """
        gridded = take_padded(values, self.grid)
        residual = gridded.sub_(median(gridded)[..., None]).float()
        gaps = residual * 0  # NaN where there is no finite value
        present = 1 - gaps.nan_to_num(1)
        wells = present.sum((1, 2), keepdim=True)
        centred = residual.nan_to_num_(0, 0, 0).clone()
        counts = [term.totals(present * term.weight) for term in self.terms]
        if only_rings is not None:
            wanted = ~only_rings[:, None, None]
            counts = [
                count if term.of_rings else count * wanted for term, count in zip(self.terms, counts, strict=True)
            ]
        effects = [residual.new_zeros(()) for _ in self.terms]
        for _ in range(SWEEPS):
            size = residual.abs().add_(gaps)
            noise = (MAD_TO_SD * median(size.flatten(1)))[:, None, None]
            weight = torch.div(HUBER * noise, size, out=size).nan_to_num_(1, 1).clamp_(max=1).mul_(present)
            variance = (weight * residual).square_().sum((1, 2), keepdim=True) / wells
            residual -= _plate_means(residual, weight)
            self._sweep(effects, residual, weight, counts, variance)
        surface = centred.sub_(residual)
        surface -= _plate_means(surface, present)
        return take(surface.mul_(self.corrected[:, None]).flatten(1), self.place).to(values.dtype)

    def _sweep(
        self, effects: list[Tensor], residual: Tensor, weight: Tensor, counts: list[Tensor], variance: Tensor
    ) -> None:
        """Refit each term in turn, and change ``effects`` and ``residual`` in place.

        The shared terms come first. They see only sums over the plates, so the residuals change once for them all.
        """
        moved = torch.zeros_like(residual[:, :1])
        for at, term in enumerate(self.terms):
            if at == 0 or term.weight is not self.terms[at - 1].weight or term.shared != self.terms[at - 1].shared:
                own = weight * term.weight
                if term.shared:
                    own, pull = own.sum(1, keepdim=True), own.mul_(residual).sum(1, keepdim=True)
            weighted = pull - own * moved if term.shared else own * residual
            effect = _shrunk(effects[at], weighted @ term.levels, own @ term.levels, counts[at], variance)
            change, effects[at] = (effect - effects[at]).flatten(0, 1), effect
            if term.shared:
                moved.flatten(0, 1).addmm_(change, term.levels.T)
            else:
                residual.flatten(0, 1).addmm_(change, term.levels.T, alpha=-1)
            if at + 1 == SHARED_TERMS:
                residual -= moved


def position_effects(values: Tensor, plate: Tensor, row: Tensor, column: Tensor, treatment: Tensor) -> Tensor:
    """What its place on the plate adds to each of ``values`` (features, wells); subtract it to correct them.

    ``plate``, ``row``, ``column`` and ``treatment`` (wells,) count from 0, and no two wells share a place. A well of
    treatment -1, such as a positive control, is corrected but not fitted. Values may be NaN. Plates may differ in
    level but should share one scale.

    The terms are the distance from the rim, the row, the column and blocks of 4 x 4 wells, over the screen and again
    within each plate, and the well over the screen. Each is a robust mean, shrunk by how far its levels differ beyond
    chance, so an absent effect costs next to nothing. A treatment counts once in a level, so replicates cannot pass
    their biology off as position. A plate with fewer than 12 treatments gets 0, and any other a mean of 0.

    >>> well = torch.arange(96)
    >>> row, column = well // 12, well % 12
    >>> values = torch.sin(well * 78.233)[None] - 5.0 * (row == 0)
    >>> effects = position_effects(values, well * 0, row, column, treatment=well)
    >>> round(float(effects[0, row == 0].mean() - effects[0, row > 0].mean()))
    -5
    """
    model = PositionModel(plate, row, column, treatment)
    bytes_each = model.grid.numel() * BYTES_PER_VALUE
    parts = in_blocks(lambda block: model.effects(values[block]), len(values), bytes_each, values.device, "Position")
    return torch.cat(parts)


def _repeats(group: Tensor, treatment: Tensor) -> Tensor:
    """For each well, how many wells of its group have its treatment."""
    _, pair, count = (group * (1 << 32) + treatment).unique(return_inverse=True, return_counts=True)
    return count[pair].float()


def _plate_means(values: Tensor, weight: Tensor) -> Tensor:
    return ((values * weight).sum(2, keepdim=True) / weight.sum(2, keepdim=True)).nan_to_num_()


def _shrunk(effect: Tensor, pull: Tensor, total: Tensor, count: Tensor, variance: Tensor) -> Tensor:
    """A term's new effects: each level's robust mean, shrunk towards 0 by empirical Bayes.

    For each level, ``pull`` is the weighted sum of the residuals, ``total`` that of the weights, and ``count`` the
    number of treatments. ``variance`` is that of a clipped residual.
    """
    usable = (count > FEWEST_IN_LEVEL - 0.5) & (total > 0) & (variance > 0)
    mean = (effect + pull / total).where(usable, 0)
    precision = (total.square() / (count * variance)).where(usable, 0)
    evidence = mean.square() * precision  # chi-squared on 1 degree of freedom, where there is no effect

    levels = usable.sum((1, 2), keepdim=True, dtype=mean.dtype).clamp(min=1)
    striking = 2 * (levels * LONE_LEVEL_ODDS).log()  # the evidence at which a level is as likely as not to stand alone
    alone = torch.sigmoid((evidence - striking) / 2)
    excess = evidence.minimum(striking).sum((1, 2), keepdim=True) - levels
    between = (excess / precision.sum((1, 2), keepdim=True)).nan_to_num_(0, 0, 0).clamp_(min=0)
    together = between * precision / (1 + between * precision)
    return mean * torch.maximum(together, alone)

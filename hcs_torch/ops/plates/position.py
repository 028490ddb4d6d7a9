"""Edge, row, column and regional effects of plates, estimated only as far as the data show them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.plates.normalize import thinned
from hcs_torch.ops.segments import take, take_padded
from hcs_torch.ops.sort import MAD_TO_SD, median

FORMATS = ((2, 3), (3, 4), (4, 6), (6, 8), (8, 12), (16, 24), (32, 48), (48, 72))  # rows and columns
FEWEST_TREATMENTS = 12  # on a plate; with fewer, position and treatment cannot be told apart
FEWEST_IN_LEVEL = 4  # treatments in a row, column or other level; fewer could all be hits
BLOCK = 4  # wells along the side of a block
HUBER = 1.5  # residuals beyond this many SDs count for no more, so that hits do not bend the surface
SWEEPS = 4  # of backfitting, at most; more change little
SETTLED = 0.2  # SDs; a sweep that moves no well so far is the last, since each moves less than the one before
LONE_LEVEL_ODDS = 20  # against any one level of a term standing out by itself, as a clogged dispenser's row does
SHARED_TERMS = 6  # ring, row, column, block, distance from a corner, and well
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


class _Fit(NamedTuple):
    """One term's fit so far. Tensors are (features, plates or 1, levels)."""

    effect: Tensor
    usable: Tensor  # 1 where a level has enough treatments, else 0
    per_treatment: Tensor  # 1 over their number, or 0
    levels: Tensor  # (features, 1, 1) how many are usable

    @classmethod
    def start(cls, count: Tensor) -> "_Fit":
        """No effect yet, in levels that hold ``count`` treatments."""
        usable = (count > FEWEST_IN_LEVEL - 0.5).float()
        levels = usable.sum((1, 2), keepdim=True).clamp_(min=1)
        return cls(torch.zeros_like(count), usable, usable / count.clamp(min=1), levels)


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
        self.is_fitted, self.wells = (self.grid < len(plate)).float(), len(fitted)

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
        from_side, from_end = down.minimum(rows - 1 - down), across.minimum(columns - 1 - across)
        ring = from_side.minimum(from_end)
        from_corner = (2 * torch.hypot(from_side.float(), from_end.float())).round().long()  # in half wells
        if len(fitted):  # rows and columns of controls, outside those that are fitted, take their neighbours' effects
            down, across = down.clamp(*row[fitted].aminmax()), across.clamp(*column[fitted].aminmax())
        block = down // BLOCK * math.ceil(columns / BLOCK) + across // BLOCK
        regions = [ring, down, across, block]
        self.terms: list[_Term] = []
        for level in (*regions, from_corner, well):
            self.terms.append(term(level, True))
        for level in regions if plates > 1 else ():
            self.terms.append(term(level, False))
        self.counts = [term.totals(term.weight[None]) for term in self.terms]  # where no value is missing

    def effects(self, values: Tensor, only_rings: Tensor | None = None) -> Tensor:
        """What position adds to each of ``values`` (features, wells).

        In the features marked ``only_rings``, nothing but the distance from the rim is fitted.
        """
        gridded = take_padded(values, self.grid)
        surfaces = self.surfaces(gridded.sub_(median(gridded)[..., None]).float(), only_rings)
        return take(surfaces.flatten(1), self.place).to(values.dtype)

    def surfaces(self, centred: Tensor, only_rings: Tensor | None = None, least_sd: Tensor | None = None) -> Tensor:
        """The same for float32 values (features, plates, positions) that lie about 0 on each plate.

        Their noise is taken to be at least ``least_sd`` (features,), or every well off a tie would be an outlier.
        """
        least_sd = centred.new_zeros(len(centred)) if least_sd is None else least_sd.float()
        present = centred.mul(0).add_(self.is_fitted).nan_to_num_(0)
        centred = centred.nan_to_num(0, 0, 0).mul_(present)
        surfaces = centred - self._residuals(centred.clone(), present, self._starts(present, only_rings), least_sd)
        return surfaces.sub_(_plate_means(surfaces, present)).mul_(self.corrected[:, None].float())

    def _starts(self, present: Tensor, only_rings: Tensor | None) -> list[_Fit]:
        is_complete = bool((present.sum((1, 2)) == self.wells).all())
        starts = []
        for term, complete in zip(self.terms, self.counts, strict=True):
            count = complete if is_complete else term.totals(present * term.weight)
            if only_rings is not None and not term.of_rings:
                count = count * ~only_rings[:, None, None]
            starts.append(_Fit(*(part.expand(len(present), -1, -1) for part in _Fit.start(count))))
        return starts

    def _residuals(self, residual: Tensor, present: Tensor, fits: list[_Fit], least_sd: Tensor) -> Tensor:
        """Backfit with Huber's weights. Each feature stops by itself, so none depends on the others in its block."""
        final, live = torch.empty_like(residual), torch.arange(len(residual), device=residual.device)
        for _ in range(SWEEPS):
            size = residual.abs()
            noise = MAD_TO_SD * median(thinned(size.flatten(1)) / thinned(present.flatten(1)))
            noise = noise.maximum(least_sd[live])[:, None, None]
            weight = torch.div(HUBER * noise, size, out=size).nan_to_num_(1, 1).clamp_(max=1).mul_(present)
            variance = (weight * residual).square_().sum((1, 2), keepdim=True) / present.sum((1, 2), keepdim=True)
            before = residual.sub_(_plate_means(residual, weight)).clone()
            self._sweep(fits, residual, weight, variance)
            going = (before.sub_(residual).abs_().amax((1, 2)) > SETTLED * noise[:, 0, 0]).nonzero()[:, 0]
            if len(going) < len(live):
                final.index_copy_(0, live, residual)
                live, residual, present = (part.index_select(0, going) for part in (live, residual, present))
                if not len(live):
                    break
                fits = [_Fit(*(part.index_select(0, going) for part in fit)) for fit in fits]
        return final.index_copy_(0, live, residual)

    def _sweep(self, fits: list[_Fit], residual: Tensor, weight: Tensor, variance: Tensor) -> None:
        """Refit each term in turn, and change ``fits`` and ``residual`` in place.

        The shared terms come first. They see only sums over the plates, so the residuals change once for them all.
        """
        moved, own = torch.zeros_like(residual[:, :1]), torch.empty_like(residual)
        inverse_variance = variance.reciprocal().nan_to_num_(0, 0)
        for at, term in enumerate(self.terms):
            if not term.shared:
                total = torch.mul(weight, term.weight, out=own) @ term.levels
                pull = own.mul_(residual) @ term.levels
            else:
                if at == 0 or term.weight is not self.terms[at - 1].weight:
                    weights = torch.mul(weight, term.weight, out=own).sum(1, keepdim=True)
                    pulls = own.mul_(residual).sum(1, keepdim=True)
                total, pull = weights @ term.levels, pulls.addcmul(weights, moved, value=-1) @ term.levels
            effect = _shrunk(fits[at], pull, total, inverse_variance)
            change, fits[at] = (effect - fits[at].effect).flatten(0, 1), fits[at]._replace(effect=effect)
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
    within each plate, and over the screen the distance from the nearest corner and the well. Each is a robust mean,
    shrunk by how far its levels differ beyond chance, so an absent effect costs next to nothing. A treatment counts
    once in a level, so replicates cannot pass their biology off as position. A plate with fewer than 12 treatments
    gets 0, and any other a mean of 0.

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


def _shrunk(fit: _Fit, pull: Tensor, total: Tensor, inverse_variance: Tensor) -> Tensor:
    """A term's new effects: each level's robust mean, shrunk towards 0 by empirical Bayes.

    For each level, ``pull`` is the weighted sum of the residuals and ``total`` that of the weights; both are used up.
    The variance is that of a clipped residual.
    """
    mean = pull.div_(total).nan_to_num_(0, 0, 0).add_(fit.effect).mul_(fit.usable)
    precision = total.square_().mul_(fit.per_treatment).mul_(inverse_variance)
    evidence = mean.square().mul_(precision)  # chi-squared on 1 degree of freedom, where there is no effect

    striking = 2 * (fit.levels * LONE_LEVEL_ODDS).log()  # at which a level is as likely as not to stand alone
    excess = evidence.minimum(striking).sum((1, 2), keepdim=True) - fit.levels
    between = (excess / precision.sum((1, 2), keepdim=True)).nan_to_num_(0, 0, 0).clamp_(min=0)
    odds = precision.mul_(between)
    together = odds / (odds + 1)
    alone = evidence.sub_(striking).mul_(0.5).sigmoid_()
    return mean.mul_(together.maximum(alone))

"""The default ranking: a shrunken linear discriminant on the genes' mean z-scores."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.arrayed.reagents import Library
from hcs_torch.arrayed.stage import Plates
from hcs_torch.experiments.mram.method.training import TrainingSets
from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.plates.discriminant import Discriminant
from hcs_torch.ops.plates.scale import spread_about_zero
from hcs_torch.ops.products import inner
from hcs_torch.ops.segments import Segments, take
from hcs_torch.ops.sort import median
from hcs_torch.tables.roles import SAMPLE

TEMPER = 2.0  # z becomes 2 asinh(z / 2): one extreme reagent cannot decide, and yet strong ones keep their order
# Position effects too slight to show in any one feature add up over many, so a share of each remaining mean comes off.
# That of rows and columns brings sets that share only one of them down to chance, and costs real sets 0.003 of AUC.
# A plate (a run) was centred on its median, which leaves it a mean of its own if its wells are skewed.
REMAINING_POSITION = {"run": 1.0, "row": 0.15, "column": 0.15}
BYTES_PER_VALUE = 32


@dataclass
class Ranking:
    """Each set's discriminant from all its genes, and what those without a gene made of that gene."""

    weights: Tensor  # (sets, columns)
    difference: Tensor  # (sets, columns) the training genes' mean less the negatives'
    scores: Tensor  # (sets, groups) in SDs of the library
    left_out: Tensor  # (sets, groups) by the fit without the group's fold
    left_out_rank: Tensor  # (sets, groups) a training gene's mid-rank in the library by that fit; else NaN
    left_out_weights: Tensor  # (training genes of all sets, columns) of the fit without each


class Profiles:
    """Every group's mean over its reagents in each column, and the discriminants that they allow."""

    def __init__(self, reagents: Tensor, plates: Plates, library: Library) -> None:
        """``reagents`` is (columns, reagents)."""
        device = reagents.device
        self.reagents, self.group = reagents, torch.tensor(library.reagents["group"].to_numpy(), device=device)
        self.samples = int((library.reagents["role"] == SAMPLE).sum())
        self.genes = int((library.groups["role"] == SAMPLE).sum())
        self.raw, self.places = plates.method == "none", _places(plates, library, self.samples, device)
        groups = Segments.of(self.group)

        def work(block: slice) -> Tensor:
            tempered = self.tempered(block)
            # The mean of k reagents is trusted k / (k + 1), as a reagent's noise is about as large as a gene's effect.
            return groups.sum(tempered.nan_to_num()) / (groups.sum((~tempered.isnan()).float()) + 1)

        self.x = torch.cat(in_blocks(work, len(reagents), len(self.group) * BYTES_PER_VALUE, device, "Gene profiles"))
        self.x -= self.x[:, : self.genes].mean(1, keepdim=True)
        self.model = Discriminant(self.x[:, : self.genes])
        precision = self.model.weights(torch.eye(len(self.x), dtype=self.x.dtype, device=device))
        self.own_weights = inner(precision, self.x.T)  # (columns, groups) the discriminant of each group alone

    def rank(self, sets: TrainingSets) -> Ranking:
        """Fit every set, and every set without each of its genes."""
        units = Segments.of(sets.unit).mean(self.x).T.contiguous()
        # Against the library, the reference is its mean, 0: leaving a fold's genes out of that would favour positives.
        reference = units[sets.genes :][sets.eligible[0, sets.genes :]].mean(0).nan_to_num_()
        positives = sets.label.sum(1, keepdim=True)
        totals = sets.label.float() @ units
        difference = totals / positives - reference
        weights = self.model.weights(difference)
        scores = weights @ self.x
        spread = self._spread(scores)

        left_out, ranks = torch.zeros_like(scores), torch.full_like(scores, torch.nan)
        pairs = sets.label.nonzero()
        left_out_weights = weights.new_empty((len(pairs), len(self.x)))

        def work(block: slice) -> None:
            at, unit = pairs[block].T
            refitted = self.model.weights((totals[at] - units[unit]) / (positives[at] - 1) - reference)
            without = refitted @ self.x
            left_out_weights[block] = refitted / self._spread(without)
            held = (sets.outer[at] == sets.outer[at, unit, None])[:, sets.unit]
            pair, group = held.nonzero().T
            left_out[at[pair], group] = without[pair, group]
            pair, group = (sets.unit == unit[:, None]).nonzero().T
            side = (without[pair, : self.genes] - without[pair, group, None]).sign_()
            ranks[at[pair], group] = (self.genes + 1 + side.sum(1)) / 2

        in_blocks(
            work, len(pairs), BYTES_PER_VALUE * (len(sets.unit) + len(self.x)), scores.device, "Leaving genes out"
        )
        return Ranking(weights / spread, difference, scores / spread, left_out, ranks, left_out_weights)

    def tempered(self, columns: slice) -> Tensor:
        """Some columns of the reagents, tempered, and less a share of what remains of position."""
        z = self.temper(self.reagents[columns], self.samples)
        samples = z[:, : self.samples]
        for share, place, members in self.places:
            samples -= share * take(members.mean(samples).nan_to_num_(), place)
        return z

    def temper(self, z: Tensor, samples: int) -> Tensor:
        """Draw in the extremes of ``z`` (columns, values), and centre it on its first ``samples`` values."""
        if self.raw:
            z = z - median(z[:, :samples])[:, None]
            z = (z / spread_about_zero(z[:, :samples])[:, None]).nan_to_num_(torch.nan, torch.nan, torch.nan)
        size = z.abs().div_(TEMPER)
        z = size.square().add_(1).sqrt_().add_(size).log_().mul_(TEMPER).copysign_(z)  # torch's asinh is far slower
        return z.sub_(z[:, :samples].nanmean(1, keepdim=True))  # else skew would tell genes by their number of reagents

    def _spread(self, scores: Tensor) -> Tensor:
        return scores[:, : self.genes].std(1, keepdim=True).clamp_(min=1e-12)


def _places(
    plates: Plates, library: Library, samples: int, device: torch.device
) -> list[tuple[float, Tensor, Segments]]:
    """The plate, row and column of each library reagent's first well; none unless position is being removed."""
    if not plates.position_removed:
        return []
    units, first = np.unique(library.unit, return_index=True)
    wells = plates.wells.iloc[first[units >= 0][:samples]]
    places = {axis: torch.tensor(pd.factorize(wells[axis])[0], device=device) for axis in REMAINING_POSITION}
    return [(REMAINING_POSITION[axis], place, Segments.of(place)) for axis, place in places.items()]

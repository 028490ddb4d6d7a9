"""The controls' mean and standard deviation on each plate, for all control cells or for some."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from hcs_torch.errors import some
from hcs_torch.experiments.phenotypes.method.cells import Cells, Scale

FEWEST_CONTROLS = 20  # cells; with fewer, not even one is expected outside, and a spread is a guess
TAIL_SHARE = 0.005  # of a plate's control cells, at either end, that may be wild
UNSEEN_Z = 10.0  # of a typical cell that has what no control cell has
ROUNDING = 1e-5  # relative; a smaller difference from a constant is none
WILD_WIDTHS = 2  # how far beyond the others a wild value lies, in their range: 13 SDs from a normal mean


@dataclass(frozen=True, kw_only=True)
class Moments:
    """Sums over groups of control cells, from which the scale of any set of groups follows.

    Equal values give a spread of exactly 0, so no small number has to be added to it.
    """

    plate: np.ndarray  # (groups,)
    count: np.ndarray  # (groups, 1)
    mean: np.ndarray  # (groups, features)
    squares: np.ndarray  # (groups, features) about the group's mean
    unit: np.ndarray  # (features,) the spread of one that is constant in the controls; 0 if it is so in all cells
    plates: int
    pooled: bool  # all plates share one scale
    device: torch.device

    @classmethod
    def of(cls, cells: Cells, rows: np.ndarray, group: np.ndarray, features: Sequence[str], pooled: bool) -> "Moments":
        """The sums of the cells ``rows`` by their ``group``, which is numbered without gaps and lies on one plate."""
        count, plate = np.bincount(group), np.zeros(group.max() + 1, np.int64)
        plate[group] = 0 if pooled else cells.plate_of_well[cells.well[rows]]
        mean, squares = np.empty((2, len(features), len(count)))
        order = plate[group].argsort(kind="stable")
        rows, group, wild = rows[order], group[order], []
        starts = np.flatnonzero(np.diff(plate[group])) + 1
        for at, name in enumerate(features):
            values = cells.raw(rows, [name])[:, 0].astype(np.float64)
            if sum(map(_cap_wild_values, np.split(values, starts))):
                wild.append(name)
            mean[at] = np.bincount(group, values) / count
            squares[at] = np.bincount(group, (values - mean[at][group]) ** 2)
        if wild:
            cells.ledger.note(f"A few wild control values were capped in working out the scale of {some(wild)}.")
        return cls(
            plate=plate,
            count=count[:, None],
            mean=mean.T,
            squares=squares.T,
            unit=np.zeros(len(features)),
            plates=len(cells.plates),
            pooled=pooled,
            device=cells.device,
        )

    def with_units(self, cells: Cells, features: Sequence[str]) -> "Moments":
        """Give each feature that is constant in the controls a spread, by which cells that differ lie far outside."""
        everyone, rows = np.ones(len(self.count), bool), cells.rows()
        centres, unit = self._sums(everyone)[1].astype(np.float32), np.zeros(len(features))
        plate = 0 if self.pooled else cells.plate_of_well[cells.well[rows]]
        for at in np.flatnonzero(~self.varying(everyone)).tolist():
            deviations = np.abs(cells.numbers[features[at]][rows] - centres[plate, at])
            real = deviations > ROUNDING * np.abs(centres[:, at]).max()
            unit[at] = np.median(deviations[real]) / UNSEEN_Z if real.any() else 0
        return replace(self, unit=unit)

    def features(self, kept: np.ndarray) -> "Moments":
        """The sums of the ``kept`` features."""
        return replace(self, mean=self.mean[:, kept], squares=self.squares[:, kept], unit=self.unit[kept])

    def varying(self, groups: np.ndarray) -> np.ndarray:
        """Which features take more than one value on some plate, in the chosen ``groups``."""
        return self._sums(groups)[2].sum(0) > 0

    def scale(self, groups: np.ndarray, fallback: Scale | None = None) -> Scale:
        """The scale that the chosen ``groups`` give; a plate on which they hold too few cells keeps the ``fallback``.

        A feature that is constant on one plate takes its spread on the others.
        """
        count, mean, squares = self._sums(groups)
        shared = squares.sum(0) / max((count - 1).clip(0).sum(), 1)
        shared = np.where(shared > 0, shared, self.unit**2)
        spread = np.sqrt(np.where(squares > 0, squares / (count - 1).clip(1), shared))
        at = np.zeros(self.plates, np.int64) if self.pooled else np.arange(self.plates)
        found = Scale(*torch.tensor(np.stack([mean[at], spread[at]]), dtype=torch.float32, device=self.device))
        if fallback is None:
            return found
        enough = torch.tensor(count[at] >= FEWEST_CONTROLS / 2, device=self.device)
        return Scale(
            found.centre.where(enough, fallback.centre),
            found.spread.where(enough & (found.spread > 0), fallback.spread),
        )

    def _sums(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        plate, size, means = self.plate[groups], self.count[groups], self.mean[groups]

        def by_plate(values: np.ndarray) -> np.ndarray:
            sums = np.zeros((self.plates, values.shape[1]))
            np.add.at(sums, plate, values)
            return sums

        count = by_plate(size)
        mean = by_plate(size * means) / count.clip(1)
        return count, mean, by_plate(self.squares[groups] + size * (means - mean[plate]) ** 2)


def _cap_wild_values(values: np.ndarray) -> bool:
    """Cap them in place, and say if there were any. One would so inflate the spread as to hide every real shift."""
    if len(values) < FEWEST_CONTROLS:
        return False
    ordered, tail = np.sort(values), int(np.ceil(TAIL_SHARE * len(values)))
    reach = WILD_WIDTHS * (ordered[-1 - tail] - ordered[tail])
    low, high = ordered[tail] - reach, ordered[-1 - tail] + reach
    if found := bool(reach > 0 and (ordered[0] < low or ordered[-1] > high)):
        values.clip(low, high, out=values)
    return found

"""Edge, row and column effects under series of doses, measured in the wells where no treatment acts.

Doses usually run along rows, so a model of all wells would take their effect for one of position. This one sees only
the controls and the doses that lie well below the onset of their series' effect, which for an inert series is all.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.arrayed.checks import NOTABLE_POSITION
from hcs_torch.arrayed.layout import WellIndex
from hcs_torch.arrayed.stage import Plates
from hcs_torch.experiments.doses.method.drift import FEWEST_SLIGHT, SLIGHT
from hcs_torch.experiments.doses.method.titrations import PERCENT, Titrations
from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.segments import Segments, padded_members, take, take_padded
from hcs_torch.ops.sort import median, quantile, robust_sd

WINDOW = 3  # doses; if the next three show no effect, that of a dose is a small part of the noise
TOLERANCE = 3.0  # standard errors within which they show none
ROUNDS = 3  # of choosing the untreated wells and fitting them; a fourth changes little
LEAST_FACTOR = 0.25  # a place that keeps less of the signal is dead, and dividing by it would only blow up noise
FEWEST_ALIKE = 8  # series in a line or in one place, for a curve that they share to be no treatment's
STRONGEST = 2.5  # times a slight effect; beyond it, compounds that kill would be alike too
ALIKE = 2.0  # times the noise's variance, within which a series follows that curve
LEAST_SLIGHT = 1 / 3  # of the series, which must be nearly flat for others to be taken as following their place
LEAST_FLAT = 0.15  # of the series; as many that are flat within noise will do too, however active the others are
LEAST_ALIKE = 0.3  # of the series in a place, which must share its curve; the others may be active
WEAKER = 0.25  # the quantile of a place's effects that stands for its inert series
SURE = 9.0  # the fall in chi-squared by which the controls' gradient must flatten the series: 3 SDs
BYTES_PER_VALUE = 96


def without_position(plates: Plates, titrations: Titrations, device: torch.device) -> Plates:
    """``plates``, whose z-scores are corrected in place in each feature with a notable effect of position."""
    index = WellIndex(plates.wells, device)
    in_series = index.is_sample.to_numpy() & (titrations.titration >= 0)
    if not in_series.any():
        return plates
    surface, scales = _Surface(index, titrations, in_series), titrations.scales
    is_percent = index.tensor((scales == PERCENT).to_numpy())[:, None]
    slight = index.tensor(scales.map(SLIGHT).to_numpy(np.float32))[:, None]

    def work(block: slice) -> Tensor:
        z, control = plates.z[block].to(device), plates.control[block].to(device)
        level = (plates.centre[block] / plates.scale[block]).float().to(device) + control
        per_z = take((100 / level).where(is_percent[block], 1), index.run)
        change = (z - take(control, index.run)) * per_z
        taken_off, strength = surface.of(change, is_percent[block], slight[block])
        taken_off = (taken_off / per_z).nan_to_num_(0, 0, 0).where(strength[:, None] > NOTABLE_POSITION, 0)
        z = z - taken_off
        negatives = median(take_padded(z, index.negatives))
        plates.control[block] = negatives.where(~negatives.isnan(), control).cpu()
        plates.z[block], plates.position[block] = z.cpu(), taken_off[: len(plates.position[block])].cpu()
        return strength

    strength = torch.cat(in_blocks(work, len(scales), len(plates.wells) * BYTES_PER_VALUE, device, "Position")).cpu()
    features = plates.features.assign(position=strength.numpy())
    return replace(plates, features=features, position_removed=bool((strength > NOTABLE_POSITION).any()))


class _Surface:
    """The layout of the series, prepared once for any number of features."""

    def __init__(self, index: WellIndex, titrations: Titrations, in_series: np.ndarray) -> None:
        self.index, wells = index, np.flatnonzero(in_series)
        doses = pd.DataFrame({"series": titrations.titration[wells], "dose": titrations.dose[wells]})
        step = doses.groupby(["series", "dose"]).ngroup().to_numpy()
        series = pd.factorize(doses["series"].groupby(step).first())[0]
        # Steps are numbered by series and rising dose. A window near the top of its series ends at the top.
        first, last = np.searchsorted(series, series), np.searchsorted(series, series, side="right") - 1
        start = np.minimum(np.arange(len(series)) + 1, last - WINDOW + 1)
        self.above = index.tensor(np.maximum(start[:, None] + np.arange(WINDOW), first[:, None]))
        self.lowest = index.tensor(np.minimum(np.unique(first)[:, None] + np.arange(WINDOW), np.unique(last)[:, None]))
        self.is_low, self.top = index.tensor(np.arange(len(series)) < first + WINDOW), index.tensor(np.unique(last))
        self.wells, self.step, self.series = index.tensor(wells), index.tensor(step), index.tensor(series)
        self.steps, self.by_series = Segments.of(self.step), padded_members(self.series, len(self.top))
        self.well_series = self.series[self.step]
        self.series_wells = Segments.of(self.well_series)
        self.places = _shared_places(index, wells, series[step])
        self.is_negative = index.tensor(index.is_negative)
        self.model = index.position_model(in_series, controls=True)

    def of(self, change: Tensor, is_percent: Tensor, slight: Tensor) -> tuple[Tensor, Tensor]:
        """What position adds to each well's ``change`` from its controls, and the SD of that over the noise's."""
        likely_inert, enough_inert = self._likely_inert(take(change, self.wells), slight)
        gradient = torch.zeros_like(change)
        if len(unsure := (~enough_inert).nonzero()[:, 0]):
            gradient[unsure] = self._gradient_of_controls(change[unsure])
        corrected, run = change - gradient, self.index.run
        for number in range(ROUNDS):
            untreated = self._below_onset(self.steps.mean(take(corrected, self.wells)))
            if number == 0:  # position itself may still look like an onset
                untreated |= likely_inert
            chosen = self.is_negative.repeat(len(change), 1).index_copy_(1, self.wells, take(untreated, self.step))
            reference = change.where(chosen, torch.nan)
            # Among mostly active series, a column's effect cannot be told from the first traces of theirs.
            effect = gradient + self.model.effects(reference - gradient, only_rings=~enough_inert)
            residual = reference - effect
            level = take(median(take_padded(residual, self.index.members)).nan_to_num_(), run)
            # Position scales a percentage, so it takes less from a well that a treatment has emptied.
            factor = (1 + effect / (100 + level)).clamp_(min=LEAST_FACTOR)
            taken_off = ((100 + change) * (1 - 1 / factor)).where(is_percent, effect)
            corrected = change - taken_off - level
        size = effect.where(chosen, torch.nan).square_().nanmean(1).sqrt_()
        return taken_off, (size / robust_sd(residual - level)).nan_to_num_(0, 0)

    def _gradient_of_controls(self, change: Tensor) -> Tensor:
        """Each plate's slopes between its controls, as (features, wells), where they clearly flatten the series.

        So a few compounds need not show a gradient by themselves, and one bad column of controls makes none.
        """
        index, gradient = self.index, torch.zeros_like(change)
        noise = self._well_variance(self.steps.mean(take(change, self.wells)))

        def unevenness(values: Tensor) -> Tensor:
            values = take(values, self.wells)
            scatter = self.series_wells.mean((values - take(self.series_wells.mean(values), self.well_series)).square())
            # An active series counts alike with and without the gradient.
            return (scatter / noise).clamp_(max=ALIKE).nansum(1) * len(self.wells) / len(self.top)

        controls, before = take_padded(change, index.negatives), unevenness(change)
        for line in (index.row.float()[None], index.column.float()[None]):
            places = take_padded(line, index.negatives) + 0 * controls
            middle = places.nanmean(2)
            apart = places - middle[..., None]
            slope = (apart * controls).nansum(2) / apart.square().nansum(2)
            tilted = gradient + (take(slope, index.run) * (line - take(middle, index.run))).nan_to_num_(0, 0, 0)
            after = unevenness(change - tilted)
            flattens = before - after > SURE
            gradient, before = tilted.where(flattens[:, None], gradient), after.where(flattens, before)
        return gradient

    def _below_onset(self, means: Tensor) -> Tensor:
        """Which steps lie below doses that show no effect. Their own noise has no say, so the choice is unbiased."""
        return take(means, self.above).nanmean(2).abs_() < TOLERANCE / np.sqrt(WINDOW) * self._noise(means)

    def _noise(self, means: Tensor) -> Tensor:
        """The SD (features, 1) of the steps' ``means``, from how little most differ from the next dose's."""
        return robust_sd(take_padded(means, self.by_series).diff(dim=2).flatten(1))[:, None] / np.sqrt(2)

    def _well_variance(self, means: Tensor) -> Tensor:
        return self._noise(means).square() * len(self.wells) / len(self.series)

    def _likely_inert(self, values: Tensor, slight: Tensor) -> tuple[Tensor, Tensor]:
        """The steps that are probably untreated, and the features with enough inert series to show all of position.

        Those steps are the lowest ones and, in such a feature, all of a series that follows the others in its place.
        Where most series change only slightly, they are all of those too.
        """
        means = self.steps.mean(values)
        noise, flat_misfit = self._well_variance(means), self.series_wells.mean(values.square())
        follows = self._follow_their_place(values, flat_misfit, noise, slight)
        start = take(means, self.lowest).nanmean(2)
        lives = start.abs() < 2 * slight
        is_slight = lives & ((take(means, self.above[self.top]).nanmean(2) - start).abs() < slight)
        count, series = is_slight.sum(1), len(self.top)
        mostly = (count >= max(FEWEST_SLIGHT, LEAST_SLIGHT * series)) & (2 * (is_slight | follows).sum(1) > series)
        enough = mostly | ((flat_misfit < ALIKE * noise).sum(1) >= max(FEWEST_SLIGHT, LEAST_FLAT * series))
        inert = (is_slight & mostly[:, None]) | (follows & enough[:, None])
        return take(inert, self.series) | (take(lives, self.series) & self.is_low), enough

    def _follow_their_place(self, values: Tensor, flat_misfit: Tensor, noise: Tensor, slight: Tensor) -> Tensor:
        """Which series have, within noise, a moderate curve that the weakest in their place share, and that none lacks.

        Different compounds do not agree so well. A corner that dries out, or a dispenser that falters, makes them.
        """
        follows = torch.zeros_like(flat_misfit, dtype=torch.bool)
        for place, members in self.places:
            together = take_padded(values, members)
            sign = median(together).sign()
            usual = quantile(together * sign[..., None], WEAKER) * sign
            off = values - take_padded(usual.where(usual.abs() < STRONGEST * slight, torch.inf), place)
            misfit = self.series_wells.mean(off.square())
            alike, spared = misfit < ALIKE * noise, ALIKE * flat_misfit < misfit
            alike_share, spared_share = (
                take_padded(take(kind.float(), self.well_series), members).nanmean(2) for kind in (alike, spared)
            )
            is_affected = (alike_share > LEAST_ALIKE) & (spared_share == 0)
            follows |= alike & (self.series_wells.mean(take_padded(is_affected.float(), place)) > 0.5)
        return follows


def _shared_places(index: WellIndex, wells: np.ndarray, series: np.ndarray) -> list[tuple[Tensor, Tensor]]:
    """Ways to group some ``wells``: by a plate's column, by its row, and with their mirror images, as corners lie.

    Each has the wells' groups and the groups' members. A well whose group has too few ``series`` is in none.
    """
    run, row, column = (index.wells[name].to_numpy()[wells] for name in ("run", "row", "column"))
    mirrored = [np.minimum(line, size + 1 - line) for line, size in zip((row, column), index.shape, strict=True)]
    places = []
    for keys in ([run, column], [run, row], mirrored):
        groups = pd.Series(series).groupby(keys)
        if (enough := groups.transform("nunique").to_numpy() >= FEWEST_ALIKE).any():
            group = index.tensor(np.where(enough, groups.ngroup(), -1))
            places.append((group.where(group >= 0, groups.ngroups), padded_members(group, groups.ngroups)))
    return places

"""From a block of raw features to z-scores, by the default model or by a classical method."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.arrayed.layout import WellIndex
from hcs_torch.arrayed.options import Centre, PlateOptions
from hcs_torch.arrayed.screen import has_doses
from hcs_torch.arrayed.spill import Spill
from hcs_torch.errors import InputError, some
from hcs_torch.ops.plates.normalize import FEWEST_REFERENCES, ROUNDING, b_score, centre_and_spread, present, thinned
from hcs_torch.ops.plates.position import FEWEST_TREATMENTS, PositionModel
from hcs_torch.ops.plates.scale import (
    POISSON_SD,
    PlateScale,
    excess_noise,
    fit_scale,
    is_rare_count,
    local_noise,
    plate_levels,
)
from hcs_torch.ops.segments import take, take_padded
from hcs_torch.ops.sort import mad, median, robust_sd

LARGEST_Z = 1000.0  # a well beyond it is saturated or mistyped, and no more telling for that
FEWEST_CONTROL_DEGREES = 8  # of freedom, before the controls' spread may declare most samples active
ACTIVE_MEDIAN, ACTIVE_WELL = 2.0, 3.0  # control SDs: most samples are active beyond either
WIDER = 2.0  # samples no wider than this times the controls may all be inert, beside controls that are off
WIDEST = 6.0  # times the controls' spread; libraries of inert siRNAs, with their off-target effects, are narrower
MANY_ACTIVE = 0.35  # the share of samples that spoils their spread as a measure of noise
FEWEST_INERT = 0.03  # the share of samples by which those at the controls' level must exceed what one peak gives
SPILL_ROUNDS = 3  # the position model takes up a part of what spills, so one estimate falls short
DOSE_FOLLOWS_POSITION = 0.25  # the share of the variance of dose steps that rows or columns explain


class Normalised(NamedTuple):
    """A block of features. A well's corrected value is centre + z * scale, squared where ``root``."""

    z: Tensor  # (features, wells)
    position: Tensor  # (features, wells) what was taken off z for the well's place
    centre: Tensor  # (features, runs)
    scale: Tensor  # (features, runs)
    root: Tensor  # (features,) rare counts, whose square roots were taken
    by_controls: Tensor  # (features,) whether the negative controls set the centre and scale
    noisier: Tensor  # (features, runs) how many times the screen's scale a noisy plate's is
    local: Tensor  # (features, spots) how many times their plate's scale that of the wells in a noisy place is
    spill: Tensor  # (features,) the largest share of a well's effect that showed in a neighbour


class Normaliser:
    """Normalises each condition by itself, since a treatment or a later time changes the spread too."""

    def __init__(self, index: WellIndex, placed: bool, options: PlateOptions) -> None:
        self.index, self.method, wells = index, options.normalize, index.wells
        self.grid = index.grid(index.is_sample) if self.method == "bscore" and placed else None
        wanted = self.method == "auto" and options.position and placed
        self.doses_in_the_way = wanted and _doses_follow_position(wells)
        self.conditions: list[tuple[Tensor, Tensor, _Condition]] = []  # each one's wells, runs and model
        self.spot = np.zeros(len(wells), np.int64)  # a number for each condition and place on the plate
        spots = 0
        for rows in wells.groupby("condition").indices.values() if self.method == "auto" else ():
            runs, run = np.unique(wells["run"].to_numpy()[rows], return_inverse=True)
            part = index if len(rows) == len(wells) else WellIndex(wells.iloc[rows].assign(run=run), index.device)
            model = _Condition(part, options.centre, position=wanted and not self.doses_in_the_way)
            self.conditions.append((index.tensor(rows), index.tensor(runs), model))
            self.spot[rows] = spots + model.spot.cpu().numpy()
            spots += model.spots
        self.removes_position = any(model.position is not None for *_, model in self.conditions)
        _require_references(index, placed, options, any(model.always_controls for *_, model in self.conditions))

    def __call__(self, raw: Tensor) -> Normalised:
        """Normalise ``raw`` (features, wells)."""
        if self.method != "auto":
            return self._classically(raw)
        root = is_rare_count(raw)
        values = raw.sqrt().where(root[:, None], raw) if root.any() else raw
        if len(self.conditions) == 1:
            return self.conditions[0][2].normalise(values, root)
        parts = [model.normalise(take(values, wells), root) for wells, _, model in self.conditions]
        wells = torch.cat([wells for wells, _, _ in self.conditions]).argsort()
        runs = torch.cat([runs for _, runs, _ in self.conditions]).argsort()
        orders = {"z": wells, "position": wells, "centre": runs, "scale": runs, "noisier": runs}
        joined = {name: take(torch.cat([getattr(x, name) for x in parts], 1), order) for name, order in orders.items()}
        return Normalised(
            **joined,
            root=root,
            by_controls=torch.stack([x.by_controls for x in parts]).any(0),
            local=torch.cat([x.local for x in parts], 1),
            spill=torch.stack([x.spill for x in parts]).amax(0),
        )

    def _classically(self, raw: Tensor) -> Normalised:
        index = self.index
        centre, scale = centre_and_spread(
            take_padded(raw, index.negatives if self.method == "controls" else index.samples)
        )
        if self.method == "none":
            centre, scale = torch.zeros_like(centre), torch.ones_like(scale)
        z = plain = (raw - take(centre, index.run)).div_(take(scale, index.run))
        if self.grid is not None:
            z, scale = b_score(raw, index.run, index.row - 1, index.column - 1, self.grid)
            plain = (raw - take(centre, index.run)).div_(take(scale, index.run))
        never = raw.new_zeros(len(raw), dtype=torch.bool)
        return Normalised(
            z=(z if self.method == "none" else z.clamp(-LARGEST_Z, LARGEST_Z)).float(),
            position=(plain - z).float(),
            centre=centre,
            scale=scale,
            root=never,
            by_controls=never | (self.method == "controls"),
            noisier=torch.ones_like(scale),
            local=torch.ones_like(scale[:, :1]),
            spill=never.float(),
        )


class _Condition:
    """The default model for the plates of one condition: position, then a centre for each and a scale for all.

    Its steps work on values that are laid out as (features, runs, slots), with NaN where a slot has no well.
    """

    def __init__(self, index: WellIndex, centre: Centre, position: bool) -> None:
        few = index.treatment_counts < FEWEST_TREATMENTS
        self.index, self.few_treatments = index, index.tensor(few)
        self.may_use_controls = centre == "auto" and (index.negative_counts > 0).mean() > 0.5
        self.always_controls = centre == "controls" or (self.may_use_controls and few.mean() > 0.5)
        self.knows_control_spread = (index.negative_counts - 1).clip(0).sum() >= FEWEST_CONTROL_DEGREES
        self.dosed, self.position, self.spill = has_doses(index.wells), None, None
        self.slots, self.spot, self.spots = index.members, torch.zeros_like(index.run), 1
        if position and not few.all():
            self.position = PositionModel(index.run, index.row - 1, index.column - 1, index.tensor(index.occupant))
            self.spill = None if self.dosed else Spill(index)
            self.slots = index.grid(np.ones(len(index.wells), bool)).flatten(1)
            self.spots = self.slots.shape[1]
            self.spot, self.is_rim = index.place % self.spots, _rim(index)
        self.slot = self.slots.flatten().argsort(stable=True)[: len(index.wells)]  # of each well
        self.only_samples = self._laid_out(index.tensor(np.where(index.is_sample, 0, np.nan))[None].float())  # to add
        self.negatives = self.slot[index.negatives.clamp(max=len(index.wells) - 1)]
        self.is_padding = index.negatives == len(index.wells)

    def normalise(self, values: Tensor, root: Tensor) -> Normalised:
        """Normalise ``values`` (features, wells), of which those marked ``root`` are the square roots of counts."""
        done = self._without_spill(_without_stuck_plates(self._laid_out(values)), root)
        if self.position is not None:
            samples = (done.z + self.only_samples).unflatten(2, self.index.shape)
            done = done._replace(local=local_noise(samples, self.is_rim).flatten(1))
            done.z.div_(done.local[:, None])
        z = self._by_well(done.z).clamp_(-LARGEST_Z, LARGEST_Z)
        return done._replace(z=z, position=self._by_well(done.position))

    def _laid_out(self, values: Tensor) -> Tensor:
        return take_padded(values, self.slots)

    def _by_well(self, values: Tensor) -> Tensor:
        return take(values.flatten(1), self.slot)

    def _without_spill(self, values: Tensor, root: Tensor) -> Normalised:
        done = self._scaled(values, root)
        if self.spill is None:
            return done
        for _ in range(SPILL_ROUNDS):
            spilt, share = self.spill.of(self._by_well(done.z), known=done.spill > 0)
            if spilt is None:
                break
            values = values - (self._laid_out(spilt) * done.scale[..., None]).nan_to_num_()
            done = self._scaled(values, root)._replace(spill=done.spill + share)
        return done

    def _scaled(self, values: Tensor, root: Tensor) -> Normalised:
        corrected = self._without_position(values)
        samples = corrected + self.only_samples
        if (few := present(samples)[..., None] < FEWEST_REFERENCES).any():
            samples.masked_fill_(few, torch.nan)
        fit, by_controls = fit_scale(samples), torch.zeros_like(root)
        if self.may_use_controls or self.always_controls:
            fit, by_controls = self._with_controls(corrected, samples, fit)
        spread = fit.spread.clamp(min=POISSON_SD).where(root[:, None] & (fit.spread > 0), fit.spread)
        scale = fit.gain * spread
        scale = scale.where(scale > ROUNDING * fit.centre.abs(), torch.nan)
        z = _z(corrected, fit.centre, scale)
        noisier = excess_noise(z + self.only_samples).where(~by_controls[:, None], 1)
        scale = scale * noisier
        return Normalised(
            z=z.div_(noisier[..., None]),
            position=(values - corrected).div_(scale[..., None]).float(),
            centre=fit.centre,
            scale=scale,
            root=root,
            by_controls=by_controls,
            noisier=noisier,
            local=torch.ones_like(noisier[:, :1]),
            spill=torch.zeros_like(noisier[:, 0]),
        )

    def _without_position(self, values: Tensor) -> Tensor:
        if self.position is None:
            return values
        level, gain, relative = (part[..., None] for part in plate_levels(values + self.only_samples))
        deviation = values - level
        effect = self.position.surfaces((deviation / gain).float()).mul_(gain.float()).nan_to_num_()
        # Where position raises a positive readout it raises its noise too. Dividing where it lowers the readout would
        # blow up noise that does not shrink with it, so there the effect is only subtracted.
        growth = (effect * (relative / level).float().nan_to_num_(0, 0, 0)).clamp_(min=0).add_(1)
        corrected = deviation.sub_(effect).div_(growth).add_(level)
        lacks_samples = level.isnan()
        return corrected.where(~lacks_samples, values) if lacks_samples.any() else corrected

    def _with_controls(self, values: Tensor, samples: Tensor, fit: PlateScale) -> tuple[PlateScale, Tensor]:
        """The fit to the negative controls for the features in which most samples are active, and which those are."""
        controls = fit_scale(take(values.flatten(1), self.negatives).masked_fill_(self.is_padding, torch.nan))
        controls = controls._replace(spread=controls.spread.where(controls.spread > 0, fit.spread))
        active = torch.full_like(fit.relative, self.always_controls)
        if self.may_use_controls and self.knows_control_spread:
            z = _z(samples, controls.centre, controls.gain * controls.spread)
            active |= _mostly_active(thinned(z.flatten(1)), self.dosed)[:, None]
        if self.may_use_controls:
            fit = self._predicted_where_rich(samples, fit, controls)
        parts = (by_controls.where(active, by_samples) for by_controls, by_samples in zip(controls, fit, strict=True))
        return PlateScale(*parts), active[:, 0]

    def _predicted_where_rich(self, samples: Tensor, fit: PlateScale, controls: PlateScale) -> PlateScale:
        """On a plate of few or mostly active samples, put the centre where its controls say that inert ones lie."""
        offset = (fit.centre - controls.centre).where(~self.few_treatments, torch.nan)
        additive = controls.centre + median(offset)[:, None]
        centre = (controls.centre * (1 + median(offset / controls.centre)[:, None])).where(fit.relative, additive)
        gain = (centre * median(fit.gain / fit.centre)[:, None]).where(fit.relative, 1)
        rich = ((fit.level - centre) / (gain * fit.spread)).abs() > ACTIVE_WELL
        if rich.any():
            rich &= _mostly_active(_z(samples, centre, gain * fit.spread))
        predicted = (rich | self.few_treatments) & centre.isfinite() & (gain > 0)
        return fit._replace(centre=centre.where(predicted, fit.centre), gain=gain.where(predicted, fit.gain))


def _z(values: Tensor, centre: Tensor, scale: Tensor) -> Tensor:
    return (values - centre[..., None]).div_(scale[..., None]).float()


def _without_stuck_plates(values: Tensor) -> Tensor:
    """Blank a feature on a plate whose wells all hold one value, if it varies freely on most others."""
    stuck = values.nan_to_num(torch.inf).amin(2) == values.nan_to_num(-torch.inf).amax(2)
    if not stuck.any():
        return values
    stuck &= (present(values) >= FEWEST_TREATMENTS) & (median(mad(values)) > 0)[:, None]
    return values.masked_fill_(stuck[..., None], torch.nan)


def _rim(index: WellIndex) -> Tensor:
    """Which places (rows, columns) lie in the first or last row or column that the screen uses."""
    row, column = np.indices(index.shape) + 1
    ends = index.wells[["row", "column"]].agg(["min", "max"])
    return index.tensor(np.isin(row, ends["row"]) | np.isin(column, ends["column"]))


def _mostly_active(z: Tensor, dosed: bool = False) -> Tensor:
    """Whether most samples, in SDs from the controls along the last axis of ``z``, are active.

    Samples that form one peak beside the controls are more likely inert, with controls that have an effect of their
    own. So some must gather at the controls' level, or they must vary widely and leave the controls in their tail.
    Series of doses need only vary widely.
    """
    middle, count = median(z).abs(), present(z)
    far = (middle > ACTIVE_MEDIAN) | ((z.abs() > ACTIVE_WELL).sum(-1) > MANY_ACTIVE * count)
    if not far.any():
        return far
    width = robust_sd(z)
    one_peak = torch.special.ndtr((middle + 1) / width) - torch.special.ndtr((middle - 1) / width)
    inert = (z.abs() < 1).sum(-1) / count - one_peak > FEWEST_INERT + 2 * (one_peak / count).sqrt()
    return far & (inert | (width > WIDEST) | ((width > WIDER) & ((middle > WIDER * width) | dosed)))


def _doses_follow_position(wells: pd.DataFrame) -> bool:
    """Whether doses run along rows or columns, so that their effect would be taken for one of position."""
    if not has_doses(wells):
        return False
    dosed = wells[wells["dose_label"] != ""]
    step = dosed["dose"].fillna(0).groupby(dosed["gene"]).rank(method="dense", pct=True)
    on_plate = step - step.groupby(dosed["run"]).transform("mean")  # a series may have a plate for each dose
    explained = max(on_plate.groupby([dosed["run"], dosed[axis]]).transform("mean").var() for axis in ("row", "column"))
    return bool(explained > DOSE_FOLLOWS_POSITION * step.var())


def _require_references(index: WellIndex, placed: bool, options: PlateOptions, by_controls: bool) -> None:
    method, plates = options.normalize, index.wells.drop_duplicates("run")["plate"]
    if method == "bscore" and not placed:
        raise InputError("normalize=bscore needs well positions, and the input has none; set columns.well")
    if method == "controls" and (few := index.negative_counts < FEWEST_REFERENCES).any():
        raise InputError(
            f"normalize=controls needs {FEWEST_REFERENCES} negative controls on every plate, and "
            f"{some(plates[few].unique())} have fewer; name them with negative_controls, or set normalize=samples"
        )
    if method == "auto" and options.centre == "controls" and not index.negative_counts.any():
        raise InputError("the centre needs negative controls, and no well is one; name them with negative_controls")
    samples = np.bincount(index.wells["run"][index.is_sample], minlength=index.runs)
    by_samples = method in ("samples", "bscore") or (method == "auto" and not by_controls)
    if by_samples and (samples < FEWEST_REFERENCES).all():
        raise InputError(f"no plate has {FEWEST_REFERENCES} sample wells; check columns.plate, or set normalize=none")

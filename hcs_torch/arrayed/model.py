"""The default model of the plates of one condition: position, spill, a centre for each plate and a scale for all."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hcs_torch.arrayed.layout import WellIndex
from hcs_torch.arrayed.options import Centre
from hcs_torch.arrayed.screen import has_doses
from hcs_torch.arrayed.spill import Spill
from hcs_torch.ops.plates.normalize import FEWEST_REFERENCES, ROUNDING, present, thinned
from hcs_torch.ops.plates.position import FEWEST_TREATMENTS, PositionModel
from hcs_torch.ops.plates.scale import PlateScale, excess_noise, fit_scale, local_noise, plate_levels
from hcs_torch.ops.segments import take, take_padded
from hcs_torch.ops.sort import mad, median, robust_sd

LARGEST_Z = 1000.0  # a well beyond it is saturated or mistyped, and no more telling for that
FEWEST_CONTROL_DEGREES = 8  # of freedom, before the controls' spread may declare most samples active
ACTIVE_MEDIAN, ACTIVE_WELL = 2.0, 3.0  # control SDs: most samples are active beyond either
WIDER = 2.0  # samples no wider than this times the controls may all be inert, beside controls that are off
WIDEST = 6.0  # times the controls' spread; libraries of inert siRNAs, with their off-target effects, are narrower
MANY_ACTIVE = 0.35  # the share of samples that spoils their spread as a measure of noise
FEWEST_INERT = 0.03  # the share of samples by which those at the controls' level must exceed what one peak gives
DEEPEST_EDGE = 9.0  # control SDs by which inert samples may lie beyond controls at the rim
INERT_ROUNDS = 4  # of choosing the inert samples among mostly active ones; each round reaches further into an edge
SPILL_ROUNDS = 3  # the position model takes up a part of what spills, so one estimate falls short


class Normalised(NamedTuple):
    """A block of features. A well's corrected value is centre + z * scale, to the power of ``root``."""

    z: Tensor  # (features, wells)
    position: Tensor  # (features, wells) what was taken off z for the well's place
    centre: Tensor  # (features, runs)
    scale: Tensor  # (features, runs)
    root: Tensor  # (features,) which root was taken: 1 for none, COUNT_ROOT or SKEW_ROOT
    least_sd: Tensor  # (features,) what counting or rounding alone gives those roots
    by_controls: Tensor  # (features,) whether the negative controls set the centre and scale
    noisier: Tensor  # (features, runs) how many times the screen's scale a noisy plate's is
    local: Tensor  # (features, spots) how many times their plate's scale that of the wells in a noisy place is
    spill: Tensor  # (features,) the largest share of a well's effect that showed in a neighbour


class ConditionModel:
    """The layout of one condition, prepared once for any number of features.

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
            self.position = index.position_model(index.is_sample)
            self.spill = None if self.dosed else Spill(index)
            self.slots = index.grid(np.ones(len(index.wells), bool)).flatten(1)
            self.spots = self.slots.shape[1]
            self.spot, self.is_rim = index.place % self.spots, _rim(index)
        self.slot = self.slots.flatten().argsort(stable=True)[: len(index.wells)]  # of each well
        self.only_samples, self.only_inert = (  # to add: 0 for these wells, and NaN for the others
            self._laid_out(index.tensor(np.where(chosen, 0, np.nan))[None].float())
            for chosen in (index.is_sample, index.is_sample | index.is_negative)
        )
        self.negatives = self.slot[index.negatives.clamp(max=len(index.wells) - 1)]
        self.is_padding = index.negatives == len(index.wells)

    def normalise(self, values: Tensor, least_sd: Tensor) -> Normalised:
        """Normalise ``values`` (features, wells), whose spread is taken to be at least ``least_sd`` (features,)."""
        done = self._without_spill(_without_stuck_plates(self._laid_out(values)), least_sd)
        if self.position is not None:
            samples = (done.z + self.only_samples).unflatten(2, self.index.shape)
            local = local_noise(samples, self.is_rim).flatten(1)  # which needs inert samples on both sides of 0
            done = done._replace(local=local.masked_fill_(done.by_controls[:, None], 1))
            done.z.div_(done.local[:, None])
        z = self._by_well(done.z).clamp_(-LARGEST_Z, LARGEST_Z)
        return done._replace(z=z, position=self._by_well(done.position))

    def _laid_out(self, values: Tensor) -> Tensor:
        return take_padded(values, self.slots)

    def _by_well(self, values: Tensor) -> Tensor:
        return take(values.flatten(1), self.slot)

    def _without_spill(self, values: Tensor, least_sd: Tensor) -> Normalised:
        done = self._scaled(values, least_sd)
        if self.spill is None:
            return done
        for _ in range(SPILL_ROUNDS):
            spilt, share = self.spill.of(self._by_well(done.z), known=done.spill > 0)
            if spilt is None:
                break
            values = values - (self._laid_out(spilt) * done.scale[..., None]).nan_to_num_()
            done = self._scaled(values, least_sd)._replace(spill=done.spill + share)
        return done

    def _scaled(self, values: Tensor, least_sd: Tensor) -> Normalised:
        corrected, fit, by_controls = self._corrected(values, least_sd)
        scale = fit.gain * fit.spread
        scale = scale.where(scale > ROUNDING * fit.centre.abs(), torch.nan)
        z = _z(corrected, fit.centre, scale)
        noisier = excess_noise(z + self.only_samples).where(~by_controls[:, None], 1)
        scale = scale * noisier
        return Normalised(
            z=z.div_(noisier[..., None]),
            position=(values - corrected).div_(scale[..., None]).float(),
            centre=fit.centre,
            scale=scale,
            root=torch.ones_like(by_controls, dtype=torch.long),
            least_sd=least_sd,
            by_controls=by_controls,
            noisier=noisier,
            local=torch.ones_like(noisier[:, :1]),
            spill=torch.zeros_like(noisier[:, 0]),
        )

    def _corrected(self, values: Tensor, least_sd: Tensor) -> tuple[Tensor, PlateScale, Tensor]:
        """``values`` without position, their centre and scale, and the features in which the controls set those."""
        if self.position is None:
            return values, *self._fit(values, least_sd)[:2]
        corrected = _without_position(values, values + self.only_samples, self.position, least_sd)
        fit, by_controls, may_be_rich = self._fit(corrected, least_sd)
        if len(rich := may_be_rich.nonzero()[:, 0]):
            z = self._from_controls(corrected[rich], least_sd[rich])
            by_inert = self._without_position_of_inert(values[rich], z, least_sd[rich])
            refit, is_rich, _ = self._fit(by_inert, least_sd[rich])
            # That fit may show that position only made the samples look active. But if most lay far from the
            # controls, it has taken that gap for position.
            were_near = median(z.flatten(1)).abs_() < ACTIVE_MEDIAN
            kept = (is_rich | (by_controls[rich] & were_near)).nonzero()[:, 0]
            for whole, part in zip((corrected, by_controls, *fit), (by_inert, is_rich, *refit), strict=True):
                whole[rich[kept]] = part[kept]
        return corrected, fit, by_controls

    def _without_position_of_inert(self, values: Tensor, z: Tensor, least_sd: Tensor) -> Tensor:
        """Among mostly active samples, position shows only in the controls and the samples that lie near them.

        At first those are chosen by ``z``, their SDs from the controls, and those on the side away from the hits
        count too: the controls may lie in an edge.
        """

        def corrected_by(z: Tensor, reach: float) -> Tensor:
            towards_hits = z * z.nanmean((1, 2), keepdim=True).sign_()
            is_active = (towards_hits > ACTIVE_WELL) | (towards_hits < -reach)
            inert = (values + self.only_inert).masked_fill_(is_active, torch.nan)
            return _without_position(values, inert, self._position_with_controls, least_sd)

        corrected = corrected_by(z, DEEPEST_EDGE)
        for _ in range(INERT_ROUNDS - 1):
            corrected = corrected_by(self._from_controls(corrected, least_sd), ACTIVE_WELL)
        return corrected

    def _from_controls(self, values: Tensor, least_sd: Tensor) -> Tensor:
        """The samples in SDs from the negative controls, and NaN for other wells."""
        controls = self._fit_controls(values, torch.full_like(least_sd, torch.nan)[:, None], least_sd)
        return _z(values, controls.centre, controls.gain * controls.spread).add_(self.only_samples)

    @cached_property
    def _position_with_controls(self) -> PositionModel:
        return self.index.position_model(self.index.is_sample, controls=True)

    def _fit_controls(self, values: Tensor, otherwise: Tensor, least_sd: Tensor) -> PlateScale:
        """The fit to the negative controls. Where they show no spread, it is ``otherwise``."""
        fit = fit_scale(take(values.flatten(1), self.negatives).masked_fill_(self.is_padding, torch.nan))
        return _at_least(fit._replace(spread=fit.spread.where(fit.spread > 0, otherwise)), least_sd)

    def _fit(self, values: Tensor, least_sd: Tensor) -> tuple[PlateScale, Tensor, Tensor]:
        """The centre and scale, and the features in which most samples are active, so that the controls set them.

        Last come the features that may be so: also those whose samples merely vary far more than the controls do.
        """
        samples = values + self.only_samples
        if (few := present(samples)[..., None] < FEWEST_REFERENCES).any():
            samples.masked_fill_(few, torch.nan)
        fit = _at_least(fit_scale(samples), least_sd)
        active = wide = torch.full_like(fit.relative, self.always_controls)
        if not (self.may_use_controls or self.always_controls):
            return fit, active[:, 0], wide[:, 0]
        controls = self._fit_controls(values, fit.spread, least_sd)
        if self.may_use_controls and self.knows_control_spread:
            z = _z(samples, controls.centre, controls.gain * controls.spread)
            active = active | _mostly_active(thinned(z.flatten(1)), self.dosed)[:, None]
            wide = active | (fit.spread > WIDER * controls.spread)
        if self.may_use_controls:
            fit = self._predicted_where_rich(samples, fit, controls)
        parts = (by_controls.where(active, by_samples) for by_controls, by_samples in zip(controls, fit, strict=True))
        return PlateScale(*parts), active[:, 0], wide[:, 0]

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


def _without_position(values: Tensor, reference: Tensor, model: PositionModel, least_sd: Tensor) -> Tensor:
    """``values`` less the effects of position that show in ``reference``, which holds some of them."""
    level, gain, relative = (part[..., None] for part in plate_levels(reference))
    effect = model.surfaces((reference - level).div_(gain).float(), least_sd=least_sd).mul_(gain.float()).nan_to_num_()
    # Where position raises a positive readout it raises its noise too. Dividing where it lowers the readout would
    # blow up noise that does not shrink with it, so there the effect is only subtracted.
    growth = (effect * (relative / level).float().nan_to_num_(0, 0, 0)).clamp_(min=0).add_(1)
    corrected = (values - level).sub_(effect).div_(growth).add_(level)
    lacks_reference = level.isnan()
    return corrected.where(~lacks_reference, values) if lacks_reference.any() else corrected


def _at_least(fit: PlateScale, least_sd: Tensor) -> PlateScale:
    return fit._replace(spread=fit.spread.maximum(least_sd[:, None]).where(fit.spread > 0, fit.spread))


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

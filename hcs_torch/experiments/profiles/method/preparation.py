"""The steps that the settings ask for, on all wells and again for each set of hidden controls."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from hcs_torch.cellular.position import PlatePositions, share_of_variance
from hcs_torch.experiments.profiles.method.wells import WellTable
from hcs_torch.experiments.profiles.options import ProfilesOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.profiles import prepare
from hcs_torch.ops.profiles.similarity import group_means, replicate_residuals
from hcs_torch.ops.sort import median

COPY = 0.999  # correlation at which a feature repeats another. Whitening deals with lesser ones, at no loss
FEWEST_WELLS = 12  # with fewer, chance gives such a correlation
RESIDUAL_WELLS = 10_000  # several for each of a Cell Painting screen's features


@dataclass
class Preparation:
    """Wells whose features are chosen and freed of position effects, ready to be normalised and whitened."""

    table: WellTable
    options: ProfilesOptions
    usual: Tensor | None  # each feature's spread over all wells, if the profiles are to be normalised
    position_share: float  # of the variance between wells
    position_shift: Tensor | None  # (wells,) the root mean square of what was subtracted, in SDs
    positions: PlatePositions
    rotation: Tensor | None = None  # of the tested profiles' whitening, once `profiles` has done that
    noise: Tensor | None = None  # the moment of the differences between replicates that went into it

    @classmethod
    def of(cls, table: WellTable, options: ProfilesOptions, ledger: Ledger) -> "Preparation":
        """Select the features of ``table`` and correct it for position, both in place."""
        if options.select:
            _select_features(table, options, ledger)
        usual = None if options.normalize == "none" else prepare.usual_spread(table.values, table.plate, table.control)
        if usual is None and table.values.sum().isnan():
            typical = median(table.values[table.control].T) if table.is_control.any() else table.values.nanmean(0)
            table.values = table.values.where(~table.values.isnan(), typical.nan_to_num())
        positions, share, shift = PlatePositions.of(table.wells), 0.0, None
        if usual is not None and options.position:
            centres, spread = prepare.fit_scale(table.values, table.plate, table.control, usual)
            scores = prepare.standardise(table.values, table.plate, centres, spread)
            effects = positions.joint_effects(scores, ledger)
            share = share_of_variance(scores, effects)
            if effects is not None:
                shift = torch.linalg.vector_norm(effects, dim=1) / effects.shape[1] ** 0.5
                table.values -= effects.mul_(spread)
        return cls(
            table=table, options=options, usual=usual, position_share=share, position_shift=shift, positions=positions
        )

    @property
    def corrects_position(self) -> bool:
        """Whether position effects were sought and subtracted."""
        return self.usual is not None and self.options.position

    @cached_property
    def controls(self) -> WellTable:
        """The control wells alone."""
        return self.table.subset(self.table.is_control)

    def without(self, dropped: np.ndarray) -> "Preparation":
        """The same without the wells that are ``dropped`` (wells,)."""
        if not dropped.any():
            return self
        table = self.table.subset(~dropped)
        shift = None if self.position_shift is None else self.position_shift[~dropped]
        return replace(self, table=table, position_shift=shift, positions=PlatePositions.of(table.wells))

    def centred_on_treated(self, plates: np.ndarray) -> "Preparation":
        """The same with the controls of the marked ``plates`` (plates,) moved onto their ordinary treated wells."""
        table, values = self.table, self.table.values.clone()
        for plate in np.flatnonzero(plates):
            controls, treated = ((table.plate == plate) & among for among in (table.control, ~table.control))
            none = table.control[treated]
            values[controls] += prepare.plate_medians(values[treated], none.long(), none) - values[controls].nanmean(0)
        return replace(self, table=replace(table, values=values))

    def without_offsets(self, group: np.ndarray) -> "Preparation":
        """The same with the ordinary wells of each ``group`` (wells,) moved onto their controls. -1 is no group."""
        table, values = self.table, self.table.values.clone()
        assert self.usual is not None
        centres, _ = prepare.fit_scale(values, table.plate, table.control, self.usual)
        rows, codes = (
            torch.tensor(part, device=values.device)
            for part in (np.flatnonzero(group >= 0), np.unique(group[group >= 0], return_inverse=True)[1])
        )
        offsets = prepare.plate_medians(values[rows] - centres[table.plate[rows]], codes, table.control[rows])
        values[rows] -= offsets.nan_to_num_()[codes]
        return replace(self, table=replace(table, values=values))

    def profiles(self) -> tuple[Tensor, Tensor]:
        """The profiles (wells, features) by which treatments are compared, and those by which each is tested.

        What many treatments share, such as toxicity, says little about which are alike, so the first play it down. It
        does show that they are active, and may be all that a dose series shows, so the second play down noise alone.
        """
        control = self.table.control
        centred = self._centred(self.table, control)
        if not self.options.whiten:
            return centred, centred
        covariance = prepare.noise_covariance(centred[control], prepare.shrunk_moment(centred))
        return prepare.whiten(centred, covariance)[0], self._whiten_by_noise(centred)

    def _whiten_by_noise(self, centred: Tensor) -> Tensor:
        """Whiten by the controls and by how replicates differ.

        A treatment's own differences would make its replicates alike, so each half of the treatments serves the other.
        """
        table, tested = self.table, torch.empty_like(centred)
        half, controls = table.treatment % 2, centred[table.control]
        replicated = (torch.bincount(table.treatment + 1)[table.treatment + 1] > 1) & ~table.control
        for own in (0, 1):
            others = (replicated & (half != own)).nonzero()[:, 0]
            others = others[:: len(others) // RESIDUAL_WELLS + 1]
            self.noise = prepare.shrunk_moment(replicate_residuals(centred, table.treatment, others))
            covariance = prepare.noise_covariance(controls, self.noise)
            tested[half == own], self.rotation = prepare.whiten(centred[half == own], covariance)
        return tested

    def hidden_profiles(self, hidden: Tensor, visible: Tensor) -> Tensor:
        """The tested profiles of the controls ``hidden``, had only the ``visible`` ones been controls.

        Both are given among all wells.
        """
        controls = self.controls
        hidden, visible = self.table.control.cumsum(0)[hidden] - 1, visible[self.table.control]
        centred = self._centred(controls, visible)
        profiles = centred[hidden]
        if self.usual is None:  # they may have been centred on all controls before they came here
            plates = int(controls.plate_codes.max()) + 1
            shift = group_means(controls.values, controls.plate, plates)
            shift -= group_means(controls.values, controls.plate.where(visible, -1), plates)
            profiles += shift[controls.plate[hidden]]
        if self.rotation is None or self.noise is None:
            return profiles
        return prepare.whiten_again(profiles, prepare.noise_covariance(centred[visible], self.noise), self.rotation)

    def treatment_scores(self) -> Tensor:
        """Each treatment's mean distance (treatments, features) from its plates' controls, in their SDs."""
        table, treatments = self.table, len(self.table.treatments)
        usual = self.usual if self.usual is not None else table.values[:: -(-len(table.values) // 1000)].std(0)
        centres, spread = prepare.fit_scale(table.values, table.plate, table.control, usual.nan_to_num())
        return group_means(prepare.standardise(table.values, table.plate, centres, spread), table.treatment, treatments)

    def _centred(self, table: WellTable, control: Tensor) -> Tensor:
        values = table.values
        if self.usual is not None:
            return prepare.normalise(values, table.plate, control, self.usual)
        if self.options.whiten:
            return values - (values[table.control] if table.is_control.any() else values).mean(0)
        return values


def _bounded(deviations: Tensor) -> Tensor:
    """The deviations of each well at a like size, so that one wild well cannot make all features correlate."""
    deviations /= deviations.abs().mean(0).clamp(min=1e-30)
    return deviations.div_(deviations.abs().mean(1, keepdim=True).clamp_(min=1))


def _select_features(table: WellTable, options: ProfilesOptions, ledger: Ledger) -> None:
    plate = table.plate if options.normalize != "none" else torch.zeros_like(table.plate)
    centres = prepare.plate_medians(table.values, plate, table.control)
    deviations = (table.values - centres[plate]).nan_to_num_()
    largest = deviations.abs().amax(0)
    copies = prepare.redundant(_bounded(deviations), COPY)[largest > 0]
    table.drop_features(largest == 0, "the same in all wells of a plate", ledger)
    if len(deviations) > FEWEST_WELLS:
        table.drop_features(copies, "a copy of another feature", ledger)

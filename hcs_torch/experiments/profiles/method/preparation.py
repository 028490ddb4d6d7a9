"""The steps that the settings ask for, on all wells and again for each set of hidden controls."""

from dataclasses import dataclass

import torch
from torch import Tensor

from hcs_torch.cellular.position import PlatePositions, share_of_variance
from hcs_torch.experiments.profiles.method.wells import WellTable
from hcs_torch.experiments.profiles.options import ProfilesOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.profiles import prepare
from hcs_torch.ops.profiles.similarity import group_means
from hcs_torch.ops.sort import median

COPY = 0.999  # correlation at which a feature repeats another. Whitening deals with lesser ones, at no loss
FEWEST_WELLS = 12  # with fewer, chance gives such a correlation


@dataclass
class Preparation:
    """Wells whose features are chosen and freed of position effects, ready to be normalised and whitened."""

    table: WellTable
    options: ProfilesOptions
    usual: Tensor | None  # each feature's spread over all wells, if the profiles are to be normalised
    position_share: float  # of the variance between wells
    position_shift: Tensor | None  # (wells,) the root mean square of what was subtracted, in SDs
    positions: PlatePositions
    rotation: Tensor | None = None  # of the whitening, once `profiles` has done that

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
            effects = positions.joint_effects(scores)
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

    def profiles(self) -> Tensor:
        """The profiles (wells, features) of all wells."""
        centred = self._centred(self.table.control)
        if not self.options.whiten:
            return centred
        whitened, self.rotation = prepare.whiten(centred, prepare.noise_covariance(centred, self.table.control))
        return whitened

    def hidden_profiles(self, hidden: Tensor, visible: Tensor) -> Tensor:
        """The profiles of the wells ``hidden``, had only the ``visible`` ones been controls."""
        table = self.table
        centred = self._centred(visible)
        profiles = centred[hidden]
        if self.usual is None:  # they may have been centred on all controls before they came here
            plate, plates = table.plate[table.control], int(table.plate_codes.max()) + 1
            controls = table.values[table.control]
            shift = group_means(controls, plate, plates)
            shift -= group_means(controls, plate.where(visible[table.control], -1), plates)
            profiles += shift[table.plate[hidden]]
        if self.rotation is None:
            return profiles
        return prepare.whiten_again(profiles, prepare.noise_covariance(centred, visible), self.rotation)

    def treatment_scores(self) -> Tensor:
        """Each treatment's mean distance (treatments, features) from its plates' controls, in their SDs."""
        table, treatments = self.table, len(self.table.treatments)
        usual = self.usual if self.usual is not None else table.values[:: -(-len(table.values) // 1000)].std(0)
        centres, spread = prepare.fit_scale(table.values, table.plate, table.control, usual.nan_to_num())
        return group_means(prepare.standardise(table.values, table.plate, centres, spread), table.treatment, treatments)

    def _centred(self, control: Tensor) -> Tensor:
        values = self.table.values
        if self.usual is not None:
            return prepare.normalise(values, self.table.plate, control, self.usual)
        if self.options.whiten:
            return values - (values[self.table.control] if self.table.is_control.any() else values).mean(0)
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

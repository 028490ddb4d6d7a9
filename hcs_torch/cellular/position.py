"""What plate position adds to many features at once, and the check that says what was done about it."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.linalg import solve_triangular

from hcs_torch.cellular.blocks import FEWEST_IN_BLOCKS, block_effects
from hcs_torch.cellular.noise import neighbour_noise, no_longer_than_usual
from hcs_torch.cellular.patches import patch_effects
from hcs_torch.cellular.treatments import CONTROL
from hcs_torch.errors import counted, some
from hcs_torch.ledger import Ledger
from hcs_torch.ops.density.pca import principal_components
from hcs_torch.ops.plates.position import FEWEST_TREATMENTS, position_effects
from hcs_torch.ops.plates.trend import trend_effects
from hcs_torch.ops.profiles.similarity import group_means
from hcs_torch.ops.segments import padded_members, take, take_padded
from hcs_torch.ops.sort import median, quantile
from hcs_torch.tables.doses import parse_doses
from hcs_torch.tables.roles import POSITIVE
from hcs_torch.tables.values import natural_key

CHECK = "Plate position"
METHOD = (
    "Effects of plate position (a quadratic trend, and the rim, rows, columns, regions and patches) were estimated "
    "robustly from all wells and subtracted."
)
FEWEST_COMPOUNDS = 5  # on a plate: the doses of fewer, however many, cannot outvote one compound's biology
COMPONENTS = 24  # an artefact moves many features together, so one that matters shows in the first components
HIT_LENGTH, ORDINARY_LENGTH = 2.5, 1.25  # times the usual residual: surely a hit, and surely none
PATTERN_SHARE, MOST_PATTERNS = 0.95, 3  # of the effects' variance: their main patterns over the wells
COMPONENT_WELLS = 5000  # enough to find those
# Where a plate's largest effect is under this share of that quantile of its wells' deviations, which the commoner
# hits reach, it is the treatments' scatter.
LEAST_EFFECT, SCATTER = 0.6, 0.9
CONTROLS_VETO = 1.5  # a correction that multiplies the controls' variance by this much is no position,
MISFIT = 0.25  # unless it adds under this share of its own variance: in columns of their own, it can only be a guess
ALONG = 0.7  # correlation of dose with row or column, at which the two cannot be told apart
IN_BLOCKS = 0.15  # more than chance of neighbouring wells share their treatment
FEWEST_PLACES = 3  # of a treatment whose wells can be said to be scattered
FEWEST_CONTRASTS = 12  # on a plate: wells beyond each treatment's first, which show position whatever it does
SWEEPS = 3  # between the treatments' means and the surface; scattered wells make the two nearly independent
FAINT_SHARE = 0.01  # of the variance
NOTABLE_SHARE = 0.03  # of the variance; the fit finds up to so much in small screens that have none
MOSTLY = 0.5


@dataclass(frozen=True)
class PlatePositions:
    """The wells of a screen by their place.

    A plate can show what position does if it has many treatments, or if the replicates of its few are scattered.
    Few treatments in blocks show only its simplest patterns.
    """

    wells: pd.DataFrame  # plate, well, row, column, treatment, compound, dose and role
    fitted: np.ndarray  # (wells,) on a plate that is corrected
    by_replicates: np.ndarray  # (wells,) on one where only the differences between replicates serve for that
    in_blocks: np.ndarray  # (wells,) on one of few treatments that are not scattered

    @classmethod
    def of(cls, wells: pd.DataFrame) -> "PlatePositions":
        """Find the plates that can be corrected."""
        samples = wells[~wells["role"].isin([CONTROL, POSITIVE])]
        counts = samples.groupby("plate", sort=False)[["treatment", "compound"]].nunique()
        varied = counts.index[(counts["treatment"] >= FEWEST_TREATMENTS) & (counts["compound"] >= FEWEST_COMPOUNDS)]
        contrasts = samples.groupby("plate", sort=False).size() - counts["treatment"]
        spare = wells["plate"].map(contrasts.drop(varied))
        replicated, placed = spare >= FEWEST_CONTRASTS, wells["row"] > 0
        by_replicates = replicated & placed & (replicated.any() and _treated_are_scattered(wells[replicated]))
        fitted = (wells["plate"].isin(varied) & placed) | by_replicates
        in_blocks = (spare >= FEWEST_IN_BLOCKS) & placed & ~by_replicates
        return cls(wells, (fitted | in_blocks).to_numpy(), by_replicates.to_numpy(), in_blocks.to_numpy())

    def _peers(self) -> np.ndarray:
        """A code for the wells that should be alike but for position: a plate's, or else a treatment's on it."""
        treatment = self.wells["treatment"].where(self.by_replicates | self.in_blocks, "")
        return self.wells.groupby([self.wells["plate"], treatment], sort=False).ngroup().to_numpy()

    def joint_effects(self, scores: Tensor, ledger: Ledger) -> Tensor | None:
        """The effects on ``scores`` (wells, features), which share one scale and may hold NaN; None if there are none.

        They are fitted along the directions in which wells vary most beside how neighbours differ. There a shift adds
        up that is too small to see in any one feature.
        """
        if not self.fitted.any():
            return None
        plate = pd.factorize(self.wells["plate"].where(self.fitted))[0]
        rows = np.flatnonzero(self.fitted & (plate % -(-self.fitted.sum() // COMPONENT_WELLS) == 0))
        sample = scores[torch.tensor(rows, device=scores.device)].nan_to_num_()
        # Plates in blocks have no say: directions chosen for being smooth on one would show a trend by chance, and a
        # trend within blocks is carried on across them.
        mixed = np.flatnonzero(~self.in_blocks[rows])
        root = neighbour_noise(sample[_tensor(mixed, scores.device)], self.wells.iloc[rows[mixed]])
        whitened = no_longer_than_usual(solve_triangular(root, sample, upper=True, left=False))
        axes = principal_components(whitened, 1.0, COMPONENTS).axes
        components = solve_triangular(root, axes.T, upper=True).T @ scores.T
        effects = self.effects(components, patches=Ledger())
        if not effects.any():
            return None
        # A hit that is mild in each component bends them all, so fit again without it.
        effects = self.effects(components.where(self._lengths(components - effects) <= HIT_LENGTH, torch.nan), ledger)
        if not effects.any():
            return None
        in_features = effects.T @ (axes @ root)
        if share_of_variance(scores, in_features) < FAINT_SHARE:  # fitting every feature would add more than it took
            return in_features
        patterns = principal_components(effects.T, PATTERN_SHARE, MOST_PATTERNS).axes @ effects
        ordinary = self._lengths(components - effects) <= ORDINARY_LENGTH
        ordinary &= _tensor(~self.in_blocks, ordinary.device)  # within a block, a pattern hardly varies
        return in_features.addmm_(patterns.T, self._slopes(scores - in_features, patterns, ordinary))

    def _lengths(self, residual: Tensor) -> Tensor:
        """How far each well of ``residual`` (measures, wells) lies from its peers' median; the usual well has 1."""
        peers = _tensor(self._peers(), residual.device)
        lengths = torch.linalg.vector_norm(residual - _medians(residual, peers), dim=0)
        return lengths / median(lengths)

    def _slopes(self, residual: Tensor, patterns: Tensor, ordinary: Tensor) -> Tensor:
        """How much of each of ``patterns`` (patterns, wells) is left in each feature of the ``ordinary`` wells.

        Once a pattern is known, it can be measured in features where it was too faint to be found. Controls keep a
        level of their own, so that what all treatments share is not taken for it.
        """
        codes = 2 * self._peers() + (self.wells["role"] == CONTROL).to_numpy()
        group = torch.tensor(codes, device=residual.device).where(ordinary, -1)
        centred = (patterns.T - group_means(patterns.T, group, int(codes.max()) + 1)[group]) * ordinary[:, None]
        gram = centred.T @ centred
        gram.diagonal().add_(1e-3 * patterns.square().sum(1))
        return torch.linalg.solve(gram, centred.T @ residual.nan_to_num_())

    def effects(self, values: Tensor, patches: Ledger | None = None) -> Tensor:
        """The effects on each of ``values`` (measures, wells) by itself: first smooth trends, then what is left.

        Local ``patches`` are sought too, if there is a ledger to name them in.
        """
        effects = torch.zeros_like(values)
        if self.in_blocks.any():
            effects = self._block_effects(values)
        if not (mixed := self.fitted & ~self.in_blocks).any():
            return effects
        wells, by_replicates, device = self.wells[mixed], self.by_replicates[mixed], values.device
        rows, plate = _tensor(np.flatnonzero(mixed), device), _tensor(pd.factorize(wells["plate"])[0], device)
        observed = take(values, rows)
        observed = observed - _medians(observed, plate)
        if (step := _dose_steps(wells)).any():  # what high doses share is biology, wherever they lie
            observed -= _medians(observed, _tensor(pd.factorize(step)[0], device))
        if by_replicates.any():
            observed, found = _fit_between_replicates(observed, wells, by_replicates)
        else:
            found = _fit_surface(observed, wells)
        found *= _credible(observed, found, plate, _tensor(wells["role"] == CONTROL, device))
        if patches is not None:
            found += patch_effects(observed, found, wells, patches)
        return effects.index_copy_(1, rows, found)

    def _block_effects(self, values: Tensor) -> Tensor:
        measured, rows = values.T.cpu().numpy(), pd.Series(np.flatnonzero(self.in_blocks))
        effects = np.zeros_like(measured)
        for _, own in rows.groupby(self.wells["plate"].to_numpy()[rows]):
            effects[own] = block_effects(measured[own], self.wells.iloc[own])
        return torch.tensor(effects.T, device=values.device)

    def check(self, share: float, corrected: bool, hit_share: float, ledger: Ledger) -> None:
        """Record the check. Position made a ``share`` of the variance between wells, and ``hit_share`` are hits."""
        doubts = self._doubts(hit_share)
        if not self.fitted.any():
            found = "" if doubts else "Each treatment's wells are scattered, so position cannot favour one."
        elif not share:
            found = "No edge, row, column or regional effect was found, which is usual for a uniform plate."
        else:
            size = f"{share:.0%}" if share >= 0.01 else "under 1%"
            found = f"Position made {size} of the variance between wells; a uniform plate shows a few percent at most."
            if corrected:
                found += " That was subtracted before anything was tested."
            elif share > NOTABLE_SHARE:
                doubts.append("It was left in, as the settings ask, and may have made hits.")
        ledger.check(CHECK, "warn" if doubts else "pass", " ".join(filter(None, [found, *doubts])))

    def _doubts(self, hit_share: float) -> list[str]:
        """Where position and treatment cannot be told apart."""
        wells, doubts = self.wells, []
        if not wells["row"].any():
            return ["The wells' names give no row and column, so position and treatment cannot be told apart."]
        mixed = self.fitted & ~self.in_blocks
        left = wells[~mixed]
        if (left["role"] != CONTROL).any() and not _are_scattered(left):
            plates = left["plate"].unique()
            done = "only the rim and a straight trend were sought" if self.in_blocks.any() else "nothing was corrected"
            doubts.append(
                f"Position and treatment cannot be told apart on {counted(len(plates), 'plate')} ({some(plates, 3)}) "
                f"with few treatments, in fixed places, so {done} there. Confirm the hits in another layout."
            )
        if mixed.any() and _doses_follow_position(wells[mixed]):
            doubts.append(
                "Doses follow the rows or columns, so position and dose cannot be told apart in that direction; a "
                "trend along it was taken for the doses' effect."
            )
        if mixed.any() and hit_share > MOSTLY and _controls_lie_apart(wells[mixed]):
            doubts.append(
                f"{hit_share:.0%} of the treatments differ from controls that have rows or columns of their own: for "
                "what they all share, position and treatment cannot be told apart."
            )
        return doubts


def share_of_variance(scores: Tensor, effects: Tensor | None) -> float:
    """How much of the variance of ``scores`` (wells, features) the ``effects`` make."""
    if effects is None:
        return 0.0
    effects = effects[scores[:, 0].isfinite()]
    total = (scores - scores.nanmean(0)).square_().nanmean()
    return min(float((effects - effects.mean(0)).square_().mean() / total), 1.0)


def _tensor(column: pd.Series | np.ndarray, device: torch.device) -> Tensor:
    return torch.tensor(np.asarray(column), device=device)


def _fit_surface(observed: Tensor, wells: pd.DataFrame) -> Tensor:
    """The effects on ``observed`` (measures, wells). A treatment counts once, however many ``wells`` it has."""
    tensor = partial(_tensor, device=observed.device)
    plate, control = tensor(pd.factorize(wells["plate"])[0]), tensor(wells["role"] == CONTROL)
    place = (plate, tensor(wells["row"] - 1), tensor(wells["column"] - 1))
    treatment = tensor(pd.factorize(wells["treatment"].where(~wells["role"].isin([CONTROL, POSITIVE])))[0])
    replicates = tensor(wells.groupby(["plate", "treatment"], sort=False)["row"].transform("size"))
    weight = ((treatment >= 0) / replicates).where(~control, 1)
    found = torch.zeros_like(observed)
    if wells["plate"].nunique() > 1:  # a trend too faint for any one plate shows in all together
        copies = tensor(wells.groupby("treatment", sort=False)["plate"].transform("nunique"))
        found += trend_effects(observed, plate * 0, *place[1:], weight / copies.where(~control, 1), apart=control)
    found += trend_effects(observed - found, *place, weight, apart=control)
    return found + position_effects(observed - found, *place, treatment)


def _fit_between_replicates(observed: Tensor, wells: pd.DataFrame, by_replicates: np.ndarray) -> tuple[Tensor, Tensor]:
    """``observed`` less the treatments' own means in the wells ``by_replicates``, and the effects on what is left.

    Those wells then say nothing of their treatment, so each counts in full.
    """
    group = _tensor(wells.groupby(["plate", "treatment"], sort=False).ngroup(), observed.device)
    members, chosen = padded_members(group, int(group.max()) + 1), _tensor(by_replicates, observed.device)
    apart = wells.assign(treatment=wells["treatment"].mask(by_replicates, wells["plate"] + " " + wells["well"]))
    levelled, found = observed, torch.zeros_like(observed)
    for _ in range(SWEEPS):
        levelled = observed - take(take_padded(observed - found, members).nanmean(2), group).where(chosen, 0)
        found = _fit_surface(levelled, apart)
    return levelled, found


def _medians(values: Tensor, group: Tensor) -> Tensor:
    """For each well of ``values`` (measures, wells), its group's median."""
    return take(median(take_padded(values, padded_members(group, int(group.max()) + 1))), group)


def _credible(observed: Tensor, effects: Tensor, plate: Tensor, control: Tensor) -> Tensor:
    """Where (measures, wells) a plate's effects are large beside its noise, and the controls bear them out."""
    plates = int(plate.max()) + 1
    members, controls = padded_members(plate, plates), padded_members(plate.where(control, -1), plates)
    largest = take_padded(effects, members).abs_().nan_to_num_().amax(2)
    residual = take_padded(observed - effects, members)
    large = largest > LEAST_EFFECT * quantile((residual - median(residual)[..., None]).abs_(), SCATTER)
    effects = effects * take(large, plate)

    def control_squares(values: Tensor) -> Tensor:
        by_plate = take_padded(values, controls)
        return (by_plate - by_plate.nanmean(2, keepdim=True)).square_().nansum((1, 2))

    before, after = control_squares(observed), control_squares(observed - effects)
    borne_out = (after <= CONTROLS_VETO * before) | (after - before < MISFIT * control.sum() * effects.var(1))
    return take(large, plate) & borne_out[:, None]


def _dose_steps(wells: pd.DataFrame) -> pd.Series:
    """Each well's place in its compound's series of doses, from 1; 0 for a compound that has one dose."""
    doses = wells["dose"].unique()
    if len(doses) < 2:
        return pd.Series(0, wells.index)
    amounts = parse_doses(pd.Series(doses, dtype=object)).amounts
    rising = np.lexsort((np.array([natural_key(dose) for dose in doses]), amounts)).argsort()
    series = wells["dose"].map(dict(zip(doses, rising, strict=True))).groupby(wells["compound"], sort=False)
    return series.rank(method="dense").astype(int).where(series.transform("nunique") > 1, 0)


def _doses_follow_position(wells: pd.DataFrame) -> bool:
    step = _dose_steps(wells)
    places = wells[["row", "column"]][step > 0]
    return any(places[axis].nunique() > 1 and abs(places[axis].corr(step)) > ALONG for axis in places)


def _controls_lie_apart(wells: pd.DataFrame) -> bool:
    """Whether most controls lie in a row or column that holds little else."""
    control = wells["role"] == CONTROL
    shares = [control.groupby([wells["plate"], wells[axis]]).transform("mean") for axis in ("row", "column")]
    return bool((np.maximum(*shares)[control] > MOSTLY).mean() > MOSTLY)


def _treated_are_scattered(wells: pd.DataFrame) -> bool:
    """The controls may have a block of their own, if there are enough treatments to mix."""
    treated = wells[wells["role"] != CONTROL]
    return _are_scattered(treated if treated["treatment"].nunique() > 2 else wells)


def _are_scattered(wells: pd.DataFrame) -> bool:
    """Whether treatments have several places each, and are their own neighbours no more often than by chance."""
    places = wells.drop_duplicates(["treatment", "row", "column"]).groupby("treatment").size()
    beside = [wells.assign(**{axis: wells[axis] + 1}) for axis in ("row", "column")]
    pairs = pd.concat(beside).merge(wells, on=["plate", "row", "column"])
    chance = (wells.groupby("plate")["treatment"].value_counts(normalize=True) ** 2).sum() / wells["plate"].nunique()
    together = (pairs["treatment_x"] == pairs["treatment_y"]).mean()
    return bool(places.median() >= FEWEST_PLACES and not together > chance + IN_BLOCKS)

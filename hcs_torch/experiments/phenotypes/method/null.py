"""How much wells vary when nothing is done to them, and the test of each treatment against that.

A measure of a well is its plate's baseline, plus what its position adds, plus variation between wells, plus the
sampling of its cells. Only the last is known beforehand; the others are estimated on reference wells.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.special import comb, expit, stdtr, xlogy

from hcs_torch.cellular.position import PlatePositions
from hcs_torch.cellular.treatments import CONTROL
from hcs_torch.ops.multiple_testing import adjust
from hcs_torch.ops.sort import MAD_TO_SD
from hcs_torch.tables.roles import POSITIVE

FEWEST_FREEDOM = 2  # of the control wells about their plates' means: three wells on one plate
AMPLE_FREEDOM = 12  # with fewer, treated wells add at most as many again
BULK_WEIGHT = 30  # in control wells, with which single treated ones may widen a null that is narrow by chance
FEWEST_IN_BULK = 8  # treatments whose majority can stand in for the controls
SPOILT_Z = 5.0  # robust SDs beyond which a control is faulty
LONE_Z = 3.0  # or a well whose replicates are ordinary; the 1 in 1,000 that chance gives costs next to no power
BULK_Z = 3.0  # robust SDs beyond which a treated well is no part of the bulk
ORDINARY_Z = 2.0  # a well below it does not support its replicates
EXPECTED_ERROR = 0.3  # of what a chance shift is expected to add: it is measured on few cells, along an estimated axis
SECOND_WELL_P = 0.05  # what a treatment must still reach without its strongest well
MOST_ACTIVE = 0.25  # of the treated wells may stand out, if the others are to help the controls
STEPS = 48  # between a well's share and its baseline, at which the likelihood is tried

Source = Literal["controls", "bulk"]


class Measure(NamedTuple):
    """One number a well, on a scale where wells vary about normally. Higher is more of a finding."""

    value: np.ndarray  # NaN where it is unknown
    sampling: np.ndarray  # the variance that the sampling of cells gives it in an ordinary well
    share: tuple[np.ndarray, np.ndarray] | None = None  # the count and the cells, if the value is their logit
    expected: np.ndarray | float = 0.0  # the part of the value that chance shifts of the well explain

    def z(self, baseline: np.ndarray, variance: float) -> np.ndarray:
        """Each well's distance from its ``baseline``, in SDs, if wells have this ``variance`` beyond sampling.

        For a share it is the signed root of the logit-normal binomial deviance. A well of few cells has far from
        normal logits, which would cost it most of its power.
        """
        if self.share is None:
            return (self.value - baseline) / np.sqrt(variance + self.sampling)
        count, cells = self.share
        own = np.log((count + 1e-3) / (cells - count + 1e-3))
        shift = (own - baseline)[:, None] * np.linspace(0, 1, STEPS) ** 2
        expected = cells[:, None] * expit(baseline[:, None] + shift)
        hits, misses = count[:, None], (cells - count)[:, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            deviance = 2 * (xlogy(hits, hits / expected) + xlogy(misses, misses / (cells[:, None] - expected)))
        total = np.fmin.reduce(deviance + shift**2 / max(variance, 1e-9), axis=1)
        return np.where(np.isfinite(self.value), np.sign(own - baseline) * np.sqrt(total.clip(0)), np.nan)


@dataclass(frozen=True, kw_only=True)
class Null:
    """What to expect of each well."""

    source: Source
    reference: np.ndarray  # (wells,) those that it rests on
    spoilt: np.ndarray  # (wells,) controls so far out that they count as faults, which any well may have
    baseline: np.ndarray  # (wells,)
    baseline_variance: np.ndarray  # (wells,) of that estimate, which the wells of a plate share
    plate: np.ndarray  # (wells,) by which they share it
    position: np.ndarray  # (wells,) the same for the same place on each plate
    variance: float  # between wells, beyond sampling
    lasting: float  # the part of it that a position keeps from plate to plate
    freedom: float
    failing: float  # the share of the wells that are faulty

    def p_values(self, measure: Measure, treatment: pd.Series, sign: int = 1) -> pd.Series:
        """The one-sided p-value of each treatment, for a value above its baseline or, by ``sign``, below it.

        Any of its wells may be faulty. So p is a mean over how many are, and those are taken to be its strongest.
        """
        wells = pd.DataFrame(
            {
                "treatment": treatment,
                "plate": self.plate,
                "position": self.position,
                "z": sign * measure.z(self.baseline, self.variance),
                "weight": 1 / (self.variance + measure.sampling),
                "shared": self.baseline_variance,
            }
        )
        wells = wells[np.isfinite(wells["z"])].dropna().sort_values("z", kind="stable")
        groups, of_weakest = wells.groupby("treatment"), self._combine(wells)
        size, stronger = groups["z"].transform("size"), groups.cumcount(ascending=False)
        chance = comb(size, stronger) * self.failing**stronger * (1 - self.failing) ** (size - stronger)
        p = (chance * of_weakest).groupby(wells["treatment"]).sum() + self.failing ** groups.size()
        without_best = of_weakest[stronger == 1].set_axis(wells["treatment"][stronger == 1]).reindex(p.index)
        return p.mask(without_best > SECOND_WELL_P, np.maximum(p, without_best)).clip(upper=1)

    def two_sided(self, measure: Measure, treatment: pd.Series) -> pd.Series:
        """The p-value of each treatment for a value on either side of its baseline."""
        return (2 * np.minimum(self.p_values(measure, treatment), self.p_values(measure, treatment, -1))).clip(upper=1)

    def _combine(self, wells: pd.DataFrame) -> pd.Series:
        """For each well, the p of Stouffer's weighted sum over it and the earlier ones of its treatment.

        The sum's variance allows for the baseline that wells of one plate share, and for a position that they share.
        """
        weight = wells["weight"]

        def running(values: pd.Series, *within: str) -> pd.Series:
            return values.groupby([wells[key] for key in ("treatment", *within)], sort=False).cumsum()

        of_plate = wells["shared"] * weight * (2 * running(weight, "plate") - weight)
        of_position = 2 * self.lasting * weight * (running(weight, "position") - weight)
        t = running(wells["z"] * np.sqrt(weight)) / np.sqrt(running(weight + of_plate + of_position))
        return pd.Series(stdtr(self.freedom, -t.to_numpy(float)), wells.index)


def false_discovery_rates(p: pd.Series) -> pd.Series:
    """Benjamini and Hochberg's, among the ``p`` that are not NaN."""
    return pd.Series(adjust(torch.tensor(p.to_numpy(float), device="cpu")).numpy(), p.index)


def fit_null(
    measure: Measure,
    wells: pd.DataFrame,
    positions: PlatePositions | None,
    suspect: np.ndarray,
    *,
    pooled: bool = False,
    replicates_suffice: bool = False,
    noisier: bool = False,
) -> Null | None:
    """The null from the control wells; if they are too few, from the bulk of the treatments; or else none.

    Only a ``suspect`` control may be set aside as spoilt. With ``pooled``, plates may share their controls. With
    ``replicates_suffice``, the measure is one that a single control well cannot bias, as it can a boundary. If the
    treated wells are known to be ``noisier``, their replicates set the least variance.
    """
    known, plate = np.isfinite(measure.value), pd.factorize(wells["plate"])[0]
    controls = known & (wells["role"] == CONTROL).to_numpy()
    if pooled and (_freedom(plate[controls]) < FEWEST_FREEDOM or not np.isin(plate[known], plate[controls]).all()):
        plate = np.zeros_like(plate)
    if (source := _source(wells[known], plate[known], replicates_suffice)) is None:
        return None
    candidates = controls if source == "controls" else known & (wells["role"] != POSITIVE).to_numpy()
    unexplained = torch.tensor((measure.value - measure.expected)[None], device="cpu")
    place = positions.effects(unexplained)[0].numpy() if positions else 0.0
    place = place + measure.expected
    level = Measure(measure.value - place, measure.sampling)
    far = _robust_z(level, plate, candidates)
    aside = candidates & ((far > SPOILT_Z) & suspect if source == "controls" else np.abs(far) > BULK_Z)
    reference = candidates & ~aside if _freedom(plate[candidates & ~aside]) >= FEWEST_FREEDOM else candidates
    spoilt = controls & ~reference & (source == "controls")

    variance, freedom = (
        _variance_with_treated(level, wells, plate, reference, noisier)
        if source == "controls"
        else _variance_within(level, plate, reference)
    )
    by_plate = pd.DataFrame({"value": level.value, "variance": variance + level.sampling})[reference]
    by_plate = by_plate.groupby(plate[reference])
    centre, position = by_plate["value"].mean().reindex(plate).to_numpy(), pd.factorize(wells["well"])[0]
    centre_variance = (by_plate["variance"].mean() / by_plate.size()).reindex(plate).to_numpy()
    median, spread = _median_and_spread(level, plate, candidates)
    robust_z = measure.z(median + place, max(spread**2 - float(np.median(level.sampling[candidates])), 0))
    return Null(
        source=source,
        reference=reference,
        spoilt=spoilt,
        baseline=centre + place,
        baseline_variance=centre_variance + (EXPECTED_ERROR * measure.expected) ** 2,
        plate=plate,
        position=position,
        variance=variance,
        lasting=min(_lasting_variance((level.value - centre)[reference], position[reference]), variance),
        freedom=freedom,
        failing=_failing_share(robust_z, wells, spoilt),
    )


def _lasting_variance(deviation: np.ndarray, position: np.ndarray) -> float:
    """The covariance of wells at one ``position``, plus its standard error; unbounded if no position recurs."""
    count = np.bincount(position)
    if not (pairs := (count * (count - 1)).sum() / 2):
        return np.inf
    products = ((np.bincount(position, deviation) ** 2).sum() - (deviation**2).sum()) / 2
    return max(float(products / pairs + deviation.var() / np.sqrt(pairs)), 0.0)


def _failing_share(z: np.ndarray, wells: pd.DataFrame, spoilt: np.ndarray) -> float:
    """How often a well fails, as the controls show and the treated wells whose replicates are all ordinary.

    One is an accident. More show that wells fail here, and that two of a treatment may do so together.
    """
    known, is_control = np.isfinite(z), (wells["role"] == CONTROL).to_numpy()
    treated = known & ~is_control
    high = pd.Series(z[treated] > ORDINARY_Z)
    groups = high.groupby(wells["treatment"].to_numpy()[treated])
    telling = ((groups.transform("size") > 1) & (groups.transform("sum") == high)).to_numpy()
    controls = known & is_control
    if telling.sum() >= controls.sum():  # single wells would lose all power to two controls that are high by chance
        spoilt = spoilt | (controls & (z > LONE_Z))
    faulty = spoilt.sum() + (z[treated][telling] > LONE_Z).sum()
    return faulty / (controls.sum() + telling.sum()) if faulty > 1 else 0.0


def _source(wells: pd.DataFrame, plate: np.ndarray, replicates_suffice: bool) -> Source | None:
    """Which of the measured ``wells`` can give the baseline."""
    controls, ordinary = (wells["role"] == CONTROL).to_numpy(), (wells["role"] != POSITIVE).to_numpy()
    if _freedom(plate[controls]) >= FEWEST_FREEDOM:
        return "controls"
    treatments = wells["treatment"][ordinary & ~controls].nunique()
    if treatments >= FEWEST_IN_BULK and _freedom(plate[ordinary]) >= FEWEST_IN_BULK - 1:
        return "bulk"
    replicated = _freedom(wells["treatment"][~controls].to_numpy()) >= FEWEST_FREEDOM
    return "controls" if replicates_suffice and replicated and controls.any() else None


def _variance_with_treated(
    measure: Measure, wells: pd.DataFrame, plate: np.ndarray, controls: np.ndarray, noisier: bool
) -> tuple[float, int]:
    """The ``controls``' variance and degrees of freedom, with what replicates add, or else the bulk of single wells.

    Replicates help few controls, but may share a place, and so can only widen it. The bulk widens that of any
    number, and may also narrow the guess of a few.
    """
    variance, freedom = _variance_within(measure, plate, controls)
    treated, few = np.isfinite(measure.value) & (wells["role"] != CONTROL).to_numpy(), freedom < AMPLE_FREEDOM
    baseline = pd.Series(measure.value[controls]).groupby(plate[controls]).mean().reindex(plate).to_numpy()
    stand_out = treated & (measure.value - baseline > BULK_Z * np.sqrt(variance + measure.sampling))
    has_bulk = wells["treatment"][treated].nunique() >= FEWEST_IN_BULK and stand_out[treated].mean() <= MOST_ACTIVE

    more, added = _variance_within(measure, pd.factorize(wells["treatment"])[0], treated, robust=True)
    least, weight = max(variance, noisier * more), few * min(added, AMPLE_FREEDOM)
    if added < FEWEST_IN_BULK and has_bulk:
        bulk = treated & (np.abs(_robust_z(measure, plate, treated)) <= BULK_Z)
        more, added = _variance_within(measure, plate, bulk)
        least, weight = 0.0 if few else variance, min(added, BULK_WEIGHT)
    pooled = (freedom * variance + weight * more) / max(freedom + weight, 1)
    return max(least, pooled), freedom + few * min(added, AMPLE_FREEDOM)


def _freedom(group: np.ndarray) -> int:
    return len(group) - len(np.unique(group))


def _robust_z(measure: Measure, plate: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Each well's distance from the median of its plate's wells ``among``, by their spread or at least sampling's."""
    median, spread = _median_and_spread(measure, plate, among)
    return (measure.value - median) / np.maximum(spread, np.sqrt(measure.sampling))


def _median_and_spread(measure: Measure, plate: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, float]:
    median = pd.Series(measure.value[among]).groupby(plate[among]).median().reindex(plate).to_numpy()
    return median, MAD_TO_SD * float(np.median(np.abs(measure.value - median)[among]))


def _variance_within(measure: Measure, group: np.ndarray, among: np.ndarray, robust: bool = False) -> tuple[float, int]:
    """The variance of the wells ``among`` about their groups' means, beyond sampling, and its degrees of freedom."""
    values = pd.Series(measure.value[among]).groupby(group[among])
    replicated, freedom = (values.transform("size") > 1).to_numpy(), _freedom(group[among])
    if not freedom:
        return 0.0, 0
    size = np.abs(measure.value[among] - values.transform("mean").to_numpy())[replicated]
    if robust:
        size = size.clip(max=BULK_Z * MAD_TO_SD * np.median(size))
    return max(float((size**2).sum() / freedom - measure.sampling[among][replicated].mean()), 0.0), freedom

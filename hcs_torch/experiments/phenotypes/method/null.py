"""How much wells vary when nothing is done to them, and the test of each treatment against that.

A measure of a well is its plate's baseline, plus what its position adds, plus variation between wells, plus the
sampling of its cells. Only the last is known beforehand; the others are estimated on reference wells.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.special import bdtrc, expit, stdtr, xlogy

from hcs_torch.cellular.position import PlatePositions
from hcs_torch.cellular.treatments import CONTROL
from hcs_torch.ops.multiple_testing import adjust
from hcs_torch.ops.sort import MAD_TO_SD
from hcs_torch.tables.roles import POSITIVE

FEWEST_FREEDOM = 2  # of the control wells about their plates' means: three wells on one plate
AMPLE_FREEDOM = 12  # with fewer, treated wells add at most as many again
BULK_WEIGHT = 30  # in control wells, with which single treated ones may widen a null that is narrow by chance
FEWEST_IN_BULK = 8  # treatments whose majority can stand in for the controls
SPOILT_Z, BULK_Z = (
    5.0,
    3.0,
)  # robust SDs beyond which a control is a faulty well, and a treated well no part of the bulk
HIGH_Z, GROSS_Z = 2.0, 4.0  # a well that supports its treatment; one that might be a faulty well
SECOND_WELL_P = 0.05  # what a treatment must still reach without its strongest well
MOST_ACTIVE = 0.25  # of the treated wells may stand out, if the others are to help the controls
STEPS = 48  # between a well's share and its baseline, at which the likelihood is tried

Source = Literal["controls", "bulk"]


class Measure(NamedTuple):
    """One number a well, on a scale where wells vary about normally. Higher is more of a finding."""

    value: np.ndarray  # NaN where it is unknown
    sampling: np.ndarray  # the variance that the sampling of cells gives it in an ordinary well


@dataclass(frozen=True, kw_only=True)
class Null:
    """What to expect of each well."""

    source: Source
    reference: np.ndarray  # (wells,) those that it rests on
    spoilt: np.ndarray  # (wells,) controls so far out that they count as faults, which any well may have
    baseline: np.ndarray  # (wells,)
    baseline_variance: np.ndarray  # (wells,) of that estimate, which the wells of a plate share
    plate: np.ndarray  # (wells,) by which they share it
    variance: float  # between wells, beyond sampling
    freedom: float

    def z(self, measure: Measure) -> np.ndarray:
        """Each well's distance from its baseline, in SDs."""
        return (measure.value - self.baseline) / np.sqrt(self.variance + measure.sampling)

    def binomial_z(self, count: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """:meth:`z` for a share whose logit is the measure: the signed root of the logit-normal binomial deviance.

        A well of few cells has far from normal logits, which would cost it most of its power.
        """
        own = np.log((count + 1e-3) / (cells - count + 1e-3))
        shift = (own - self.baseline)[:, None] * np.linspace(0, 1, STEPS) ** 2
        expected = cells[:, None] * expit(self.baseline[:, None] + shift)
        hits, misses = count[:, None], (cells - count)[:, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            deviance = 2 * (xlogy(hits, hits / expected) + xlogy(misses, misses / (cells[:, None] - expected)))
        total = np.fmin.reduce(deviance + shift**2 / max(self.variance, 1e-9), axis=1)
        return np.sign(own - self.baseline) * np.sqrt(total.clip(0))

    def test(self, z: np.ndarray, measure: Measure, treatment: pd.Series) -> pd.Series:
        """The one-sided p-value of each treatment, from the ``z`` of its wells."""
        weight = 1 / (self.variance + measure.sampling)
        wells = pd.DataFrame({"treatment": treatment, "plate": self.plate, "z": z, "weight": weight})
        wells = wells.assign(shared=self.baseline_variance)[np.isfinite(z) & np.isfinite(measure.value)].dropna()
        groups = wells.groupby("treatment")["z"]
        p = self._combine(wells)
        without_best = self._combine(wells.drop(groups.idxmax())).reindex(p.index)
        p = p.mask(without_best > SECOND_WELL_P, np.maximum(p, without_best))

        # One spoilt control is an accident. More show that wells fail here, and treated ones will as often.
        failing = max(self.spoilt.sum() - 1, 0) / (self.reference | self.spoilt).sum()
        high = (wells["z"] > HIGH_Z).groupby(wells["treatment"]).sum()
        by_faults = bdtrc(high - 1, groups.size(), failing) * (groups.max() > GROSS_Z) if failing else 0
        return (p + by_faults).clip(upper=1)

    def _combine(self, wells: pd.DataFrame) -> pd.Series:
        """Stouffer's weighted sum, over an SD that allows for the baseline which a plate's wells share."""
        plates = wells.groupby(["treatment", "plate"]).agg(weight=("weight", "sum"), shared=("shared", "first"))
        variance = (plates["weight"] + plates["weight"] ** 2 * plates["shared"]).groupby("treatment").sum()
        total = (wells["z"] * np.sqrt(wells["weight"])).groupby(wells["treatment"]).sum()
        return pd.Series(stdtr(self.freedom, (-total / np.sqrt(variance)).to_numpy(float)), total.index)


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
) -> Null | None:
    """The null from the control wells; if they are too few, from the bulk of the treatments; or else none.

    Only a ``suspect`` control may be set aside as spoilt. With ``pooled``, plates may share their controls. With
    ``replicates_suffice``, the measure is one that a single control well cannot bias, as it can a boundary.
    """
    known, plate = np.isfinite(measure.value), pd.factorize(wells["plate"])[0]
    controls = known & (wells["role"] == CONTROL).to_numpy()
    if pooled and (_freedom(plate[controls]) < FEWEST_FREEDOM or not np.isin(plate[known], plate[controls]).all()):
        plate = np.zeros_like(plate)
    if (source := _source(wells[known], plate[known], replicates_suffice)) is None:
        return None
    candidates = controls if source == "controls" else known & (wells["role"] != POSITIVE).to_numpy()
    place = positions.effects(torch.tensor(measure.value[None], device="cpu"))[0].numpy() if positions else 0.0
    level = Measure(measure.value - place, measure.sampling)
    far = _robust_z(level, plate, candidates)
    aside = candidates & ((far > SPOILT_Z) & suspect if source == "controls" else np.abs(far) > BULK_Z)
    reference = candidates & ~aside if _freedom(plate[candidates & ~aside]) >= FEWEST_FREEDOM else candidates

    variance, freedom = (
        _variance_with_treated(level, wells, plate, reference)
        if source == "controls"
        else _variance_within(level, plate, reference)
    )
    by_plate = pd.DataFrame({"value": level.value, "variance": variance + level.sampling})[reference]
    by_plate = by_plate.groupby(plate[reference])
    return Null(
        source=source,
        reference=reference,
        spoilt=controls & ~reference & (source == "controls"),
        baseline=by_plate["value"].mean().reindex(plate).to_numpy() + place,
        baseline_variance=(by_plate["variance"].mean() / by_plate.size()).reindex(plate).to_numpy(),
        plate=plate,
        variance=variance,
        freedom=freedom,
    )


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
    measure: Measure, wells: pd.DataFrame, plate: np.ndarray, controls: np.ndarray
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
    least, weight = variance, few * min(added, AMPLE_FREEDOM)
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
    deviation = measure.value - pd.Series(measure.value[among]).groupby(plate[among]).median().reindex(plate).to_numpy()
    return deviation / np.maximum(MAD_TO_SD * np.median(np.abs(deviation[among])), np.sqrt(measure.sampling))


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

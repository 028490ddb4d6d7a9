"""Whether a new sample is like the training samples at all: over all genes, and in the groups' markers.

A classifier only says which group is nearest. The limits here come from training samples that were left out.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.experiments.scudo.method.cohorts import Cohort
from hcs_torch.experiments.scudo.method.panels import Landmarks
from hcs_torch.experiments.scudo.method.strays import ranges_of, strayness
from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.segments import take
from hcs_torch.ops.signatures.extract import membership
from hcs_torch.ops.signatures.markers import Markers, as_correlation, correlations, normal_scores
from hcs_torch.ops.sort import MAD_TO_SD

USUAL = 0.95  # the quantile of the left-out samples up to which an overall distance is usual
USUAL_SDS = 2  # above their mean, the same in the markers: there a quantile hangs on two or three samples
MARKER_MARGIN = 1.2  # times the usual distance in the markers, beyond which a sample is in no group
STRAY_MARGIN = 1.25  # the same for its farthest genes, beyond which it is doubtful
BATCH_POWER = 1.5  # a batch's effect on a few markers varies more than its mean over all genes, so it is allowed more
LEAST_OF_MEDIAN = 0.5  # of the left-out samples' best correlation, below which a profile is of another kind ...
LEAST_OF_LOW = 0.75  # ... if it is also below this share of their low end, which centred data can have near 0
SHIFT_GAIN = 0.75  # a profile is out of step with its identifiers if moving it by a row leaves less of its distance
UNEQUAL_SPREAD = 3  # the ratio of two groups' median distances from which each has its own limit
ODD_SDS = 6  # robust SDs, beyond which a training sample has failed and sets no limit; the public studies' reach 5
ODD_RATIO = 2  # it is also this many times as far as the median sample, as a few samples give no steady SD
MARKER_PANELS = slice(1, 4)  # of 25, 50 and 100 genes

SHIFTED = "its values fit the neighbouring rows' identifiers better than their own"
FOREIGN = "its profile resembles no training sample"
NO_GROUP = "its marker genes fit none of the groups"
UNUSUAL = "its marker genes are unusual for every group"
STRAY = "some of its genes lie far outside the training samples' range"
DOUBTS = ("", UNUSUAL, STRAY)  # a sample with another reason is unlike the training set


class Limits(NamedTuple):
    """What left-out training samples reach. A distance is 1 - r."""

    least_r: float  # with the most alike training sample, over all genes
    overall: float  # the usual distance to it
    markers: list[float]  # for each group, the usual distance to its mean
    pooled: float = 0.0  # the same over all groups; a sample within its margin is never rejected


class Reference(NamedTuple):
    """What new samples are compared with."""

    genes: pd.Index  # all that the training set has
    profiles: Tensor  # (landmarks, genes) normal scores
    markers: Tensor  # places among the genes, the best first
    means: Tensor  # (groups, markers)
    sizes: list[int]  # of the panels in which distances are taken
    limits: Limits


class Novelty(NamedTuple):
    """How far some samples lie from the training set."""

    overall: np.ndarray
    markers: np.ndarray
    nearest: np.ndarray  # the group, in the markers
    shifted: np.ndarray
    stray: np.ndarray

    def batch_factor(self, limits: Limits) -> np.ndarray:
        """How many times as far as is usual each sample lies over all genes, as in a new batch; at least 1."""
        return np.maximum(self.overall / limits.overall, 1)

    def reasons(self, limits: Limits) -> np.ndarray:
        """What is wrong with each sample, or nothing."""
        # A new batch may lie further off in the markers and still get a group. It may not do so and be sure: one
        # sample from another platform cannot be told from one of another tissue.
        allowance = self.batch_factor(limits) ** BATCH_POWER
        usual = np.take(limits.markers, self.nearest, mode="clip")
        findings = {
            SHIFTED: self.shifted & (allowance > 1),
            FOREIGN: 1 - self.overall < limits.least_r,
            NO_GROUP: self.markers / allowance > MARKER_MARGIN * np.maximum(usual, limits.pooled),
            UNUSUAL: self.markers > usual,
            STRAY: self.stray,
        }
        return np.select(list(findings.values()), list(findings), "").astype(object)


def marker_panels(sizes: list[int]) -> list[int]:
    """Those of the classifier's panel ``sizes`` in which a sample is compared with the groups' means."""
    return sizes[MARKER_PANELS] or sizes


def left_out_novelty(
    scores: Tensor, covariance: Tensor, fold: Tensor, markers: Markers, landmarks: Landmarks, sizes: list[int]
) -> Novelty:
    """The distances of the cross-validated samples from the fits that left them out."""
    r = as_correlation(covariance).gather(1, landmarks.samples[fold])
    best = r.where(landmarks.real[fold], -1).amax(1)

    def measure(block: slice) -> Tensor:
        profiles = scores[block].gather(1, markers.raised[fold[block]]).double()
        return _marker_distance(profiles[:, None], markers.means[fold[block]], sizes)[..., 0]

    parts = in_blocks(measure, len(fold), 24 * markers.means[0].numel(), fold.device, "Comparing")
    in_markers, nearest = torch.cat(parts, 1).cpu().numpy()
    overall, none = 1 - best.cpu().numpy(), np.zeros(len(fold), bool)
    return Novelty(overall=overall, markers=in_markers, nearest=nearest.astype(int), shifted=none, stray=none)


def _far(distances: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Which ``distances`` lie far beyond those of both their own group and the whole set."""

    def beyond(among: np.ndarray) -> np.ndarray:
        median = pd.Series(distances).groupby(among).transform("median")
        robust_sd = MAD_TO_SD * (distances - median).abs().groupby(among).transform("median")
        return distances > np.maximum(median + ODD_SDS * robust_sd, ODD_RATIO * median).to_numpy()

    return beyond(labels) & beyond(np.zeros_like(labels))


def _uncorrelated(best_r: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return _far(1 - best_r, labels) & (best_r < LEAST_OF_MEDIAN * np.median(best_r))


def failed_profiles(covariance: Tensor, labels: np.ndarray) -> np.ndarray:
    """Which samples resemble no other over all genes, such as a failed array."""
    return _uncorrelated(as_correlation(covariance).fill_diagonal_(-1).amax(1).cpu().numpy(), labels)


def failed_samples(left_out: Novelty, labels: np.ndarray) -> np.ndarray:
    """Which ``left_out`` samples are far from the rest, over all genes or in the markers."""
    return _far(left_out.markers, labels) | _uncorrelated(1 - left_out.overall, labels)


def limits_of(left_out: Novelty, labels: np.ndarray) -> Limits:
    """The limits that ``left_out`` training samples set. One that failed would widen them until anything passed."""
    sound = ~failed_samples(left_out, labels)
    median, overall = np.quantile(left_out.overall[sound], [0.5, USUAL]).tolist()
    in_markers = left_out.markers[sound].clip(min=1e-6)
    pooled = _usual_limit(in_markers)
    return Limits(
        least_r=min(LEAST_OF_MEDIAN * (1 - median), LEAST_OF_LOW * (1 - overall)),
        overall=max(overall, 1e-6),
        markers=_marker_limits(in_markers, labels[sound], pooled),
        pooled=pooled,
    )


def _usual_limit(distances: np.ndarray) -> float:
    return float(distances.mean() + USUAL_SDS * distances.std())


def _marker_limits(distances: np.ndarray, labels: np.ndarray, pooled: float) -> list[float]:
    """Each group's limit. Where groups differ much in spread, as tumours and controls may, it follows the spread."""
    spread = pd.Series(distances).groupby(labels).median().to_numpy()
    if spread.max() < UNEQUAL_SPREAD * spread.min():
        return [pooled] * len(spread)
    relative = distances / spread[labels]
    return (spread * _usual_limit(relative)).tolist()


def novelty_of(test: Cohort, reference: Reference) -> Novelty:
    """The distances of ``test``, whose genes are those of ``reference``. Each sample stands alone."""
    known = reference.profiles.double()
    in_file_order = torch.tensor(test.file_order, device=known.device)
    typical = take(known.mean(0, keepdim=True), in_file_order)
    shifts = torch.cat([typical, typical.roll(1, 1), typical.roll(-1, 1)])
    known_group = _marker_distance(take(known, reference.markers), reference.means, reference.sizes)[1]
    ranges = ranges_of(known, membership(known_group, len(reference.means)))

    def measure(block: slice) -> Tensor:
        values = test.values[block]
        profiles = normal_scores(values).double().masked_fill_(values.isnan(), torch.nan)
        overall = 1 - correlations(profiles, known).amax(1)
        in_markers, nearest = _marker_distance(take(profiles, reference.markers), reference.means, reference.sizes)
        by_shift = 1 - correlations(take(profiles, in_file_order), shifts)
        shift_balance = by_shift[:, 1:].amin(1) - SHIFT_GAIN * by_shift[:, 0]
        stray = strayness(profiles - ranges.means[nearest.long()], ranges.variances)
        return torch.stack([overall, in_markers, nearest, shift_balance, stray])

    parts = in_blocks(measure, len(test.values), 16 * known.shape[1], known.device, "Comparing")
    overall, in_markers, nearest, shift_balance, stray = torch.cat(parts, 1).cpu().numpy()
    usual = ranges.left_out.cpu().numpy()
    return Novelty(
        overall=overall,
        markers=in_markers,
        nearest=nearest.astype(int),
        shifted=shift_balance < 0,
        stray=stray > (STRAY_MARGIN * _usual_limit(usual) if len(usual) else np.inf),
    )


def _marker_distance(profiles: Tensor, means: Tensor, sizes: list[int]) -> Tensor:
    """(2, ..., samples): 1 - r to the nearest group's mean, averaged over the panels, and that group's number."""
    r = torch.stack([correlations(profiles[..., :size], means[..., :size]) for size in sizes])
    return torch.stack([1 - r.amax(-1).mean(0), r.mean(0).argmax(-1).double()])

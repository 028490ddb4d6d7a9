"""Judging each plate against its screen, since many usable assays never reach a Z' of 0.5."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.arrayed.dispensing import split_of_plates
from hcs_torch.arrayed.layout import WellIndex
from hcs_torch.arrayed.options import PlateOptions
from hcs_torch.arrayed.screen import Screen, has_doses
from hcs_torch.errors import InputError, some
from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.plates.normalize import correlation, separation
from hcs_torch.ops.plates.scale import is_rare_count, plate_levels, spread_about_zero
from hcs_torch.ops.segments import take, take_padded
from hcs_torch.ops.sort import mad, median, quantile
from hcs_torch.tables.columns import select
from hcs_torch.tables.roles import NEGATIVE, SAMPLE

USED, FAILED = "used", "failed"
BYTES_PER_VALUE = 48
USUAL = 0.75  # the quantile of plates that stands for a good one, so that half of them may have failed
SEPARATED = 2.0  # the usual SSMD from which a feature's controls can judge a plate
LEAST_GAP, LEAST_SSMD = 0.4, 0.5  # shares of the usual; SSMD alone would fail a good plate for one stray control
LEAST_GAIN = 0.05  # a plate dimmer than this share of the others is dead
MOST_FEATURES = 16  # by which replicates are compared, evenly spread over all
CLIP = 5.0  # SDs; beyond it one well would decide a correlation
FEWEST_PAIRS = 24  # wells with a replicate on another plate
TURNED_R, TURNED_Z = 0.2, 5.0  # the gain in correlation when turned, and how far that is beyond chance
AGREEING = 0.4  # the usual correlation from which disagreement means something
LEAST_AGREEMENT, GOOD_AGREEMENT, FULL_AGREEMENT = 0.25, 0.6, 0.8  # shares of the usual
UNTREATED_SD = 1.4  # times a plate's own, for its replicates to have had a treatment that it lacks
DEAD_GAP = 3.0  # SDs between two parts of a plate, and how many times its replicates' gap that must be
DEAD_FEATURES = 0.25  # the share that must show it; many, such as shapes, do not tell dead wells from living ones
NO_SPREAD, ODD_SPREAD, WILD_SPREAD = 1e-6, 1.7, 3.0  # times the usual


@dataclass
class Quality:
    """What the controls and replicates say of every run."""

    by_feature: pd.DataFrame  # plate, condition, feature, positive, against, z_prime, ssmd
    runs: pd.DataFrame  # plate, condition, status, reason, and z_prime and ssmd of `best`; replicate_r
    best: str  # the feature and positive control that separate best, in words; empty without such controls
    undecided: list[str]  # plates of which one is turned, though which cannot be told


def judge_plates(screen: Screen, index: WellIndex, options: PlateOptions) -> Quality:
    """Find the plates whose controls failed, that were read turned round, or that disagree with their replicates."""
    runs, names = screen.runs, screen.features.columns
    z_prime, ssmd, gap = _control_separation(screen, index)
    reasons = _collapsed_controls(ssmd, gap, runs["condition"])
    replicates = _Replicates(screen, index)
    undecided = np.zeros(len(runs), bool)
    if screen.placed and len(runs) > 1:
        partly_dead = replicates.partly_dead(reasons == "")
        reasons[partly_dead] = (
            "a part of its rows or columns has under half the signal of the rest, as if a dispenser failed"
        )
        turned, undecided = replicates.turned(reasons == "")
        reasons[turned] = "it matches its replicates only when turned by 180 degrees"
        reasons = np.where(reasons == "", replicates.faults(reasons == ""), reasons)

    plates = runs["plate"].unique()
    kept = runs["plate"].isin(select(plates, options.keep_plates, "keep_plates", "plate")).to_numpy()
    dropped = runs["plate"].isin(select(plates, options.drop_plates, "drop_plates", "plate")).to_numpy()
    if (kept & dropped).any():
        raise InputError(f"{some(runs['plate'][kept & dropped])} is in both keep_plates and drop_plates; choose one")
    reasons[dropped] = "it is named in drop_plates"
    used = (reasons == "") | kept
    if not used.any():
        raise InputError("drop_plates leaves no plate that passed; name fewer, or keep one with keep_plates")
    reasons[kept & (reasons != "")] = "kept by keep_plates, although " + reasons[kept & (reasons != "")]

    usual = median(z_prime[..., used.tolist()]).nan_to_num(-torch.inf)
    feature, positive = divmod(int(usual.argmax()), usual.shape[1])
    table = runs.assign(status=np.where(used, USED, FAILED), reason=reasons)
    table["z_prime"], table["ssmd"] = z_prime[feature, positive].numpy(), ssmd[feature, positive].numpy()
    table["replicate_r"] = replicates.agreement(used)
    control = list(index.positives)[positive]
    best = f"{names[feature]}{'' if len(index.positives) == 1 else f' with {control}'}"
    return Quality(
        by_feature=_by_feature(runs, names, index, z_prime, ssmd),
        runs=table,
        best=best if usual.max().isfinite() else "",
        undecided=list(runs["plate"][undecided & used].unique()),
    )


def _control_separation(screen: Screen, index: WellIndex) -> tuple[Tensor, Tensor, Tensor]:
    """Z', SSMD and the gap between the controls' medians: (features, positive controls, runs), on the CPU."""
    count = screen.features.shape[1]
    if "" in index.positives:
        return (torch.full((count, 1, index.runs), torch.nan, device="cpu"),) * 3
    baseline_wells = index.negatives if index.is_negative.any() else index.samples

    def work(block: slice) -> Tensor:
        raw = screen.values(block, index.device)
        baseline = take_padded(raw, baseline_wells)
        level, gain, _ = plate_levels(baseline)
        judged = []
        for wells in index.positives.values():
            positive = take_padded(raw, wells)
            gap = median(positive) - level
            # A dim plate has a small gap only for being dim, and a dead one may have a large relative gap by noise.
            judged.append(torch.stack([*separation(positive, baseline), gap / gain.clamp(min=LEAST_GAIN)]))
        return torch.stack(judged, 2).float()

    parts = in_blocks(work, count, len(screen.wells) * BYTES_PER_VALUE, index.device, "Judging controls")
    z_prime, ssmd, gap = torch.cat(parts, 1).cpu()
    return z_prime, ssmd, gap


def _collapsed_controls(ssmd: Tensor, gap: Tensor, conditions: pd.Series) -> np.ndarray:
    """Why each run fails, if its controls lose their gap in most of the features where they usually have one."""
    reasons = np.full(len(conditions), "", object)
    for runs in conditions.groupby(conditions).indices.values():
        run_ssmd, run_gap = ssmd[..., runs].flatten(0, 1), gap[..., runs].flatten(0, 1)
        vote = run_gap.sign().nansum(1, keepdim=True).sign()
        sign = vote.where(vote != 0, run_ssmd.nansum(1, keepdim=True).sign())
        usual_ssmd = quantile(run_ssmd * sign, USUAL)[:, None]
        share = run_gap * sign / quantile(run_gap * sign, USUAL)[:, None]
        judging = (usual_ssmd >= SEPARATED) & ~run_ssmd.isnan()
        collapsed = judging & (share < LEAST_GAP) & (run_ssmd * sign < LEAST_SSMD * usual_ssmd)
        shares = median(share.where(collapsed, torch.nan).T).tolist()
        for at in np.flatnonzero(2 * collapsed.sum(0) > judging.sum(0)):
            swapped = shares[at] < -LEAST_GAP
            weak = f"its controls lie {max(shares[at], 0):.0%} as far apart as on a usual plate"
            reasons[runs[at]] = "its controls differ the wrong way round" if swapped else weak
    return reasons


class _Replicates:
    """Each run's samples beside their replicates on other plates, in a few features."""

    def __init__(self, screen: Screen, index: WellIndex) -> None:
        count = screen.features.shape[1]
        features = np.unique(np.linspace(0, count - 1, min(count, MOST_FEATURES)).round().astype(int)).tolist()
        self.index, raw = index, screen.values(features, index.device)
        samples = take_padded(raw, index.samples)
        level, gain, _ = plate_levels(samples)
        spread = spread_about_zero(samples - level[..., None])
        self.z = ((raw - take(level, index.run)) / take(spread, index.run)).clamp_(-CLIP, CLIP).float()
        conditions = screen.runs["condition"]
        self.peers = [index.tensor(runs) for runs in conditions.groupby(conditions).indices.values()]
        continuous = mad(samples).masked_fill_(is_rare_count(raw)[:, None], torch.nan)
        continuous.masked_fill_(index.tensor(index.treatment_counts < FEWEST_PAIRS), torch.nan)
        self.log_spread = median(
            self._against_peers(continuous / gain).clamp_(min=NO_SPREAD / 2).log().T
        ).float()  # (runs,)
        sd = (samples - level[..., None]).square_().nanmean(2).sqrt_() / gain  # unlike the MAD, it grows with the hits
        self.log_sd = median((sd / median(sd)[:, None]).log().T).float()
        self.turned_z = torch.full_like(self.z, torch.nan)
        if screen.placed:
            living = raw.masked_fill(is_rare_count(raw)[:, None], torch.nan)
            self.gap, self.halved = (
                x.cpu().numpy() for x in split_of_plates(take_padded(living, index.grid(index.is_sample)))
            )
            # Gradients would agree, or agree when turned, whatever the wells hold.
            grid = take_padded(self.z, index.grid(index.is_sample))
            grid -= grid.nanmean(3, keepdim=True).where(_spread_out(grid, 3), 0)
            grid -= grid.nanmean(2, keepdim=True).where(_spread_out(grid, 2), 0)
            self.z, self.turned_z = (take(part.flatten(1), index.place) for part in (grid, grid.flip(2, 3)))

    def agreement(self, trusted: np.ndarray) -> np.ndarray:
        """Each run's correlation with its ``trusted`` replicates, in the features that replicate best."""
        return self._compare(trusted)[0]

    def partly_dead(self, trusted: np.ndarray) -> np.ndarray:
        """The runs that fall into a living and a dead part, unlike their replicates or, without any, most plates."""
        expected = self._of_replicates(self.gap, trusted)
        if not has_doses(self.index.wells):  # high doses may well kill a part of one plate alone
            expected = np.where(np.isnan(expected), np.median(self.gap, 1, keepdims=True), expected)
        dead = self.halved & (self.gap > DEAD_GAP * np.maximum(expected, 1))
        return trusted & (dead.mean(0) >= DEAD_FEATURES) & (self.index.treatment_counts >= FEWEST_PAIRS)

    def turned(self, trusted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The runs that were read turned by 180 degrees, and those of which only one of two can have been."""
        suspect = self._better_turned(trusted)
        sure = suspect & self._better_turned(trusted & ~suspect) if suspect.any() else suspect
        return sure, suspect & ~sure

    def faults(self, trusted: np.ndarray) -> np.ndarray:
        """Why each run fails, if it is unlike replicates that are themselves as usual."""
        r = self.agreement(trusted)
        usual = np.nanquantile(r[trusted], USUAL) if np.isfinite(r[trusted]).any() else np.nan
        spread, sd = self.log_spread.cpu().numpy(), self.log_sd.cpu().numpy()
        their_r, their_spread, their_sd = self._of_replicates(np.stack([r, spread, sd]), trusted)
        untreated = (their_sd - sd > np.log(UNTREATED_SD)) & (np.abs(their_sd) < np.abs(sd))
        odd = (np.abs(spread) > np.log(ODD_SPREAD)) & (np.abs(their_spread) < np.abs(spread) / 2)
        disagrees = (
            (usual >= AGREEING) & (r < LEAST_AGREEMENT * usual) & (odd | untreated | (their_r > GOOD_AGREEMENT * usual))
        )
        reasons = np.full(len(r), "", object)
        for at in np.flatnonzero(disagrees):
            reasons[at] = f"it disagrees with its replicates (r = {r[at]:.2f}; usually {usual:.2f})"
        for at in np.flatnonzero(
            odd & (spread > np.log(WILD_SPREAD)) & ~(r > np.fmax(AGREEING, FULL_AGREEMENT * usual))
        ):
            reasons[at] = f"its wells scatter {np.exp(spread[at]):.1f} times as widely as usual, unlike its replicates'"
        reasons[spread < np.log(NO_SPREAD)] = "most of its samples hold one value"
        return reasons

    def _against_peers(self, values: Tensor) -> Tensor:
        """``values`` (features, runs) over their median among the runs of the same condition."""
        ratio = torch.empty_like(values)
        for runs in self.peers:
            usual = median(values[:, runs])[:, None]
            ratio[:, runs] = values[:, runs] / usual.where(usual > 0, torch.nan)
        return ratio

    def _trusting(self, values: Tensor, trusted: np.ndarray) -> Tensor:
        return self.index.on_other_plates(values.where(self.index.tensor(trusted)[self.index.run], torch.nan))

    def _of_replicates(self, values: np.ndarray, trusted: np.ndarray) -> np.ndarray:
        """The ``values`` (kinds, runs) of the runs that hold each run's replicates."""
        by_well = take(self.index.tensor(np.where(np.isfinite(values), values, np.nan)), self.index.run)
        return median(take_padded(self._trusting(by_well, trusted), self.index.samples)).cpu().numpy()

    def _compare(self, trusted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each run's correlation with its replicates as it is and when turned, and the pairs behind the latter."""
        others = take_padded(self._trusting(self.z, trusted), self.index.samples)
        (r, pairs), (turned, turned_pairs) = (
            correlation(take_padded(z, self.index.samples), others) for z in (self.z, self.turned_z)
        )
        r, turned = r.where(pairs >= FEWEST_PAIRS, torch.nan), turned.where(turned_pairs >= FEWEST_PAIRS, torch.nan)
        usual = median(torch.fmax(r, turned)).nan_to_num(-1)
        best = (usual >= usual.max() - usual.max().abs() / 2)[:, None]
        parts = [part.float().where(best, torch.nan).nanmean(0) for part in (r, turned, turned_pairs)]
        as_it_is, when_turned, count = torch.stack(parts).cpu().numpy()
        return as_it_is, when_turned, count

    def _better_turned(self, trusted: np.ndarray) -> np.ndarray:
        r, turned, pairs = self._compare(trusted)
        return (turned > 2 * np.maximum(r, 0) + TURNED_R) & (turned * np.sqrt(pairs) > TURNED_Z)


def _spread_out(grid: Tensor, axis: int) -> Tensor:
    """Whether a row or column has enough samples that their mean is no one well's."""
    return (~grid.isnan()).sum(axis, keepdim=True) > 3


def _by_feature(
    runs: pd.DataFrame, features: pd.Index, index: WellIndex, z_prime: Tensor, ssmd: Tensor
) -> pd.DataFrame:
    run, feature, positive = np.indices((len(runs), *ssmd.shape[:2])).reshape(3, -1)
    return (
        runs.iloc[run]
        .reset_index(drop=True)
        .assign(
            feature=features[feature],
            positive=np.array(list(index.positives), dtype=object)[positive],
            against=NEGATIVE if index.is_negative.any() else SAMPLE,
            z_prime=z_prime.permute(2, 0, 1).flatten().numpy(),
            ssmd=ssmd.permute(2, 0, 1).flatten().numpy(),
        )
    )

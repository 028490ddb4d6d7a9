"""Judging each plate against its screen, since many usable assays never reach a Z' of 0.5."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.arrayed.layout import WellIndex
from hcs_torch.arrayed.options import PlateOptions
from hcs_torch.arrayed.replicates import USUAL, Replicates
from hcs_torch.arrayed.screen import Screen
from hcs_torch.errors import InputError, some
from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.plates.normalize import separation
from hcs_torch.ops.plates.scale import plate_levels
from hcs_torch.ops.segments import take_padded
from hcs_torch.ops.sort import median, quantile
from hcs_torch.tables.columns import select
from hcs_torch.tables.roles import NEGATIVE, SAMPLE

USED, FAILED = "used", "failed"
BYTES_PER_VALUE = 48
SEPARATED = 2.0  # the usual SSMD from which a feature's controls can judge a plate
LEAST_GAP, LEAST_SSMD = 0.4, 0.5  # shares of the usual; SSMD alone would fail a good plate for one stray control
LEAST_GAIN = 0.05  # a plate dimmer than this share of the others is dead


@dataclass
class Quality:
    """What the controls and replicates say of every run."""

    by_feature: pd.DataFrame  # plate, condition, feature, positive, against, z_prime, ssmd
    runs: pd.DataFrame  # plate, condition, status, reason, and z_prime and ssmd of `best`; replicate_r
    best: str  # the feature and positive control that separate best, in words; empty without such controls
    undecided: list[str]  # plates of which one is turned, shifted or swapped, though which cannot be told
    in_patch: np.ndarray  # (wells,) of the used plates' wells, those in a patch that went wrong


def judge_plates(screen: Screen, index: WellIndex, options: PlateOptions) -> Quality:
    """Find the plates whose controls failed, that were mixed up or disagree with their replicates, and bad patches."""
    runs, names = screen.runs, screen.features.columns
    z_prime, ssmd, gap = _control_separation(screen, index)
    reasons = _collapsed_controls(ssmd, gap, runs["condition"])
    replicates = Replicates(screen, index)
    undecided = _judge_by_wells(reasons, replicates, runs["plate"]) if screen.placed else np.zeros(len(runs), bool)

    plates = runs["plate"].unique()
    kept = runs["plate"].isin(select(plates, options.keep_plates, "keep_plates", "plate")).to_numpy()
    dropped = runs["plate"].isin(select(plates, options.drop_plates, "drop_plates", "plate")).to_numpy()
    if (kept & dropped).any():
        raise InputError(f"{some(runs['plate'][kept & dropped])} is in both keep_plates and drop_plates; choose one")
    if (reasons != "").all() and not kept.any():
        raise InputError(
            f"every plate failed, as {plates[0]} did because {reasons[0]}; check the layout, or set keep_plates='*'"
        )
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
    in_patch = np.zeros(len(screen.wells), bool)
    if screen.placed and options.normalize == "auto" and options.position:
        in_patch = replicates.patches(used) & (used & ~kept)[screen.wells["run"]]
    return Quality(
        in_patch=in_patch,
        by_feature=_by_feature(runs, names, index, z_prime, ssmd),
        runs=table,
        best=best if usual.max().isfinite() else "",
        undecided=list(runs["plate"][undecided & used].unique()),
    )


def _judge_by_wells(reasons: np.ndarray, replicates: Replicates, plates: pd.Series) -> np.ndarray:
    """Add to each run's ``reasons`` to fail. Returns the runs of which one is misplaced, though not which."""
    for copy, original in replicates.copies().items():
        reasons[copy] = f"it has the same values as {plates[original]}"
    if len(reasons) > 1:
        dead = replicates.partly_dead(reasons == "")
        reasons[dead] = "a part of its rows or columns has under half the signal of the rest, as if a dispenser failed"
    misplaced, undecided = replicates.misplaced(reasons == "", plates.to_numpy(object))
    np.copyto(reasons, misplaced, where=misplaced != "")
    if len(reasons) > 1:
        np.copyto(reasons, replicates.faults(reasons == ""), where=reasons == "")
    return undecided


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

"""Whether the wells can carry an answer: their controls, replicates and batches."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.cellular.position import PlatePositions, share_of_variance
from hcs_torch.errors import counted, some
from hcs_torch.experiments.profiles.method.wells import WellTable
from hcs_torch.ledger import Ledger, Status, grade, worst
from hcs_torch.ops.profiles.prepare import second_moment
from hcs_torch.ops.profiles.similarity import group_means

USUAL_CONTROLS, FEW_CONTROLS = 16, 6  # wells on a plate
FEWEST_IN_ALL = 12  # control wells, below which the shams are too few to be trusted far into their tail
PLATE_SHARE = {"warn": 0.1, "fail": 0.5}  # of the controls' variance, left between plates
SAME_BATCH = {"warn": 0.1, "fail": 0.4}  # extra cosine between different compounds that share a batch
FEWEST_PAIRS, MOST_COMPARED = 30, 1000  # for that to mean anything; of active treatments
FEWEST_TO_SEE_WHITENING = 24  # controls, and features; with fewer, chance comes close to it
CHECKED_WELLS = 1200  # of profiles that are taken as they are, searched for position effects


def check_controls(table: WellTable, activity: pd.DataFrame, ledger: Ledger) -> None:
    """Whether the controls are enough to centre each plate and to give a null."""
    counts = pd.Series(table.is_control).groupby(table.wells["plate"], sort=False).sum()
    replicated = activity[activity["wells"] > 1]
    untested = replicated["treatment"][replicated["p"].isna()]
    status: Status = "pass" if counts.median() >= FEW_CONTROLS and counts.sum() >= FEWEST_IN_ALL else "warn"
    detail = (
        f"There are {counted(int(counts.sum()), 'control well')}, typically {counts.median():.0f} a plate; "
        f"{USUAL_CONTROLS} or more a plate is usual, and under {FEW_CONTROLS} makes activity hard to show."
    )
    if counts.any() and not counts.all():
        status = "warn"
        detail += f" Plates without any ({some(counts.index[counts == 0], 3)}) are measured against their median well."
    if len(untested):
        status = "fail" if len(untested) == len(replicated) else "warn"
        detail += (
            f" They are too few to make sham treatments for {counted(len(untested), 'treatment')} "
            f"({some(untested, 3)}), which therefore have no p-value and are not called active."
        )
    ledger.check("Control wells", status, detail)


def check_not_whitened(table: WellTable, ledger: Ledger) -> None:
    """Whether the controls' features are less correlated than even chance leaves them, as whitening makes them."""
    count, features = int(table.is_control.sum()), len(table.features)
    if min(count, features) < FEWEST_TO_SEE_WHITENING:
        return
    controls = table.values[table.control]
    controls = (controls - controls.nanmean(0)).nan_to_num_()
    correlation = second_moment(controls / controls.square().mean(0).sqrt_().clamp_(min=1e-30))
    by_chance, least = features + features**2 / (count - 1), features**2 / min(count - 1, features)
    if correlation.diagonal().all() and float(correlation.square().sum()) < (by_chance + least) / 2:
        ledger.check(
            "Whitened input",
            "warn",
            "The control wells are more evenly spread than chance allows, as after sphering. They then no longer show "
            "how other wells vary, and too many treatments may be active. Give the profiles from before that step.",
        )


def check_replicates(activity: pd.DataFrame, ledger: Ledger) -> None:
    """Whether treatments have replicates, and any agree."""
    single, tested = int((activity["wells"] == 1).sum()), activity.dropna(subset="p")
    sentences = []
    if len(tested):
        sentences.append(
            f"The replicates of {int(tested['active'].sum()):,} of {counted(len(tested), 'treatment')} agree more "
            f"than control wells do. Their median similarity is {tested['similarity'].median():.2f} over all "
            f"treatments, and {tested['sham_similarity'].median():.2f} for controls laid out alike. A screen with "
            "positive controls should have some that agree."
        )
    if single:
        sentences.append(
            f"{counted(single, 'treatment')} of {len(activity):,} had one well, and so a profile and neighbours but "
            "no test; 3 to 5 wells are usual."
        )
    sound = tested["active"].any() and single <= len(activity) / 2
    ledger.check("Replicate agreement", "pass" if sound else "warn", " ".join(sentences) or "None could be tested.")


def check_batches(table: WellTable, profiles: Tensor, means: Tensor, activity: pd.DataFrame, ledger: Ledger) -> None:
    """Whether plates still differ in their controls, and whether treatments are alike merely for sharing a batch."""
    kind = "batch" if table.wells["batch"].nunique() > 1 else "plate"
    if table.wells["plate"].nunique() == 1 and kind == "plate":
        ledger.check("Batch effects", "pass", "All wells lie on one plate, so no batch can set them apart.")
        return
    statuses: list[Status] = []
    sentences = []
    if np.isfinite(left := _plate_share(table, profiles)):
        statuses.append(grade(left, **PLATE_SHARE))
        sentences.append(
            f"Differences between plates make {left:.0%} of the variance between the controls' final profiles; under "
            f"{PLATE_SHARE['warn']:.0%} is usual." + " normalize=controls removes them." * (statuses[-1] != "pass")
        )
    within, between = _batch_similarity(table, kind, means, activity)
    if np.isfinite(within):
        statuses.append(grade(within - between, **SAME_BATCH))
        sentences.append(
            f"Different active compounds have a mean similarity of {within:.2f} within a {kind} and {between:.2f} "
            f"otherwise; a difference under {SAME_BATCH['warn']} is usual."
        )
        if statuses[-1] != "pass":
            sentences.append(
                f"Either like compounds share a {kind}, or it shapes their profiles, which was not corrected: put "
                f"more trust in neighbours from another {kind}."
            )
    ledger.check("Batch effects", worst(statuses), " ".join(sentences) or "Too few wells to compare the plates.")


def _plate_share(table: WellTable, profiles: Tensor) -> float:
    """The share of the controls' variance that lies between plates, beyond what sampling gives."""
    codes = pd.factorize(table.plate_codes[table.is_control])[0]
    plates = int(codes.max(initial=-1)) + 1
    if not 1 < plates < len(codes):
        return np.nan
    controls, plate = profiles[table.control], torch.tensor(codes, device=profiles.device)
    within = (controls - group_means(controls, plate, plates)[plate]).square_().sum() / (len(codes) - plates)
    return float((1 - within / controls.var(0).sum()).clamp(min=0))


def _batch_similarity(table: WellTable, kind: str, means: Tensor, activity: pd.DataFrame) -> tuple[float, float]:
    """The mean cosine between active treatments of different compounds that lie in the same batches, and in others."""
    pairs = pd.DataFrame({"treatment": table.treatment_codes, "group": pd.factorize(table.wells[kind])[0]})
    pairs = pairs[~table.is_control].drop_duplicates()
    batches = pd.util.hash_pandas_object(pairs["group"], index=False).groupby(pairs["treatment"]).sum().to_numpy()
    rows = np.flatnonzero(activity["active"])
    rows = rows[:: max(-(-len(rows) // MOST_COMPARED), 1)]
    compound, compared = pd.factorize(activity["compound"])[0][rows], means[torch.tensor(rows, device=means.device)]
    cosines = (compared @ compared.T).cpu().numpy()
    different, together = compound[:, None] != compound, batches[rows, None] == batches[rows]
    within, between = cosines[different & together], cosines[different & ~together]
    if min(len(within), len(between)) < 2 * FEWEST_PAIRS:
        return np.nan, np.nan
    return float(within.mean()), float(between.mean())


def position_share(positions: PlatePositions, profiles: Tensor) -> float:
    """The share of variance that position makes in ``profiles`` that were not corrected, on some of the plates."""
    plate = pd.factorize(positions.wells["plate"])[0]
    rows = np.flatnonzero(plate % -(-len(plate) // CHECKED_WELLS) == 0)
    some_plates = PlatePositions.of(positions.wells.iloc[rows])
    scores = profiles[torch.tensor(rows, device=profiles.device)]
    return share_of_variance(scores, some_plates.joint_effects(scores, Ledger()))

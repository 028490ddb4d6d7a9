"""Wells that would hide what the others show: contaminated controls, and plates that repeat nothing."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.errors import some
from hcs_torch.experiments.profiles.method.preparation import Preparation
from hcs_torch.experiments.profiles.method.wells import WellTable
from hcs_torch.ledger import Ledger
from hcs_torch.ops.profiles import prepare
from hcs_torch.ops.profiles.similarity import group_means, unit_length
from hcs_torch.ops.sort import MAD_TO_SD
from hcs_torch.tables.identify import describe

STRAY_LENGTH = 2.0  # times the usual; chance gives it 3 times in a million if the noise has 12 independent causes
MOST_STRAY = 1 / 8  # of the control positions. More are how this screen's wells vary, which the shams must show
FEWEST_FEATURES = 12  # with fewer, chance gives a control that length
CLEAR_AGREEMENT = 3.0  # SDs of the cosine between two unrelated wells
FEWEST_CLEAR, LEAST_CLEAR_SHARE = 5, 0.02  # of a plate's treatments; chance gives about a tenth of that share
REPEATED = 0.25  # of the other plates' agreement, which a plate that merely is noisy still reaches
MOST_FAILED = 1 / 3  # of the plates; beyond that it is not clear which are the sound ones


def stray_controls(preparation: Preparation, ledger: Ledger) -> np.ndarray:
    """Which wells are controls at a position that lies far from the other controls, plate after plate."""
    table, stray = preparation.table, np.zeros(len(preparation.table.wells), bool)
    if preparation.usual is None or len(table.features) < FEWEST_FEATURES:
        return stray
    controls = preparation.controls
    centres = prepare.plate_medians(controls.values, controls.plate, controls.control)
    spread = preparation.usual.where(preparation.usual > 0, 1)
    scores = prepare.temper(prepare.standardise(controls.values, controls.plate, centres, spread))
    position, names = pd.factorize(controls.wells["well"])
    typical = prepare.group_medians(scores, torch.tensor(position, device=scores.device), controls.control)
    lengths = torch.linalg.vector_norm(typical, dim=1).cpu().numpy() * np.sqrt(np.bincount(position))
    far = lengths > STRAY_LENGTH * np.median(lengths)
    if not 0 < far.mean() <= MOST_STRAY:
        return stray
    stray[table.is_control] = far[position]
    ledger.leave_out("control well", "far from the other controls", describe(table.wells[stray][["plate", "well"]]))
    ledger.check(
        "Stray controls",
        "warn",
        f"The control wells at {some(names[far])} lie over {STRAY_LENGTH:g} times as far from their plates' centres as "
        "the others do, as if contaminated, and were left out. A treated well with such a fault would look active, "
        "so confirm active treatments at another position.",
    )
    return stray


def failed_plates(table: WellTable, profiles: Tensor, ledger: Ledger) -> np.ndarray:
    """Which wells lie on a plate that does not show what two or more other plates agree on."""
    by_plate = _agreement(table, profiles).groupby("plate", sort=False)
    failed = [plate for plate, treatments in by_plate if _repeats_nothing(treatments)]
    if not 0 < len(failed) <= MOST_FAILED * by_plate.ngroups:
        return np.zeros(len(table.wells), bool)
    ledger.leave_out("plate", "it does not repeat its replicates", failed)
    ledger.check(
        "Failed plates",
        "warn",
        f"Treatments on which the other plates clearly agree show under {REPEATED:.0%} of that agreement on "
        f"{some(failed)}, whose wells were left out. Check the staining, the dosing and which way round the plate lay.",
    )
    return table.wells["plate"].isin(failed).to_numpy()


def _agreement(table: WellTable, profiles: Tensor) -> pd.DataFrame:
    """For each treatment on each plate, the mean cosine of its wells `with_others`, and that `among_others`."""
    wells = pd.DataFrame({"plate": table.wells["plate"], "treatment": table.treatment_codes})
    wells = wells[~table.is_control & (wells.groupby("treatment")["plate"].transform("nunique") > 2)]
    groups = wells.groupby(["plate", "treatment"], sort=False)
    pairs = groups.size().index.to_frame(index=False)
    pairs["others"] = pairs.groupby("treatment")["plate"].transform("size") - 1
    if pairs.empty:
        return pairs
    pair, treatment, others = (
        torch.tensor(codes.to_numpy(), device=profiles.device)
        for codes in (groups.ngroup().reindex(table.wells.index, fill_value=-1), pairs["treatment"], pairs["others"])
    )
    own = unit_length(group_means(profiles, pair, len(pairs)))
    rest = group_means(own, treatment, len(table.treatments))[treatment].mul_(others[:, None] + 1).sub_(own)
    with_others = torch.linalg.vecdot(own, rest) / others
    among_others = (torch.linalg.vector_norm(rest, dim=1).square() - others) / (others * (others - 1))
    return pairs.assign(with_others=with_others.cpu().numpy(), among_others=among_others.cpu().numpy())


def _repeats_nothing(treatments: pd.DataFrame) -> bool:
    own, others = treatments["with_others"].to_numpy(), treatments["among_others"].to_numpy()
    pair_sd = MAD_TO_SD * np.median(np.abs(own) * np.sqrt(treatments["others"].to_numpy()))
    clear = others > CLEAR_AGREEMENT * pair_sd
    enough = clear.sum() >= max(FEWEST_CLEAR, LEAST_CLEAR_SHARE * len(clear))
    return bool(enough and np.median(own[clear]) < REPEATED * np.median(others[clear]))

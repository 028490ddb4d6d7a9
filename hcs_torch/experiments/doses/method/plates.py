"""Titrations on plates: the plate stage, and responses relative to each plate's controls."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.arrayed.normalise import COUNT_ROOT
from hcs_torch.arrayed.screen import Screen
from hcs_torch.arrayed.stage import FEWEST_FOR_PERCENT, Plates, correct_plates
from hcs_torch.errors import InputError, some
from hcs_torch.experiments.doses.method.checks import check_position
from hcs_torch.experiments.doses.method.position import without_position
from hcs_torch.experiments.doses.method.titrations import AS_GIVEN, PERCENT, Z_SCORE, Titrations, number_titrations
from hcs_torch.experiments.doses.options import DosesOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.device import choose_device
from hcs_torch.ops.segments import take
from hcs_torch.ops.sort import median
from hcs_torch.tables.roles import NEGATIVE, SAMPLE

CLEAR_OF_ZERO = 2.0  # standard deviations; a percentage of controls that lie closer to 0 is mostly their noise


def titrations_on_plates(screen: Screen, options: DosesOptions, ledger: Ledger) -> Titrations:
    """Correct the plates of ``screen``, unless ``normalize`` is none, and group its wells."""
    _require_doses(screen)
    if options.normalize == "none":
        scales = pd.Series(AS_GIVEN, screen.features.columns)
        return _grouped(screen.wells, screen.conditions, scales, screen.values, ledger)
    # Most wells of a dose series may be active, so the samples cannot say where no effect lies.
    if options.normalize == "auto" and options.centre == "auto":
        options = replace(options, centre="controls")
    by_controls = options.normalize == "controls" or (options.normalize == "auto" and options.centre == "controls")
    if by_controls:
        screen = _with_controls(screen, ledger)
    device = choose_device(options.device)
    plates = correct_plates(screen, options, device, ledger, leave_position=True)
    if by_controls:
        plates = _with_lone_controls(plates)
    is_percent = _has_percentages(plates)
    scales = pd.Series(np.where(is_percent, PERCENT, Z_SCORE), plates.features["name"])
    if not is_percent.all():
        ledger.note(f"The controls lie near or below 0 in {some(scales.index[~is_percent])}, so z-scores were fitted.")
    titrations = _grouped(plates.wells, plates.conditions, scales, partial(_responses, plates, is_percent), ledger)
    if options.normalize == "auto" and options.position and screen.placed:
        with ledger.stage("normalise"):
            plates = without_position(plates, titrations, device)
        check_position(plates.features, ledger)
    return replace(titrations, plates=plates, responses=partial(_responses, plates, is_percent))


def _require_doses(screen: Screen) -> None:
    samples = screen.wells[screen.wells["role"] == SAMPLE]
    if (samples["dose_label"] == "").all():
        raise InputError("no column of the input or layout holds doses; name it with columns.dose")
    if samples["dose_label"].str.startswith("step ").any():
        raise InputError(
            f"the column {screen.dose_column!r} only numbers the doses, and a curve needs their concentrations; "
            "add those to the layout, and name their column with columns.dose"
        )


def _with_controls(screen: Screen, ledger: Ledger) -> Screen:
    wells = screen.wells
    if (wells["role"] == NEGATIVE).any():
        return screen
    untreated = wells["dose"] == 0
    if not untreated.any():
        raise InputError(
            "responses are set against negative controls, and no well is one; name them with negative_controls, "
            "or set normalize=none to fit the values as they are"
        )
    ledger.note("No well is marked as a negative control, so those with dose 0 were taken as such.")
    return replace(screen, wells=wells.assign(role=wells["role"].mask(untreated, NEGATIVE)))


def _with_lone_controls(plates: Plates) -> Plates:
    """Let even a single control, which has set the centre, stand for 100%; the plate stage would take the samples."""
    negatives = (plates.wells["role"] == NEGATIVE).groupby(plates.wells["run"]).sum().to_numpy()
    return replace(
        plates, control=plates.control.masked_fill(torch.tensor(negatives < FEWEST_FOR_PERCENT, device="cpu"), 0)
    )


def _has_percentages(plates: Plates) -> np.ndarray:
    """Which features have controls far enough above 0 to divide by. Counts always do, where the controls have any."""
    level = median(plates.centre / plates.scale + plates.control).numpy()
    return level > np.where(plates.features["root"] == COUNT_ROOT, 0.5, CLEAR_OF_ZERO)


def _responses(plates: Plates, is_percent: np.ndarray, features: slice | list[int], device: torch.device) -> Tensor:
    run = torch.tensor(plates.wells["run"].to_numpy(), device=device)
    z = plates.z[features].to(device) - take(plates.control[features].to(device), run)
    percent = plates.percent_of_control(features, device)
    return percent.where(torch.tensor(is_percent[features], device=device)[:, None], z).double()


def _grouped(
    wells: pd.DataFrame,
    conditions: pd.DataFrame,
    scales: pd.Series,
    responses: Callable[[slice | list[int], torch.device], Tensor],
    ledger: Ledger,
) -> Titrations:
    def well_names(rows: np.ndarray) -> list[str]:
        chosen = wells.iloc[rows]
        return (chosen["well"].where(chosen["row"] == 0, chosen["plate"] + " " + chosen["well"])).tolist()

    keys = conditions.loc[wells["condition"]].reset_index(drop=True)
    keys.insert(0, "treatment", wells["gene"], allow_duplicates=True)
    is_sample = (wells["role"] == SAMPLE).to_numpy()
    dose = wells["dose"].where(wells["gene"] != "").to_numpy(np.float64)
    undosed = np.flatnonzero(is_sample & ~np.isfinite(dose))
    described = zip(well_names(undosed), wells["gene"].iloc[undosed], wells["dose_label"].iloc[undosed], strict=True)
    ledger.leave_out("well", "no treatment, or a dose that is no number", (" ".join(row).strip() for row in described))
    labels, titration = number_titrations(keys, dose, wells["dose_unit"].to_numpy(), well_names)
    return Titrations(
        labels=labels,
        is_control=np.bincount(titration + 1, is_sample & (dose > 0), len(labels) + 1)[1:] == 0,
        titration=titration,
        dose=dose,
        scales=scales,
        responses=responses,
        well_names=well_names,
    )

"""Some curves as a figure needs them: their wells, and the fitted line with its confidence band."""

import numpy as np
import pandas as pd
import torch
from scipy.special import expit, stdtrit

from hcs_torch.experiments.doses.method.analysis import DosesResult
from hcs_torch.experiments.doses.method.measures import response_at
from hcs_torch.ops.curves.fit import PARAMETERS

POINTS = 37  # along a line
BELOW_LOWEST = 10.0  # dose 0 is drawn this many times below the lowest dose


def wells_and_lines(result: DosesResult, curves: np.ndarray) -> tuple[pd.DataFrame, pd.DataFrame]:
    """For these rows of the curves: their wells, and points along their lines. The column ``curve`` has the row."""
    titrations, (feature, titration) = result.titrations, result.origin[curves].T
    wells, lines = [], []
    for members, rows in titrations.batches(np.unique(titration)):
        chosen = np.flatnonzero(np.isin(titration, members))
        rows = rows[np.searchsorted(members, titration[chosen])]
        response = np.empty(rows.shape)
        for number in np.unique(feature[chosen]):
            values = titrations.responses(slice(number, number + 1), torch.device("cpu"))[0].numpy()
            response[feature[chosen] == number] = values[rows[feature[chosen] == number]]
        present = (rows >= 0) & np.isfinite(response)
        fits, dose = result.curves.iloc[curves[chosen]], titrations.dose[rows]
        drawn_at = np.where(dose > 0, dose, fits["lowest_dose"].to_numpy()[:, None] / BELOW_LOWEST)
        columns = {
            "dose": drawn_at[present],
            "response": response[present],
            "well": titrations.well_names(rows[present]),
        }
        wells.append(pd.DataFrame({"curve": curves[chosen].repeat(present.sum(1)), **columns}))
        line = _line(fits, np.where(present, dose, np.nan))
        lines.append(line.assign(curve=curves[chosen].repeat(POINTS)))
    return pd.concat(wells, ignore_index=True), pd.concat(lines, ignore_index=True)


def _line(fits: pd.DataFrame, dose: np.ndarray) -> pd.DataFrame:
    """Pointwise 95% limits by the delta method. ``dose`` is (curves, wells), NaN for no well."""
    along = np.geomspace(fits["lowest_dose"], fits["highest_dose"], POINTS)
    fitted, freedom = response_at(fits, along).T, fits["wells"].to_numpy() - PARAMETERS
    at_wells, on_line = np.nan_to_num(_gradient(fits, dose)), _gradient(fits, along.T)
    # Scaled columns keep the pseudo-inverse from taking a small derivative for none.
    size = np.linalg.norm(at_wells, axis=1, keepdims=True).clip(min=1e-12)
    leverage = np.square((on_line / size) @ np.linalg.pinv(at_wells / size, rcond=1e-8)).sum(2)
    reach = np.sqrt(leverage) * (stdtrit(freedom, 0.975) * np.sqrt(fits["rss"].to_numpy() / freedom))[:, None]
    # The true curve never turns back, so a limit at one dose holds on one side of it too. That tames a step's band.
    downwards = np.where(fits["bottom"] <= fits["top"], 1, -1)[:, None]
    upper = downwards * np.minimum.accumulate(downwards * fitted + reach, axis=1)
    lower = downwards * np.maximum.accumulate((downwards * fitted - reach)[:, ::-1], axis=1)[:, ::-1]
    low, high = np.minimum(lower, upper), np.maximum(lower, upper)
    columns = {"dose": along.T, "response": fitted, "low": low, "high": high}
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


def _gradient(fits: pd.DataFrame, dose: np.ndarray) -> np.ndarray:
    """The derivatives (curves, doses, 4) of the response by the four parameters, each up to a factor."""
    with np.errstate(divide="ignore"):
        argument = (fits["hill"].to_numpy()[:, None] * np.log(dose / fits["ec50"].to_numpy()[:, None])).clip(-50, 50)
    towards_bottom, towards_top = expit(argument), expit(-argument)
    slope = towards_bottom * towards_top
    return np.stack([towards_top, towards_bottom, slope, slope * argument], axis=2)

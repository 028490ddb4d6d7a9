"""Compound screens with known curves."""

from typing import NamedTuple

import numpy as np
import pandas as pd

ROWS, DOSES, TOP_DOSE, DILUTION = "ABCDEFGHIJKLMNOP", 10, 30.0, 3.0
CONTROL_COLUMNS = (1, 2, 23, 24)
LINES = {"parental": 1.0, "resistant": 8.0}  # and how many times more of a compound each needs


class CompoundScreen(NamedTuple):
    """Wells, and the curves that made them."""

    wells: pd.DataFrame  # plate, well, cell_line, compound, dose, and the features viability and nuclear_area
    truth: pd.DataFrame  # treatment, ec50 in the parental line, hill, and the share of the cells that it can kill


def compound_screen(seed: int = 0, active: int = 10, noise: float = 0.05) -> CompoundScreen:
    """32 compounds, two in each row of a 384-well plate, in two cell lines and two replicates."""
    random, count = np.random.default_rng(seed), 2 * len(ROWS)
    truth = pd.DataFrame(
        {
            "treatment": [f"compound {number + 1:02}" for number in range(count)],
            "ec50": np.resize(np.geomspace(0.01, 0.6, max(active, 1)), count),
            "hill": random.uniform(0.9, 2, count),
            "killed": np.where(np.arange(count) < active, random.uniform(0.6, 1, count), 0),
        }
    )
    row, column = np.divmod(np.arange(len(ROWS) * 24), 24)
    treated = ~np.isin(column + 1, CONTROL_COLUMNS)
    half, step = np.divmod((column - 2).clip(0, 2 * DOSES - 1), DOSES)
    compound = truth.iloc[random.permutation(count)[2 * row + half]]
    dose = treated * TOP_DOSE / DILUTION**step
    plates = []
    for line, resistance in LINES.items():
        occupancy = 1 - 1 / (1 + (dose / (resistance * compound["ec50"].to_numpy())) ** compound["hill"].to_numpy())
        effect = compound["killed"].to_numpy() * occupancy
        for replicate in (1, 2):
            columns = {
                "plate": f"{line} {replicate}",
                "well": [f"{ROWS[at]}{number + 1:02}" for at, number in zip(row, column, strict=True)],
                "cell_line": line,
                "compound": np.where(treated, compound["treatment"], "DMSO"),
                "dose": [f"{amount:.4g} µM" for amount in dose],
                "viability": (random.uniform(4000, 6000) * random.normal(1 - effect, noise)).round(),
                "nuclear_area": random.normal(140 * (1 + 0.4 * effect), 140 * noise / 2).round(1),
            }
            plates.append(pd.DataFrame(columns))
    return CompoundScreen(wells=pd.concat(plates, ignore_index=True), truth=truth)


def response_table(
    curves: int, doses: int, replicates: int, noise: np.ndarray, random: np.random.Generator, active: float = 0.3
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A plain table of treatment, dose and response with this ``noise`` (curves, wells), and its true curves.

    A share ``active`` fall from 100 by 30 to 100, with an EC50 at least a dilution inside the doses.
    """
    dose = (TOP_DOSE / DILUTION ** np.arange(doses)).repeat(replicates)
    ec50 = np.exp(random.uniform(np.log(dose.min() * DILUTION), np.log(dose.max() / DILUTION), curves))
    hill, span = random.uniform(0.7, 2.5, curves), random.uniform(30, 100, curves) * (random.random(curves) < active)
    response = 100 - span[:, None] * (1 - 1 / (1 + (dose / ec50[:, None]) ** hill[:, None])) + noise
    names = np.array([f"C{number:07}" for number in range(curves)], object)
    table = pd.DataFrame(
        {"treatment": names.repeat(len(dose)), "dose": np.tile(dose, curves), "response": response.ravel()}
    )
    return table, pd.DataFrame({"treatment": names, "ec50": ec50, "hill": hill, "span": span})

"""Plates whose values are not where the layout puts them: turned, shifted, or a copy of another plate's export."""

import numpy as np
import pandas as pd
from scipy.special import pdtrc

from hcs_torch.arrayed.layout import WellIndex
from hcs_torch.tables.roles import POSITIVE

TURNED = "turned by 180 degrees"
SHIFTS = {"one column left": (0, 1), "one column right": (0, -1), "one row up": (1, 0), "one row down": (-1, 0)}
FALSE_ALARM = 0.01  # the chance that any plate of a sound screen matches its replicates' strong wells when moved
FEWEST_MATCHES = 2  # strong wells; one could be a hit beside a spoilt well
FEWEST_CONTROLS = 4
MOST_IN_PLACE, LEAST_MOVED = 0.75, 0.9  # the shares of the positive controls that stand out, as given and when moved
CHANCE_OF_CONTROLS = 1e-6  # that as many other wells of the plate all stand out
FEWEST_VALUES = 12  # distinct ones, for two plates not to be equal by chance


def moves(index: WellIndex) -> dict[str, np.ndarray]:
    """For each way to move a plate, the well whose value each well would get, or the number of wells."""
    rows, columns = index.shape
    turned = index.wells_at(rows + 1 - index.wells["row"].to_numpy(), columns + 1 - index.wells["column"].to_numpy())
    return {TURNED: turned, **{f"moved {way}": index.neighbours(*step) for way, step in SHIFTS.items()}}


def controls_match_moved(index: WellIndex, strong: np.ndarray, move: np.ndarray) -> np.ndarray:
    """The runs whose positive controls are ``strong`` wells only after the ``move``."""
    positive = (index.wells["role"] == POSITIVE).to_numpy()
    count, moved = (
        _by_run(index, positive & (move < len(move))),
        _by_run(index, positive & np.append(strong, False)[move]),
    )
    usual = _by_run(index, strong) / np.bincount(index.wells["run"])
    is_lost = (count >= FEWEST_CONTROLS) & (
        _by_run(index, positive & strong) <= MOST_IN_PLACE * _by_run(index, positive)
    )
    return is_lost & (moved >= LEAST_MOVED * count) & (usual**moved < CHANCE_OF_CONTROLS)


def hits_match_moved(index: WellIndex, strong: np.ndarray, theirs: np.ndarray, move: np.ndarray) -> np.ndarray:
    """The runs whose ``strong`` samples meet those of their replicates, ``theirs``, only after the ``move``.

    A handful of hits can show that, where they are too few to make a correlation.
    """
    moved = np.append(strong, False)[move]
    matches, as_given = _by_run(index, moved & theirs), _by_run(index, strong & theirs)
    expected = _by_run(index, moved) * _by_run(index, theirs) / _by_run(index, index.is_sample).clip(min=1)
    is_rare = pdtrc((matches - 1).clip(min=0), expected) < FALSE_ALARM / index.runs
    return (matches >= FEWEST_MATCHES) & (matches > 2 * as_given) & is_rare


def equal_runs(index: WellIndex, values: np.ndarray) -> list[np.ndarray]:
    """The sets of runs, each of one condition, that have the same ``values`` (features, wells) in every well."""
    wells = index.wells
    digest = pd.util.hash_pandas_object(pd.DataFrame(values.T), index=False)
    in_place = pd.util.hash_pandas_object(wells[["row", "column"]].assign(digest=digest.to_numpy()), index=False)
    runs = pd.DataFrame(
        {"sum": in_place.groupby(wells["run"]).sum(), "condition": wells.groupby("run")["condition"].first()}
    )
    runs = runs[digest.groupby(wells["run"].to_numpy()).nunique() >= FEWEST_VALUES]
    return [part.index.to_numpy() for _, part in runs[runs.duplicated(keep=False)].groupby(["sum", "condition"])]


def _by_run(index: WellIndex, chosen: np.ndarray | pd.Series) -> np.ndarray:
    return np.bincount(index.wells["run"].to_numpy()[chosen], minlength=index.runs)

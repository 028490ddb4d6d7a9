"""Titrations: the wells of one treatment under one condition, at its several doses."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.arrayed.stage import Plates
from hcs_torch.errors import InputError, some

AS_GIVEN, PERCENT, Z_SCORE = "as given", "% of control", "z"  # the scales of responses
WELLS_AT_ONCE = 1 << 22  # of padded titrations, over all their features: some 100 MB


@dataclass(frozen=True, kw_only=True)
class Titrations:
    """Wells, each with its dose and the number of its titration."""

    labels: pd.DataFrame  # a row a titration: treatment, the conditions, and the unit of its doses
    is_control: np.ndarray  # (titrations,) nobody expects a curve of these
    titration: np.ndarray  # (wells,) -1 for a well that is in none
    dose: np.ndarray  # (wells,)
    scales: pd.Series  # of each feature's responses, by its name
    responses: Callable[[slice | list[int], torch.device], Tensor]  # some features' values (features, wells)
    well_names: Callable[[np.ndarray], list[str]]  # of some wells
    plates: Plates | None = None

    @property
    def conditions(self) -> list[str]:
        """The columns of ``labels`` that hold conditions."""
        return list(self.labels.columns[1:-1])

    def names(self, titrations: np.ndarray) -> list[str]:
        """Some titrations in words."""
        return [" ".join(row) for row in self.labels.iloc[titrations, :-1].to_numpy()]

    def without_top(self, count: int, features: np.ndarray, members: np.ndarray) -> "Titrations":
        """The titrations ``members`` in some ``features``, both numbered afresh, less their ``count`` highest doses."""
        number = np.full(len(self.labels) + 1, -1)
        number[members] = np.arange(len(members))
        wells = np.flatnonzero(number[self.titration] >= 0)
        from_top = pd.Series(self.dose[wells]).groupby(self.titration[wells]).rank(method="dense", ascending=False)
        wells = wells[from_top > count]

        def responses(block: slice | list[int], device: torch.device) -> Tensor:
            return self.responses(features[block].tolist(), device)[:, torch.tensor(wells, device=device)]

        return replace(
            self,
            labels=self.labels.iloc[members],
            is_control=self.is_control[members],
            titration=number[self.titration[wells]],
            dose=self.dose[wells],
            scales=self.scales.iloc[features],
            responses=responses,
            well_names=lambda rows: self.well_names(wells[rows]),
        )

    def batches(self, wanted: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The ``wanted`` titrations (default: all) of like sizes, with their wells as rows that are padded with -1."""
        order = np.argsort(self.titration, kind="stable")
        ends = np.bincount(self.titration + 1, minlength=len(self.labels) + 1).cumsum()  # wells in none come first
        starts, sizes = ends[:-1], np.diff(ends)
        wanted = np.flatnonzero(sizes) if wanted is None else wanted
        size_class = np.frexp(sizes[wanted])[1]  # within a factor of two, so that padding at most doubles the work
        for members in (wanted[size_class == number] for number in np.unique(size_class)):
            slot = np.arange(sizes[members].max())
            for part in np.array_split(members, -(-len(members) * len(slot) // WELLS_AT_ONCE)):
                wells = order.take(starts[part, None] + slot, mode="clip")
                yield part, np.where(slot < sizes[part, None], wells, -1)


def number_titrations(
    keys: pd.DataFrame, dose: np.ndarray, unit: np.ndarray | str, describe: Callable[[np.ndarray], list[str]]
) -> tuple[pd.DataFrame, np.ndarray]:
    """The labels of the titrations in ``keys`` (treatment and conditions, a row a well), and each well's number.

    A well without a dose is in none. ``describe`` names wells for a message.
    """
    if not np.isfinite(dose).any():
        raise InputError("no dose is a number; write doses as 0.3, 300 nM or 10 µM, or name them with columns.dose")
    if len(negative := np.flatnonzero(dose < 0)):
        raise InputError(
            f"doses cannot be negative, as {dose[negative[0]]:g} in {describe(negative[:1])[0]} is; "
            "give concentrations, not their logarithms"
        )
    titration = pd.factorize(keys.iloc[:, 0])[0]
    for _, column in keys.iloc[:, 1:].items():
        codes, levels = pd.factorize(column)
        titration = pd.factorize(titration * len(levels) + codes)[0]
    # Numbers are given in order of appearance, so a titration starts wherever their running maximum rises.
    first = np.searchsorted(np.maximum.accumulate(titration), np.arange(titration.max() + 1))
    labels = keys.iloc[first].reset_index(drop=True)
    titration[~np.isfinite(dose)] = -1
    if isinstance(unit, str):
        return labels.assign(unit=unit), titration

    dosed = (titration >= 0) & (dose > 0)
    units = pd.DataFrame({"titration": titration[dosed], "unit": unit[dosed]}).drop_duplicates()
    if len(mixed := units["titration"][units["titration"].duplicated()].unique()):
        listed = some(repr(name) for name in units["unit"][units["titration"] == mixed[0]])
        raise InputError(f"{labels.iloc[mixed[0], 0]} has doses in {listed}, which do not convert; give them in one")
    return labels.assign(unit=units.set_index("titration")["unit"]).fillna({"unit": ""}), titration

"""Which wells of a screen belong together, as index tensors."""

from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.ops.plates.position import PositionModel, plate_format
from hcs_torch.ops.segments import Segments, padded_members, take
from hcs_torch.tables.roles import NEGATIVE, POSITIVE, SAMPLE


class WellIndex:
    """A screen's wells by run and role. Each table of members is (runs, most), padded with the number of wells."""

    def __init__(self, wells: pd.DataFrame, device: torch.device) -> None:
        self.wells, self.device, self.runs = wells, device, int(wells["run"].iloc[-1]) + 1
        self.run, self.row, self.column = (self.tensor(wells[name]) for name in ("run", "row", "column"))
        self.is_sample, self.is_negative = (wells["role"] == role for role in (SAMPLE, NEGATIVE))
        self.members = padded_members(self.run, self.runs)
        self.samples, self.negatives = self.of(self.is_sample), self.of(self.is_negative)
        self.negative_counts = np.bincount(wells["run"][self.is_negative], minlength=self.runs)

    def tensor(self, column: pd.Series | np.ndarray) -> Tensor:
        """A column of numbers or flags on the device."""
        return torch.tensor(np.asarray(column), device=self.device)

    def of(self, chosen: pd.Series) -> Tensor:
        """Each run's ``chosen`` wells."""
        return padded_members(self.run.where(self.tensor(chosen), -1), self.runs)

    @cached_property
    def positives(self) -> dict[str, Tensor]:
        """The positive controls by name. They may pull opposite ways, so each with enough wells stands by itself."""
        wells, positive = self.wells, self.wells["role"] == POSITIVE
        counts = wells[positive].groupby(["gene", "run"]).size().groupby("gene").max()
        kinds = {str(gene): positive & (wells["gene"] == gene) for gene in counts.index[counts > 1]}
        return {
            name: self.of(chosen) for name, chosen in (kinds or {"all" if positive.any() else "": positive}).items()
        }

    @cached_property
    def treatment(self) -> np.ndarray:
        """A number for each sample's gene and dose, and -1 for a control. A sample without a gene has its own."""
        return self._numbered(["dose_label"])

    @cached_property
    def occupant(self) -> np.ndarray:
        """As ``treatment``, but one number for all doses where they lie on different plates, and so share a place."""
        on_plates = pd.DataFrame({"run": self.wells["run"], "gene": self._numbered([])})[self.is_sample]
        one_dose_a_plate = len(on_plates.drop_duplicates()) == self.treatment_counts.sum()
        return self._numbered([]) if one_dose_a_plate else self.treatment

    def position_model(self, samples: pd.Series | np.ndarray, controls: bool = False) -> PositionModel:
        """A model of position for some ``samples`` and the negative ``controls``, each of which counts by itself."""
        own = len(self.wells) + np.arange(len(self.wells))
        treatment = np.select([samples, self.is_negative & controls], [self.occupant, own], -1)
        return PositionModel(self.run, self.row - 1, self.column - 1, self.tensor(treatment))

    @cached_property
    def treatment_counts(self) -> np.ndarray:
        """How many treatments each run has."""
        pairs = pd.DataFrame({"run": self.wells["run"], "treatment": self.treatment})[self.is_sample].drop_duplicates()
        return np.bincount(pairs["run"], minlength=self.runs)

    @cached_property
    def _copies(self) -> tuple[Tensor, Segments, Tensor, Segments]:
        """Numbers for the wells that should agree, and for those of them that share a run."""
        copy = self._numbered(["dose_label", "reagent", "condition"], places=True)
        copy = self.tensor(copy).unique(return_inverse=True)[1]
        in_run = (copy * self.runs + self.run).unique(return_inverse=True)[1]
        return copy, Segments.of(copy), in_run, Segments.of(in_run)

    @cached_property
    def has_replicate_plates(self) -> bool:
        """Whether any sample has a replicate in another run."""
        copy, _, in_run, _ = self._copies
        samples = self.tensor(self.is_sample)
        return len(in_run[samples].unique()) > len(copy[samples].unique())

    def on_other_plates(self, values: Tensor) -> Tensor:
        """For each sample, the mean of ``values`` (columns, wells) over its replicates in other runs; else NaN."""
        copy, copies, in_run, run_copies = self._copies
        if not self.has_replicate_plates:
            return torch.full_like(values, torch.nan)
        both = torch.cat([values.nan_to_num(), (~values.isnan()).to(values.dtype)])
        total, count = (take(copies.sum(both), copy) - take(run_copies.sum(both), in_run)).chunk(2)
        return (total / count).where((count > 0.5) & self.tensor(self.is_sample), torch.nan)

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of the plates."""
        return plate_format(int(self.wells["row"].max()), int(self.wells["column"].max()))

    @cached_property
    def place(self) -> Tensor:
        """Each well's place among all runs' positions."""
        rows, columns = self.shape
        return (self.run * rows + self.row - 1) * columns + self.column - 1

    def grid(self, chosen: pd.Series | np.ndarray) -> Tensor:
        """The ``chosen`` wells (runs, rows, columns)."""
        at = self.tensor(np.flatnonzero(chosen))
        grid = at.new_full((self.runs * self.shape[0] * self.shape[1],), len(self.wells))
        return grid.index_put_((self.place[at],), at).view(self.runs, *self.shape)

    def wells_at(self, row: np.ndarray, column: np.ndarray) -> np.ndarray:
        """For each well, the one at that ``row`` and ``column`` of its run; the number of wells if there is none."""
        rows, columns = self.shape
        return self._framed[self.wells["run"].to_numpy(), row.clip(0, rows + 1), column.clip(0, columns + 1)]

    def neighbours(self, down: int, across: int) -> np.ndarray:
        """The well that lies so far from each, as :meth:`wells_at` gives it."""
        return self.wells_at(self.wells["row"].to_numpy() + down, self.wells["column"].to_numpy() + across)

    @cached_property
    def _framed(self) -> np.ndarray:
        """All wells (runs, rows, columns), in a frame of places that have none."""
        framed = np.full((self.runs, self.shape[0] + 2, self.shape[1] + 2), len(self.wells))
        framed[tuple(self.wells[name].to_numpy() for name in ("run", "row", "column"))] = np.arange(len(self.wells))
        return framed

    def _numbered(self, keys: list[str], places: bool = False) -> np.ndarray:
        """Number the samples by gene and ``keys``; with ``places``, unnamed, undosed reagents by their well too."""
        wells = self.wells
        groups = [self.names, *(wells[key] for key in keys)]
        if places and wells[self.is_sample].duplicated(["gene", *keys, "well"]).any():
            groups.append(wells["well"].where((wells["reagent"] == "") & (wells["dose_label"] == ""), ""))
        return np.where(self.is_sample, wells.groupby(groups, sort=False).ngroup(), -1)

    @cached_property
    def names(self) -> pd.Series:
        """Each well's gene, or failing that its reagent, or its place in the library."""
        names = self.wells["gene"].where(self.wells["gene"] != "", self.wells["reagent"])
        blank = self.wells[names == ""]
        source = blank["library_plate"].where(blank["library_plate"] != "", blank["plate"])
        return names.mask(names == "", source + " " + blank["well"])

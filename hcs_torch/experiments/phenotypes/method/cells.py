"""The cells under analysis: their features, which of them are usable, and their z-scores."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.cellular.copies import COPIED_ROW, copied_rows, copied_wells, without_wells
from hcs_torch.cellular.features import A_PLACE, feature_columns
from hcs_torch.ledger import Ledger
from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.dispatch import tuned
from hcs_torch.tables.cell_table import CellTable, is_place

MOST_LISTED = 50_000  # cells left out for one reason; beyond that they are counted by well
SAMPLE_CELLS = 20_000  # enough to see that most columns change within a well
COUNTING = 0.8  # a column that rises by 1 in this share of its rows numbers them, whatever it is called
HOST_SHARE = 8  # keeps the copy of a GPU's largest block to about 300 MB
Z_LIMIT = 100.0  # beyond it a cell is as far outside as can be, and float32 loses its distance to itself
_POSITION = r"(?i)(nucle[a-z]*_)?((location|areashape)_center_|centroid[_ ])?"

Result = TypeVar("Result")


class Scale(NamedTuple):
    """The controls' mean and standard deviation (plates, features)."""

    centre: Tensor
    spread: Tensor

    def apply(self, raw: Tensor, plate: Tensor) -> Tensor:
        """The z-scores of cells (cells, features) on the plates ``plate``."""
        return (
            (raw - self.centre.index_select(0, plate))
            .div_(self.spread.index_select(0, plate))
            .clamp_(-Z_LIMIT, Z_LIMIT)
        )


@dataclass
class Cells:
    """All cells of the input. Those that are left out keep their rows, so that no feature is ever copied whole."""

    wells: pd.DataFrame
    about: pd.DataFrame  # well (a row of `wells`, or -1), field and cell
    numbers: dict[str, np.ndarray]
    device: torch.device
    ledger: Ledger

    def __post_init__(self) -> None:
        self.well = self.about["well"].to_numpy()
        self.plate_of_well, self.plates = pd.factorize(self.wells["plate"])
        self.reasons = ["", "in no known well"]
        self.reason = (self.well < 0).astype(np.int8)  # why each cell is left out: a place in `reasons`
        self.order = np.arange(len(self.well))
        self.offsets: dict[str, np.ndarray] = {}  # by feature: what position adds to each well

    def sort(self, features: Sequence[str]) -> None:
        """Order the usable cells by well and then by their values, so that no draw depends on the order of the rows."""
        self.order = self.rows()
        tied, group = np.arange(len(self.order)), self.well[self.order].astype(np.int64)
        for name in sorted(features, key=str.casefold):
            bits = self.numbers[name][self.order[tied]].astype(np.float32).view(np.int32)
            keys = (group << 32) + (bits ^ (bits >> 31 & 0x7FFFFFFF))  # which sort as the floats do
            moves = keys.argsort()
            self.order[tied], keys = self.order[tied][moves], keys[moves]
            new = np.concatenate([[True], keys[1:] != keys[:-1], [True]])
            shared = ~(new[:-1] & new[1:])
            if not shared.any():
                break
            tied, group = tied[shared], new[:-1].cumsum()[shared]

    def where(self, chosen: np.ndarray) -> np.ndarray:
        """The cells for which ``chosen`` holds, in order."""
        return self.order[chosen[self.order]]

    def rows(self, wells: np.ndarray | pd.Series | None = None) -> np.ndarray:
        """The usable cells, of all wells or of those for which ``wells`` holds."""
        usable = self.reason == 0
        return self.where(usable if wells is None else usable & np.asarray(wells)[self.well])

    def count(self, rows: np.ndarray) -> np.ndarray:
        """How many of the cells ``rows`` each well has."""
        return np.bincount(self.well[rows], minlength=len(self.wells))

    def leave_out(self, rows: np.ndarray, reason: str) -> None:
        """Record that the cells ``rows`` are not usable."""
        self.reason[rows] = len(self.reasons)
        self.reasons.append(reason)
        if len(rows) <= MOST_LISTED:
            names = self.names(rows)
            places = (names[key].astype(object) for key in ("plate", "well", "field", "cell"))
            self.ledger.leave_out(
                "cell", reason, (" ".join(filter(None, parts)) for parts in zip(*places, strict=True))
            )
        else:
            counts = zip(self.wells["plate"], self.wells["well"], self.count(rows), strict=True)
            items = (f"{plate} {well}: {count}" for plate, well, count in counts if count)
            self.ledger.leave_out("well", f"{len(rows):,} of their cells: {reason}", items)

    def names(self, rows: np.ndarray | slice) -> pd.DataFrame:
        """The plate, well, field, cell and treatment of the cells ``rows``."""
        columns = {
            key: pd.Categorical(self.wells[key]).take(self.well[rows], allow_fill=True)
            for key in ("plate", "well", "treatment")
        }
        columns |= {key: self.about[key].array[rows] for key in ("field", "cell")}
        return pd.DataFrame(columns)[["plate", "well", "field", "cell", "treatment"]]

    def positions(self) -> dict[str, np.ndarray]:
        """Where each cell lies in its field, if the input says."""
        names = {axis: next(filter(re.compile(_POSITION + axis).fullmatch, self.numbers), "") for axis in "xy"}
        return {axis: self.numbers[name] for axis, name in names.items() if name}

    def raw(self, rows: np.ndarray, features: Sequence[str]) -> np.ndarray:
        """The values (cells, features) of the cells ``rows``, less their offsets. Each feature is contiguous."""
        values = np.empty((len(features), len(rows)), np.float32)
        well = self.well[rows].astype(np.intp) if self.offsets else None
        for line, name in zip(values, features, strict=True):
            line[:] = self.numbers[name].take(rows)
            if well is not None and name in self.offsets:
                line -= self.offsets[name].take(well)
        return values.T

    def values(self, rows: np.ndarray, features: Sequence[str]) -> Tensor:
        """The same on the device."""
        return torch.from_numpy(self.raw(rows, features)).to(self.device).contiguous()

    def z(self, rows: np.ndarray, features: Sequence[str], scale: Scale) -> Tensor:
        """The z-scores (cells, features) of the cells ``rows``."""
        return scale.apply(self.values(rows, features), self.plate(rows))

    def plate(self, rows: np.ndarray) -> Tensor:
        """The number of each cell's plate."""
        return torch.tensor(self.plate_of_well[self.well[rows]], device=self.device)

    def in_blocks(self, work: Callable[[np.ndarray], Result], rows: np.ndarray, width: int, title: str) -> list[Result]:
        """Call ``work`` on blocks of the cells ``rows``, of which it reads ``width`` features."""
        return in_blocks(lambda block: work(rows[block]), len(rows), self.bytes_each(width), self.device, title)

    def bytes_each(self, width: int) -> int:
        """A cell's room in a block. That is first gathered in host memory, so a GPU's is smaller than would fit."""
        return cell_bytes(width) * tuned(self.device, cpu=1, gpu=HOST_SHARE)


def cell_bytes(width: int) -> int:
    """The temporaries of one cell in a block, of which ``width`` features are read."""
    return 12 * width + 400


def some_rows(rows: np.ndarray, most: int, seed: int) -> np.ndarray:
    """At ``most`` so many of ``rows``, drawn at random and in their order."""
    return rows if len(rows) <= most else rows[np.sort(np.random.default_rng(seed).choice(len(rows), most, False))]


def choose_features(table: CellTable, cells: Cells, wanted: Sequence[str], unwanted: Sequence[str]) -> list[str]:
    """The ``wanted`` columns (default: all) that measure what a cell is like."""
    sample = some_rows(cells.rows(), SAMPLE_CELLS, 0)

    @cache
    def by_well(every: bool) -> tuple[np.ndarray, np.ndarray]:
        """The sampled cells or all, and for each the first of them in its well."""
        rows = cells.rows() if every else sample
        _, first, well = np.unique(cells.well[rows], return_index=True, return_inverse=True)
        return rows, rows[first][well]

    def of_the_well(name: str) -> bool:
        """The sample rules out most columns; only all cells can show that a rare count is no such column."""
        values = table.numbers[name]
        steady = all((values[rows] == values[first]).all() for rows, first in map(by_well, (False, True)))
        return steady and len(cells.well) > 2 * len(cells.wells) and bool(np.ptp(values[by_well(True)[0]]) > 0)

    def counts_rows(name: str) -> bool:
        values = table.numbers[name][:SAMPLE_CELLS]
        return bool(((values[1:] > values[:-1]) & (values[1:] - 1 == values[:-1])).sum() > COUNTING * len(values))

    rules = {A_PLACE: lambda name: is_place(name) or counts_rows(name), "the same for all cells of a well": of_the_well}
    return feature_columns(table, wanted, unwanted, rules, cells.ledger)


def without_copies(cells: Cells, features: Sequence[str]) -> Cells:
    """The same cells, but that those which were given a second time are in no well."""
    columns = [cells.numbers[name] for name in features]
    repeated = copied_rows(cells.wells, cells.well, columns, cells.ledger)
    well = np.where(repeated, -1, cells.well)
    copied = copied_wells(cells.wells, well, columns, cells.ledger)
    dropped = np.any([*copied.values()], axis=0)
    if not (dropped.any() or repeated.any()):
        return cells
    reasons = {COPIED_ROW: repeated} | {reason: flags[well] & (well >= 0) for reason, flags in copied.items()}
    wells, well = without_wells(cells.wells, well, dropped)
    kept = replace(cells, wells=wells, about=cells.about.assign(well=well))
    for reason, rows in reasons.items():
        kept.reason[rows] = len(kept.reasons)
        kept.reasons.append(reason)
    return kept

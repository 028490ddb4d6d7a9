"""Taking the effects of plate position off the cells, before the boundary is drawn."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.cellular.position import PlatePositions, share_of_variance
from hcs_torch.experiments.phenotypes.method.cells import Cells, Scale, some_rows
from hcs_torch.ledger import Ledger
from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.profiles.similarity import group_means

WELL_CELLS = 300  # give a well's mean to a twentieth of an SD
SPIKE_WIDTH, SPIKE_CELLS = 0.1, 1000  # SDs that hold a quarter of so many cells; a normal feature needs 0.64
Z_CLIP = 6.0  # so that a few wild cells do not move a well's mean


class WellMeans(NamedTuple):
    """Each well's mean z-scores once position is corrected, and how that changed them."""

    means: pd.DataFrame  # (wells, features); NaN for a well without cells
    share: float  # of the variance between wells that position made
    shifts: pd.DataFrame  # each well's root-mean-square z-score before and after; no columns if nothing was done


def correct_position(
    cells: Cells, features: list[str], movable: np.ndarray, scale: Scale, positions: PlatePositions, apply: bool
) -> WellMeans:
    """Find what position adds to the ``movable`` (features,) of ``features``; if ``apply``, ``cells`` subtract it."""
    if positions.fitted.any():
        movable = movable & ~_are_spiked(cells, features, scale)
    means, columns = _well_means(cells, features, scale), torch.tensor(np.flatnonzero(movable), device=cells.device)
    ledger = cells.ledger if apply else Ledger()
    effects = positions.joint_effects(means[:, columns], ledger) if movable.any() else None
    share, shifts = share_of_variance(means[:, columns], effects), pd.DataFrame(index=cells.wells.index)
    if effects is not None and apply:
        spread = scale.spread[torch.tensor(cells.plate_of_well, device=cells.device)][:, columns]
        offsets = (effects * spread).T.contiguous().cpu().numpy()
        cells.offsets = dict(zip(np.array(features, object)[movable], offsets, strict=True))
        shifts["shift_before"] = _shifts(means, cells)
        means[:, columns] -= effects
        shifts["shift_after"] = _shifts(means, cells)
    return WellMeans(pd.DataFrame(means.cpu().numpy(), columns=features), share, shifts)


def _are_spiked(cells: Cells, features: list[str], scale: Scale) -> np.ndarray:
    """Whether a quarter of a plate's cells have about one value, as in a yes-or-no feature.

    Position cannot move such a value, so an offset would set apart the very wells that it is to make alike.
    """
    fullest = np.bincount(cells.plate_of_well, cells.count(cells.rows())).argmax()
    rows = some_rows(cells.rows(cells.plate_of_well == fullest), SPIKE_CELLS, 0)
    ordered, quarter = np.sort(cells.raw(rows, features), axis=0), len(rows) // 4
    narrowest = (ordered[quarter:] - ordered[: len(rows) - quarter]).min(0)
    return narrowest < SPIKE_WIDTH * scale.spread[fullest].cpu().numpy()


def _shifts(means: Tensor, cells: Cells) -> np.ndarray:
    """How far each well lies from its plate's median one."""
    table = pd.DataFrame(means.cpu().numpy())
    return np.sqrt(((table - table.groupby(cells.plate_of_well).transform("median")) ** 2).mean(axis=1)).to_numpy()


def _well_means(cells: Cells, features: list[str], scale: Scale) -> Tensor:
    rows = cells.rows()
    well, counts = cells.well[rows], cells.count(rows)
    nth = np.arange(len(rows)) - (counts.cumsum() - counts)[well]
    rows = rows[(nth * WELL_CELLS + counts[well] // 2) % counts[well] < WELL_CELLS]  # evenly through each well
    starts = np.append(0, cells.count(rows).cumsum())

    def means(wells: slice) -> Tensor:
        chosen = rows[starts[wells.start] : starts[wells.stop]]
        group = torch.tensor(cells.well[chosen] - wells.start, dtype=torch.int64, device=cells.device)
        return group_means(cells.z(chosen, features, scale).clamp_(-Z_CLIP, Z_CLIP), group, wells.stop - wells.start)

    bytes_each = cells.bytes_each(len(features)) * min(WELL_CELLS, int(counts.max()))
    found = torch.cat(in_blocks(means, len(counts), bytes_each, cells.device, "Averaging wells"))
    return found.masked_fill_(torch.tensor(counts == 0, device=cells.device)[:, None], torch.nan)

"""Local patches of a plate, such as a dried corner or a splash, which no trend, row or column follows.

A well is in a patch if most of its neighbours lie far out on one side, although they hold other compounds. How deep
it lies in the patch is unknown, so its own value counts as position, as far as theirs can account for it.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from hcs_torch.cellular.treatments import CONTROL
from hcs_torch.errors import some
from hcs_torch.ledger import Ledger
from hcs_torch.ops.profiles.similarity import group_means
from hcs_torch.ops.segments import take, take_padded
from hcs_torch.ops.sort import MAD_TO_SD, median
from hcs_torch.tables.roles import POSITIVE

STEPS = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]
FEWEST_NEIGHBOURS = 3  # as a corner has
CLUSTERING = 4.0  # SDs of Moran's I on a plate; hits that lie at random pass it 3 times in 100,000
CLIP = 3.0  # SDs, so that a few hits side by side are not enough for that
IN_PATCH = 1.0  # SDs of a well, which is over twice the SD of the median of 8
DEEPEST = 3.0  # times its neighbours' median, for the well at the centre
PLAIN = 5.0  # SDs that a patch adds to a well which is worth naming


def patch_effects(observed: Tensor, surface: Tensor, wells: pd.DataFrame, ledger: Ledger) -> Tensor:
    """What patches add to ``observed`` (measures, wells) beyond its ``surface``."""
    codes = pd.factorize(wells["plate"])[0]
    plate, around = (torch.tensor(rows, device=observed.device) for rows in (codes, _neighbours(wells, codes)))
    residual = observed - surface
    noise = MAD_TO_SD * median(residual.abs())[:, None]
    clustered = _morans_z((observed / noise).nan_to_num_().clamp_(-CLIP, CLIP), plate, around) > CLUSTERING
    rows = clustered.any(1).nonzero()[:, 0]
    local = torch.zeros_like(residual).index_copy_(0, rows, median(take_padded(residual[rows], around)))
    depth = (residual / local).nan_to_num_(1).clamp_(0, DEEPEST)
    effects = (depth * local).where(clustered & (local.abs() > IN_PATCH * noise), 0)
    if len(deep := wells[(effects.abs() > PLAIN * noise).any(0).cpu().numpy()]):
        ledger.note(
            f"Some wells stand out in the same way as their neighbours ({some(deep['plate'] + ' ' + deep['well'])}). "
            "That was put down to position. If like compounds lie side by side there, set position=false."
        )
    return effects


def _neighbours(wells: pd.DataFrame, plate: np.ndarray) -> np.ndarray:
    """The rows (wells, 8) of each well's neighbours, padded with their count. Each other compound counts once."""
    count, row, column = len(wells), wells["row"].to_numpy(), wells["column"].to_numpy()
    grid = np.full((plate.max() + 1, row.max() + 2, column.max() + 2), count)
    grid[plate, row, column] = np.where(wells["role"] == POSITIVE, count, np.arange(count))
    around = np.stack([grid[plate, row + down, column + across] for down, across in STEPS], 1)
    own = np.where(wells["role"] == CONTROL, count + np.arange(count), pd.factorize(wells["compound"])[0])
    held = np.append(own, -1)[around]
    repeated = np.tril(held[:, :, None] == held[:, None], -1).any(2)
    around[repeated | (held == own[:, None])] = count
    around[(around < count).sum(1) < FEWEST_NEIGHBOURS] = count
    return around


def _morans_z(values: Tensor, plate: Tensor, around: Tensor) -> Tensor:
    """How much more neighbours are alike in ``values`` (measures, wells) than by chance, on each well's plate."""
    size = torch.bincount(plate)

    def plate_mean(of_wells: Tensor) -> Tensor:
        return take(group_means(of_wells.T, plate, len(size)).T, plate)

    values = values - plate_mean(values)
    of_neighbours = embedding_bag(around, pad(values, (0, 1)).T.contiguous(), mode="sum").T
    neighbours = plate_mean((around < len(plate)).sum(1)[None].to(values.dtype))
    return plate_mean(values * of_neighbours) / plate_mean(values.square()) * (size[plate] / (2 * neighbours)).sqrt()

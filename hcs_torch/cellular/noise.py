"""The noise of wells in many features, measured between neighbours so that plate position does not count as noise."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.ops.profiles.prepare import shrunk_moment
from hcs_torch.ops.sort import median

RIDGE = 0.05  # of the mean variance between neighbours
BY_CHANCE = 2.0  # among many features, some are smooth by chance; and squares overlap, so two are worth one


def neighbour_noise(scores: Tensor, wells: pd.DataFrame) -> Tensor:
    """The Cholesky root of how ``scores`` (wells, features) differ between neighbouring ``wells``, or else 1."""
    squares = _squares(wells)
    if not len(squares):
        return torch.eye(scores.shape[1], dtype=scores.dtype, device=scores.device)
    first, right, below, across = (scores[corner] for corner in torch.tensor(squares, device=scores.device).T)
    twist = (first - right - below + across) / 2**0.5  # which no effect of a row or a column enters
    moment = shrunk_moment(no_longer_than_usual(twist))
    moment.diagonal().add_(RIDGE + BY_CHANCE * scores.shape[1] / len(squares))
    return torch.linalg.cholesky(moment).T


def _squares(wells: pd.DataFrame) -> np.ndarray:
    """The numbers (squares, 4) of ``wells`` that lie two by two, in the rows and columns that their plate uses."""
    plate = wells["plate"].to_numpy()
    row, column = (wells.groupby("plate")[axis].rank(method="dense").to_numpy() for axis in ("row", "column"))
    places = pd.Series(np.arange(len(wells)), [plate, row, column])
    places = places[~places.index.duplicated()]
    corners = [pd.MultiIndex.from_arrays([plate, row + down, column + right]) for down in (0, 1) for right in (0, 1)]
    squares = np.stack([places.reindex(corner, fill_value=-1) for corner in corners], 1)
    return squares[(squares >= 0).all(1)]


def no_longer_than_usual(rows: Tensor) -> Tensor:
    """``rows`` cut to the median length, so that hits count for no more than other wells."""
    lengths = torch.linalg.vector_norm(rows, dim=1, keepdim=True)
    return rows * (median(lengths[:, 0]) / lengths).nan_to_num_(1).clamp_(max=1)

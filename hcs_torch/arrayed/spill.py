"""Signal that a well has from its neighbours: carried over by a tip, or read as stray light."""

import numpy as np
import pandas as pd
from torch import Tensor

from hcs_torch.arrayed.layout import WellIndex
from hcs_torch.ops.plates.neighbours import spill_shares, spilt
from hcs_torch.ops.plates.normalize import thinned
from hcs_torch.ops.sort import median

# Rows and columns from the source. A head of 96 tips visits every second well of 384.
DIRECTIONS = ((0, 1), (0, -1), (1, 0), (-1, 0), (0, 2), (0, -2), (2, 0), (-2, 0), (1, 1), (1, -1), (-1, 1), (-1, -1))


class Spill:
    """Each well's neighbours, prepared once for any number of features."""

    def __init__(self, index: WellIndex) -> None:
        self.index, count = index, len(index.wells)
        neighbours = np.stack([index.neighbours(down, across) for down, across in DIRECTIONS])
        gene = np.append(pd.factorize(index.names)[0], -1)
        may_be_inert = np.append(index.is_sample | index.is_negative, False)
        self.receivers = index.tensor(
            np.where(may_be_inert[neighbours] & (gene[neighbours] != gene[:-1]), neighbours, count)
        )
        self.givers = index.tensor(neighbours[[DIRECTIONS.index((-down, -across)) for down, across in DIRECTIONS]])

    def of(self, z: Tensor, known: Tensor) -> tuple[Tensor | None, Tensor]:
        """What has spilt into ``z`` (features, wells), if anything, and each feature's largest share.

        Spill is positive. Only in a feature that is ``known`` to have some can too much have been taken off.
        """
        # Among mostly active samples, a strong well's neighbours are active too, spill or none.
        shares = spill_shares(z - median(thinned(z))[:, None], self.receivers)
        shares = shares.where((shares > 0) | known[:, None], 0)
        return spilt(z, shares, self.givers) if shares.any() else None, shares.amax(1)

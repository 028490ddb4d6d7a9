"""An edge effect, measured in the wells that have next to no treatment: the controls and the lowest doses."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from scipy.special import chdtrc
from torch import Tensor

from hcs_torch.experiments.doses.method.titrations import Titrations
from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.segments import padded_members, take, take_padded
from hcs_torch.ops.sort import MAD_TO_SD, median
from hcs_torch.tables.roles import NEGATIVE, SAMPLE

RINGS = 5  # the rim, the next three rings of wells, and all within them
LOW_DOSES = 0.3  # the share of a series, from its lowest dose, at which most treatments do nothing yet
SCREEN_WEIGHT = 2  # wells, that a ring's level over the screen counts for beside a plate's own
MEDIAN_VARIANCE = np.pi / 2  # of the median of n normal values, times n
FALSE_ALARM = 0.001  # for a feature without an edge
BYTES_PER_VALUE = 64


class Edge:
    """The level of each ring of wells on each plate, for the ``features`` whose rim differs from the rest."""

    def __init__(self, titrations: Titrations, wells: pd.DataFrame, device: torch.device) -> None:
        self.titrations = titrations
        run = torch.tensor(wells["run"].to_numpy(), device=device)
        ring = torch.tensor(_rings(wells), device=device)
        untreated = torch.tensor(_is_untreated(wells, titrations), device=device)
        runs = int(run.max()) + 1
        self.ring_of_run = run * RINGS + ring
        self.rings = padded_members(self.ring_of_run.where(untreated, -1), runs * RINGS)
        sides = padded_members((run * 2 + (ring > 0)).where(untreated, -1), runs * 2)

        def contrasts(block: slice) -> Tensor:
            return _rim_contrasts(take_padded(titrations.responses(block, device), sides).unflatten(1, (runs, 2)))

        parts = in_blocks(contrasts, len(titrations.scales), len(wells) * BYTES_PER_VALUE, device, "Measuring edges")
        self.features = np.flatnonzero(_beyond_chance(torch.cat(parts).cpu().numpy()))

    def levelled(self) -> Titrations:
        """The titrations in ``features`` alone, each well less the level of its ring."""
        return replace(self.titrations, scales=self.titrations.scales.iloc[self.features], responses=self._levelled)

    def _levelled(self, block: slice | list[int], device: torch.device) -> Tensor:
        responses = self.titrations.responses(self.features[block].tolist(), device)
        untreated = take_padded(responses, self.rings).unflatten(1, (-1, RINGS))  # features, runs, rings, wells
        of_screen = median(untreated.transpose(1, 2).flatten(2))
        of_screen = of_screen.where(~of_screen.isnan(), median(untreated[:, :, 1:].flatten(1))[:, None])
        count = (~untreated.isnan()).sum(3)
        level = (count * median(untreated).nan_to_num() + SCREEN_WEIGHT * of_screen[:, None]) / (count + SCREEN_WEIGHT)
        return responses - take(level.flatten(1), self.ring_of_run)


def _rings(wells: pd.DataFrame) -> np.ndarray:
    """Each well's distance from the outermost wells in use."""
    place = wells[["row", "column"]].to_numpy(np.int64)
    return np.minimum(place - place.min(0), place.max(0) - place).min(1).clip(max=RINGS - 1)


def _is_untreated(wells: pd.DataFrame, titrations: Titrations) -> np.ndarray:
    step = pd.Series(titrations.dose).groupby(titrations.titration).rank(method="dense", pct=True).to_numpy()
    is_low = (wells["role"] == SAMPLE).to_numpy() & (titrations.titration >= 0) & (step <= LOW_DOSES)
    return is_low | (wells["role"] == NEGATIVE).to_numpy()


def _rim_contrasts(untreated: Tensor) -> Tensor:
    """The rim less the rest (features, runs), in standard errors, from ``untreated`` (features, runs, 2, wells)."""
    level, count = median(untreated), (~untreated.isnan()).sum(3, dtype=untreated.dtype)
    deviation = (untreated - level[..., None]).abs_() * (count / (count - 1)).sqrt()[..., None]
    sd = MAD_TO_SD * median(deviation.flatten(1))[:, None]
    return (level[..., 0] - level[..., 1]) / (sd * (MEDIAN_VARIANCE * count.reciprocal().sum(2)).sqrt())


def _beyond_chance(z: np.ndarray) -> np.ndarray:
    """Whether each feature's plates lean one way, or some of them stand out."""
    plates, z = np.isfinite(z).sum(1).clip(min=1), np.where(np.isfinite(z), z, 0)
    return np.minimum(chdtrc(1, z.sum(1) ** 2 / plates), chdtrc(plates, (z**2).sum(1))) < FALSE_ALARM / 2

"""From a field's raw pixels to its cells, by the network, by wavelets or from the user's masks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hcs_torch.experiments.images.method import nuclei, obscured, wavelet
from hcs_torch.experiments.images.method.field import REACH, Channels, Fields, backgrounds, with_cells
from hcs_torch.experiments.images.method.noise import pixel_noise
from hcs_torch.experiments.images.method.plate import Plate
from hcs_torch.ops.device import CPU
from hcs_torch.ops.morphology import filters
from hcs_torch.ops.morphology.network import NucleusNetwork
from hcs_torch.ops.morphology.pieces import Runs, without_strays

STRAY_SHARE = 0.25  # of a label's largest piece: a smaller one is a slip of the pen, and a larger one a second lobe


class Labels(NamedTuple):
    """One field's nuclei, from 1 without gaps."""

    image: Tensor  # (height, width) int32
    ids: np.ndarray  # the number that the user sees for each
    strays: int = 0  # how many lost pixels that lay apart from them


def supplied(mask: np.ndarray) -> Labels:
    """The nuclei of a user's label image."""
    runs = Runs.of(torch.from_numpy(mask)[None])
    labels = runs.label.clamp(min=0)
    ids = labels[labels > 0].unique()
    numbered = runs.painted(torch.searchsorted(ids, labels, right=True).int())
    image, strays = without_strays(numbered, len(ids), STRAY_SHARE)
    return Labels(image[0], ids.numpy(), strays)


@dataclass(frozen=True)
class Segmenter:
    """Segments the fields of one plate. Without a ``network``, wavelets find the nuclei that no mask gives."""

    plate: Plate
    channels: Channels
    network: NucleusNetwork | None
    by_centre: bool
    device: torch.device
    excludes: bool = True  # whether cells at a blank margin or in an obscured part are left out

    def on_host(self, raw: np.ndarray, mask: np.ndarray | None) -> Labels | None:
        """The nuclei that a worker finds by itself; None where they are left to the network."""
        if mask is not None:
            return supplied(mask)
        if self.network is not None:
            return None
        image = self.plate.correct([raw[:1]], CPU)[0, 0]
        noise = float(pixel_noise(image, self.plate.grey_levels[0]))
        found = wavelet.find_nuclei(image, self.plate.diameter, noise, nuclei.DEBRIS_BRIGHTNESS * self.plate.brightness)
        return Labels(torch.from_numpy(found), np.arange(1, found.max() + 1))

    def __call__(
        self, raws: Sequence[np.ndarray], found: Sequence[Labels | None], margins: Sequence[np.ndarray | None] = ()
    ) -> Fields:
        """Correct and segment fields of one size, given what :meth:`on_host` has ``found`` in each."""
        plate, pixels = self.plate, self.plate.correct(raws, self.device)
        if known := [labels for labels in found if labels]:
            labels, counts = torch.stack([one.image for one in known]).to(self.device), [len(one.ids) for one in known]
        else:
            assert self.network is not None
            labels, counts = nuclei.find_nuclei(self.network, pixels[:, 0], plate.typical)
        spoiled = self._spoiled(pixels[:, 0], labels, margins)
        fields = with_cells(
            pixels,
            labels,
            counts,
            self.channels,
            diameter=plate.diameter,
            grey_levels=plate.grey_levels,
            by_centre=self.by_centre,
            background=backgrounds(pixels, labels, spoiled),
        )
        if spoiled is None or not self.excludes:
            return fields
        clear = obscured.clear_of(spoiled, plate.diameter, REACH * plate.diameter if self.channels.markers else 0)
        return obscured.cells_within(clear, fields, plate.diameter)

    def _spoiled(self, dna: Tensor, labels: Tensor, margins: Sequence[np.ndarray | None]) -> Tensor | None:
        """The squares of the fields that are blank or obscured, if any are."""
        plate, found = self.plate, []
        if plate.background is not None:
            found.append(obscured.obscured(dna, labels, plate.typical, plate.background))
        if any(margin is not None for margin in margins):
            blank = np.stack([np.zeros(dna.shape[1:], bool) if margin is None else margin for margin in margins])
            side = obscured.square_side(plate.diameter)
            found.append(filters.shrink(torch.from_numpy(blank).to(self.device).float(), side) > 0)
        spoiled = reduce(torch.logical_or, found) if found else None
        return spoiled if spoiled is not None and spoiled.any() else None

"""From a field's raw pixels to its cells, by the network, by wavelets or from the user's masks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from hcs_torch.experiments.images.method import nuclei, wavelet
from hcs_torch.experiments.images.method.field import Channels, Fields, with_cells
from hcs_torch.experiments.images.method.noise import pixel_noise
from hcs_torch.experiments.images.method.plate import Plate
from hcs_torch.ops.device import CPU
from hcs_torch.ops.morphology.network import NucleusNetwork
from hcs_torch.ops.morphology.pieces import Runs, without_strays

STRAY_SHARE = 0.25  # of a label's largest piece: a smaller one is a slip of the pen, and a larger one a second lobe


class Labels(NamedTuple):
    """One field's nuclei, from 1 without gaps."""

    image: torch.Tensor  # (height, width) int32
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

    def __call__(self, raws: Sequence[np.ndarray], found: Sequence[Labels | None]) -> Fields:
        """Correct and segment fields of one size, given what :meth:`on_host` has ``found`` in each."""
        plate, pixels = self.plate, self.plate.correct(raws, self.device)
        if known := [labels for labels in found if labels]:
            labels, counts = torch.stack([one.image for one in known]).to(self.device), [len(one.ids) for one in known]
        else:
            assert self.network is not None
            labels, counts = nuclei.find_nuclei(
                self.network, pixels[:, 0], nuclei.Typical(plate.diameter, plate.brightness)
            )
        return with_cells(
            pixels,
            labels,
            counts,
            self.channels,
            diameter=plate.diameter,
            grey_levels=plate.grey_levels,
            by_centre=self.by_centre,
        )

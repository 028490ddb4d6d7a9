"""Every family of features, for all cells of a batch of fields at once."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from hcs_torch.experiments.images.method.field import REACH, RING, Channels, Field
from hcs_torch.ops.morphology import compartments, spots
from hcs_torch.ops.morphology.filters import smooth_planes
from hcs_torch.ops.morphology.haralick import haralick
from hcs_torch.ops.morphology.intensity import intensity
from hcs_torch.ops.morphology.objects import Features, Objects
from hcs_torch.ops.morphology.shape import on_border, shape
from hcs_torch.ops.morphology.zernike import zernike

if TYPE_CHECKING:
    from hcs_torch.experiments.images.method.plate import Plate

PLACE = ("x", "y", "on_border")  # measured, but no features
BAND_DIAMETER = 70  # pixels, at which sub-objects lie between c1 and c5


def structure_band(cells: Objects, images: Tensor, diameter: float) -> tuple[Tensor, list[Tensor]]:
    """The band of sizes that holds a marker's sub-objects, at the cells' pixels, and the smooth planes."""
    coarse = min(max(5 + round(math.log2(diameter / BAND_DIAMETER)), 3), 6)
    planes = list(smooth_planes(images, max(coarse, compartments.ENERGY_PLANES)))
    return cells.values(planes[1]) - cells.values(planes[coarse]), planes


def measure(fields: Sequence[Field], plate: "Plate", channels: Channels, device: torch.device) -> Features:
    """Each column of the cell table for ``fields``, which have one size and at least one cell between them."""
    counts = [len(field.ids) for field in fields]

    def stacked(arrays: Sequence[np.ndarray | Tensor]) -> Tensor:
        return torch.stack([torch.as_tensor(array) for array in arrays]).to(device)

    def objects(labels: list[np.ndarray]) -> Objects:
        return Objects.by_field(stacked(labels), counts)

    nuclei, dna = objects([field.nuclei for field in fields]), stacked([field.pixels[0] for field in fields])
    background = torch.tensor([field.background for field in fields], device=device)[nuclei.field].T
    above = nuclei.values(dna) - nuclei.spread(background[0])
    found = {
        **dict(zip(PLACE, (nuclei.centre[1], nuclei.centre[0], on_border(nuclei)), strict=True)),
        **_named("nucleus", shape(nuclei)),
        **_named("nucleus_intensity", intensity(nuclei, dna)),
        **_named("nucleus_haralick", haralick(nuclei, dna, *plate.ranges[0])),
        **_named("nucleus_zernike", zernike(nuclei)),
        "nucleus_dna_content": nuclei.sum(above),
    }
    if not channels.markers and channels.cytoplasm is None:
        return found
    cells = objects([field.cells for field in fields])
    if channels.cytoplasm is not None:
        found |= _named("cell", shape(cells)) | _named("cell_zernike", zernike(cells))
    distance = cells.values(stacked([field.distance for field in fields]))
    sector = compartments.sectors(cells, nuclei.centre, distance, REACH * plate.diameter)
    dna_centre = nuclei.weighted_centre(above.clamp_(min=0))

    for marker in channels.markers:
        images = stacked([field.pixels[marker] for field in fields])
        above = cells.values(images) - cells.spread(background[marker])
        signal, (band, planes) = above.clamp(min=0), structure_band(cells, images, plate.diameter)
        piece_cut, focus_cut = plate.spot_thresholds[marker]
        pieces = spots.sub_objects(cells, band, piece_cut, distance == 0, cells.weighted_centre(signal), dna_centre)
        nuclear = nuclei.values(images) - nuclei.spread(background[marker])
        own = {
            **_named("intensity", intensity(cells, images)),
            **_named("haralick", haralick(cells, images, *plate.ranges[marker])),
            **_named("zernike", zernike(cells, signal)),
            **_named("radial", compartments.radial(cells, sector, signal, plate.grey_levels[marker])),
            **compartments.compartments(cells, distance, RING * plate.diameter, above, plate.noise[marker]),
            **_named("objects", pieces),
            **_named("wavelet", compartments.wavelet_energy(cells, planes)),
            **_named("foci", spots.foci(nuclei, spots.focus_band(nuclei, images), focus_cut, nuclear)),
        }
        own["positive"] = own["mean_nucleus"] > plate.positive[marker]
        found |= _named(channels.names[marker], own)
    return found


def as_rows(found: Features) -> np.ndarray:
    """The columns as one float32 array (cells, columns) on the host. What is undefined is NaN, never infinite."""
    rows = torch.stack([values.double() for values in found.values()], 1).float()
    return rows.nan_to_num_(torch.nan, torch.nan, torch.nan).cpu().numpy()


def column_names(plate: "Plate", channels: Channels) -> list[str]:
    """The columns that :func:`measure` gives, found on a field of one cell: a plate without any has them too."""
    labels = np.ones((4, 4), np.int32)
    count = len(channels.names)
    field = Field(torch.zeros(count, 4, 4), labels, labels, np.zeros((4, 4), np.float32), np.ones(1), [0.0] * count)
    return list(measure([field], plate, channels, torch.device("cpu")))


def _named(prefix: str, features: Features) -> Features:
    return {f"{prefix}_{name}": values for name, values in features.items()}

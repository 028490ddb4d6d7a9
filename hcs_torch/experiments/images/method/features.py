"""Every family of features, for all cells of a batch of fields at once."""

import math
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from hcs_torch.experiments.images.method.field import REACH, RING, Channels, Fields, tiles
from hcs_torch.ops.morphology import compartments, spots
from hcs_torch.ops.morphology.filters import maximum_filter, smooth_planes
from hcs_torch.ops.morphology.haralick import haralick
from hcs_torch.ops.morphology.intensity import intensity
from hcs_torch.ops.morphology.objects import Features, Objects
from hcs_torch.ops.morphology.shape import on_border, shape
from hcs_torch.ops.morphology.zernike import zernike

if TYPE_CHECKING:
    from hcs_torch.experiments.images.method.plate import Plate

PLACE = ("x", "y", "on_border")  # measured, but no features
SPILL_PIXELS = 3  # as far into a nucleus as the band of foci spreads a spot that lies at its rim
BAND_DIAMETER = 70  # pixels, at which sub-objects lie between c1 and c5


def _coarse_plane(diameter: float) -> int:
    return min(max(5 + round(math.log2(diameter / BAND_DIAMETER)), 3), 6)


def filter_reach(diameter: float) -> int:
    """How many pixels beyond a cell the widest filter reads."""
    return 2 << max(_coarse_plane(diameter), compartments.ENERGY_PLANES)


def structure_band(cells: Objects, images: Tensor, diameter: float) -> tuple[Tensor, list[Tensor]]:
    """The band of sizes that holds a marker's sub-objects, and the smooth planes, both at the cells' pixels."""
    coarse = _coarse_plane(diameter)
    planes = [cells.values(plane) for plane in smooth_planes(images, max(coarse, compartments.ENERGY_PLANES))]
    return planes[1] - planes[coarse], planes


def _own_focus_band(nuclei: Objects, labels: Tensor, images: Tensor) -> Tensor:
    """The band of foci, but 0 where the light spills in from something brighter just outside, such as the Golgi."""
    outside = maximum_filter(images.masked_fill(labels > 0, -torch.inf), SPILL_PIXELS)
    return spots.focus_band(nuclei, images) * (nuclei.values(images) > nuclei.values(outside))


def measure(fields: Fields, plate: "Plate", channels: Channels) -> Features:
    """Each column of the cell table for ``fields``, which have at least one cell between them."""
    nuclei, dna = Objects.by_field(fields.nuclei, fields.counts), fields.pixels[:, 0].contiguous()
    background = fields.background[nuclei.field].T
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
    cells = Objects.by_field(fields.cells, fields.counts)
    if channels.cytoplasm is not None:
        found |= _named("cell", shape(cells)) | _named("cell_zernike", zernike(cells))
    distance = cells.values(fields.distance)
    sector = compartments.sectors(cells, nuclei.centre, distance, REACH * plate.diameter)
    dna_centre = nuclei.weighted_centre(above.clamp_(min=0))

    for marker in channels.markers:
        images = fields.pixels[:, marker].contiguous()
        above = cells.values(images) - cells.spread(background[marker])
        signal, (band, planes) = above.clamp(min=0), structure_band(cells, images, plate.diameter)
        piece_cut, focus_cut = plate.spot_thresholds[marker]
        pieces = spots.sub_objects(cells, band, piece_cut, distance == 0, cells.weighted_centre(signal), dna_centre)
        nuclear = nuclei.values(images) - nuclei.spread(background[marker])
        stain = {
            **_named("intensity", intensity(cells, images)),
            **_named("haralick", haralick(cells, images, *plate.ranges[marker])),
            **_named("zernike", zernike(cells, signal)),
            **_named("radial", compartments.radial(cells, sector, signal, plate.grey_levels[marker])),
            **compartments.compartments(cells, distance, RING * plate.diameter, above, plate.noise[marker]),
            **_named("objects", pieces),
            **_named("wavelet", compartments.wavelet_energy(cells, planes)),
            **_named("foci", spots.foci(nuclei, _own_focus_band(nuclei, fields.nuclei, images), focus_cut, nuclear)),
        }
        stain["positive"] = stain["mean_nucleus"] > plate.positive[marker]
        found |= _named(channels.names[marker], stain)
    return found


def as_rows(fields: Fields, plate: "Plate", channels: Channels) -> np.ndarray:
    """The columns as one float32 array (cells, columns) on the host. What is undefined is NaN, never infinite."""
    blocks, places = [], []
    for tile in tiles(fields, filter_reach(plate.diameter)):
        found = measure(tile.fields, plate, channels)
        found |= {"x": found["x"] + tile.left, "y": found["y"] + tile.top}
        blocks.append(torch.stack([values.double() for values in found.values()], 1).float()[tile.measured])
        places.append(tile.rows)
    rows = torch.cat(blocks)[torch.cat(places).argsort()]
    return rows.nan_to_num_(torch.nan, torch.nan, torch.nan).cpu().numpy()


def column_names(plate: "Plate", channels: Channels) -> list[str]:
    """The columns that :func:`measure` gives, found on a field of one cell: a plate without any has them too."""
    pixels, labels = torch.zeros(1, len(channels.names), 4, 4), torch.ones(1, 4, 4, dtype=torch.int32)
    field = Fields(pixels, labels, labels, distance=pixels[:, 0], counts=[1], background=pixels[..., 0, 0])
    return list(measure(field, plate, channels))


def _named(prefix: str, features: Features) -> Features:
    return {f"{prefix}_{name}": values for name, values in features.items()}

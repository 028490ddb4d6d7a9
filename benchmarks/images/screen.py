"""Oblong fields in three 8-bit channels, from crowded to empty, with some missing."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tifffile

from hcs_torch.experiments.images.simulate import draw_field
from hcs_torch.tables.wells import well_names

USUAL = "48 fields of 520 x 696 pixels in 3 channels, with up to 600 nuclei each"
FIELDS = 2  # a well
DRAWN = 8  # the others are these, shifted


def write(folder: Path, scale: float) -> dict[str, Any]:
    """Two drawn fields lie on top of each other in the crowded wells, so that their nuclei touch and overlap."""
    rng, wells = np.random.default_rng(11), np.arange(max(round(24 * scale), 2))
    kinds = rng.choice(["normal", "fragmented", "compact"], DRAWN)
    drawn = [draw_field(rng, 696, 21, kind)[0][:, :520].astype(np.int32) for kind in kinds]
    names = well_names(wells // 24 + 1, wells % 24 + 1)
    (folder / "images").mkdir()
    for at, well in enumerate(names.repeat(FIELDS)):
        layers = [np.roll(drawn[one], rng.integers(500), 2) for one in rng.integers(DRAWN, size=1 + at % 3 // 2)]
        dna, golgi = np.maximum.reduce(layers) if at % 23 < 22 else rng.normal(130, 5, (2, 520, 696))
        planes = (dna, golgi, (dna + golgi) // 3)
        for channel, plane in enumerate(planes[: 3 if at % 41 < 40 else 2], 1):
            path = folder / "images" / f"Screen_{well}_s{at % FIELDS + 1}_w{channel}.tif"
            tifffile.imwrite(path, (plane // 5).clip(0, 255).astype(np.uint8))
    layout = pd.DataFrame({"well": names, "gene": np.where(wells % 6, [f"G{at // 2}" for at in wells], "scrambled")})
    layout.to_csv(folder / "layout.csv", index=False)
    return {"input": str(folder / "images"), "layout": str(folder / "layout.csv"), "nuclei": "1"}

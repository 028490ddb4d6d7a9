"""Small plates in which some wells have a flaw: are the nuclei of those wells real, and rightly measured?

A flaw makes a hit by adding cells that are none, or by changing what is measured in real ones. Either is a wrong call
here. Cells that the run leaves out cost power, so a flaw that covers half of a well has a floor under a half.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import tifffile
from scipy import ndimage

import hcs_torch
from benchmarks.images import flaws
from benchmarks.trial import Calibration, Scenario, Trial
from hcs_torch.experiments.images.simulate import NOISE, OFFSET, draw_field
from hcs_torch.ledger import Ledger

DIAMETER = 17  # pixels, a size that the network takes as it is
MEDIUM = 120  # grey levels of background light, over the camera's offset
OPTICS = 0.8  # pixels: the SD of a sharp image's blur
TOLERANCE = 1.25  # the factor by which a measure may be off, after the factor that the sound wells share
AREA, DNA, MARKER = "nucleus_area", "nucleus_dna_content", "Golgi_mean_cytoplasm"

Light = Callable[[np.ndarray, np.random.Generator], np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Plate:
    """Wells of two fields. Every third well is judged; it has the flaws, and nuclei only if they are planted."""

    in_one_field: Sequence[Light] = ()
    in_both_fields: Sequence[Light] = ()
    everywhere: Sequence[Light] = ()
    saved: Light | None = None  # what happens to the judged wells' pixels behind the camera
    wells: int = 3
    side: int = 176  # pixels: some 13 nuclei a field
    size: float = 1.0  # of the judged wells' nuclei, and ...
    stain: float = 1.0  # ... their brightness: effects that are real
    fading: float = 0.0  # the share of the light that is gone by the last well
    repeated: bool = False  # whether the second field of a judged well is the first again
    others_empty: bool = False
    measures: Sequence[str] = (AREA, DNA, MARKER)

    def __call__(self, seed: int, planted: bool) -> Trial:
        random, truth = np.random.default_rng(seed), []
        with TemporaryDirectory() as folder:
            for well in range(1, self.wells + 1):
                is_judged = well % 3 == 2
                for field in (1, 2):
                    if not (self.repeated and is_judged and field == 2):
                        has_nuclei = planted if is_judged else not self.others_empty
                        light, nuclei = self._specimen(random, is_judged, has_nuclei)
                        truth.append(nuclei.assign(well=f"A{well:02}", field=str(field), judged=is_judged))
                        light *= 1 - self.fading * (well - 1) / (self.wells - 1)
                        planes = self._imaged(light, random, is_judged, field)
                    for channel, plane in zip(("DAPI", "Golgi"), planes, strict=True):
                        tifffile.imwrite(Path(folder, f"P_A{well:02}_s{field}_{channel}.tif"), plane)
            result = hcs_torch.images(folder, progress=False, report=False)
        judged = [f"A{well:02}" for well in range(2, self.wells + 1, 3)]
        return self._trial(result.cells, pd.concat(truth, ignore_index=True), judged, result.ledger)

    def _specimen(
        self, random: np.random.Generator, is_judged: bool, has_nuclei: bool
    ) -> tuple[np.ndarray, pd.DataFrame]:
        """A field's light, and the true place and measures of its nuclei."""
        size, stain = (self.size, self.stain) if is_judged else (1, 1)
        planes, labels, nuclei = draw_field(random, self.side, DIAMETER * size)
        light = ndimage.gaussian_filter(planes.astype(float), OPTICS, axes=(1, 2))
        light = (light - np.quantile(light, 0.05, axis=(1, 2), keepdims=True)) * stain * has_nuclei
        numbers = np.arange(1, len(nuclei) + 1)
        distance, nearest = ndimage.distance_transform_edt(labels == 0, return_indices=True)
        around = labels[tuple(nearest)] * ((distance > 0) & (distance <= 0.75 * DIAMETER))
        measures = {
            AREA: ndimage.sum_labels(labels > 0, labels, numbers),
            DNA: ndimage.sum_labels(light[0], labels, numbers),
            MARKER: ndimage.mean(light[1], around, numbers),
        }
        return light + MEDIUM, nuclei.assign(**measures)[: len(nuclei) * has_nuclei]

    def _imaged(self, light: np.ndarray, random: np.random.Generator, is_judged: bool, field: int) -> np.ndarray:
        own = [*self.in_both_fields, *(self.in_one_field if field == 1 else ())] if is_judged else []
        for flaw in (*own, *self.everywhere):
            light = flaw(light, random)
        planes = OFFSET + light + np.sqrt(NOISE**2 + light.clip(0) / 4) * random.standard_normal(light.shape)
        planes = self.saved(planes, random) if self.saved and is_judged else planes
        return planes.clip(0, 65535).round().astype(np.uint16)

    def _trial(self, cells: pd.DataFrame, truth: pd.DataFrame, judged: list[str], ledger: Ledger) -> Trial:
        """A nucleus that is marked as cut by the border need not be rightly measured, but must be one."""
        cells = cells[["well", "field", "x", "y", "on_border", *self.measures]].astype({"well": str, "field": str})
        pairs = truth.reset_index().merge(cells, on=["well", "field"], suffixes=("", " found"))
        pairs = pairs[np.hypot(pairs["x"] - pairs["x found"], pairs["y"] - pairs["y found"]) < DIAMETER / 3]
        pairs = pairs.drop_duplicates("index")
        ratios = pd.DataFrame({name: pairs[f"{name} found"] / pairs[name] for name in self.measures})
        ratios /= ratios[~pairs["judged"] | self.others_empty].median()
        is_right = ((ratios < TOLERANCE) & (ratios > 1 / TOLERANCE)).all(axis=1) | pairs["on_border"]
        found = truth.index[truth["judged"]].isin(pairs["index"][is_right])
        wrong = np.ones(cells["well"].isin(judged).sum() - found.sum(), bool)
        return Trial(np.append(np.ones_like(found), ~wrong), np.append(found, wrong), ledger)


def black_margin(planes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Registration leaves each channel a margin of zeros on two sides."""
    for plane in planes:
        plane[: random.integers(8, 30)] = plane[:, -random.integers(8, 30) :] = 0
    return planes


def missing_tile(planes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A stitched image lacks a corner."""
    half = planes.shape[1] // 2
    planes[:, :half, :half] = 0
    return planes


def clipped(planes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The camera's ceiling lies a little under the brightest nuclei."""
    return planes.clip(max=1023)


def scenario(least_power: float, quick: int = 0, **plate: object) -> Scenario:
    return Scenario(run=Plate(**plate), least_power=least_power, quick=quick)  # type: ignore[arg-type]


CALIBRATION = Calibration(
    call="A call is a cell that is reported for a flawed well. It is wrong if it is no nucleus, or if its area, "
    "DNA content or marker is off by a quarter. Without hits, those wells are empty.",
    level=0.05,
    seeds=4,
    scenarios={
        "clean": scenario(0.95),
        "large, dim nuclei that are real": scenario(0.9, size=1.6, stain=0.4, measures=(AREA, DNA)),
        "hot pixels, a plate nearly empty": scenario(0.9, everywhere=[flaws.hot_pixels], others_empty=True),
        "vignetting": scenario(0.9, everywhere=[flaws.vignetting], wells=6),
        "a lamp that fades": scenario(0.9, fading=0.5, measures=(AREA,)),
        "black margin": scenario(0.4, quick=2, saved=black_margin),
        "a tile missing": scenario(0.4, saved=missing_tile),
        "out of focus": scenario(0.4, quick=2, in_one_field=[partial(flaws.blurred, pixels=(2, 8))]),
        "a shaken stage": scenario(0.4, in_one_field=[flaws.shaken]),
        "a field exported twice": scenario(0.9, repeated=True),
        "saturation": scenario(0.9, saved=clipped),
        "a fibre": scenario(0.35, in_both_fields=[flaws.fibre]),
        "a bubble": scenario(0.4, in_both_fields=[flaws.bubble]),
        "the well's rim": scenario(0.25, in_both_fields=[flaws.well_rim]),
        "precipitate": scenario(0.35, in_both_fields=[flaws.precipitate]),
        "a fluorescent compound": scenario(0.9, in_both_fields=[flaws.glowing_medium]),
        "stray light": scenario(0.4, in_one_field=[flaws.stray_light]),
        "mycoplasma and bleed-through": scenario(0.8, in_both_fields=[flaws.mycoplasma, flaws.bleed_through]),
        "banding": scenario(0.4, in_one_field=[flaws.banding]),
        "a shutter that stayed closed": scenario(0.4, in_one_field=[flaws.unlit]),
        "rounded cells that are real": scenario(0.9, in_both_fields=[flaws.rounded], measures=(DNA,)),
        "margin, fibre, blur and hot pixels": scenario(
            0.15,
            side=288,  # in less, the margin and the fibre leave nothing
            in_one_field=[partial(flaws.blurred, pixels=(2, 8))],
            in_both_fields=[flaws.fibre],
            everywhere=[flaws.hot_pixels],
            saved=black_margin,
        ),
    },
)

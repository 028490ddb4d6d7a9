"""A plate of images with known cells: nuclei, and a Golgi stain that some genes scatter or compact."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile

from hcs_torch.tables.wells import well_names

OFFSET, NOISE = 100, 5  # of the camera, in grey levels
PHENOTYPES = {"normal": (4, 0.26, 1.3), "fragmented": (12, 0.8, 0.9), "compact": (1, 0.0, 2.4)}  # spots, arc, width
PENETRANCE = 0.8
REAGENTS = 3


@dataclass
class ImagedPlate:
    """The files, their layout, and the truth."""

    files: list[Path]
    layout: pd.DataFrame  # well, gene, role
    cells: pd.DataFrame  # well, field, x, y, phenotype
    genes: dict[str, str]  # the phenotype of each gene that has one


def draw_field(
    rng: np.random.Generator, side: int, diameter: float = 14, phenotype: str = "normal", falloff: float = 0.0
) -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
    """A field's DNA and Golgi planes, its true nuclei, and their table. The corners lose ``falloff`` of the light."""
    half, across = int(1.4 * diameter), max(int(side / (2.3 * diameter)), 1)
    signal, labels = (
        np.zeros((2, side + 2 * half, side + 2 * half), np.float32),
        np.zeros((side + 2 * half,) * 2, np.int32),
    )
    sites = (np.argwhere(rng.random((across, across)) < 0.8) + 0.5) * side / across
    sites = (sites + rng.uniform(-0.35, 0.35, sites.shape) * diameter).round().astype(int)
    kinds = np.where(rng.random(len(sites)) < PENETRANCE, phenotype, "normal")
    y, x = np.mgrid[-half : half + 1, -half : half + 1].astype(np.float32)
    for number, ((top, left), kind) in enumerate(zip(sites, kinds, strict=True), 1):
        window = np.s_[top : top + 2 * half + 1, left : left + 2 * half + 1]
        turn, radius, squash = rng.uniform(0, 2 * np.pi), diameter / 2 * rng.uniform(0.9, 1.1), rng.uniform(1, 1.2)
        r = np.hypot((x * np.cos(turn) + y * np.sin(turn)) / squash, (y * np.cos(turn) - x * np.sin(turn)) * squash)
        grain = 1 + 0.08 * rng.standard_normal(r.shape)
        signal[0][window] += rng.uniform(700, 1100) * grain * (1 + np.tanh(radius - r)) / 2
        labels[window][r <= radius] = number
        spots, arc, width = PHENOTYPES[kind]
        angles = (turn + 2 * np.pi * arc * (np.arange(spots) / spots + rng.normal(0, 0.02, spots)))[:, None, None]
        away, width = radius * rng.uniform(1.3, 1.5 + arc, angles.shape), width * diameter / 14
        golgi = np.exp(-((y - away * np.sin(angles)) ** 2 + (x - away * np.cos(angles)) ** 2) / (2 * width**2)).sum(0)
        signal[1][window] += rng.uniform(400, 600) * (golgi + 0.04 * (1 + np.tanh(diameter - np.hypot(y, x))))
    place = np.linspace(-1, 1, side, dtype=np.float32) ** 2
    light = (1 - falloff) ** ((place[:, None] + place) / 2)
    planes = (signal[:, half:-half, half:-half] + 30) * light + OFFSET
    planes += NOISE * rng.standard_normal(planes.shape, np.float32)
    cells = pd.DataFrame({"x": sites[:, 1], "y": sites[:, 0], "phenotype": kinds})
    return planes.round().astype(np.uint16), labels[half:-half, half:-half], cells


def imaged_plate(
    folder: Path, wells: int = 48, fields: int = 1, side: int = 288, diameter: float = 14, seed: int = 0
) -> ImagedPlate:
    """Write a plate to ``folder``. A quarter of the wells are controls; of every three genes one fragments the Golgi,
    and of every six one compacts it."""
    rng, names = np.random.default_rng(seed), well_names(np.arange(wells) // 12 + 1, np.arange(wells) % 12 + 1)
    library = [f"GENE{at // REAGENTS + 1:02}" for at in range(wells - wells // 4)]
    planted = {0: "fragmented", 3: "fragmented", 1: "compact"}
    genes = {gene: planted[at % 6] for at, gene in enumerate(dict.fromkeys(library)) if at % 6 in planted}
    layout = pd.DataFrame({"well": names, "gene": rng.permutation(library + ["scrambled"] * (wells // 4))})
    layout["role"] = np.where(layout["gene"] == "scrambled", "negative", "sample")
    folder.mkdir(parents=True, exist_ok=True)
    files, truth = [], []
    for well, gene in zip(names, layout["gene"], strict=True):
        for field in range(1, fields + 1):
            planes, _, cells = draw_field(rng, side, diameter, genes.get(gene, "normal"), falloff=0.35)
            truth.append(cells.assign(well=well, field=str(field)))
            for channel, plane in zip(("DAPI", "Golgi"), planes, strict=True):
                files.append(folder / f"Demo_{well}_s{field}_{channel}.tif")
                tifffile.imwrite(files[-1], plane)
    return ImagedPlate(files, layout, pd.concat(truth, ignore_index=True), genes)

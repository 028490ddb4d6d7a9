"""Plates of single cells with planted phenotypes, unreliable features and spoilt control wells."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from hcs_torch.tables.wells import SHAPES, well_names

CONTROL = "mock"
FIELDS = 4
FEATURE_NOISE = 0.2  # of a feature, beside the factors that features share
WELL_SHIFT, BAD_FEATURE_SHIFT, BAD_WELL_SHIFT = 0.05, 0.7, 0.8  # in SDs of the cells
SEPARATION = 1.6  # how far a phenotype moves each feature, in those SDs


@dataclass
class CellScreen:
    """The design of a screen and its truth. The cells are drawn on demand, a plate at a time."""

    layout: pd.DataFrame  # plate, well, replicate, treatment, gene, role
    penetrance: pd.Series  # by treatment: the share of cells with a phenotype
    mixtures: pd.DataFrame  # (treatments, phenotypes) the shares among those cells
    features: list[str]
    bad_features: list[str]
    bad_wells: list[str]  # control wells, as "plate well"
    loadings: np.ndarray  # (factors, features)
    centres: np.ndarray  # (phenotypes + 1, factors); the first is the normal cell's
    cells_per_well: int

    def edges(self) -> set[tuple[str, str]]:
        """The pairs of active treatments that have the same mixture."""
        active = self.mixtures[self.penetrance > 0].sort_index()
        return {(a, b) for a, b in combinations(active.index, 2) if active.loc[a].equals(active.loc[b])}

    def plates(self, run: int = 0) -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
        """Each plate's cells, and their phenotypes (0 is normal). Another ``run`` draws other cells."""
        rng, width = np.random.default_rng([run, 1]), len(self.features)
        shift = np.where(np.isin(self.features, self.bad_features), BAD_FEATURE_SHIFT, WELL_SHIFT)
        for plate, wells in self.layout.groupby("plate", sort=False):
            sizes = rng.poisson(self.cells_per_well * rng.uniform(0.85, 1.15, len(wells))).clip(1)
            well = np.arange(len(wells)).repeat(sizes)
            altered = self.mixtures.mul(self.penetrance, axis=0).loc[wells["treatment"]].to_numpy()
            phenotype = (rng.random((len(well), 1)) < altered[:, ::-1].cumsum(1)[well]).sum(1)
            factors = rng.standard_normal((len(well), len(self.loadings)), np.float32) + self.centres[phenotype]
            values = factors @ self.loadings + FEATURE_NOISE * rng.standard_normal((len(well), width), np.float32)
            spoilt = (f"{plate} " + wells["well"]).isin(self.bad_wells).to_numpy()[:, None]
            offsets = rng.standard_normal((len(wells), width)) * np.where(spoilt, BAD_WELL_SHIFT, shift)
            values += offsets.astype(np.float32)[well] + 10
            values *= rng.lognormal(1, 0.2, width).astype(np.float32)  # each plate has its own staining
            nth = np.arange(len(well)) - (sizes.cumsum() - sizes)[well]
            about = {"plate": plate, "well": wells["well"].to_numpy()[well], "field": nth % FIELDS + 1}
            about |= {"cell": nth // FIELDS + 1, "x": rng.uniform(0, 1000, len(well)).round(), "y": nth % 997.0}
            yield pd.concat([pd.DataFrame(about), pd.DataFrame(values, columns=self.features)], axis=1), phenotype

    def cells(self, run: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
        """All plates' cells, and their phenotypes."""
        tables, phenotypes = zip(*self.plates(run), strict=True)
        return pd.concat(tables, ignore_index=True), np.concatenate(phenotypes)


def cell_screen(
    *,
    treatments: int = 24,
    wells: int = 4,
    control_wells: int = 20,
    cells: int = 700,
    features: int = 100,
    phenotypes: int = 8,
    replicates: int = 1,
    bad_features: int = 0,
    bad_wells: int = 0,
    seed: int = 0,
) -> CellScreen:
    """Design a screen with ``wells`` for each treatment and ``control_wells`` on each of its 384-well plates.

    Each gene has two reagents. A quarter of the genes do nothing; the others give a mixture of two or three
    phenotypes, which some genes share. The first gene is the positive control.
    """
    rng = np.random.default_rng(seed)
    gene = np.arange(treatments) // 2
    genes = np.array([f"GENE{number + 1:02}" for number in gene], object)
    names = pd.Index([f"{name}_{at % 2 + 1}" for at, name in enumerate(genes)] + [CONTROL])
    kinds = np.zeros((max(phenotypes * 3 // 4, 1), phenotypes))
    for at, mixture in enumerate(kinds):
        first = at * phenotypes // len(kinds)
        np.add.at(mixture, (first + np.array([0, 1, phenotypes // 2])) % phenotypes, [0.6, 0.3, 0.1])
    mixtures = pd.DataFrame(kinds[np.append(gene - gene // 4, 0) % len(kinds)], names, range(1, phenotypes + 1))
    penetrance = pd.Series(np.append(rng.uniform(0.25, 0.65, treatments) * (gene % 4 < 3), 0), names)

    rows, columns = SHAPES[384]
    treated, room, plates = rng.permutation(np.arange(treatments).repeat(wells)), rows * columns - control_wells, []
    for number, start in enumerate(range(0, max(len(treated), 1), room), 1):
        held = rng.permutation(np.append(treated[start : start + room], [treatments] * control_wells))
        width = columns if len(held) > 96 else 12
        plan = pd.DataFrame({"well": well_names(np.arange(len(held)) // width + 1, np.arange(len(held)) % width + 1)})
        plan = plan.assign(treatment=names[held], gene=np.append(genes, "")[held])
        plan["role"] = np.select([held == treatments, held == 0], ["negative", "positive"], "sample")
        plates += [plan.assign(plate=f"P{number}-{copy}", replicate=copy) for copy in range(1, replicates + 1)]
    layout = pd.concat(plates, ignore_index=True)[["plate", "well", "replicate", "treatment", "gene", "role"]]

    factors = max(features * 3 // 10, min(features, 4))
    loadings = rng.standard_normal((factors, features), np.float32)
    loadings /= np.linalg.norm(loadings, axis=0)
    centres = rng.standard_normal((phenotypes + 1, factors), np.float32)
    centres *= SEPARATION * np.sqrt(max(factors, 16)) / np.linalg.norm(centres, axis=1, keepdims=True)
    centres[0] = 0
    header = [f"{'golgi' if at % 4 else 'nucleus'}_feature_{at + 1:0{len(str(features))}}" for at in range(features)]
    controls = layout[layout["treatment"] == CONTROL].sample(bad_wells, random_state=seed)
    spoilt = (controls["plate"] + " " + controls["well"]).tolist()
    return CellScreen(
        layout=layout,
        penetrance=penetrance,
        mixtures=mixtures,
        features=header,
        bad_features=header[features - bad_features :],
        bad_wells=spoilt,
        loadings=loadings,
        centres=centres,
        cells_per_well=cells,
    )

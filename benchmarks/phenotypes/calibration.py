"""Plates of single cells with the flaws of real ones, for ``scripts/benchmark calibration phenotypes``."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.trial import Calibration, Scenario, Trial
from hcs_torch import phenotypes
from hcs_torch.tables.wells import well_names

CONTROL = "DMSO"
QUICK: dict[str, Any] = {"max_clusters": 1, "starts": 1, "progress": False}  # clusters play no part in a hit
FEATURES, MOVED, SHIFT, RESPONDING = 12, 4, 3.0, 0.5  # a planted treatment shifts so many features in half its cells
FIELDS = 4


@dataclass(frozen=True, kw_only=True)
class Plates:
    """Copies of one plate. Sizes of flaws are in SDs of the cells, and in each feature."""

    shape: tuple[int, int] = (8, 12)
    copies: int = 1
    controls: int = 16
    controls_lie: str = "scattered"  # or "left", and then replicates are neighbours unless they are `mixed`
    replicates: int = 4  # on each copy
    mixed: bool = False
    planted: int = 4
    same_phenotype: bool = False
    cells: int = 100

    well_sd: float = 0.05  # each well's own shift, in any direction
    treated_sd: float = 0  # a further one, of all wells but the controls
    position_sd: float = 0  # one that a position has on every copy
    brightness_sd: float = 0  # one that moves all features together
    heavy_tails: bool = False  # cells and wells follow Student's t
    edge: float = 0
    drift: float = 0  # from the first column to the last
    patch: float = 0  # at the centre of a dozen wells near one corner
    stripe: float = 0  # of every fourth row
    fading: float = 0  # from the first well to the last, as the microscope snakes along the rows
    staining_sd: float = 0  # of the logarithm of each copy's gain and of its wells' noise
    seeding_sd: float = 0  # of the logarithm of the cell count
    crowding: float = 0  # what twice the cells do to the features
    spoilt: float = 0  # the share of wells in which all cells are shifted
    debris: float = 0  # the share of wells in which a third of the objects are no cells
    blurred: float = 0  # the share of fields that are out of focus
    contaminated: int = 0  # control wells that received a planted treatment
    undosed_copy: bool = False  # the last copy received no compounds
    repeated_wells: float = 0  # the share of wells whose rows were exported twice
    repeated_plate: bool = False

    def draw(self, seed: int) -> pd.DataFrame:
        """A row a cell. Treatments are named `planted N` or `inert N`."""
        rng = np.random.default_rng(seed)
        wells, effects = self._lay_out(rng)
        lasting = self._position_shifts(wells, rng)
        plates = [self._plate(wells, effects, lasting, copy, rng) for copy in range(1, self.copies + 1)]
        return pd.concat(plates + [plates[0].assign(plate="again")] * self.repeated_plate, ignore_index=True)

    def _lay_out(self, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
        """The wells, and what each one's treatment does to a cell that responds (wells, features)."""
        count = self.shape[0] * self.shape[1]
        places = rng.permutation(count) if self.controls_lie == "scattered" else np.arange(count)
        column, row = np.divmod(places, self.shape[0])
        number = (np.arange(count) - self.controls).clip(-1) // self.replicates
        if self.mixed:
            rng.shuffle(number[self.controls :])
        active = np.append(rng.permutation(number.max() + 1) < self.planted, False)
        names = [f"{'planted' if is_active else 'inert'} {at}" for at, is_active in enumerate(active[:-1])]
        moved = rng.permuted(np.tile(np.arange(FEATURES) < MOVED, (len(active), 1)), axis=1)
        effects = (SHIFT * active[:, None] * (moved[0] if self.same_phenotype else moved))[number]
        effects[: self.contaminated] = SHIFT * moved[0]
        wells = {"well": well_names(row + 1, column + 1), "treatment": np.array([*names, CONTROL])[number]}
        return pd.DataFrame({**wells, "row": row, "column": column}), effects

    def _position_shifts(self, wells: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
        (rows, columns), row, column = self.shape, wells["row"].to_numpy(), wells["column"].to_numpy()
        outer = (row % (rows - 1) == 0) | (column % (columns - 1) == 0)
        imaged = (row * columns + np.where(row % 2, columns - 1 - column, column)) / len(wells)
        shift = self.edge * outer + self.drift * column / (columns - 1) + self.stripe * (row % 4 == 1)
        shift += self.patch * np.exp(-((rows - 2 - row) ** 2 + (columns - 3 - column) ** 2) / 4)
        faded = self.fading * np.outer(np.expm1(-3 * imaged), np.arange(FEATURES) % 2)  # one stain of two
        return rng.normal(shift[:, None], self.position_sd, (len(wells), FEATURES)) + faded

    def _plate(
        self, wells: pd.DataFrame, effects: np.ndarray, lasting: np.ndarray, copy: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        def noise(rows: int) -> np.ndarray:
            values = rng.standard_normal((rows, FEATURES))
            return values * np.sqrt(3 / rng.chisquare(5, (rows, 1))) if self.heavy_tails else values

        count, treated = len(wells), (wells["treatment"] != CONTROL).to_numpy()[:, None]
        density = rng.normal(0, self.seeding_sd, count)
        shifts = lasting + noise(count) * np.hypot(self.well_sd, self.treated_sd * treated) * self._gain(rng)
        shifts += (rng.normal(0, self.brightness_sd, count) + 1.5 * (rng.random(count) < self.spoilt))[:, None]
        shifts += self.crowding * np.outer(density / np.log(2), np.resize([-1, 1, 0], FEATURES))

        well = np.arange(count).repeat(rng.poisson(self.cells * np.exp(density)))
        field = rng.integers(FIELDS, size=len(well))
        values = shifts[well] + noise(len(well))
        if not (self.undosed_copy and copy == self.copies):
            values += effects[well] * (rng.random((len(well), 1)) < RESPONDING)
        values[(rng.random((count, FIELDS)) < self.blurred)[well, field], FEATURES // 2 :] -= 3
        is_debris = (rng.random(count) < self.debris)[well] & (rng.random(len(well)) < 1 / 3)
        values[is_debris] = rng.normal(-2, 2, (is_debris.sum(), FEATURES))
        values = (values + 10) * self._gain(rng, FEATURES)

        cells = wells[["well", "treatment"]].iloc[well].reset_index(drop=True).assign(plate=f"P{copy}", field=field + 1)
        cells = cells.join(pd.DataFrame(values.astype(np.float32)).add_prefix("m"))
        return pd.concat([cells, cells[(rng.random(count) < self.repeated_wells)[well]]])

    def _gain(self, rng: np.random.Generator, size: int = 1) -> np.ndarray:
        return rng.lognormal(0, self.staining_sd, size)


def trial(plates: Plates, seed: int, with_hits: bool) -> Trial:
    """The calls on one screen."""
    result = phenotypes((plates if with_hits else replace(plates, planted=0)).draw(seed), seed=seed, **QUICK)
    table = result.treatments[result.treatments["treatment"] != CONTROL]
    return Trial(table["treatment"].str.startswith("planted"), table["hit"].fillna(False), result.ledger, table["p"])


def scenario(least_power: float, quick: int = 0, **design: Any) -> Scenario:
    """Screens of this design."""
    return Scenario(run=partial(trial, Plates(**design)), least_power=least_power, quick=quick)


SINGLE: dict[str, Any] = {"replicates": 1, "planted": 6}
COPIES: dict[str, Any] = {"replicates": 1, "copies": 3, "planted": 6, "cells": 60}
LEFT: dict[str, Any] = {"controls_lie": "left"}
LARGE: dict[str, Any] = {"shape": (16, 24), "controls": 96, "replicates": 1, "planted": 10, "cells": 55}

CALIBRATION = Calibration(
    call="A call is a treatment that is a hit; it is wrong if the treatment is inert.",
    level=0.05,
    seeds=4,
    scenarios={
        "clean": scenario(0.95, **SINGLE),
        "noisy single wells": scenario(0.8, quick=5, **LARGE, well_sd=0.4),
        "heavy tails": scenario(0.85, heavy_tails=True, well_sd=0.3, replicates=2),
        "edge, drift and striped rows": scenario(0.85, **LEFT, edge=0.6, drift=2, stripe=0.8, replicates=2),
        "batches": scenario(0.85, **COPIES, staining_sd=0.6, well_sd=0.2),
        "a replicate without compounds": scenario(0.85, **COPIES, undosed_copy=True),
        "wells and a plate exported twice": scenario(0.85, **SINGLE, repeated_wells=0.2, repeated_plate=True),
        "unequal cell counts": scenario(0.75, **SINGLE, seeding_sd=0.7, well_sd=0.15, cells=150),
        "two control wells": scenario(0.85, controls=2, well_sd=0.3),
        "a tenth of the wells spoilt": scenario(0.8, spoilt=0.1),
        "single wells that vary in brightness": scenario(0.7, **SINGLE, brightness_sd=0.4),
        "a tiny plate in blocks": scenario(
            0.7, quick=2, **LEFT, shape=(4, 6), controls=4, planted=1, drift=1.5, edge=0.5
        ),
        "three rows in blocks": scenario(0.75, **LEFT, shape=(3, 6), controls=3, replicates=3, planted=1, drift=1.5),
        "few treatments in blocks": scenario(0.8, **LEFT, replicates=16, planted=2, drift=1.5, edge=0.6),
        "replicates at one position": scenario(0.8, **COPIES, position_sd=0.35),
        "features follow cell density": scenario(0.7, **SINGLE, seeding_sd=0.35, crowding=1, cells=120),
        "fields out of focus": scenario(0.85, **SINGLE, blurred=0.03),
        "a stain that fades": scenario(0.85, **SINGLE, **LEFT, fading=2),
        "debris taken for cells": scenario(0.7, **COPIES, debris=0.08),
        "controls cleaner than other wells": scenario(0.85, treated_sd=0.4),
        "the same with single wells": scenario(0.75, **SINGLE, treated_sd=0.4),
        "a dried patch": scenario(0.75, **SINGLE, **LEFT, patch=1.5),
        "contaminated controls": scenario(0.8, contaminated=2, replicates=2),
        "several at once": scenario(
            0.7, **COPIES, **LEFT, edge=0.5, brightness_sd=0.25, position_sd=0.15, blurred=0.02, seeding_sd=0.3
        ),
    },
)

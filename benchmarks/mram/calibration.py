"""Flawed arrayed screens, on which both of M-RAM's claims are counted: the sets that it sees, and their hits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

from benchmarks.trial import Calibration, Scenario, Trial
from hcs_torch import mram

GENES, KNOWN, FEATURES = 330, 12, 16
ROWS, COLUMNS = 16, 22  # of samples; two more columns hold the controls
MOVED, EFFECT = 4, 2.5  # the features that the pathway moves, and by how many SDs of a well at full knock-down
# These keys only cut short dRIGER, the Lasso and the comparison of methods. No call rests on them, as a test holds.
SHORTCUTS = {"evaluate": False, "lambdas": [9], "draws": 100, "progress": False}


@dataclass
class Screen:
    """A screen in the making, which flaws change in place. Genes are numbers, and controls are gene -1."""

    rng: np.random.Generator
    side: np.ndarray  # (genes,) 1 in the pathway, -1 for its opposite, else 0
    sets: dict[str, np.ndarray]
    wells: pd.DataFrame
    values: np.ndarray  # (wells, features) in SDs of a well

    def where(self, condition: str) -> np.ndarray:
        return self.wells.eval(condition).to_numpy()

    def of_genes(self, values: np.ndarray) -> np.ndarray:
        """``values`` (genes, ...) for each well; 0 for controls."""
        return np.concatenate([values, values[:1] * 0])[self.wells["gene"]]

    def of_reagents(self, share: float) -> np.ndarray:
        """1 in the wells (wells, 1) of a random ``share`` of the reagents."""
        chosen = self.rng.random(self.wells["reagent"].max() + 1) < share
        return (chosen[self.wells["reagent"]] & self.where("gene >= 0"))[:, None]

    def some_inert(self, share: float) -> np.ndarray:
        """A random ``share`` of the genes that are in neither the pathway nor a set."""
        free = (self.side == 0) & ~np.isin(np.arange(GENES), np.concatenate([*self.sets.values()]))
        return free & (self.rng.random(GENES) < share)

    def noise(self) -> np.ndarray:
        return self.rng.standard_normal(self.values.shape)


Flaw = Callable[[Screen], None]


def _screen(
    seed: int, planted: bool, reagents: int, features: int, decoys: int, studied: int, by_family: bool
) -> Screen:
    """Two copies of each plate. A third of the genes are ``studied`` with so many reagents, if that is not 0."""
    rng = np.random.default_rng([seed, planted])
    counts = np.where(np.arange(GENES) < GENES // 3, studied or reagents, reagents)
    pathway, opposite, inert = np.split(rng.permutation(GENES), [2 * KNOWN, 3 * KNOWN])
    side = np.zeros(GENES)
    side[pathway], side[opposite] = planted, -1 * planted
    pool = inert[inert < GENES // 3] if studied else np.sort(inert)
    sets = {"pathway": pathway[:KNOWN]}
    for number, size in enumerate(rng.integers(5, 30, decoys)):
        neighbours = pool[rng.integers(len(pool) - size) :][:size]
        sets[f"decoy {number}"] = neighbours if by_family else rng.choice(pool, size, replace=False)

    gene = np.arange(GENES).repeat(counts)
    gene = gene if by_family else rng.permutation(gene)
    source, row, column = np.indices((-(-len(gene) // (ROWS * COLUMNS)), ROWS, COLUMNS + 2)).reshape(3, -1)
    wells = pd.DataFrame({"library_plate": source, "row": row + 1, "column": column + 1, "gene": -1})
    wells.loc[np.flatnonzero(column < COLUMNS)[: len(gene)], "gene"] = gene
    wells["role"] = np.select([column < COLUMNS, column == COLUMNS], ["sample", "negative"], "positive")
    wells = wells.query("gene >= 0 or role != 'sample'").reset_index(drop=True).rename_axis("reagent").reset_index()

    sample = (wells["gene"] >= 0).to_numpy()
    stains = rng.normal(0, 0.6, (len(wells), 4))[:, np.arange(features) % 4]
    truth = (stains + rng.normal(0, 0.5, stains.shape)) * sample[:, None]
    knock_down = side[wells["gene"]] * rng.uniform(0.4, 1.2, len(wells))
    truth[:, :MOVED] += EFFECT * np.where(sample, knock_down, 3 * (wells["role"] == "positive"))[:, None]
    wells = pd.concat([wells.assign(replicate=copy) for copy in (1, 2)], ignore_index=True)
    wells["plate"] = 10 * wells["library_plate"] + wells["replicate"]
    return Screen(rng, side, sets, wells, np.tile(truth, (2, 1)) + rng.standard_normal((len(wells), features)))


def _trial(flaws: tuple[Flaw, ...], seed: int, planted: bool, *, sets_only: bool = False, **design: int) -> Trial:
    """Among so many hits a falsely seen set would hardly show, so scenarios of many sets count the sets alone."""
    usual = {"reagents": 3, "features": FEATURES, "decoys": 60 if sets_only else 1, "studied": 0, "by_family": False}
    screen = _screen(seed, planted, **usual | design)
    for flaw in flaws:
        flaw(screen)
    wells = screen.wells.assign(gene=("G" + screen.wells["gene"].astype(str)).where(screen.where("gene >= 0"), ""))
    wells = wells.assign(reagent="si" + wells["reagent"].astype(str))
    training = {name: [f"G{gene}" for gene in genes] for name, genes in screen.sets.items()}
    result = mram(wells.join(pd.DataFrame(50 + screen.values).add_prefix("feature ")), None, training, **SHORTCUTS)

    real, called, p = (result.sets["training_set"] == "pathway") & planted, result.sets["seen"], result.sets["p"]
    if sets_only:
        return Trial(real, called, result.ledger, p)
    genes = result.genes
    side = screen.side[genes["gene"].str[1:].astype(int)] * (genes["training_set"] == "pathway")
    real_genes = (side != 0) & ~(genes["hit"] & (side * genes["score"] < 0))
    lost = np.ones(np.count_nonzero(screen.side) - np.count_nonzero(side), bool)
    genes_p = np.r_[p * np.nan, genes["p"], lost * np.nan]
    return Trial(np.r_[real, real_genes, lost], np.r_[called, genes["hit"], ~lost], result.ledger, genes_p)


def heavy_tails(screen: Screen) -> None:
    screen.values += screen.rng.standard_t(2, screen.values.shape) * 0.7
    screen.values += 15 * screen.noise() * (screen.rng.random((len(screen.values), 1)) < 0.01)  # dust or lost focus


def edges_and_gradients(screen: Screen) -> None:
    rim = screen.where("row in [1, 16] or column == 1")
    for shape in (2.5 * rim, screen.wells["row"] / 8, screen.wells["column"] / 11):
        screen.values += np.outer(shape, screen.rng.standard_normal(screen.values.shape[1]))


def batches(screen: Screen) -> None:
    plate = pd.factorize(screen.wells["plate"])[0]
    gain = screen.rng.lognormal(0, 0.3, (plate.max() + 1, screen.values.shape[1]))
    screen.values[:] = (50 + screen.values) * gain[plate] - 50


def failed_plate(screen: Screen) -> None:
    failed = screen.where("plate == 1")
    screen.values[failed] = 2 * screen.noise()[failed]


def copies(screen: Screen) -> None:
    """One replicate was exported twice, and half of the features repeat others in other units."""
    screen.values[screen.where("replicate == 2")] = screen.values[screen.where("replicate == 1")]
    screen.values[:, FEATURES // 2 :] = 2 * screen.values[:, : FEATURES // 2]


def gaps(screen: Screen) -> None:
    screen.values[screen.rng.random(screen.values.shape) < 0.15] = np.nan
    screen.values[screen.where("library_plate == 0"), ::4] = np.nan  # a channel was not imaged


def few_cells(screen: Screen) -> None:
    """Some genes leave so few cells that all their features are noisy."""
    screen.values += 4 * screen.noise() * screen.of_genes(screen.some_inert(0.1) * 1)[:, None]


def other_pathways(screen: Screen) -> None:
    """A fifth of the genes have strong phenotypes of their own, in features that the pathway leaves alone."""
    own = screen.rng.normal(0, 5, (GENES, FEATURES)) * (screen.rng.random((GENES, FEATURES)) < 0.3)
    own[:, :MOVED] = 0
    screen.values += screen.of_genes(own * screen.some_inert(0.2)[:, None])


def off_targets(screen: Screen) -> None:
    """One reagent in twenty silences a gene of the pathway through its seed."""
    screen.values[:, :MOVED] += 1.2 * EFFECT * screen.of_reagents(0.05)


def toxic_reagents(screen: Screen) -> None:
    screen.values += screen.of_reagents(0.08) * screen.rng.normal(0, 4, screen.values.shape[1])


def wrong_known_genes(screen: Screen) -> None:
    screen.sets["pathway"] = np.r_[screen.sets["pathway"], np.flatnonzero(screen.some_inert(1))[:KNOWN]]


def carry_over(screen: Screen) -> None:
    """The tips take the positive control into the next column, on every plate."""
    screen.values[screen.where(f"column == {COLUMNS}"), :MOVED] += EFFECT


def skewed(screen: Screen) -> None:
    screen.values[:] = 3 * np.exp(screen.values / 3)


def cell_number(screen: Screen) -> None:
    """Every gene affects growth a little, and every feature follows the number of cells."""
    loading = screen.rng.normal(0, 1.5, screen.values.shape[1])
    screen.values += np.outer(screen.of_genes(screen.rng.standard_normal(GENES)), loading)


def uneven_stain(screen: Screen) -> None:
    """Each plate has a slight slope of its own in every feature."""
    plate = pd.factorize(screen.wells["plate"])[0]
    slopes = screen.rng.normal(0, 0.5, (plate.max() + 1, screen.values.shape[1]))
    screen.values += slopes[plate] * (screen.wells[["row"]].to_numpy() - 8.5) / 7.5


def blotches(screen: Screen) -> None:
    """Faint patches some wells across, as uneven seeding leaves them. Copies of a plate have the same."""
    wells = screen.wells
    field = screen.rng.standard_normal((wells["library_plate"].max() + 1, ROWS, COLUMNS + 2, screen.values.shape[1]))
    field = gaussian_filter(field, (0, 2, 2, 0))
    screen.values += 0.4 * (field / field.std())[wells["library_plate"], wells["row"] - 1, wells["column"] - 1]


def missed_wells(screen: Screen) -> None:
    """The dispenser misses single wells, and with them the stain that shows the pathway."""
    screen.values[screen.rng.random(len(screen.values)) < 0.02, :MOVED] -= 3 * EFFECT


def streaks(screen: Screen) -> None:
    """A tip runs dry for four wells of a row, twice on each plate."""
    wells = screen.wells
    for plate in wells["plate"].unique().repeat(2):
        row, first = screen.rng.integers(1, [ROWS + 1, COLUMNS - 2])
        dry = (wells["plate"] == plate) & (wells["row"] == row) & wells["column"].between(first, first + 3)
        screen.values[dry, :MOVED] -= 2 * EFFECT


def stain_lot(screen: Screen) -> None:
    """One library plate was stained with a poor lot, so all its features follow one another."""
    own = screen.where("library_plate == 1")
    screen.values[own] += 3 * screen.rng.exponential(1, (own.sum(), 1))


def no_knock_down(screen: Screen) -> None:
    screen.values[:] = screen.noise()


def _scenario(*flaws: Flaw, power: float, quick: int = 0, **design: int) -> Scenario:
    return Scenario(run=partial(_trial, flaws, **design), least_power=power, quick=quick, also_empty=power > 0)


CALIBRATION = Calibration(
    call="A call is a set that is seen, or a hit of one. It is wrong for a set of inert genes, for a gene without "
    "the set's phenotype, and at the wrong end. Rows that begin with `sets` count only sets, 61 a screen.",
    level=0.05,
    seeds=8,
    scenarios={
        "clean": _scenario(power=0.7, quick=3),
        "heavy tails": _scenario(heavy_tails, power=0.22),
        "edges, gradients and batches": _scenario(edges_and_gradients, batches, power=0.5),
        "failed plate": _scenario(failed_plate, power=0.5),
        "copied replicate and features": _scenario(copies, power=0.5),
        "missing values": _scenario(gaps, power=0.5),
        "genes with few cells": _scenario(few_cells, power=0.5),
        "other pathways": _scenario(other_pathways, power=0.5),
        "off-target seeds": _scenario(off_targets, power=0.3),
        "toxic reagents": _scenario(toxic_reagents, power=0.5),
        "half the known genes wrong": _scenario(wrong_known_genes, power=0.3),
        "carry-over from controls": _scenario(carry_over, power=0.5),
        "one reagent a gene": _scenario(power=0.1, reagents=1),
        "one reagent a gene, missed wells": _scenario(missed_wells, power=0.1, reagents=1),
        "reagents side by side, streaks": _scenario(streaks, power=0.5, by_family=True),
        "several at once": _scenario(
            heavy_tails, other_pathways, edges_and_gradients, batches, failed_plate, power=0.1
        ),
        "no knock-down": _scenario(no_knock_down, power=0),
        "sets: clean": _scenario(power=0.8, quick=10, sets_only=True),
        "sets: cell number drives all": _scenario(cell_number, power=0.8, sets_only=True),
        "sets: known genes have more reagents": _scenario(skewed, power=0.8, sets_only=True, reagents=2, studied=6),
        "sets: plated by family, uneven stain": _scenario(uneven_stain, power=0.7, sets_only=True, by_family=True),
        "sets: plated by family, blotches": _scenario(blotches, power=0.7, sets_only=True, by_family=True),
        "sets: plated by family, a poor stain": _scenario(stain_lot, power=0.7, sets_only=True, by_family=True),
    },
)

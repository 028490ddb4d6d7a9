"""The pooled screens of ``scripts/benchmark calibration``."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.hitselect import flaws
from benchmarks.hitselect.flaws import Flaw
from benchmarks.hitselect.simulate import Screen, copies, simulate, simulate_pairs
from benchmarks.trial import Calibration, Scenario, Trial
from hcs_torch import hitselect

FDR = 0.05
QUIET: dict[str, Any] = {"baselines": False, "progress": False}  # neither has a say in the calls
Keys = Callable[[Screen, pd.DataFrame], dict[str, Any]]


def plain_keys(screen: Screen, counts: pd.DataFrame) -> dict[str, Any]:
    """The treated samples against the controls, and any other samples as a second contrast."""
    sides = [side for side in ("treated", "other") if f"{side}0" in counts]
    design = pd.DataFrame({"contrast": sides, "control": "control*", "treated": [f"{side}*" for side in sides]})
    return {"design": design.assign(initial="initial*") if "initial0" in counts else design}


def named_controls(screen: Screen, counts: pd.DataFrame) -> dict[str, Any]:
    """Also name the genes and the guides that do nothing."""
    names = [*range(screen.control_genes), *([screen.genes] if screen.control_guides else [])]
    return plain_keys(screen, counts) | {"control_genes": [*map(str, names)]}


def nested_matrix(screen: Screen, counts: pd.DataFrame) -> dict[str, Any]:
    """MAGeCK's design matrix, in which the treated samples have also grown."""
    names = counts.columns[2:].rename("Samples")
    flags = {"baseline": True, "grown": ~names.str.contains("initial"), "treated": names.str.contains("treated")}
    return {"design": pd.DataFrame(flags, names).astype(int)}


def positions(screen: Screen, counts: pd.DataFrame) -> dict[str, Any]:
    """Also say where the genes lie."""
    gene = np.arange(screen.genes)
    table = pd.DataFrame({"gene": gene, "chromosome": gene // 500, "position": gene * 100_000})
    return plain_keys(screen, counts) | {"positions": table}


def copy_number(screen: Screen, counts: pd.DataFrame) -> dict[str, Any]:
    """Also give the genes' copies."""
    table = pd.DataFrame({"gene": range(screen.genes), "copies": 2 * copies(screen)[:-1]})
    return plain_keys(screen, counts) | {"copy_number": table}


def scenario(screen: Screen, *mishaps: Flaw, power: float, keys: Keys = plain_keys, quick: int = 0) -> Scenario:
    """Screens with these ``mishaps``. Each gene is two items, one for each direction."""

    def run(seed: int, planted: bool) -> Trial:
        counts, truth = simulate(screen if planted else replace(screen, hits=0), seed)
        rng = np.random.default_rng([seed, 1])
        for mishap in mishaps:
            mishap(counts, rng)
        result = hitselect(counts, **keys(screen, counts), **QUIET)
        genes = result.genes.query("contrast == 'treated'").set_index(["direction", "gene"])
        real = pd.concat({"enriched": pd.Series(truth > 0), "depleted": pd.Series(truth < 0)}).rename(str, level=1)
        genes = genes.join(real.rename("real").rename_axis(genes.index.names), how="outer")
        return Trial(genes["real"].eq(True), genes["fdr"] <= FDR, result.ledger, genes["p"])

    return Scenario(run=run, least_power=power, quick=quick)


def gene_pairs(seed: int, planted: bool) -> Trial:
    """Each pair of 16 genes is an item."""
    counts, lethal = simulate_pairs(seed, lethal=10 * planted)
    result = hitselect(counts, "control", control_genes="nt", **QUIET)
    real = [pair in lethal for pair in zip(result.pairs["gene_a"], result.pairs["gene_b"], strict=True)]
    return Trial(real, result.pairs["fdr"] <= FDR, result.ledger, result.pairs["p"])


USUAL, THREE = Screen(), Screen(replicates=3)
FOCUSED = Screen(genes=200, guides=(6,), hits=0.1)
SCARCE = Screen(genes=600, guides=(10,), scarce=0.1)
FEW_HITS = Screen(genes=2000, hits=0.01)  # so that a sub-pool often has none of its own

SCENARIOS = {
    "clean": scenario(USUAL, power=0.8, quick=6),
    "heavy tails and off-target guides": scenario(Screen(freedom=2, off_target=0.03), power=0.3),
    "1 to 40 guides, half of which work": scenario(
        Screen(genes=600, guides=(1, 1, 2, 2, 3, 4, 4, 6, 10, 40), working=0.5, hits=0.1), power=0.35
    ),
    "neutral genes that drift": scenario(Screen(genes=600, guides=(10,), drift=0.25, effect=2.5), power=0.75),
    "unequal depth, already normalised": scenario(
        replace(SCARCE, reads=(300, 15), replicates=1), flaws.per_million, power=0.58
    ),
    "scarce genes through a bottleneck": scenario(replace(SCARCE, cells=20), power=0.65),
    "a PCR gradient with abundance": scenario(SCARCE, flaws.gradient, power=0.85),
    "three batches": scenario(THREE, flaws.batches, power=0.75),
    "two batches": scenario(USUAL, flaws.batches, power=0.65),
    "a failed replicate, and swapped labels": scenario(
        Screen(replicates=4), flaws.failed_replicate, flaws.swapped_labels, power=0.8
    ),
    "accidents, with lanes and a copy as replicates": scenario(
        USUAL, flaws.accidents, flaws.lanes, flaws.copied_column, power=0.78
    ),
    "a small sub-pool": scenario(FEW_HITS, flaws.subpool(0.5, 0.53, 0.5), power=0.72),
    "a sub-pool tenfold down": scenario(FEW_HITS, flaws.subpool(0.8, 1, 0.1), power=0.72),
    "five sub-pools, scattered through the table": scenario(USUAL, flaws.scattered_subpools, power=0.45),
    "a sub-pool with few cells": scenario(USUAL, flaws.thin_subpool, power=0.68),
    "a sub-pool unread in the controls": scenario(USUAL, flaws.unread_subpool, power=0.56),
    "PCR jackpots and clonal outgrowth": scenario(USUAL, flaws.jackpots, flaws.clones, power=0.45),
    "PCR jackpots, three replicates": scenario(THREE, flaws.jackpots, power=0.7),
    "GC bias": scenario(USUAL, flaws.gc_bias, power=0.78),
    "index hopping": scenario(USUAL, flaws.index_hopping, power=0.78),
    "a column sorted alone": scenario(USUAL, flaws.sorted_alone, power=0.73),
    "columns that slip by a row": scenario(USUAL, flaws.slipped_rows, power=0.47),
    "stray plasmids, and a column cut short": scenario(USUAL, flaws.stray_plasmids, flaws.cut_short, power=0.68),
    "duplicated guides, and unnamed controls": scenario(
        Screen(off_target=0.03, cutting=0.4, control_guides=200),
        flaws.copied_guides,
        flaws.unnamed_controls,
        power=0.63,
    ),
    "focused, 40% depleted": scenario(replace(FOCUSED, hits=0.4, enriched=0, drift=0.1), power=0.72),
    "focused, few controls that drift": scenario(
        replace(FOCUSED, control_genes=10, drift=0.15), keys=named_controls, power=0.42
    ),
    "focused, scarce genes, control guides": scenario(
        replace(FOCUSED, scarce=0.1, cells=20, control_guides=100), keys=named_controls, power=0.48
    ),
    "a strong selection": scenario(Screen(enriched=1, effect=5, cells=0.3, reads=(300, 30)), power=0.45),
    "a drug that halves growth": scenario(Screen(growth=0.5), power=0.83),
    "a nested design matrix": scenario(Screen(growth=1), keys=nested_matrix, power=0.78, quick=6),
    "amplicons, by positions": scenario(Screen(amplified=0.05), keys=positions, power=0.75),
    "amplicons, by copy number": scenario(Screen(amplified=0.05), keys=copy_number, power=0.77),
    "gene pairs": Scenario(run=gene_pairs, least_power=0.7, quick=12),
    "several flaws at once": scenario(
        Screen(freedom=4, reads=(300, 60), replicates=3, scarce=0.05, drift=0.1, off_target=0.02, effect=2),
        *(flaws.gc_bias, flaws.accidents, flaws.jackpots, flaws.subpool(0.7, 1, 2), flaws.copied_guides),
        power=0.38,
    ),
}
CALIBRATION = Calibration(
    call="A call is a gene, or a pair of genes, at an FDR of 5%. It is wrong if nothing was planted in that direction.",
    level=FDR,
    seeds=16,
    scenarios=SCENARIOS,
)

"""HiTSelect's FDR on screens unlike the demo's: ``python -m benchmarks.hitselect.stress``.

The simulator shares nothing with the package's, so that a rule which suits that one shows up here.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hcs_torch import hitselect


@dataclass(frozen=True)
class Screen:
    """How to simulate a screen."""

    genes: int = 2000
    guides: tuple[int, ...] = (4,)  # each gene draws its number from these
    hits: float = 0.03
    enriched: float = 0.5  # share of the hits
    effect: float = 1.5
    noise: float = 0.25  # the scale of each sample's log abundances about the true ones
    freedom: float = 1000  # of that noise's Student's t
    reads: tuple[float, float] = (300, 300)  # a guide, in the control and in the treated
    replicates: int = 2
    cells: float = 0  # a guide, that survive a bottleneck in the treated
    scarce: float = 0  # share of genes whose guides are all 5 to 150 times rarer on both sides, as essential genes' are
    drift: float = 0  # the SD of an effect that all guides of a neutral gene share, as from copy number
    control_guides: int = 0
    control_genes: int = 0


_FOCUSED, _SCARCE = Screen(genes=200, guides=(6,), hits=0.1), Screen(genes=1000, guides=(10,), scarce=0.1)
SCREENS = {
    "overdispersed": Screen(noise=0.8, effect=3),
    "heavy tails": Screen(freedom=2),
    "bottleneck of 3 cells": Screen(cells=3, effect=2.5),
    "5 reads": Screen(reads=(5, 5), effect=2.5),
    "1 to 40 guides": Screen(guides=(1, 1, 2, 2, 3, 4, 4, 6, 10, 40)),
    "20% weak hits, all depleted": Screen(genes=1000, guides=(10,), hits=0.2, enriched=0, effect=0.5),
    "focused, 40% depleted, no controls": replace(_FOCUSED, hits=0.4, enriched=0),
    "25 control guides": replace(_FOCUSED, control_guides=25),
    "25 control guides, no hits": replace(_FOCUSED, control_guides=25, hits=0),
    "50 control guides, heavy tails": replace(_FOCUSED, control_guides=50, freedom=3),
    "30 control genes, drift": replace(_FOCUSED, control_genes=30, drift=0.15),
    "5 control genes, drift": replace(_FOCUSED, control_genes=5, drift=0.15),
    "scarce genes, 15 reads against 300": replace(_SCARCE, reads=(300, 15), replicates=1),
    "scarce genes, bottleneck of 20 cells": replace(_SCARCE, cells=20),
    "scarce genes, bottleneck, 100 control guides": replace(_FOCUSED, scarce=0.1, cells=20, control_guides=100),
    "scarce genes, bottleneck, 150 genes": replace(_FOCUSED, genes=150, scarce=0.1, cells=20),
    "drift, no controls": Screen(drift=0.1),
    "strong drift, 10 guides": Screen(genes=1000, guides=(10,), drift=0.25, effect=2.5),
    "drift, 200 genes": replace(_FOCUSED, drift=0.15),
    "drift, 100 control guides": replace(_FOCUSED, drift=0.15, control_guides=100),
}


def simulate(screen: Screen, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """The counts, and each gene's true effect. Genes are named by their number; the last holds the control guides."""
    rng, genes = np.random.default_rng(seed), screen.genes + 1
    gene = np.repeat(np.arange(genes), [*rng.choice(screen.guides, screen.genes), screen.control_guides])
    rarity = rng.uniform(1.5, 5, genes) * (rng.random(genes) < screen.scarce)
    abundance, truth = rng.lognormal(-rarity[gene], 0.8), np.zeros(genes)
    hits = rng.choice(np.arange(screen.control_genes, screen.genes), round(screen.hits * screen.genes), replace=False)
    signs = np.where(rng.random(len(hits)) < screen.enriched, 1, -1)
    truth[hits] = screen.effect * rng.uniform(0.3, 1.7, len(hits)) * signs
    change = truth[gene] * rng.beta(2, 1, len(gene)) + rng.normal(0, screen.drift, genes)[gene]
    table = {"guide": [f"guide{at}" for at in range(len(gene))], "gene": gene}
    for side, reads, shift in zip(("control", "treated"), screen.reads, (0, change), strict=True):
        for replicate in range(screen.replicates):
            cells = abundance * np.exp(shift + screen.noise * rng.standard_t(screen.freedom, len(gene)).clip(-25, 25))
            if screen.cells and side == "treated":
                cells = rng.poisson(cells / cells.mean() * screen.cells) * rng.gamma(4, 0.25, len(gene))
            table[f"{side}{replicate}"] = rng.poisson(cells / cells.mean() * reads)
    return pd.DataFrame(table), truth


def realised(screen: Screen, runs: int, **settings: Any) -> pd.DataFrame:
    """For each direction, the mean share of false hits at an FDR of 5%, its standard error, and the power."""
    named, rows = [*range(screen.control_genes), *([screen.genes] if screen.control_guides else [])], []
    for seed in range(runs):
        counts, truth = simulate(screen, seed)
        result = hitselect(counts, "control*", control_genes=named, baselines=False, seed=seed, **settings)
        for direction, genes in result.genes.groupby("direction"):
            true = truth[genes["gene"].astype(int)] * (1 if direction == "enriched" else -1) > 0
            hit = genes["fdr"] <= 0.05
            rows.append((direction, (hit & ~true).sum() / max(hit.sum(), 1), hit[true].mean()))
    groups = pd.DataFrame(rows, columns=["direction", "false", "found"]).groupby("direction")
    return groups.agg(fdr=("false", "mean"), se=("false", "sem"), power=("found", "mean"))


if __name__ == "__main__":
    rates = pd.concat({name: realised(screen, 60, progress=False) for name, screen in SCREENS.items()})
    print(rates.unstack().round(3).to_string())

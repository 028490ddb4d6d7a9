"""Pooled screens unlike the demo's. They share no code with it, so that a rule which suits only that one shows up."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

AMPLICON = 25  # genes


@dataclass(frozen=True)
class Screen:
    """How to simulate a screen."""

    genes: int = 1000
    guides: tuple[int, ...] = (4,)  # each gene draws its number from these
    hits: float = 0.04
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
    control_genes: int = 0  # the first genes, which are never hits
    working: float = 1  # share of the guides that do anything, which is low in CRISPRi
    off_target: float = 0  # share of the guides with an effect of their own
    cutting: float = 0  # what every guide but the control guides loses
    growth: float | None = None  # of the treated beside the control; a tenth of the genes are then needed for growth
    amplified: float = 0  # share of the genes, in runs, that have 2 to 8 times the copies and lose by it


def simulate(screen: Screen, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """The counts, and each gene's true effect. Genes are named by their number; the last holds the control guides."""
    rng, genes = np.random.default_rng(seed), screen.genes + 1
    sizes = np.random.default_rng(0).choice(screen.guides, screen.genes)  # every seed has the same library
    gene = np.repeat(np.arange(genes), [*sizes, screen.control_guides])
    rarity = rng.uniform(1.5, 5, genes) * (rng.random(genes) < screen.scarce)
    abundance, truth = rng.lognormal(-rarity[gene], 0.8), np.zeros(genes)
    hits = rng.choice(np.arange(screen.control_genes, screen.genes), round(screen.hits * screen.genes), replace=False)
    signs = np.where(rng.random(len(hits)) < screen.enriched, 1, -1)
    truth[hits] = screen.effect * rng.uniform(0.3, 1.7, len(hits)) * signs
    potency = rng.beta(2, 1, len(gene)) * (rng.random(len(gene)) < screen.working)
    change = truth[gene] * potency + rng.normal(0, screen.drift, genes)[gene]
    change += rng.normal(0, 1.5, len(gene)) * (rng.random(len(gene)) < screen.off_target)
    change -= screen.cutting * (gene < screen.genes) + 0.4 * np.log2(copies(screen))[gene]
    shifts = {"control": 0 * change, "treated": change}
    if screen.growth is not None:
        fitness = -(rng.uniform(0.5, 3, genes) * (rng.random(genes) < 0.1))[gene] * potency
        shifts = {"control": fitness, "treated": change + screen.growth * fitness, "initial": 0 * change}
    table = {"guide": [f"guide{at}" for at in range(len(gene))], "gene": gene}
    for side, shift in shifts.items():
        survivors, reads = (screen.cells, screen.reads[1]) if side == "treated" else (0, screen.reads[0])
        for replicate in range(screen.replicates):
            table[f"{side}{replicate}"] = _sequenced(abundance * np.exp(shift), survivors, reads, screen, rng)
    return pd.DataFrame(table), truth


def _sequenced(
    mean: np.ndarray, survivors: float, reads: float, screen: Screen, rng: np.random.Generator
) -> np.ndarray:
    cells = mean * np.exp(screen.noise * rng.standard_t(screen.freedom, len(mean)).clip(-25, 25))
    if survivors:
        cells = rng.poisson(cells / cells.mean() * survivors) * rng.gamma(4, 0.25, len(mean))
    return rng.poisson(cells / cells.mean() * reads)


def copies(screen: Screen) -> np.ndarray:
    """Each gene's copies, relative to the usual."""
    rng, runs = np.random.default_rng(1), screen.genes // AMPLICON + 1
    gains = np.ones(runs)
    amplified = rng.choice(runs - 1, round(screen.amplified * runs), replace=False)
    gains[amplified] = rng.uniform(2, 8, len(amplified))
    return gains.repeat(AMPLICON)[: screen.genes + 1]


def simulate_pairs(seed: int, genes: int = 16, lethal: int = 10, off_target: float = 0.02) -> tuple[pd.DataFrame, set]:
    """Every guide of two a gene, and of six neutral ones, beside every other; and the pairs that are truly lethal."""
    rng = np.random.default_rng(seed)
    names = np.array([*np.repeat([f"G{gene:02}" for gene in range(genes)], 2), *["nt"] * 6])
    potency = rng.uniform(0.6, 1, len(names)) * (names != "nt")
    loss = np.append(np.repeat(rng.uniform(0.5, 1.5, genes) * (rng.random(genes) < 0.3), 2), np.zeros(6)) * potency
    loss += rng.exponential(1, len(names)) * (rng.random(len(names)) < off_target)
    first, second = np.divmod(np.arange(len(names) ** 2), len(names))
    pairs = np.array(np.triu_indices(genes, 1)).T[rng.choice(genes * (genes - 1) // 2, lethal, replace=False)]
    extra = np.zeros((genes + 3, genes + 3))
    extra[tuple(pairs.T)] = rng.uniform(0.5, 2, lethal)
    change = (
        -0.85 * (loss[first] + loss[second])
        - (extra + extra.T)[first // 2, second // 2] * potency[first] * potency[second]
    )
    abundance, screen = rng.lognormal(0, 0.6, len(first)), Screen()
    table = {
        "id": [f"{a};{b}" for a, b in zip(first, second, strict=True)],
        "gene1": names[first],
        "gene2": names[second],
    }
    for sample, shift in {"control": 0, "treated0": change, "treated1": change}.items():
        table[sample] = _sequenced(abundance * np.exp(shift), 0, 300, screen, rng)
    return pd.DataFrame(table), {(f"G{a:02}", f"G{b:02}") for a, b in pairs}

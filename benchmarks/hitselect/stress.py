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
    working: float = 1  # share of the guides that do anything, which is low in CRISPRi
    off_target: float = 0  # share of the guides with an effect of their own
    cutting: float = 0  # what every guide but the control guides loses
    subpool: float = 0  # the last third of the genes is sequenced so much deeper (ln) in the treated
    last_cells: float = 0  # as `cells`, in the last treated replicate alone
    last_swapped: bool = False  # that replicate is really a control
    accidents: float = 0  # share of the genes that move in that replicate alone
    growth: float = 1  # of the treated beside the control; below 1, a tenth of the genes are needed for growth
    amplified: float = 0  # share of the genes, in runs of 25, that have 2 to 8 times the copies and lose by it
    correct_by: str = ""  # positions or copy_number
    nested: bool = False  # the control has hits of its own, beside an initial sample, and the design is a matrix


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
    "2 guides, 10% hits": Screen(guides=(2,), hits=0.1),
    "CRISPRi: half of 10 guides work": Screen(genes=1000, guides=(10,), hits=0.1, working=0.5),
    "3% of guides off target": Screen(off_target=0.03),
    "focused, 50% depleted, drift": replace(_FOCUSED, hits=0.5, enriched=0, drift=0.1),
    "cost of cutting, 200 control guides": Screen(cutting=0.4, control_guides=200),
    "undeclared sub-pool": Screen(subpool=-0.7),
    "strong selection": Screen(enriched=1, effect=5, cells=0.3, reads=(300, 30)),
    "a replicate through 2 cells": Screen(replicates=3, last_cells=2),
    "a swapped replicate": Screen(replicates=3, last_swapped=True),
    "accidents in one of 2 replicates": Screen(accidents=0.03),
    "accidents in one of 3 replicates": Screen(replicates=3, accidents=0.03),
    "drug halves growth, with initial": Screen(growth=0.5),
    "nested design matrix": Screen(nested=True),
    "amplicons, by positions": Screen(amplified=0.05, correct_by="positions"),
    "amplicons, by copy number": Screen(amplified=0.05, correct_by="copy_number"),
}
FDR = 0.05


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
    change += screen.subpool * (3 * gene >= 2 * genes) - screen.cutting * (gene < screen.genes)
    change -= 0.4 * np.log2(copies(screen))[gene]
    shifts = {"control": 0 * change, "treated": change}
    if screen.growth < 1 or screen.nested:
        fitness = -(rng.uniform(0.5, 3, genes) * (rng.random(genes) < 0.1))[gene] * potency
        shifts = {"control": fitness, "treated": change + screen.growth * fitness, "initial": 0 * change}
    table = {"guide": [f"guide{at}" for at in range(len(gene))], "gene": gene}
    for side, shift in shifts.items():
        for replicate in range(screen.replicates):
            last = side == "treated" and replicate == screen.replicates - 1
            accident = (rng.choice([-1, 1], genes) * rng.uniform(1, 3, genes) * (rng.random(genes) < screen.accidents))[
                gene
            ]
            mean = abundance * np.exp(shift * (not (last and screen.last_swapped)) + accident * last)
            survivors = (last and screen.last_cells) or (screen.cells if side == "treated" else 0)
            table[f"{side}{replicate}"] = _sequenced(mean, survivors, screen.reads[side == "treated"], screen, rng)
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
    rng, runs = np.random.default_rng(1), screen.genes // 25 + 1
    gains = np.ones(runs)
    amplified = rng.choice(runs - 1, round(screen.amplified * runs), replace=False)
    gains[amplified] = rng.uniform(2, 8, len(amplified))
    return gains.repeat(25)[: screen.genes + 1]


def calls(screen: Screen, runs: int, **settings: Any) -> pd.DataFrame:
    """The genes of ``runs`` screens, each a contrast, and whether they truly move in their row's direction."""
    tables, truths = zip(*(simulate(screen, seed) for seed in range(runs)), strict=True)
    samples = [table.iloc[:, 2:].add_prefix(f"{seed}:") for seed, table in enumerate(tables)]
    counts = pd.concat([tables[0].iloc[:, :2], *samples], axis=1)
    named = [*range(screen.control_genes), *([screen.genes] if screen.control_guides else [])]
    counts["gene"] = (
        counts["gene"].astype(str).replace(str(screen.genes), "non-targeting" if screen.cutting else "safe")
    )
    names = [str(gene) if gene < screen.genes else counts["gene"].iloc[-1] for gene in named]
    settings = {"control_genes": names, "baselines": False, "share": False, **_loci(screen), **settings}
    if screen.nested:
        genes = pd.concat([_by_matrix(counts, table, seed, settings) for seed, table in enumerate(samples)])
    else:
        sides = ["control", "treated", *(["initial"] if screen.growth < 1 else [])]
        design = pd.DataFrame(
            {"contrast": range(runs), **{side: [f"{seed}:{side}*" for seed in range(runs)] for side in sides}}
        )
        genes = hitselect(counts, design=design, **settings).genes
    truth = np.array(truths)[genes["contrast"].astype(int), genes["gene"].astype(int)]
    return genes.assign(true=np.where(genes["direction"] == "enriched", truth > 0, truth < 0))


def _by_matrix(counts: pd.DataFrame, samples: pd.DataFrame, seed: int, settings: dict[str, Any]) -> pd.DataFrame:
    names = samples.columns
    flags = {"baseline": True, "grown": ~names.str.contains("initial"), str(seed): names.str.contains("treated")}
    design = pd.DataFrame(flags, names.rename("Samples")).astype(int)
    genes = hitselect(counts[["guide", "gene", *names]], design=design, **settings).genes
    return genes[genes["contrast"] == str(seed)]


def _loci(screen: Screen) -> dict[str, pd.DataFrame]:
    gene = np.arange(screen.genes)
    tables = {
        "positions": pd.DataFrame({"gene": gene, "chromosome": gene // 500, "position": gene * 100_000}),
        "copy_number": pd.DataFrame({"gene": gene, "copies": 2 * copies(screen)[:-1]}),
    }
    return {key: table for key, table in tables.items() if key == screen.correct_by}


def rates(genes: pd.DataFrame) -> pd.DataFrame:
    """For each direction, the mean share of false hits at an FDR of 5%, its standard error, and the power."""
    hit, true = genes["fdr"] <= FDR, genes["true"]
    marks = pd.DataFrame({"hits": hit, "false": hit & ~true, "found": hit & true, "true": true})
    runs = marks.groupby([genes["direction"], genes["contrast"]]).sum()
    shares = pd.DataFrame({"false": runs["false"] / runs["hits"].clip(lower=1), "found": runs["found"] / runs["true"]})
    return shares.groupby("direction").agg(fdr=("false", "mean"), se=("false", "sem"), power=("found", "mean"))


def realised(screen: Screen, runs: int, **settings: Any) -> pd.DataFrame:
    """The :func:`rates` of ``runs`` screens."""
    return rates(calls(screen, runs, **settings))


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


def pair_calls(runs: int) -> pd.DataFrame:
    """As :func:`calls`, for the pairs of ``runs`` screens, whose one direction is called both."""
    tables, truths = zip(*map(simulate_pairs, range(runs)), strict=True)
    samples = [table.iloc[:, 3:].add_prefix(f"{seed}:") for seed, table in enumerate(tables)]
    sides = {side: [f"{seed}:{side}*" for seed in range(runs)] for side in ("control", "treated")}
    counts, design = (
        pd.concat([tables[0].iloc[:, :3], *samples], axis=1),
        pd.DataFrame({"contrast": range(runs), **sides}),
    )
    pairs = hitselect(counts, design=design, control_genes="nt", baselines=False, share=False, progress=False).pairs
    true = [(row.gene_a, row.gene_b) in truths[int(row.contrast)] for row in pairs.itertuples()]
    return pairs.assign(direction="both", true=true)


if __name__ == "__main__":
    found = pd.concat({name: realised(screen, 60, progress=False) for name, screen in SCREENS.items()})
    print(found.unstack().round(3).to_string(), "Gene pairs", rates(pair_calls(60)).round(3), sep="\n")

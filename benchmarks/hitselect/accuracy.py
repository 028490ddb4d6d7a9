"""HiTSelect's power and error rates, on real and simulated screens: ``python -m benchmarks.hitselect.accuracy``."""

from typing import Any

import numpy as np
import pandas as pd

from benchmarks.hitselect.jobs import A375, HAP1
from benchmarks.job import real_data
from hcs_torch import hitselect
from hcs_torch.experiments.hitselect.simulate import CONTROL_GENE, pooled_screen

FDR = 0.05
SCREENS = {"HAP1": HAP1, "A375": A375}


def table(name: str, separator: str = "\t") -> pd.DataFrame:
    """A file of the real data."""
    return pd.read_csv(real_data(name), sep=separator, keep_default_na=False)


def ranked(direction: str, *inputs: Any, **settings: Any) -> pd.DataFrame:
    """One direction's genes of one contrast, and whether each is a hit."""
    genes = hitselect(*inputs, baselines=False, progress=False, **settings).genes
    return genes[genes["direction"] == direction].set_index("gene").assign(hit=lambda rows: rows["fdr"] <= FDR)


def essentials(genes: pd.DataFrame) -> dict[str, float]:
    """How the ranked ``genes`` tell the core essential genes from the non-essential ones."""
    true, false = (genes.index.isin(table(f"pooled/{name}.txt")["GENE"]) for name in ("CEGv2", "NEGv1"))
    label = true[true | false]
    precision = (label.cumsum() / np.arange(1, len(label) + 1))[label].mean()
    return {"ap": precision, "essential": genes["hit"][true].mean(), "non_essential": genes["hit"][false].mean()}


def dropout(counts: pd.DataFrame, **settings: Any) -> dict[str, float]:
    """:func:`essentials` of a screen whose first sample is the control."""
    return essentials(ranked("depleted", counts, counts.columns[2], **settings))


def mageck_dropout(screen: str) -> dict[str, float]:
    """The same for MAGeCK2's output."""
    genes = table(f"pooled/reference/{screen.lower()}.mageck2.gene_summary.txt.gz").set_index("id")
    return essentials(genes.assign(hit=genes["neg|fdr"] <= FDR).sort_values("neg|rank"))


def replicate_hits(counts: pd.DataFrame, seed: int) -> int:
    """Enriched hits of the second treated replicate against the first."""
    return ranked("enriched", counts, *counts.columns[3:5], seed=seed)["hit"].sum()


def planted(a375: pd.DataFrame, seed: int) -> tuple[int, int]:
    """Hits among 100 genes with three guides raised 4-fold in one replicate, and 100 with one raised 50-fold."""
    rng, rows = np.random.default_rng(seed), a375.groupby("gene").indices
    true, stray = rng.choice([gene for gene, own in rows.items() if len(own) == 4], (2, 100), replace=False)
    fold = np.ones(len(a375))
    for genes, guides, change in ((true, 3, 4), (stray, 1, 50)):
        fold[[row for gene in genes for row in rng.permutation(rows[gene])[:guides]]] = change
    hit = ranked("enriched", a375.assign(RepB=a375["RepB"] * fold), "RepA", "RepB", seed=seed)["hit"]
    return hit[true].sum(), hit[stray].sum()


def trail_ranks(seed: int) -> list[int]:
    """The ranks of three genes that TRAIL needs to kill."""
    files = [real_data("pooled/PBS-*"), real_data("pooled/TRAIL-*")]
    return ranked("enriched", files, "PBS*", "TRAIL*", seed=seed).loc[["CASP8", "FADD", "BAX"], "rank"].tolist()


def error_rates(
    guides: Any, hits: float, runs: int, genes: int = 1000, controls: int = 0, enriched: float = 0.5, **settings: Any
) -> dict:
    """The mean share of false hits over ``runs`` simulated contrasts and both directions, its error, and the power."""
    shares, found = [], []
    for seed in range(runs):
        screen = pooled_screen(genes=genes, guides=guides, hits=hits, controls=controls, enriched=enriched, seed=seed)
        named = [CONTROL_GENE] if controls else []
        result = hitselect(
            screen.counts, design=screen.design, control_genes=named, baselines=False, seed=seed, **settings
        )
        for direction, rows in result.genes.groupby("direction"):
            true = rows.loc[rows["fdr"] <= FDR, "gene"].isin(screen.hits(direction))
            shares.append((~true).sum() / max(len(true), 1))
            found += [true.sum() / len(screen.hits(direction))] if screen.hits(direction) else []
    return {"fdr": np.mean(shares), "se": np.std(shares) / np.sqrt(len(shares)), "power": np.mean(found or [np.nan])}


def main() -> None:
    """Print every figure."""
    for screen, name in SCREENS.items() if real_data(HAP1).exists() else ():
        counts = table(name)
        rows = {f"seed {seed}": dropout(counts, seed=seed) for seed in range(5)}
        rows |= {variant: dropout(counts, variant=variant) for variant in ("paper", "program")}
        print(screen, pd.DataFrame({**rows, "MAGeCK2": mageck_dropout(screen)}).T.round(4), sep="\n")
        print("replicate against replicate:", *(replicate_hits(counts, seed) for seed in range(5)))
        if screen == "A375":
            print("planted true, off target:", *("{}/{}".format(*planted(counts, seed)) for seed in range(10)))
            print("TRAIL ranks of CASP8, FADD, BAX:", *map(trail_ranks, range(5)))
    sizes, shares = (2, 4, 10, 30, (2, 30)), (0, 0.02, 0.1)
    rates = {(str(guides), hits): error_rates(guides, hits, 30) for guides in sizes for hits in shares}
    rates["30, all hits depleted", 0.1] = error_rates(30, 0.1, 30, enriched=0)
    rates["4, 100 control guides", 0.5] = error_rates(4, 0.5, 30, controls=100)
    print("Simulated, by guides a gene and share of hits", pd.DataFrame(rates).T.round(3), sep="\n")


if __name__ == "__main__":
    main()

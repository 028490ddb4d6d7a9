"""HiTSelect's power and error rates, on real dropout screens: ``python -m benchmarks.hitselect.accuracy``."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.hitselect.jobs import A375, HAP1
from benchmarks.job import real_data
from hcs_torch import hitselect

FDR = 0.05
SCREENS = {"HAP1": HAP1, "A375": A375, "HT-29": "pooled/HT29-Brunello_counts.tsv.gz"}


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


def replicate_hits(counts: pd.DataFrame, replicates: list[str]) -> list[int]:
    """The hits, in both directions, of each of ``replicates`` against each other."""
    design = pd.DataFrame(combinations(replicates, 2), columns=["control", "treated"])
    genes = hitselect(counts, design=design, baselines=False, progress=False).genes
    return (genes["fdr"] <= FDR).groupby(genes["contrast"], sort=False).sum().tolist()


def planted(a375: pd.DataFrame, seed: int) -> tuple[int, int]:
    """Hits among 100 genes with three guides raised 4-fold in one replicate, and 100 with one raised 50-fold."""
    rng, rows = np.random.default_rng(seed), a375.groupby("gene").indices
    true, stray = rng.choice([gene for gene, guides in rows.items() if len(guides) == 4], (2, 100), replace=False)
    fold = np.ones(len(a375))
    for genes, guides, change in ((true, 3, 4), (stray, 1, 50)):
        fold[[row for gene in genes for row in rng.permutation(rows[gene])[:guides]]] = change
    hit = ranked("enriched", a375.assign(RepB=a375["RepB"] * fold), "RepA", "RepB")["hit"]
    return hit[true].sum(), hit[stray].sum()


def trail_ranks() -> list[int]:
    """The ranks of three genes that TRAIL needs to kill."""
    files = [real_data("pooled/PBS-*"), real_data("pooled/TRAIL-*")]
    return ranked("enriched", files, "PBS*", "TRAIL*").loc[["CASP8", "FADD", "BAX"], "rank"].tolist()


def main() -> None:
    """Print every figure."""
    for screen, name in SCREENS.items():
        counts = table(name)
        rows = {variant: dropout(counts, variant=variant) for variant in ("robust", "paper", "program")}
        rows |= {"MAGeCK2": mageck_dropout(screen)} if screen != "HT-29" else {}
        print(screen, pd.DataFrame(rows).T.round(4), sep="\n")
        print("replicate against replicate:", *replicate_hits(counts, [*counts.columns[3:]]))
    a375 = table(A375)
    print("planted true, off target:", *("{}/{}".format(*planted(a375, seed)) for seed in range(10)))
    print("TRAIL ranks of CASP8, FADD, BAX:", trail_ranks())


if __name__ == "__main__":
    main()

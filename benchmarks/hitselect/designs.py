"""HiTSelect on noisy, hit-rich, amplified and paired real screens: ``python -m benchmarks.hitselect.designs``."""

from typing import Any

import numpy as np
import pandas as pd

from benchmarks.hitselect.accuracy import FDR, SCREENS, essentials, ranked, replicate_hits, table
from benchmarks.job import real_data
from hcs_torch import hitselect
from hcs_torch.experiments.hitselect.method.analysis import HitselectResult

SHALEM, HT29 = "pooled/shalem_A375.tsv.gz", SCREENS["HT-29"]
RESISTANCE = ["NF1", "NF2", "MED12", "CUL3", "TADA1", "TADA2B"]  # as Shalem et al. published them
# Paralogues and a repair pathway that the literature expects to interact. The list is model-labelled.
EXPECTED_PAIRS = {"BCL2L1 MCL1", "MAPK1 MAPK3", "MAP2K1 MAP2K2", "AKT1 AKT2", "BRCA1 PARP1", "BRCA2 PARP1"}
NEUTRAL_PARTNERS = ["CD81", "HPRT_intron", "6T"]
AMPLIFIED = 2.0  # times the line's median copies


def rt112(name: str) -> dict[str, int]:
    """The hits among the 46 essential and the 47 other genes of a library that is half hits."""
    true = real_data("pooled/evers_essential-genes.txt").read_text().split()
    hit = ranked("depleted", real_data(f"pooled/{name}"), "B*", "A*")["hit"]
    return {"essential": int(hit[true].sum()), "non_essential": int(hit.drop(true).sum())}


def vemurafenib(day: int, **settings: Any) -> dict[str, Any]:
    """The published resistance genes, and how many of the first 100 enriched genes A375 cells merely need."""
    needed = ranked("depleted", real_data("pooled/CRISPRn-A375.tsv.gz"), "pDNA").query("hit").index
    genes = ranked("enriched", real_data(SHALEM), f"D{day}_*", f"PLX{day}_*", **settings)
    known = genes.loc[RESISTANCE]
    return {
        "needed": int(genes.index[:100].isin(needed).sum()),
        "called": known["hit"].sum(),
        "last": known["rank"].max(),
    }


def ht29_amplicons(**settings: Any) -> dict[str, Any]:
    """The amplified genes' median shift as a share of an essential gene's, and which of them are hits."""
    genes = ranked("depleted", real_data(HT29), "*plasmid", **settings)
    copies = table("pooled/HT29_copy_number.tsv.gz").set_index("gene")["HT29"].reindex(genes.index)
    silent = table("pooled/HT29_fpkm.tsv.gz").set_index("gene")["fpkm"].groupby(level=0).max().reindex(genes.index) < 1
    amplified, effect = copies >= AMPLIFIED * copies.median(), genes["effect"] - genes["effect"].median()
    unit = effect[genes.index.isin(table("pooled/CEGv2.txt")["GENE"])].median()
    found = {"shift": effect[amplified].median() / unit, "silent_hits": int(genes["hit"][amplified & silent].sum())}
    return {**found, "myc": bool(genes["hit"]["MYC"]), **essentials(genes)}


def avana(counts: pd.DataFrame | None = None, **settings: Any) -> HitselectResult:
    """44 cell lines, each against its plasmid batch."""
    source = real_data("pooled/avana_counts.tsv.gz") if counts is None else counts
    design = real_data("pooled/avana_design.tsv")
    return hitselect(source, design=design, missing="skip", baselines=False, progress=False, **settings)


def avana_classes(genes: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """Which ``genes`` are known to be essential, and which not to be."""
    kind = table("pooled/achilles_controls.tsv").set_index("gene")["class"].reindex(genes)
    return (kind == "essential").to_numpy(), (kind.notna() & (kind != "essential")).to_numpy()


def average_precision(effects: np.ndarray, true: np.ndarray) -> float:
    """Of the ``true`` ones, when the lowest of ``effects`` come first."""
    label = true[effects.argsort()]
    return (label.cumsum() / np.arange(1, len(label) + 1))[label].mean()


def in_essential_units(effects: pd.DataFrame) -> pd.DataFrame:
    """``effects`` (genes x lines), so that each line's median non-essential gene is 0 and its essential one -1."""
    true, false = avana_classes(effects.index)
    return (effects - effects[false].median()) / (effects[false].median() - effects[true].median())


def avana_quality(result: HitselectResult) -> dict[str, float]:
    """The mean share of known genes called, and how well the effect matrix separates them."""
    hits = result.genes.query("direction == 'depleted'").set_index("gene")["fdr"] <= FDR
    called = dict(
        zip(("essential", "non_essential"), (hits[rows].mean() for rows in avana_classes(hits.index)), strict=True)
    )
    effects = result.effects.set_index("gene")
    true, false = avana_classes(effects.index)
    nnmd = (effects[true].median() - effects[false].median()) / (
        effects[false] - effects[false].median()
    ).abs().median()
    precision = [average_precision(line[true | false], true[true | false]) for line in effects.to_numpy().T]
    return {**called, "nnmd": nnmd.median(), "ap": np.mean(precision)}


def avana_shift(effects: pd.DataFrame) -> float:
    """The median departure of an amplified gene from its usual effect, as a share of an essential gene's."""
    copies = table("pooled/avana_copy_number.tsv.gz").set_index("gene").apply(pd.to_numeric).reindex_like(effects)
    scaled = in_essential_units(effects)
    return -np.nanmedian(scaled.sub(scaled.median(axis=1), axis=0).where(copies / copies.median() >= AMPLIFIED))


def avana_planted(seed: int, **settings: Any) -> dict[str, float]:
    """Make a quarter of the non-essential genes as essential as the median essential one, each in three lines."""
    counts = pd.read_csv(real_data("pooled/avana_counts.tsv.gz"), sep="\t")
    plain, rng = avana(counts, share=False), np.random.default_rng(seed)
    effects = plain.effects.set_index("gene")
    true, false = avana_classes(effects.index)
    planted = pd.DataFrame(False, effects.index, effects.columns)
    for gene in rng.choice(effects.index[false], false.sum() // 4, replace=False):
        planted.loc[gene, rng.choice(effects.columns, 3, replace=False)] = True
    for line in plain.contrasts:
        drop = effects[line.name][true].median() - effects[line.name][false].median()
        counts[line.treated] = counts[line.treated].mul(np.exp(drop * counts["gene"].map(planted[line.name])), axis=0)
    scaled = in_essential_units(avana(counts, **settings).effects.set_index("gene"))[false].to_numpy().ravel()
    marks = planted[false].to_numpy().ravel()
    return {"ap": average_precision(scaled, marks), "kept": -np.median(scaled[marks])}


def najm(design: pd.DataFrame) -> pd.DataFrame:
    """The pairs that interact in each contrast of ``design``, and whether they were expected to."""
    counts = real_data("pooled/bigpapi_counts.tsv.gz")
    pairs = hitselect(counts, design=design, control_genes=NEUTRAL_PARTNERS, baselines=False, progress=False).pairs
    expected = (pairs["gene_a"] + " " + pairs["gene_b"]).isin(EXPECTED_PAIRS) & (pairs["interaction"] < 0)
    return pairs.assign(expected=expected).query("fdr <= @FDR")


def najm_designs() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each line against the plasmid, and each line's second replicate against its first."""
    lines = pd.Series(table("pooled/bigpapi_counts.tsv.gz").columns[4:]).str.split(".").str[0].unique()
    sides = [("pDNA", lines + ".*"), (lines + ".RepA", lines + ".RepB")]
    first, second = (
        pd.DataFrame({"contrast": lines, "control": control, "treated": treated}) for control, treated in sides
    )
    return first, second


def main() -> None:
    """Print every figure."""
    print("Shalem, day 14:", essentials(ranked("depleted", real_data(SHALEM), "plasmid", "D14_*")))
    pairs = [[f"{sample}_R1", f"{sample}_R2"] for sample in ("D7", "D14", "PLX7", "PLX14")]
    print("Shalem, replicate against replicate:", *(replicate_hits(table(SHALEM), names) for names in pairs))
    print("RT112, CRISPR and shRNA:", rt112("CRISPRn-RT112.csv"), rt112("shRNA.RT112.csv"))
    for day in (7, 14):
        print(
            f"Vemurafenib, day {day}, without and with initial:", vemurafenib(day), vemurafenib(day, initial="plasmid")
        )
    corrections = {"positions": "pooled/gene_positions.tsv.gz", "copy_number": "pooled/HT29_copy_number.tsv.gz"}
    print("HT-29:", ht29_amplicons())
    for key, name in corrections.items():
        print(f"HT-29 with {key}:", ht29_amplicons(**{key: real_data(name)}))
    copies = real_data("pooled/avana_copy_number.tsv.gz")
    for settings in ({"share": False}, {}, {"copy_number": copies, "share": False}, {"copy_number": copies}):
        result = avana(**settings)
        print("Avana with", [*settings], avana_quality(result), "shift", avana_shift(result.effects.set_index("gene")))
    print("Avana with planted effects, alone and shared:", avana_planted(0, share=False), avana_planted(0))
    lines, replicates = map(najm, najm_designs())
    print(f"Najm: {lines['expected'].sum()} of 36 expected, among {len(lines)}; {len(replicates)} between replicates")


if __name__ == "__main__":
    main()

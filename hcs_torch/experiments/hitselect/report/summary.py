"""HiTSelect's answer in a few sentences, for the terminal and the top of the report."""

import numpy as np
import pandas as pd

from hcs_torch.errors import counted, some
from hcs_torch.experiments.hitselect.method.analysis import HitselectResult
from hcs_torch.experiments.hitselect.options import DIRECTIONS, HitselectOptions

MOST_CONTRASTS = 6
METHOD_NAMES = {"hitselect": "HiTSelect", "riger": "RIGER", "rsa": "RSA"}


def hits_of(result: HitselectResult, row: int, fdr: float) -> dict[str, list[str]]:
    """The hits of one contrast in each direction, by rank."""
    scores, hits = result.source.scores, {}
    for direction, chances, ranks in zip(DIRECTIONS, scores.fdr[row].numpy(), scores.rank[row].numpy(), strict=True):
        called = np.flatnonzero(chances <= fdr)
        hits[direction] = result.library.genes[called[ranks[called].argsort()]].tolist()
    return hits


def summarise(result: HitselectResult, options: HitselectOptions) -> list[str]:
    """What was found, how sure it is, and what to do next."""
    contrasts = result.contrasts
    lines = [
        f"Ranked {counted(len(result.effects), 'gene')} from {counted(len(result.library.guides), 'guide')} "
        f"in {counted(len(contrasts), 'contrast')}. Hits at an FDR of {100 * options.fdr:g}%:"
    ]
    for row, contrast in enumerate(contrasts[:MOST_CONTRASTS]):
        hits = hits_of(result, row, options.fdr).items()
        counts = (f"{len(genes):,} {way} ({some(genes)})" if genes else f"0 {way}" for way, genes in hits)
        lines.append(f"{contrast.name}: {'; '.join(counts)}.")
    if len(contrasts) > MOST_CONTRASTS:
        lines.append(f"{counted(len(contrasts) - MOST_CONTRASTS, 'more contrast')} in the tables.")
    return [
        *lines,
        *_pairs(result.pairs, options.fdr),
        *_growth(result),
        *_offtargets(result.offtargets, options.fdr),
        *_validated(result.validation),
        _next_step(result, options),
    ]


def headline(result: HitselectResult, options: HitselectOptions) -> dict[str, float]:
    """The hits of each direction over all contrasts and, with known genes, the best average precision."""
    hits = (result.source.scores.fdr <= options.fdr).sum((0, 2)).tolist()
    found: dict[str, float] = {"genes": len(result.effects), **dict(zip(DIRECTIONS, hits, strict=True))}
    if len(result.pairs):
        found["pairs"] = int((result.pairs["fdr"] <= options.fdr).sum())
    if "aupr" in result.validation:
        found["aupr"] = float(result.validation.query("method == 'hitselect'")["aupr"].max())
    return found


def _pairs(pairs: pd.DataFrame, fdr: float) -> list[str]:
    if not len(pairs):
        return []
    hits = pairs[pairs["fdr"] <= fdr].sort_values("p", kind="stable")
    names = hits["gene_a"] + " + " + hits["gene_b"]
    lethal, milder = names[hits["interaction"] < 0].unique(), names[hits["interaction"] > 0].unique()
    tested = counted(len(pairs.drop_duplicates(["gene_a", "gene_b"])), "pair")
    return [
        f"Of {tested} of genes, {len(lethal):,} are more harmful together than each alone would suggest "
        f"({some(lethal, 3)}), and {len(milder):,} less so."
    ]


def _offtargets(table: pd.DataFrame, fdr: float) -> list[str]:
    if not len(table):
        return []
    if not len(names := table["transcript"][table["fdr"] <= fdr].unique()):
        return ["No transcript stands out as a common off-target of the hairpins that moved most."]
    return [f"The hairpins that moved most tend to match {some(names)} by their seeds, so some hits may be off target."]


def _growth(result: HitselectResult) -> list[str]:
    growth = result.source.scores.growth.flatten().numpy()
    if not len(growth := growth[np.isfinite(growth)]):
        return []
    shares = " to ".join(dict.fromkeys(f"{value:.0%}" for value in (growth.min(), growth.max())))
    return [f"The treated cells grew {shares} as much as the controls. That alone makes no gene a hit."]


def _validated(validation: pd.DataFrame) -> list[str]:
    if "aupr" not in validation or validation["aupr"].isna().all():
        return []
    contrast, direction = validation.loc[validation["aupr"].idxmax(), ["contrast", "direction"]]
    rows = validation[(validation["contrast"] == contrast) & (validation["direction"] == direction)]
    areas = ", ".join(f"{METHOD_NAMES[row.method]} {row.aupr:.4f}" for row in rows.itertuples())
    return [f"Average precision for the known hits, where 1 is perfect ({direction} in {contrast}): {areas}."]


def _next_step(result: HitselectResult, options: HitselectOptions) -> str:
    if failed := [check.name.lower() for check in result.ledger.checks if check.status == "fail"]:
        return f"Look into what failed ({some(failed)}) before you act on the hits, or on a lack of them."
    figures = headline(result, options)
    if not any(figures.get(kind) for kind in (*DIRECTIONS, "pairs")):
        return "No gene stands out from chance. The first ranks are the best guesses, but most will not hold up."
    return (
        f"Expect up to 1 in {1 / options.fdr:.0f} of the hits to be false. Before you follow one up, look it up in the "
        "report to see that its guides and replicates agree, and confirm it with new guides."
    )

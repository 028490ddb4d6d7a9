"""The context of the hits in a few sentences, for the terminal and the top of the report."""

import pandas as pd

from hcs_torch.errors import counted, some
from hcs_torch.experiments.context.method.analysis import ContextResult
from hcs_torch.experiments.context.options import ContextOptions
from hcs_torch.experiments.context.simulate import RankedScreen

MOST_RANKINGS = 4


def headline(result: ContextResult) -> dict[str, float]:
    """The figures by which a sweep compares its jobs, summed over the rankings."""
    figures: dict[str, float] = {"hits": len(result.hits)}
    if "enrichment" in result.tables():
        figures |= {"terms": int(result.term_clusters["terms"].sum()), "term_clusters": len(result.term_clusters)}
    if "trees" in result.tables():
        linkers = int((result.steiner_nodes["role"] == "linker").sum())
        figures |= {"tree_hits": int(result.trees["hits"].sum()), "tree_linkers": linkers}
    return figures


def clearest_first(result: ContextResult) -> list[str]:
    """The names of the rankings, by their best term if there are gene sets."""
    names = result.rankings["ranking"]
    best = result.enrichment.groupby("ranking")["log10_p"].min() if "enrichment" in result.tables() else {}
    return sorted(names, key=lambda name: best.get(name, 0))


def summarise(result: ContextResult, options: ContextOptions, truth: RankedScreen | None) -> list[str]:
    """For each ranking: its hits, its leading terms, its tree and its most central genes."""
    names = clearest_first(result)
    lines = [f"{name}: {describe(result.of(name), options)}" for name in names[:MOST_RANKINGS]]
    if len(names) > MOST_RANKINGS:
        lines.append(f"{counted(len(names) - MOST_RANKINGS, 'more ranking')} can be found in the tables.")
    return lines if truth is None else [*lines, _found(result, truth)]


def describe(tables: dict[str, pd.DataFrame], options: ContextOptions) -> str:
    """One ranking's answer."""
    genes, hits = tables["rankings"][["genes", "hits"]].to_numpy()[0]
    fdr = tables["hits"]["fdr"]
    parts = [counted(hits, "hit")]
    if genes > hits:
        parts[0] += f" of {genes:,} genes"
    if (fdr > options.fdr).any():
        parts[0] += f", {(fdr <= options.fdr).sum():,} of them at an FDR of {options.fdr:g}"
    if "enrichment" in tables:
        clusters = tables["term_clusters"]
        parts.append(f"{counted(clusters['terms'].sum(), 'term')} at an FDR of {options.fdr:g}")
        if len(clusters):
            parts[-1] += f" in {counted(len(clusters), 'cluster')}, led by {'; '.join(clusters['name'][:3])}"
        if len(walked := tables["enrichment"].query("rank_fdr <= @options.fdr").sort_values("rank_p")["gene_set"]):
            parts.append(f"By the rank test {len(walked):,}, led by {walked.iloc[0]}")
    if "trees" in tables:
        nodes = tables["steiner_nodes"]
        linkers = nodes["gene"][nodes["role"] == "linker"]
        through = f" through {counted(len(linkers), 'linker')} ({some(linkers, 3)})" if len(linkers) else ""
        joined = f"A tree joins {counted(tables['trees']['hits'].sum(), 'hit')}{through}"
        parts.append(
            joined if len(tables["steiner_edges"]) else "No edge is worth its cost; raise prize_scale for a tree"
        )
        if len(central := tables["centrality"].query("centrality > 0")["gene"]):
            parts.append(f"Most central: {some(central[:3])}")
    if len(tables.get("overlay", ())):
        count = tables["overlay"]["status"].value_counts()
        parts.append(
            f"Phenotypic edges: {count.get('shared', 0):,} shared with the networks, {count.get('new', 0):,} new"
        )
    return ". ".join(parts) + "."


def _found(result: ContextResult, truth: RankedScreen) -> str:
    terms, nodes = result.enrichment.dropna(subset="cluster")["gene_set"], result.steiner_nodes["gene"]
    return (
        f"Planted truth found: {terms.isin(truth.pathways).sum()} of {len(truth.pathways)} pathways "
        f"(and {counted(terms.str.startswith('unrelated').sum(), 'unrelated one')}), and "
        f"{nodes.isin(truth.linkers).sum()} of {len(truth.linkers)} unscreened linkers; "
        f"the tree {'uses' if (nodes == truth.hub).any() else 'avoids'} the hub."
    )

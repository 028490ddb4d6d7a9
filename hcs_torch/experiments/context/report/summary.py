"""The context of the hits in a few sentences, for the terminal and the top of the report."""

import pandas as pd

from hcs_torch.errors import counted, some
from hcs_torch.experiments.context.method.analysis import ContextResult
from hcs_torch.experiments.context.options import ContextOptions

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
    terms = result.enrichment.reindex(columns=["ranking", "fdr", "rank_fdr"])
    best = terms.groupby("ranking").min().min(axis=1)
    return sorted(names, key=lambda name: best.get(name, 1))


def summarise(result: ContextResult, options: ContextOptions) -> list[str]:
    """For each ranking: its hits, its leading terms, its tree and its most central genes."""
    names = clearest_first(result)
    lines = [f"{name}: {describe(result.of(name), options)}" for name in names[:MOST_RANKINGS]]
    if len(names) > MOST_RANKINGS:
        lines.append(f"{counted(len(names) - MOST_RANKINGS, 'more ranking')} can be found in the tables.")
    if "motif_edges" in result.tables():
        sites = result.motif_edges
        lines.append(
            f"The motifs predict {counted(len(sites), 'site')} on {counted(sites['target'].nunique(), 'gene')}."
        )
    if len(result.term_clusters) or len(result.steiner_edges):
        lines.append("Next, look up a pathway or a gene in the report, and retest hits that support each other.")
    return lines


def describe(tables: dict[str, pd.DataFrame], options: ContextOptions) -> str:
    """One ranking's answer."""
    genes, hits = tables["rankings"][["genes", "hits"]].to_numpy()[0]
    fdr, level = tables["hits"]["fdr"], f"an FDR of {100 * options.fdr:g}%"
    parts = [counted(hits, "hit") + (f" of {genes:,} genes" if genes > hits else "")]
    if (fdr > options.fdr).any():
        parts[0] += f", {(fdr <= options.fdr).sum():,} of them at {level}"
    if "enrichment" in tables:
        parts += _pathways(tables, options.fdr, level)
    if "trees" in tables and hits:
        parts += _network(tables)
    if len(tables.get("overlay", ())):
        count = tables["overlay"]["status"].value_counts()
        parts.append(
            f"Of the look-alike pairs, {count.get('shared', 0):,} are known and {count.get('new', 0):,} are new"
        )
    return ". ".join(parts) + "."


def _pathways(tables: dict[str, pd.DataFrame], fdr: float, level: str) -> list[str]:
    clusters, terms, parts = tables["term_clusters"], tables["enrichment"], []
    if len(clusters):
        leading = "; ".join(clusters["name"][:3])
        parts.append(f"They gather in {counted(clusters['terms'].sum(), 'pathway')} at {level}, led by {leading}")
    elif len(tables["hits"]):
        parts.append(f"No pathway holds more of them than chance gives, at {level}")
    if len(walked := terms[terms["rank_fdr"] <= fdr].sort_values("fair_rank_p")["gene_set"]):
        parts.append(f"Taking all genes in order finds {counted(len(walked), 'pathway')}, led by {walked.iloc[0]}")
    elif terms["rank_p"].notna().any():
        parts.append("Taking all genes in order finds no pathway")
    return parts


def _network(tables: dict[str, pd.DataFrame]) -> list[str]:
    nodes = tables["steiner_nodes"]
    linkers = nodes["gene"][nodes["role"] == "linker"]
    through = f" through {counted(len(linkers), 'other gene')} ({some(linkers, 3)})" if len(linkers) else ""
    joined = f"The network joins {counted(tables['trees']['hits'].sum(), 'hit')}{through}"
    parts = [joined if len(tables["steiner_edges"]) else "No hits are joined; raise prize_scale to accept weaker links"]
    central = tables["centrality"].query("centrality > 0")["gene"]
    return [*parts, f"Most central: {some(central[:3])}"] if len(central) else parts

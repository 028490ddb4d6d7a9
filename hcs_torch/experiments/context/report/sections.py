"""The report of ``context``."""

import textwrap
from collections.abc import Callable

import numpy as np
import pandas as pd

from hcs_torch.experiments.context.method.analysis import ContextResult
from hcs_torch.experiments.context.options import ContextOptions
from hcs_torch.experiments.context.report.graphs import overlay_hive, tree_figure, tree_hive
from hcs_torch.experiments.context.report.summary import clearest_first, describe
from hcs_torch.report.figures import BLUE, PALETTE, SHADES, named_ticks, titled
from hcs_torch.report.page import METHOD, Choice, Figure, Part, Section, Table, label

MOST_RANKINGS = 12  # in the menus; the tables have them all
MOST_CLUSTERS, MOST_TERMS = 20, 12  # in the treemap, and in each of its clusters
MOST_NODES = 3000  # of a tree that is drawn
MOST_COMPARED = 60
NAMED = 8  # most central genes

Tables = dict[str, pd.DataFrame]


def sections(result: ContextResult, options: ContextOptions) -> list[Section]:
    """A section for each kind of knowledge, with a menu of the rankings."""
    names = clearest_first(result)
    shown = {name: result.of(name) for name in names[:MOST_RANKINGS]}

    def section(title: str, needs: str, build: Callable[[Tables], list[Part]]) -> list[Section]:
        menu = {name: build(own) for name, own in shown.items() if len(own.get(needs, ()))}
        parts: list[Part] = [Choice("Ranking", menu)] if len(menu) > 1 else next(iter(menu.values()), [])
        return [Section(title, parts)] if parts else []

    compared = [Section("Rankings compared", _compared(result))] if len(result.comparison) else []
    if compared and len(names) > len(shown):
        compared[0].parts.insert(0, f"The menus hold {len(shown)} of {len(names)} rankings; ranking= picks others.")
    return [
        *section("Pathways", "enrichment", _pathways),
        *section(
            "Phenotypic network", "overlay", lambda own: [overlay_hive(own["overlay"]), Table("Edges", own["overlay"])]
        ),
        *section("Tree", "steiner_edges", _tree),
        *section("Centrality", "centrality", _centrality),
        *compared,
        *section("Hits", "hits", lambda own: [describe(own, options), Table("Hits", own["hits"], wide=True)]),
        Section(METHOD, [_method(result, options)]),
    ]


def _method(result: ContextResult, options: ContextOptions) -> str:
    text = ""
    if "enrichment" in result.tables():
        text += (
            f"Gene sets with {options.min_set} to {options.max_set:,} genes in the background were tested by the "
            "hypergeometric tail of their overlap with the hits and, where the genes are ranked, by a running sum "
            f"against {options.permutations:,} random sets (seed {options.seed}); both with Benjamini and Hochberg's "
            f"correction. Terms at an FDR of {options.fdr:g} were clustered at a kappa of {options.kappa:g}. "
        )
    if "trees" in result.tables():
        text += (
            "Centrality is the joint spectral centrality on the edges between hits. The prize-collecting Steiner tree "
            f"was found by local search, at a prize scale of {options.prize_scale:g} and a hub penalty of "
            f"{options.hub_penalty:g}. "
        )
        if options.stability_runs:
            text += f"Stability comes from {options.stability_runs} trees with {options.noise:.0%} noise. "
    return text + "The steps follow M-RAM (Rameseder et al. 2015) and HiTSelect (Diaz et al. 2015)."


def _pathways(own: Tables) -> list[Part]:
    terms, clusters = own["enrichment"], own["term_clusters"]
    parts: list[Part] = [_treemap(terms, clusters) if len(clusters) else "No term passes the FDR in the hits' overlap."]
    overlap = terms[["gene_set", "size", "overlap", "fold", "fdr", "cluster"]]
    parts.append(Table("By overlap with the hits", overlap[:100], "The hypergeometric test."))
    if len(walked := terms.dropna(subset="rank_p").sort_values("rank_p")):
        caption = "The running sum over the whole ranking, which needs no cut-off."
        parts.append(Table("By rank", walked[["gene_set", "size", "nes", "rank_fdr"]][:100], caption))
    return parts


def _treemap(terms: pd.DataFrame, clusters: pd.DataFrame) -> Figure:
    tiles = []
    for cluster in clusters[:MOST_CLUSTERS].itertuples():
        own = terms[terms["cluster"].isin([cluster.cluster])][:MOST_TERMS]
        sizes = -own["log10_p"].to_numpy() + 1e-9
        colour = PALETTE[(cluster.cluster - 1) % len(PALETTE)]
        about = f"{label(cluster.name)}<br>{cluster.terms} terms, {cluster.hits} hits"
        tiles.append((f"c{cluster.cluster}", "", label(cluster.name, 70), 0.0, colour, about))
        for at, (term, size) in enumerate(zip(own.itertuples(), sizes * sizes[0] / sizes.sum(), strict=True)):
            about = f"{label(term.gene_set)}<br>{term.overlap} of {term.size} genes, FDR {term.fdr:.2g}"
            tiles.append(
                (f"c{cluster.cluster}t{at}", f"c{cluster.cluster}", _wrapped(term.gene_set), size, colour, about)
            )
    ids, parents, labels, values, colours, hover = map(list, zip(*tiles, strict=True))
    trace = {"type": "treemap", "ids": ids, "parents": parents, "labels": labels, "values": values}
    style = {"marker": {"colors": colours}, "hovertext": hover, "hoverinfo": "text", "textinfo": "label"}
    caption = f"A cluster's area is -log10 p of its best term; its best {MOST_TERMS} terms share it. Click to enlarge."
    frame = {"height": 520, "margin": dict.fromkeys("lrb", 0) | {"t": 24}}
    return Figure("Clusters of enriched terms", [trace | style], frame, caption, wide=True)


def _wrapped(text: str) -> str:
    return "<br>".join(map(label, textwrap.wrap(text, 22, max_lines=4, placeholder="…")))


def _tree(own: Tables) -> list[Part]:
    nodes, edges = own["steiner_nodes"], own["steiner_edges"]
    caption = "Stability is the share of trees that hold the gene when prizes and costs are disturbed."
    drawn: list[Part] = [tree_figure(nodes, edges), tree_hive(nodes, edges)] if len(nodes) <= MOST_NODES else []
    return [*drawn, Table("Genes of the tree", nodes, caption, wide=True)]


def _centrality(own: Tables) -> list[Part]:
    table = own["centrality"]
    if table["centrality"].isna().all():
        return ["No edge joins two hits."]
    ranked = table["rank"].notna().all()
    names = [label(gene) for gene in table["gene"]]
    points = {
        "x": table["rank" if ranked else "partners"].to_numpy(np.int64),
        "y": table["centrality"].to_numpy(),
        "text": names[:NAMED] + [""] * (len(names) - NAMED),
        "hovertext": names,
    }
    style = {"mode": "markers+text", "textposition": "top center", "marker": {"color": BLUE}, "cliponaxis": False}
    axis = "rank" if ranked else "partners among the hits"
    layout = titled(axis, "centrality", height=380, margin={"t": 24})
    caption = "Joint spectral centrality, in the part of the networks that joins hit to hit."
    figure = Figure(f"Centrality against {axis}", [points | style | {"hoverinfo": "text"}], layout, caption)
    return [figure, Table("Most central hits", table[:100])]


def _compared(result: ContextResult) -> list[Part]:
    names = result.rankings["ranking"][:MOST_COMPARED]
    own = result.hits[result.hits["particular"]].groupby("ranking", sort=False)["gene"]
    particular = own.agg(only_here="size", first=lambda genes: ", ".join(genes[:10])).reset_index()
    parts: list[Part] = [
        Table("Hits of one ranking alone", particular, wide=len(names) == 2),
        Table("Pairs", result.comparison.sort_values("jaccard", ascending=False, kind="stable"), wide=True),
    ]
    if len(names) > 2:
        parts.insert(0, _shared_hits(result, names))
    if "particular" in result.enrichment:
        terms = result.enrichment[result.enrichment["particular"]].groupby("ranking", sort=False).head(20)
        parts.append(Table("Terms of one ranking alone", terms[["ranking", "gene_set", "fdr"]], wide=True))
    return parts


def _shared_hits(result: ContextResult, names: pd.Series) -> Figure:
    grid = result.comparison.pivot(index="ranking", columns="other", values="jaccard").loc[names, names].to_numpy()
    heat = {"type": "heatmap", "z": grid, "zmin": 0, "zmax": 1, "colorscale": SHADES}
    layout = {
        "xaxis": named_ticks(names, 24, showticklabels=False),
        "yaxis": named_ticks(names, 24, autorange="reversed"),
        "height": 420,
    }
    return Figure("Shared hits", [heat], layout, "The Jaccard index of each pair of hit lists.")

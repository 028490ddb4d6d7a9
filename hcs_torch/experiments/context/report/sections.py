"""The report of ``context``."""

import textwrap
from collections.abc import Callable

import pandas as pd

from hcs_torch.errors import counted
from hcs_torch.experiments.context.method.analysis import ContextResult
from hcs_torch.experiments.context.options import ContextOptions
from hcs_torch.experiments.context.report.cards import cards, motif_sites
from hcs_torch.experiments.context.report.glossary import COLUMNS, TERMS
from hcs_torch.experiments.context.report.graphs import overlay_hive, tree_hive, tree_network
from hcs_torch.experiments.context.report.methods import methods
from hcs_torch.experiments.context.report.summary import clearest_first, describe
from hcs_torch.report import Bars, Choice, Figure, Plot, Points, Report, Section, Table, label
from hcs_torch.report.figures import PALETTE, SHADES, named_ticks
from hcs_torch.report.parts import Part

MOST_RANKINGS = 12  # in the menus; the files have them all
MOST_CLUSTERS, MOST_TERMS = 20, 12  # in the treemap, and among the bars
MOST_NODES = 3000  # of a tree that is drawn
MOST_COMPARED = 60
NAMED = 8  # of the most central genes, and of a cluster's pathways

Tables = dict[str, pd.DataFrame]


def sections(result: ContextResult, options: ContextOptions) -> Report:
    """A section for each kind of knowledge. All have the same menu of rankings."""
    names = clearest_first(result)
    shown = {name: result.of(name) for name in names[:MOST_RANKINGS]}

    def section(title: str, needs: str, build: Callable[[Tables], list[Part]]) -> Section:
        if not any(len(tables.get(needs, ())) for tables in shown.values()):
            return Section(title, [])
        nothing: list[Part] = ["This ranking has nothing to show here."]
        menu = {name: build(tables) if len(tables[needs]) else nothing for name, tables in shown.items()}
        return Section(title, [Choice("Ranking", menu)] if len(menu) > 1 else menu[names[0]])

    compared: list[Part] = []
    if len(result.comparison) and len(result.hits):
        compared = [*_compared(result), *section("", "hits", _particular).parts]
    if len(names) > len(shown):
        compared.insert(0, f"The menus hold {len(shown)} of {len(names)} rankings; ranking= picks others.")
    caption = "Predictions from the sequence alone, on the hits and the genes of the tree."
    sites = [Table("Sites", motif_sites(result), caption, wide=True)] if len(result.motif_edges) else []
    parts = [
        section("Pathways", "enrichment", lambda tables: _pathways(tables, options.fdr)),
        section("Phenotypic network", "overlay", _overlay),
        section("Tree", "steiner_edges", _tree),
        section("Centrality", "centrality", _centrality),
        Section("Kinase motifs", [*sites]),
        Section("Rankings compared", compared),
        section("Hits", "hits", lambda tables: [describe(tables, options), Table("Hits", tables["hits"], wide=True)]),
    ]
    return Report(parts, methods(result, options), cards=cards(result, names, options), columns=COLUMNS, terms=TERMS)


def _pathways(tables: Tables, fdr: float) -> list[Part]:
    terms, clusters = tables["enrichment"], tables["term_clusters"]
    parts: list[Part] = [
        _treemap(terms, clusters) if len(clusters) else "No pathway holds more hits than chance gives."
    ]
    if len(tables["hits"]):
        overlap = terms[["gene_set", "size", "overlap", "fold", "fdr", "cluster"]]
        caption = "Does a pathway hold more hits than chance would give it? Click its name to see them."
        hit = overlap["fdr"] <= fdr
        parts.append(Table("Among the hits", overlap, caption, wide=True, hit=hit, file="enrichment.csv"))
    if len(walked := terms[terms["es"] > 0].sort_values("fair_rank_p", kind="stable")):
        walked = walked[["gene_set", "size", "es", "nes", "rank_p", "fair_rank_p", "rank_fdr"]]
        hit = walked["rank_fdr"] <= fdr
        bars = Bars(walked[hit][:MOST_TERMS], "nes", "gene_set", name="gene_set", hover=["rank_fdr"])
        parts += [Plot("The surest pathways by GSEA", [bars], wide=True)] if hit.any() else []
        caption = "GSEA: the pathways that lean towards this end of the ranking. It needs no list of hits."
        parts.append(
            Table(
                "Over the whole ranking",
                walked,
                caption,
                wide=True,
                hit=hit,
                filters=["rank_fdr"],
                file="enrichment.csv",
            )
        )
    return parts


def _overlay(tables: Tables) -> list[Part]:
    return [overlay_hive(tables["overlay"]), Table("Edges", tables["overlay"], wide=True, file="overlay.csv")]


def _treemap(terms: pd.DataFrame, clusters: pd.DataFrame) -> Figure:
    """A tile for each cluster, which leads to the card of its best pathway."""
    clusters = clusters[:MOST_CLUSTERS]
    members = terms[["gene_set", "log10_p", "cluster"]].groupby("cluster")
    named = members["gene_set"].agg(lambda names: "<br>".join(label(name, 70) for name in names.iloc[:NAMED]))
    hover = [
        f"Cluster {row.cluster}: {counted(row.terms, 'pathway')} with {counted(row.hits, 'hit')}, led by<br>"
        + named[row.cluster]
        for row in clusters.itertuples()
    ]
    trace = {
        "type": "treemap",
        "ids": clusters["cluster"].astype(str).tolist(),
        "parents": [""] * len(clusters),
        "labels": [*map(_wrapped, clusters["name"])],
        "values": 1e-9 - members["log10_p"].first()[clusters["cluster"]].to_numpy(),
        "customdata": clusters["name"].tolist(),
        "marker": {"colors": [PALETTE[at % len(PALETTE)] for at in range(len(clusters))]},
        "hovertext": hover,
        "hoverinfo": "text",
        "textinfo": "label",
    }
    caption = (
        "Each cluster is named after its best pathway: the surer that is (-log10 p), the larger the tile. Point at a "
        "tile for its other pathways, and click it for the hits."
    )
    frame = {"height": 480, "margin": dict.fromkeys("lrbt", 0), "uniformtext": {"minsize": 11, "mode": "hide"}}
    return Figure("Clusters of pathways", [trace], frame, caption, wide=True)


def _wrapped(text: str) -> str:
    return "<br>".join(map(label, textwrap.wrap(text, 16, max_lines=4, placeholder="…")))


def _tree(tables: Tables) -> list[Part]:
    nodes, edges = tables["steiner_nodes"], tables["steiner_edges"]
    caption = "Trust a linker only if its stability is high and it has few edges in all."
    listed = Table("Genes of the tree", nodes, caption, wide=True, hit=nodes["role"] == "hit", file="steiner_nodes.csv")
    return [tree_network(nodes, edges), tree_hive(nodes, edges), listed] if len(nodes) <= MOST_NODES else [listed]


def _centrality(tables: Tables) -> list[Part]:
    table = tables["centrality"]
    if table["centrality"].isna().all():
        return ["No edge joins two hits."]
    axis = "rank" if table["rank"].notna().all() else "partners"
    points = Points(table, axis, "centrality", name="gene", named=NAMED)
    caption = "A central hit is joined to many hits that are themselves joined to many."
    return [Plot(f"Centrality against {axis}", [points], caption), Table("Most central hits", table)]


def _compared(result: ContextResult) -> list[Part]:
    names = result.rankings["ranking"][:MOST_COMPARED]
    parts: list[Part] = [_shared_hits(result, names)] if len(names) > 2 else []
    parts.append(Table("Pairs", result.comparison.sort_values("jaccard", ascending=False, kind="stable"), wide=True))
    return parts


def _particular(tables: Tables) -> list[Part]:
    parts: list[Part] = [Table("Hits of this ranking alone", tables["hits"].query("particular")[["gene", "rank"]])]
    if "enrichment" in tables:
        terms = tables["enrichment"].query("particular")[["gene_set", "fdr"]]
        parts.append(Table("Pathways of this ranking alone", terms))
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

"""The report of ``context``."""

import textwrap
from collections.abc import Callable

import pandas as pd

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
MOST_CLUSTERS, MOST_TERMS = 20, 12  # in the treemap, and in each of its clusters
MOST_NODES = 3000  # of a tree that is drawn
MOST_COMPARED = 60
NAMED = 8  # most central genes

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

    compared = _compared(result) if len(result.comparison) and len(result.hits) else []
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
    if len(walked := terms[terms["es"] > 0].sort_values("rank_p", kind="stable")):
        walked, hit = walked[["gene_set", "size", "es", "nes", "rank_p", "rank_fdr"]], walked["rank_fdr"] <= fdr
        bars = Bars(walked[hit][:MOST_TERMS], "nes", "gene_set", name="gene_set", hover=["rank_fdr"])
        parts += [Plot("The surest pathways by GSEA", [bars], wide=True)] if hit.any() else []
        caption = "GSEA: the pathways that lean towards this end of the ranking. It needs no list of hits."
        parts.append(Table("Over the whole ranking", walked, caption, wide=True, hit=hit, file="enrichment.csv"))
    return parts


def _overlay(tables: Tables) -> list[Part]:
    return [overlay_hive(tables["overlay"]), Table("Edges", tables["overlay"], file="overlay.csv")]


def _treemap(terms: pd.DataFrame, clusters: pd.DataFrame) -> Figure:
    tiles = []
    for cluster in clusters[:MOST_CLUSTERS].itertuples():
        best = terms[terms["cluster"].isin([cluster.cluster])][:MOST_TERMS]
        sizes = -best["log10_p"].to_numpy() + 1e-9
        colour = PALETTE[(cluster.cluster - 1) % len(PALETTE)]
        about = f"{label(cluster.name)}<br>{cluster.terms} terms, {cluster.hits} hits"
        tiles.append((f"c{cluster.cluster}", "", _wrapped(cluster.name), 0.0, colour, about))
        for at, (term, size) in enumerate(zip(best.itertuples(), sizes * sizes[0] / sizes.sum(), strict=True)):
            about = f"{label(term.gene_set)}<br>{term.overlap} of {term.size} genes, FDR {term.fdr:.2g}"
            tiles.append(
                (f"c{cluster.cluster}t{at}", f"c{cluster.cluster}", _wrapped(term.gene_set), size, colour, about)
            )
    ids, parents, labels, values, colours, hover = map(list, zip(*tiles, strict=True))
    trace = {"type": "treemap", "ids": ids, "parents": parents, "labels": labels, "values": values, "maxdepth": 1}
    style = {"marker": {"colors": colours}, "hovertext": hover, "hoverinfo": "text", "textinfo": "label"}
    caption = f"A cluster's area is -log10 p of its best term; a click shows its best {MOST_TERMS} terms."
    frame = {
        "height": 520,
        "margin": dict.fromkeys("lrb", 0) | {"t": 24},
        "uniformtext": {"minsize": 11, "mode": "hide"},
    }
    return Figure("Clusters of pathways", [trace | style], frame, caption, wide=True)


def _wrapped(text: str) -> str:
    return "<br>".join(map(label, textwrap.wrap(text, 16, max_lines=4, placeholder="…")))


def _tree(tables: Tables) -> list[Part]:
    nodes, edges = tables["steiner_nodes"], tables["steiner_edges"]
    caption = "Trust a linker only if its stability is high and it has few edges in all."
    listed = Table("Genes of the tree", nodes, caption, wide=True, file="steiner_nodes.csv")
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
    hits = result.hits.loc[result.hits["particular"], ["gene", "ranking", "rank"]]
    parts.append(Table("Hits of one ranking alone", hits, filters=["ranking"]))
    if "particular" in result.enrichment:
        terms = result.enrichment.loc[result.enrichment["particular"], ["gene_set", "ranking", "fdr"]]
        parts.append(Table("Pathways of one ranking alone", terms, filters=["ranking"]))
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

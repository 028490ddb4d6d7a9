"""The report's account of the network, and of the signatures behind it."""

import pandas as pd

from hcs_torch.experiments.phenotypes.method.result import PhenotypesResult
from hcs_torch.experiments.phenotypes.options import PhenotypesOptions
from hcs_torch.experiments.phenotypes.report.clusters import cluster_names
from hcs_torch.report import Choice, Figure, Lines, Network, Part, Plot, Table, label
from hcs_torch.report.figures import colours_of, named_ticks

MENU_SIGNATURES = 40  # the others are on their cards
HEAT_MAP_TREATMENTS = 24
DRAWN_EDGES, POLAR_WELLS = 6000, 12
EDGE_COLUMNS = ["source", "target", "distance", "floor", "technical", "biological"]


def network_parts(result: PhenotypesResult, options: PhenotypesOptions) -> list[Part]:
    """The network, the distances behind it, and the signatures behind those."""
    parts = [_network(result, options)] if len(result.nodes) > 1 else list[Part]()
    if len(result.distances) > 1:
        parts.append(_distances(result))
    names = result.treatments["treatment"]
    first = names[names.isin(result.signatures["treatment"])][:MENU_SIGNATURES]
    signed = dict(iter(result.signatures[result.signatures["treatment"].isin(first)].groupby("treatment")))
    draw = _polar if len(result.clusters) > 2 else _signatures  # two spokes are one line
    parts.append(Choice("Signature of", {name: [draw(signed[name])] for name in first}))
    for title, file, edges in (
        ("Edges", "edges.csv", result.edges),
        ("Close pairs that the replicates do not confirm", "unconfirmed_edges.csv", result.unconfirmed_edges),
    ):
        parts += [Table(title, edges[EDGE_COLUMNS], wide=True, file=file)] if len(edges) else []
    return parts


def card_parts(result: PhenotypesResult) -> list[Part]:
    """A treatment's signature and neighbours."""
    parts: list[Part] = [_signatures(result.signatures)] if len(result.signatures) else []
    if len(edges := result.edges):
        ends = ({"source": "treatment", "target": "neighbour"}, {"target": "treatment", "source": "neighbour"})
        both = pd.concat([edges.rename(columns=names) for names in ends]).sort_values("distance", kind="stable")
        parts.append(Table("Looks like", both[["treatment", "neighbour", "distance", "floor"]], file="edges.csv"))
    return parts


def _polar(signatures: pd.DataFrame) -> Part:
    """One treatment's wells, as the paper draws them."""
    spokes = cluster_names(signatures["cluster"].unique())
    shares = signatures["share"].to_numpy().reshape(-1, len(spokes))
    wells = (signatures["plate"] + " " + signatures["well"])[:: len(spokes)]
    ring = {"type": "scatterpolar", "theta": [*spokes, spokes[0]], "mode": "lines", "line": {"width": 1.5}}
    traces = [
        {**ring, "r": [*share, share[0]], "name": label(well, 24)}
        for well, share in zip(wells[:POLAR_WELLS], shares, strict=False)
    ]
    radial = {"tickformat": ".0%", "tickfont": {"size": 10}, "nticks": 3, "angle": 45, "tickangle": 45}
    layout = {
        "polar": {"angularaxis": {"direction": "clockwise"}, "radialaxis": radial},
        "height": 380,
        "margin": {"t": 30, "b": 30},
        "legend": {"orientation": "v", "x": 1.1, "yanchor": "top"},
    }
    caption = "A line is a well" + (f", of the first {POLAR_WELLS}." if len(wells) > POLAR_WELLS else ".")
    return Figure("Share of cells in each cluster", traces, layout, caption)


def _signatures(signatures: pd.DataFrame) -> Part:
    named = signatures.assign(
        cluster=cluster_names(signatures["cluster"]), well=signatures["plate"] + " " + signatures["well"]
    )
    lines = Lines(named, "cluster", "share", name="well")
    return Plot("Share of cells in each cluster", [lines], "A line is a well.", file="signatures.csv")


def _network(result: PhenotypesResult, options: PhenotypesOptions) -> Part:
    nodes = result.nodes.sort_values("penetrance", ascending=False)[
        ["treatment", "x", "y", "penetrance", "main_cluster"]
    ]
    caption = (
        f"A line joins treatments whose signatures lie within {options.edge_distance:g} of each other, in the "
        "replicates too. The colour is the cluster that holds most of a treatment's cells."
    )
    if len(result.edges) > DRAWN_EDGES:
        caption += f" The {DRAWN_EDGES:,} shortest lines are drawn."
    return Network(
        "Phenotypic network",
        nodes.assign(main_cluster=cluster_names(nodes["main_cluster"])),
        result.edges[:DRAWN_EDGES][["source", "target", "distance"]],
        caption,
        colour="main_cluster",
        colours=colours_of(cluster_names(result.clusters["cluster"])),
        file="edges.csv",
    )


def _distances(result: PhenotypesResult) -> Figure:
    nodes = result.nodes.nlargest(HEAT_MAP_TREATMENTS, "penetrance").sort_values(["main_cluster", "x"])
    values = result.distances.iloc[nodes.index, nodes.index + 1].to_numpy(float)
    heat = {"type": "heatmap", "z": values, "zmin": 0, "zmax": 1, "colorscale": "Blues", "colorbar": {"thickness": 12}}
    axis = named_ticks(nodes["treatment"], 20, tickfont={"size": 10})
    caption = "0 is the same signature, and 1 no cluster in common."
    if len(nodes) < len(result.nodes):
        caption += f" The {HEAT_MAP_TREATMENTS} most penetrant are shown."
    layout = {"xaxis": axis | {"tickangle": -90}, "yaxis": axis | {"autorange": "reversed"}, "height": 480}
    return Figure("Hellinger distances", [heat], layout, caption)

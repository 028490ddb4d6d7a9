"""The hits in the network: their centrality, the tree that joins them, and a phenotypic network laid over it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from hcs_torch import progress
from hcs_torch.experiments.context.method.genes import Genes
from hcs_torch.experiments.context.method.hits import HitList
from hcs_torch.experiments.context.method.networks import Network, among, pair_keys
from hcs_torch.experiments.context.options import ContextOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.graphs.centrality import joint_centrality
from hcs_torch.ops.graphs.steiner import graph_of, stability, steiner_tree

Tables = dict[str, pd.DataFrame]


def _named(edges: pd.DataFrame, ranking: str, names: np.ndarray, *columns: str) -> pd.DataFrame:
    ends = {"source": names[edges["low"]], "target": names[edges["high"]]}
    return pd.DataFrame({"ranking": ranking, **ends, **{column: edges[column].to_numpy() for column in columns}})


def centrality(hit_list: HitList, network: Network, genes: Genes, ledger: Ledger) -> Tables:
    """The centrality of each hit that the networks know, in the part of them that joins hit to hit.

    That part is small and Lanczos's steps are many, so a GPU would only wait for its launches.
    """
    names, layers = genes.names, among(network.layers, hit_list.hits, len(genes))
    edges, layers = among(network.edges, hit_list.hits, len(genes)), layers[layers["weight"] > 0]
    values = np.zeros(len(genes))
    if len(layers):
        nodes, pairs = np.unique(layers[["low", "high"]].to_numpy(), return_inverse=True)
        parts = (pairs.reshape(-1, 2), layers["weight"].to_numpy(), layers["layer"].to_numpy())
        ends, weights, layer = (torch.tensor(part, device="cpu") for part in parts)
        result = joint_centrality(ends, weights, layer, len(nodes))
        values[nodes] = result.values.numpy().round(11) + 0.0  # beyond that lies the solver's noise
        if not result.converged:
            ledger.note(f"The centrality of {hit_list.name} did not converge; read it as approximate.")
        elif not result.unique:
            ledger.note(f"The centrality of {hit_list.name} is one of several equal answers: parts of its network tie.")
        if values.min() < -1e-6:
            ledger.note(f"Some centralities of {hit_list.name} are negative, because the networks disagree.")
    else:
        ledger.note(f"No edge joins two hits of {hit_list.name}, so they have no centrality.")
        values[:] = np.nan
    partners = np.bincount(edges[["low", "high"]].to_numpy().ravel(), minlength=len(genes))
    columns = {"gene": names[hit_list.hits], "centrality": values[hit_list.hits], "partners": partners[hit_list.hits]}
    table = pd.DataFrame({"ranking": hit_list.name, **columns, "rank": hit_list.table["rank"]})
    table = table[np.isin(hit_list.hits, np.concatenate(list(network.known.values())))]
    return {
        "centrality": table.sort_values("centrality", ascending=False, kind="stable"),
        "hit_edges": _named(edges, hit_list.name, names, "confidence", "evidence"),
    }


def hub_costs(degrees: np.ndarray, penalty: float) -> np.ndarray:
    """What each gene adds to the cost of its edges: nothing up to the mean degree, then as the root of the excess.

    >>> hub_costs(np.array([1, 1, 1, 13]), 0.1).round(2)
    array([0.  , 0.  , 0.  , 0.08])
    """
    return penalty * (np.sqrt(degrees / degrees[degrees > 0].mean()) - 1).clip(0)


def trees(
    lists: Sequence[HitList], network: Network, seeds: np.ndarray, genes: Genes, options: ContextOptions, ledger: Ledger
) -> list[Tables]:
    """Each ranking's prize-collecting Steiner tree."""
    names, costs = genes.names, network.edges["cost"].to_numpy()
    # Nodes are numbered by name, so that neither the order of a file nor another ranking decides between equal trees.
    nodes = np.flatnonzero(np.bincount(network.edges[["low", "high"]].to_numpy().ravel()))
    nodes = nodes[np.argsort(np.array(list(genes.numbers))[nodes])]
    place = np.full(len(genes), -1)
    place[nodes] = np.arange(len(nodes))
    unit = 2 * float(np.median(costs)) or 1 if costs.max() > 1 else 1  # costs from confidences lie around a half
    toll = unit * hub_costs(network.degrees, options.hub_penalty)
    pairs = network.edges[["low", "high"]].to_numpy()
    graph, forced = graph_of(place[pairs], costs + toll[pairs].sum(1), len(nodes)), place[seeds]

    def grow(hit_list: HitList) -> Tables:
        prize = np.zeros(len(genes))
        prize[hit_list.hits] = hit_list.table["prize"] * (1 if hit_list.given_prizes else unit)
        tree = steiner_tree(graph, prize[nodes], forced)
        held = nodes[tree.nodes]
        share = np.full(len(nodes), np.nan)
        if options.stability_runs and len(held):
            share = stability(
                graph, prize[nodes], forced, tree, runs=options.stability_runs, noise=options.noise, seed=options.seed
            )
        apart = (f"{name} in {hit_list.name}" for name in names[np.setdiff1d(seeds, held)])
        ledger.leave_out("seed gene", "no path joins it to the tree", apart)
        edges = network.find(nodes[tree.pairs])
        edges = edges.assign(penalty=toll[edges[["low", "high"]].to_numpy()].sum(1))
        ranks = pd.Series(np.arange(1, len(hit_list.genes) + 1) if hit_list.ordered else None, hit_list.genes, "Int64")
        about = {
            "gene": names[held],
            "role": np.where(np.isin(held, seeds), "seed", np.where(np.isin(held, hit_list.hits), "hit", "linker")),
            "rank": ranks.reindex(held).array,
            "prize": prize[held],
            "degree": np.bincount(tree.pairs.ravel(), minlength=len(nodes))[tree.nodes],
            "network_degree": network.degrees[held],
            "stability": share[tree.nodes],
        }
        paid, lost = edges["cost"].sum() + edges["penalty"].sum(), prize[np.setdiff1d(nodes, held)].sum()
        totals = {"nodes": len(held), "edges": len(edges), "hits": np.isin(held, hit_list.hits).sum(), "cost": paid}
        table = pd.DataFrame({"ranking": hit_list.name, **about})
        return {
            "steiner_nodes": table.sort_values(["degree", "prize"], ascending=False, kind="stable"),
            "steiner_edges": _named(edges, hit_list.name, names, "cost", "penalty", "confidence", "evidence"),
            "trees": pd.DataFrame(
                [{"ranking": hit_list.name, **totals, "prizes_left_out": lost, "objective": paid + lost}]
            ),
        }

    grown = []
    with progress.task("Growing trees", len(lists)) as advance:
        for hit_list in lists:
            grown.append(grow(hit_list))
            advance(1)
    return grown


def overlay(hit_list: HitList, network: Network, genes: Genes, ledger: Ledger) -> Tables:
    """Every edge between the genes of a phenotypic network, in it or in the known one."""
    assert hit_list.edges is not None
    first, second = (genes.number(hit_list.edges[end]) for end in ("source", "target"))
    same = hit_list.edges[first == second]
    ledger.leave_out("phenotypic edge", "joins reagents of one gene", same["source"])
    seen = hit_list.edges["distance"][first != second].groupby(pair_keys(first, second)[first != second]).min()
    known = among(network.edges, hit_list.hits, len(genes))
    known = known.set_axis(pair_keys(known["low"].to_numpy(), known["high"].to_numpy()))
    keys = np.union1d(seen.index, known.index).astype(np.int64)
    edges = known.reindex(keys).assign(low=keys >> 32, high=keys & 0xFFFFFFFF, distance=seen.reindex(keys))
    covered = np.isin(edges[["low", "high"]], np.concatenate(list(network.known.values()))).all(1)
    status = np.where(~np.isin(keys, seen.index), "known", np.where(np.isin(keys, known.index), "shared", "new"))
    edges = edges.assign(status=status, both_in_network=covered).sort_values(
        ["status", "distance"], ascending=[False, True]
    )
    return {"overlay": _named(edges, hit_list.name, genes.names, "status", "distance", "confidence", "both_in_network")}

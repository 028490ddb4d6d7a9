"""All tables of edges as one graph."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError
from hcs_torch.experiments.context.method.edges import (
    channel_of,
    edges_in,
    filtered,
    is_mania_export,
    kinds_in,
    one_kind,
)
from hcs_torch.experiments.context.method.genes import Genes
from hcs_torch.experiments.context.options import ContextOptions
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import matching, select


@dataclass
class Network:
    """All the networks, in gene numbers, with the lower end of each edge first."""

    layers: pd.DataFrame  # a row an edge of a network: low, high, layer, weight, confidence, cost, evidence
    edges: pd.DataFrame  # the same, with the cheapest row of each pair, sorted by pair
    layer_names: list[str]
    degrees: np.ndarray  # by gene number, before the cut at `seed_distance`
    known: dict[str, np.ndarray]  # the genes of each file, before any filter

    def find(self, pairs: np.ndarray) -> pd.DataFrame:
        """The rows of :attr:`edges` for ``pairs`` (n, 2), which must exist."""
        keys = pair_keys(self.edges["low"].to_numpy(), self.edges["high"].to_numpy())
        return self.edges.iloc[keys.searchsorted(pair_keys(*pairs.T))]


def pair_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One number for each unordered pair of genes."""
    return np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second)


def among(edges: pd.DataFrame, members: np.ndarray, genes: int) -> pd.DataFrame:
    """The ``edges`` that join two of ``members``."""
    inside = np.bincount(members, minlength=genes) > 0
    return edges[inside[edges["low"].to_numpy()] & inside[edges["high"].to_numpy()]]


def combine(
    tables: Mapping[str, pd.DataFrame], genes: Genes, hits: np.ndarray, options: ContextOptions, ledger: Ledger
) -> Network:
    """Read the edges of every table, and keep those of the wanted evidence and confidence."""
    offered = {name: kinds_in(table, name, options) for name, table in tables.items()}
    kinds = list(dict.fromkeys(kind for own, _ in offered.values() for kind in own))
    patterns = [(not matching(kinds, own) and channel_of(own)) or own for own in options.evidence]
    wanted = select(kinds, patterns, "evidence", "kind of edge") if patterns else kinds
    parts, known = [], {}
    layer_names: list[str] = []
    for name, table in tables.items():
        edges = edges_in(table, name, genes, ledger, options.columns)
        known[name] = np.flatnonzero(np.bincount(edges[["low", "high"]].to_numpy().ravel()))
        genes.require_shared(known[name], hits, f"network {name}")
        edges = filtered(edges, table, name, offered[name][1], wanted if patterns else None, options, ledger)
        # A GeneMANIA export holds a network for each kind of evidence.
        groups = edges["evidence"] if is_mania_export(table) else one_kind(name, edges.index)
        codes, distinct = pd.factorize(groups)
        parts.append(edges.assign(layer=codes + len(layer_names)))
        layer_names += list(distinct)
    evidence = pd.api.types.union_categoricals([part.pop("evidence") for part in parts])
    rows = pd.concat(parts, ignore_index=True).assign(evidence=evidence)
    if rows.empty:
        raise InputError("no edge between two genes is left in the networks; lower min_confidence, or widen evidence")
    order, edge, in_layer = _cheapest(rows)
    edges = rows.iloc[order[edge]]
    layers = rows.iloc[order[in_layer]] if len(layer_names) > 1 else edges
    if len(layer_names) > 1:  # weights of different networks can be compared only as quantiles
        layers = layers.assign(weight=layers.groupby("layer")["weight"].rank(method="max", pct=True))
    return Network(layers, edges, layer_names, np.bincount(edges[["low", "high"]].to_numpy().ravel()), known)


def _cheapest(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows in order of pair and cost; which of those is its pair's cheapest, and which is that within its layer."""
    keys = pair_keys(rows["low"].to_numpy(), rows["high"].to_numpy())
    order = np.argsort(keys)  # many times quicker than a sort by several keys, which only repeated pairs need
    keys = keys[order]
    first = np.diff(keys, prepend=-1) > 0
    again = np.flatnonzero(~first | ~np.append(first[1:], True))
    order[again] = order[again][np.lexsort([order[again], rows["cost"].to_numpy()[order[again]], keys[again]])]
    in_layer = first.copy()
    in_layer[again] = ~pd.DataFrame({"pair": keys[again], "layer": rows["layer"].to_numpy()[order[again]]}).duplicated()
    return order, first, in_layer


def near_seeds(network: Network, seeds: np.ndarray, steps: int, genes: int, ledger: Ledger) -> Network:
    """The part of the network within ``steps`` edges of a seed gene."""
    low, high, near = network.edges["low"].to_numpy(), network.edges["high"].to_numpy(), np.zeros(genes, bool)
    near[seeds] = True
    for _ in range(min(steps, genes)):
        if not (leaving := near[low] != near[high]).any():
            break
        near[low[leaving]] = near[high[leaving]] = True
    layers, edges = (among(part, np.flatnonzero(near), genes) for part in (network.layers, network.edges))
    ledger.note(f"seed_distance={steps} keeps {near.sum():,} genes and {len(edges):,} of {len(low):,} edges.")
    return Network(layers, edges, network.layer_names, network.degrees, network.known)

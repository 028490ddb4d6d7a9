"""All tables of edges as one graph."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError
from hcs_torch.experiments.context.method.genes import Genes
from hcs_torch.experiments.context.options import ContextOptions
from hcs_torch.ledger import Ledger

UNKNOWN_CONFIDENCE = 0.5
MOTIF = "motif"  # the evidence of a predicted site


@dataclass(kw_only=True)
class EdgeList:
    """One source of edges."""

    name: str
    genes: np.ndarray  # the names of all that it knows
    edges: pd.DataFrame  # source and target (places in `genes`), evidence; weight, confidence and cost, or NaN
    rows: int  # its edges of any evidence
    layered: bool = False  # each kind of evidence is a network of its own
    predicted: bool = False  # it holds only what this run found, which need not touch the screened genes


def one_kind(label: str, index: pd.Index) -> pd.Series:
    """A column of evidence that is ``label`` throughout."""
    return pd.Series(pd.Categorical.from_codes(np.zeros(len(index), np.int8), [label]), index)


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


def _usable(source: EdgeList, numbers: np.ndarray, least: float, ledger: Ledger) -> pd.DataFrame:
    """The edges of enough confidence, without loops, between the gene ``numbers``."""
    first, second = (numbers[source.edges[end].to_numpy()] for end in ("source", "target"))
    edges = source.edges.drop(columns=["source", "target"])
    edges = edges.assign(low=np.minimum(first, second), high=np.maximum(first, second))
    weak, loop = edges["confidence"] < least - 1e-9, first == second
    other = source.rows - len(edges)
    dropped = {"other evidence": other, "below min_confidence": weak.sum(), "loops": (loop & ~weak).sum()}
    if any(dropped.values()):  # there may be millions, so they are counted and not listed
        reasons = ", ".join(f"{number:,} ({reason})" for reason, number in dropped.items() if number)
        ledger.note(f"Of the {source.rows:,} rows of network {source.name}, these are left out: {reasons}.")
    typical = edges["weight"].median() if edges["weight"].count() else 1
    return edges[~weak & ~loop].fillna({"weight": typical, "cost": 1 - UNKNOWN_CONFIDENCE})


def combine(
    sources: Sequence[EdgeList], genes: Genes, screened: np.ndarray, options: ContextOptions, ledger: Ledger
) -> Network | None:
    """Number the genes of every source, and keep the edges of enough confidence. Predictions may give none."""
    parts, known = [], {}
    layer_names: list[str] = []
    for source in sources:
        numbers = genes.number(source.genes, rename=True)
        known[source.name] = np.unique(numbers)
        if not source.predicted:
            genes.require_shared(known[source.name], screened, f"network {source.name}")
        edges = _usable(source, numbers, options.min_confidence, ledger)
        codes, distinct = pd.factorize(edges["evidence"] if source.layered else one_kind(source.name, edges.index))
        parts.append(edges.assign(layer=codes + len(layer_names)))
        layer_names += list(distinct)
    if not layer_names and all(source.predicted for source in sources):
        return None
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

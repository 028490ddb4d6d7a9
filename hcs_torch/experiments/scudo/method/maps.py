"""A signature map as tables: the paper's outputs for one set of samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.experiments.scudo.method.clusters import DiseaseGenes, find_clusters, name_clusters
from hcs_torch.experiments.scudo.method.folds import by_name
from hcs_torch.experiments.scudo.method.labels import DESIGN_COLUMNS, in_order
from hcs_torch.experiments.scudo.options import ScudoOptions
from hcs_torch.ops.graphs import maps
from hcs_torch.ops.segments import take
from hcs_torch.ops.signatures.extract import Signatures, consensus

LANDMARKS = 300  # a larger map is laid out and clustered by this many of its samples, drawn at random
NEIGHBOURS = 20  # edges that each sample keeps where a map has too many to draw
LARGE_TIE = 0.1  # of a signature's length ...
ROUNDING_TIE = 5  # ... and more genes than rounded values tie by chance
DECIMALS = 10  # of distances in tables: far finer than the step between two scores, and half the text
MAP_TABLES = ("distances", "edges", "samples", "clusters", "signatures", "consensus")  # those that are written


@dataclass(repr=False)
class SignatureMap:
    """The tables of one map, named as their files are."""

    distances: pd.DataFrame  # square and shifted; the first column is the sample
    edges: pd.DataFrame
    samples: pd.DataFrame  # group, cluster, its name, number of edges, and place on the map
    clusters: pd.DataFrame
    signatures: pd.DataFrame  # side, position, then a column a sample
    consensus: pd.DataFrame  # the same with a column a group
    backbone: pd.DataFrame  # each sample's shortest edges; `rank` 1 is a nearest neighbour's
    neighbours: np.ndarray  # (samples, few) each one's nearest, as places among the samples
    neighbour_distances: np.ndarray
    positions: np.ndarray  # (samples, genes) where each of the model's genes stands in each sample, 0 for the highest
    tied: int  # samples whose signature ends inside a large tie

    def __repr__(self) -> str:
        return f"SignatureMap({len(self.samples):,} samples, {len(self.edges):,} edges, {len(self.clusters)} clusters)"


def draw_map(
    distances: Tensor,
    samples: pd.DataFrame,
    disease_values: pd.DataFrame,
    disease_genes: DiseaseGenes,
    options: ScudoOptions,
) -> dict[str, Any]:
    """The tables of a :class:`SignatureMap` that come from ``distances``, which are shifted in place."""
    count, names = len(samples), pd.Index(samples["sample"], dtype=object)
    limit = maps.edge_limit(maps.shift_(distances), options.edge_fraction)
    pairs, lengths = (part.cpu().numpy() for part in maps.edges(distances, limit))
    order = by_name(samples["sample"])  # so that the file's order changes neither the clusters nor the picture
    landmarks = order[np.sort(np.random.default_rng(options.seed).permutation(count)[:LANDMARKS])]
    chosen = torch.tensor(landmarks, device=distances.device)
    x, y = maps.layout(distances, chosen, chosen.new_tensor(np.argsort(order))).double().cpu().numpy().T.round(4)
    cluster = find_clusters(take(distances, chosen).cpu().numpy(), landmarks, limit, options.seed)
    neighbours = maps.nearest(distances, min(NEIGHBOURS, count - 1)).cpu().numpy()
    square = distances.cpu().numpy()

    def edge_table(pairs: np.ndarray, lengths: np.ndarray) -> pd.DataFrame:
        source, target = (pd.Categorical.from_codes(ends, names) for ends in pairs.T)
        return pd.DataFrame({"source": source, "target": target, "distance": lengths.round(DECIMALS)}, copy=False)

    neighbour_distances = np.take_along_axis(square, neighbours, 1)
    rank, sample = np.nonzero(limit >= neighbour_distances.T)
    short, first = np.unique(np.sort(np.stack([sample, neighbours[sample, rank]], 1)), axis=0, return_index=True)
    backbone = edge_table(short, square[short[:, 0], short[:, 1]]).assign(rank=rank[first] + 1)

    samples = samples.drop(columns=DESIGN_COLUMNS, errors="ignore").assign(cluster=cluster)
    clusters = name_clusters(
        samples, square, disease_values, disease_genes, "predicted" if "predicted" in samples else "group"
    )
    samples = samples.assign(
        cluster_name=clusters["name"].to_numpy()[cluster - 1],
        edges=np.bincount(pairs.ravel(), minlength=count),
        x=x,
        y=y,
    )
    # The matrix is symmetric, and as its transpose each column is one stretch of memory, which writes without a copy.
    numbers = pd.DataFrame(square.round(DECIMALS, out=square).T, columns=names, copy=False)
    return {
        "distances": pd.concat([samples[["sample"]], numbers], axis=1),
        "edges": edge_table(pairs, lengths),
        "samples": samples if samples["known"].any() else samples.drop(columns="known"),
        "clusters": clusters,
        "backbone": backbone,
        "neighbours": neighbours,
        "neighbour_distances": neighbour_distances,
    }


def grouping(samples: pd.DataFrame) -> pd.Series:
    """Each sample's group. Where no sample has one, the predicted groups are used, or else the clusters."""
    given = (samples[name] for name in ("group", "predicted") if name in samples and samples[name].any())
    return next(given, "cluster " + samples["cluster"].astype(str))


def list_signatures(ranks: Tensor, ranked: Signatures, genes: pd.Index, samples: pd.DataFrame) -> dict[str, Any]:
    """The tables of each sample's signature and each group's consensus. ``ranks`` are the mid-ranks of ``genes``."""
    by = grouping(samples)
    groups = pd.Index(in_order(by), dtype=object)
    order, ties = consensus(ranks, ranked, torch.tensor(groups.get_indexer(by), device=ranks.device))
    n_up, n_down = ranked.up.shape[2], ranked.down.shape[2]
    places = pd.DataFrame(
        {"side": ["up"] * n_up + ["down"] * n_down, "position": [*range(1, n_up + 1), *range(1, n_down + 1)]}
    )

    def table(up: Tensor, down: Tensor, names: pd.Index) -> pd.DataFrame:
        members = genes.to_numpy(object)[torch.cat([up, down], 1).cpu().numpy()]
        return pd.concat([places, pd.DataFrame(members.T, columns=names, dtype=object, copy=False)], axis=1)

    return {
        "signatures": table(ranked.up[0], ranked.down[0], pd.Index(samples["sample"].to_numpy(), dtype=object)),
        "consensus": table(order[:, :n_up], order[:, -n_down:], groups),
        "positions": ranked.positions[0].cpu().numpy(),
        "tied": int((ties > max(LARGE_TIE * min(n_up, n_down), ROUNDING_TIE)).sum()),
    }

"""Signatures, the distances between treatments, and the network of those that look alike."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.errors import counted, some
from hcs_torch.experiments.phenotypes.method.cells import Cells, some_rows
from hcs_torch.experiments.phenotypes.method.replicates import TECHNICAL, Replicates, paired
from hcs_torch.experiments.phenotypes.options import PhenotypesOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.density.hellinger import hellinger, paired_hellinger, sampling_floor
from hcs_torch.ops.graphs import maps
from hcs_torch.ops.segments import Segments
from hcs_torch.ops.sort import sort

NOISY_CELLS = 100  # with fewer in a signature, sampling alone comes near both cut-offs
MOST_COMPARED = 200  # treatments whose distances are compared between replicates
LANDMARKS = 200

EDGE_COLUMNS = ["source", "target", "distance", "floor", "technical", "biological", "source_gene", "target_gene"]


def count_clusters(cells: Cells, cluster: np.ndarray, clusters: int, half: np.ndarray) -> np.ndarray:
    """The cells (wells, halves, clusters) of each well in each cluster."""
    rows = np.flatnonzero(cluster)
    keys = (cells.well[rows].astype(np.int64) * 2 + half[rows]) * clusters + cluster[rows] - 1
    return np.bincount(keys, minlength=len(cells.wells) * 2 * clusters).reshape(-1, 2, clusters)


def signature_table(names: pd.DataFrame, counts: np.ndarray) -> pd.DataFrame:
    """A row for each of ``names`` that has clustered cells, and each cluster: its cells and their share."""
    names, counts = names[counts.any(1)], counts[counts.any(1)]
    table = names.iloc[np.arange(len(names)).repeat(counts.shape[1])].reset_index(drop=True)
    cluster = np.tile(np.arange(1, counts.shape[1] + 1), len(names))
    return table.assign(cluster=cluster, cells=counts.ravel(), share=(counts / counts.sum(1, keepdims=True)).ravel())


def reproducible_wells(
    cells: Cells, counts: np.ndarray, eligible: np.ndarray, options: PhenotypesOptions
) -> tuple[np.ndarray, np.ndarray]:
    """Each well's median distance to its treatment's other wells, and whether it joins the treatment's signature."""
    wells, distance, ledger = cells.wells, np.full(len(counts), np.nan), cells.ledger
    rows = np.flatnonzero(counts.any(1) & eligible)
    if not len(rows):
        return distance, np.zeros(len(counts), bool)
    segments = Segments.of(torch.tensor(pd.factorize(wells["treatment"].iloc[rows])[0], device=cells.device))
    laid_out = torch.tensor(counts[rows], device=cells.device)[segments.order].T
    # The first of a well's sorted distances is to itself. Of two middle ones the lower counts, or one bad well of
    # three would condemn all.
    medians = [sort(hellinger(slab.permute(1, 2, 0)))[..., slab.shape[2] // 2] for slab in segments.slabs(laid_out)]
    medians = [slab if slab.shape[1] > 1 else slab * torch.nan for slab in medians]
    distance[rows[segments.order.cpu().numpy()]] = torch.cat([slab.flatten() for slab in medians]).cpu().numpy()

    passed = pd.Series(distance <= options.replicate_distance)
    kept = passed & (passed.groupby(wells["treatment"]).transform("sum") > 1)
    planned = wells.groupby("treatment")["well"].transform("size")
    if (planned.iloc[rows] == 1).mean() > 0.5:
        ledger.note("Most treatments have one well, so their signatures could not be checked against a replicate.")
        kept |= (planned == 1) & wells.index.isin(rows)
    for reason, lost in (
        (f"further than {options.replicate_distance:g} from its replicates", distance > options.replicate_distance),
        ("no second well agrees with it", ~(distance > options.replicate_distance) & wells.index.isin(rows) & ~kept),
    ):
        ledger.leave_out("well", f"not in the network: {reason}", (wells["plate"] + " " + wells["well"])[lost])
    return distance, kept.to_numpy()


def link_treatments(
    cells: Cells,
    counts: np.ndarray,
    kept: np.ndarray,
    replicates: Replicates,
    treatments: pd.DataFrame,
    options: PhenotypesOptions,
) -> tuple[dict[str, pd.DataFrame], pd.DataFrame]:
    """The tables from treatment_signatures to edges, and the distances of one replicate against another."""
    node, names = pd.factorize(cells.wells["treatment"][kept], sort=True)
    pooled = np.zeros((len(names), len(replicates.names), *counts.shape[1:]), np.int64)  # batches, halves, clusters
    np.add.at(pooled, (node, replicates.batch[kept]), counts[kept])
    parts = torch.tensor(pooled, device=cells.device)
    whole = parts.sum((1, 2))
    distances = hellinger(whole)
    nodes = (
        treatments.set_index("treatment")
        .loc[names, ["gene", "role", "penetrance"]]
        .rename_axis("treatment")
        .reset_index()
    )
    nodes = nodes.assign(
        wells=np.bincount(node), cells=pooled.sum((1, 2, 3)), main_cluster=pooled.sum((1, 2)).argmax(1) + 1
    )
    nodes["floor"] = sampling_floor(whole, whole).cpu().numpy()
    landmarks = torch.tensor(some_rows(np.arange(len(names)), LANDMARKS, options.seed), device=cells.device)
    nodes[["x", "y"]] = maps.layout(distances, landmarks).cpu().numpy() if len(names) > 1 else 0.0
    if len(noisy := nodes["treatment"][nodes["cells"] < NOISY_CELLS]):
        cells.ledger.note(
            f"With under {NOISY_CELLS} clustered cells, the distances of {some(noisy)} are largely sampling "
            "noise; see their floor."
        )

    edges = _edges(parts, distances, nodes, options, cells.ledger)
    confirmed = edges["technical"] & edges["biological"].fillna(True).astype(bool)
    if len(edges) and edges["biological"].isna().any():
        count = counted(int(edges["biological"].isna().sum()), "close pair")
        cells.ledger.note(
            f"{count} had no second biological replicate, so technical replicates alone could confirm them."
        )
    tables = {
        "treatment_signatures": signature_table(nodes[["treatment"]], pooled.sum((1, 2))),
        "nodes": nodes,
        "edges": edges[confirmed].reset_index(drop=True),
        "unconfirmed_edges": edges[~confirmed].reset_index(drop=True),
    }
    if len(names) <= options.max_distances:
        floors = in_blocks(
            lambda rows: sampling_floor(*torch.broadcast_tensors(whole[rows, None], whole)),
            len(whole),
            200 * whole.numel(),
            cells.device,
            "Comparing",
        )
        tables |= {"distances": _square(distances, names), "floors": _square(torch.cat(floors), names)}
    else:
        cells.ledger.note(
            f"distances.csv and floors.csv are empty for over {options.max_distances:,} treatments; "
            f"max_distances={len(names)} writes them."
        )
    return tables, _distance_pairs(parts, names, replicates, options.seed)


def _square(values: Tensor, names: pd.Index) -> pd.DataFrame:
    header = [f"{name} (treatment)" if name == "treatment" else name for name in names]
    return pd.concat([pd.Series(names, name="treatment"), pd.DataFrame(values.cpu().numpy(), columns=header)], axis=1)


def _close_pairs(distances: Tensor, options: PhenotypesOptions, ledger: Ledger) -> tuple[Tensor, Tensor]:
    """The pairs (pairs, 2) within the distance, of which one is among the other's nearest, and their distances."""
    count = len(distances)
    nearest = maps.nearest(distances, min(options.max_neighbours + 1, count - 1))
    source = torch.arange(count, device=distances.device)[:, None].expand_as(nearest)
    close = distances.gather(1, nearest) < options.edge_distance
    if bool(close[:, options.max_neighbours :].any()):
        ledger.note(
            f"Each treatment was linked to its {options.max_neighbours} nearest alone, though more are close; "
            "max_neighbours allows more."
        )
    close[:, options.max_neighbours :] = False
    keys = (torch.minimum(source, nearest) * count + torch.maximum(source, nearest))[close].unique()
    return torch.stack([keys // count, keys % count], 1), distances.flatten()[keys]


def _edges(
    parts: Tensor, distances: Tensor, nodes: pd.DataFrame, options: PhenotypesOptions, ledger: Ledger
) -> pd.DataFrame:
    """The close pairs, and whether both halves of a biological replicate, and two such replicates, show them."""
    (pairs, lengths), limit = _close_pairs(distances, options, ledger), options.edge_distance
    if not len(pairs):
        return pd.DataFrame(columns=EDGE_COLUMNS).astype({"technical": bool, "biological": "boolean"})

    def check(block: slice) -> tuple[Tensor, ...]:
        first, second = parts[pairs[block, 0]], parts[pairs[block, 1]]
        batches = paired_hellinger(first.sum(2), second.sum(2))
        halves = (paired_hellinger(first, second) < limit).all(2).any(1)
        halves |= (paired_hellinger(first.sum(1), second.sum(1)) < limit).all(1)
        return (
            sampling_floor(first.sum((1, 2)), second.sum((1, 2))),
            halves,
            (batches < limit).sum(1),
            batches.isfinite().sum(1),
        )

    checks = in_blocks(check, len(pairs), 200 * parts[0].numel(), parts.device, "Confirming edges")
    floor, technical, close, measured = (torch.cat(blocks).cpu().numpy() for blocks in zip(*checks, strict=True))
    ends = pairs.cpu().numpy().T
    biological = pd.Series(close > 1, dtype="boolean").where(measured > 1)
    columns = [*nodes["treatment"].to_numpy()[ends], lengths.cpu().numpy(), floor, technical, biological]
    table = pd.DataFrame(dict(zip(EDGE_COLUMNS, [*columns, *nodes["gene"].to_numpy()[ends]], strict=True)))
    return table.sort_values("distance", kind="stable")


def _distance_pairs(parts: Tensor, names: pd.Index, replicates: Replicates, seed: int) -> pd.DataFrame:
    chosen = some_rows(np.arange(len(names)), MOST_COMPARED, seed)
    parts, names = parts[chosen.tolist()], names[chosen].to_numpy(object)
    first, second = np.triu_indices(len(names), 1)

    def between(counts: Tensor) -> list[pd.Series]:
        lengths = hellinger(counts.transpose(0, 1)).cpu().numpy()[:, first, second]
        return [pd.Series(replicate, names[first] + " - " + names[second]) for replicate in lengths]

    halves, batches = between(parts.sum(1)), between(parts.sum(2))
    tables = [paired(title, "distance", batches[a], batches[b]) for title, a, b in replicates.pairs()]
    return pd.concat([paired(TECHNICAL, "distance", *halves), *tables], ignore_index=True)

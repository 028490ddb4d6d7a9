"""Kinases' substrates, predicted from their motifs as the M-RAM paper does with Scansite."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from hcs_torch.errors import InputError
from hcs_torch.experiments.context.method.networks import MOTIF, EdgeList, one_kind
from hcs_torch.experiments.context.options import ContextOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.ranking.motifs import best_sites

RESIDUES = "ACDEFGHIKLMNPQRSTVWY"  # any other letter scores 0


@dataclass(kw_only=True)
class Motifs:
    """Kinases' matrices, and the proteins to search."""

    matrices: dict[str, pd.DataFrame]  # by kinase: a row a position, 0 being the site's, and a column a residue
    proteins: pd.DataFrame  # gene, protein, sequence


def motif_edges(motifs: Motifs, options: ContextOptions, device: torch.device, ledger: Ledger) -> pd.DataFrame:
    """A row for each kinase and each of its best sites."""
    offsets = sorted({offset for matrix in motifs.matrices.values() for offset in matrix.index})
    matrices = [matrix.reindex(offsets, columns=[*RESIDUES]).fillna(0) for matrix in motifs.matrices.values()]
    # One text holds all proteins, with gaps that no window reaches across.
    gap, sequences = "-" * max(-offsets[0], offsets[-1], 1), motifs.proteins["sequence"]
    letters = np.frombuffer(gap.join(["", *sequences, ""]).encode("ascii", "replace"), np.uint8)
    starts = len(gap) + np.r_[0, np.cumsum(sequences.str.len().to_numpy() + len(gap))[:-1]]
    sites = np.flatnonzero(np.isin(letters, list(options.motif_residues.upper().encode()), kind="table"))
    if not len(sites):
        raise InputError(f"no protein holds a residue of {options.motif_residues.upper()}; give proteins' sequences")
    numbers = np.full(256, len(RESIDUES), np.uint8)
    numbers[list(RESIDUES.encode())] = range(len(RESIDUES))
    windows = np.stack([numbers[letters[sites + offset]] for offset in offsets], 1)
    values = torch.tensor(np.array(matrices, np.float32), device=device)
    found = best_sites(torch.from_numpy(windows).to(device), values, options.motif_percentile)
    matrix, site, score, percentile = (part.cpu().numpy() for part in found)
    protein = starts.searchsorted(sites[site], "right") - 1
    ledger.note(f"{len(sites):,} sites of {len(sequences):,} proteins were scored against each motif.")
    return pd.DataFrame(
        {
            "source": np.array(list(motifs.matrices), dtype=object)[matrix],
            "target": motifs.proteins["gene"].to_numpy()[protein],
            "position": sites[site] - starts[protein] + 1,
            "score": score.astype(float).round(5),
            "percentile": percentile,
            "protein": motifs.proteins["protein"].to_numpy()[protein],
        }
    )


def as_edge_list(sites: pd.DataFrame, motifs: Motifs) -> EdgeList:
    """An edge for each kinase and gene with a site. A prediction has no confidence."""
    names = pd.Index([*motifs.matrices, *motifs.proteins["gene"]]).unique()
    edges = pd.DataFrame({end: names.get_indexer(sites[end]) for end in ("source", "target")}).drop_duplicates()
    edges = edges.assign(weight=np.nan, confidence=np.nan, cost=np.nan, evidence=one_kind(MOTIF, edges.index))
    return EdgeList(name="motifs", genes=names.to_numpy(), edges=edges, rows=len(edges), predicted=True)

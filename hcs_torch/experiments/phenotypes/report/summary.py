"""The answer of single-cell phenotyping in a few sentences, for the terminal and the top of the report."""

import numpy as np
import torch

from hcs_torch.cellular.treatments import CONTROL
from hcs_torch.errors import counted, some
from hcs_torch.experiments.phenotypes.method.analysis import PhenotypesResult
from hcs_torch.experiments.phenotypes.options import PhenotypesOptions
from hcs_torch.experiments.phenotypes.simulate import CellScreen
from hcs_torch.ops import partitions

Truth = tuple[CellScreen, np.ndarray]  # the screen, and each cell's phenotype


def summarise(result: PhenotypesResult, options: PhenotypesOptions, truth: Truth | None) -> list[str]:
    """What was analysed, the hits, the phenotypes and the network; or how far the analysis got."""
    wells = result.wells
    lines = [
        f"Used {wells['cells'].sum():,} of {counted(len(result.cells), 'cell')} and "
        f"{counted(len(result.features), 'feature')}, "
        f"from {counted(len(wells), 'well')} on {counted(wells['plate'].nunique(), 'plate')}."
    ]
    for row in result.quality.itertuples():
        lines.append(
            f"Cell quality: precision {row.precision:.1%}, recall {row.recall:.1%} and average precision "
            f"{row.average_precision:.3f} on {row.held_out:,} held-out cells; "
            f"{wells['poor_quality'].sum():,} cells removed."
        )
    if result.model:
        lines += _penetrance(result, options)
    if len(result.clusters):
        line = f"{result.clusters['cells'].sum():,} cells form {len(result.clusters)} phenotype clusters."
        if len(result.nodes) > 1:
            edges = result.edges
            closest = f"; closest: {some(edges['source'][:3] + ' - ' + edges['target'][:3])}" if len(edges) else ""
            line += f" {len(result.nodes):,} treatments have {counted(len(edges), 'confirmed edge')}{closest}."
        lines.append(line)
    agreed = result.agreement.dropna()
    if len(agreed):
        kinds = agreed.groupby([agreed["comparison"].str.partition(":")[0], "measure"], sort=False)["r"].median()
        figures = (
            f"{kind} penetrance R² {r**2:.2f}" if measure == "penetrance" else f"{kind} distance R {r:.2f}"
            for (kind, measure), r in kinds.items()
        )
        lines.append(f"Replicates: {', '.join(figures)}.")
    if result.stopped:
        lines.append(result.stopped)
    return lines if truth is None else [*lines, _found(result, *truth)]


def headline(result: PhenotypesResult) -> dict[str, float]:
    """The figures by which runs compare; those of steps that were not reached are absent."""
    wells = result.wells
    figures = {"cells": int(wells["cells"].sum()), "features": len(result.features)}
    if not result.model:
        return {**figures}
    controls = wells[(wells["role"] == CONTROL) & (wells["cells"] > 0)]
    share = {"control_penetrance": float(controls["outside"].sum() / controls["cells"].sum())} if len(controls) else {}
    hits = int(result.treatments["hit"].sum())
    return {**figures, **share, "hits": hits, "clusters": len(result.clusters), "edges": len(result.edges)}


def _penetrance(result: PhenotypesResult, options: PhenotypesOptions) -> list[str]:
    assert result.model
    controls = result.wells[(result.wells["role"] == CONTROL) & (result.wells["cells"] > 0)]
    treated = result.treatments[result.treatments["role"] != CONTROL].dropna(subset="penetrance")
    kept = controls[controls["in_model"]] if controls["in_model"].any() else controls
    hits, lines = treated[treated["hit"].fillna(False)], []
    if len(controls):
        share, overall = (own["outside"].sum() / own["cells"].sum() for own in (kept, controls))
        removed = f" ({overall:.1%} with the wells that QC removed)" if len(kept) < len(controls) else ""
        lines.append(
            f"Control ({some(controls['treatment'].unique(), 3)}): {share:.1%} of {kept['cells'].sum():,} cells "
            f"are outside the boundary{removed}."
        )
    if len(treated) and not result.model.control.doubt:
        highest = (hits if len(hits) else treated).head(5)
        listed = some(f"{row.treatment} {row.penetrance:.0%}" for row in highest.itertuples())
        lines.append(
            f"Hits, at {options.min_penetrance:.0%} penetrance: {len(hits):,} of {counted(len(treated), 'treatment')}. "
            f"The highest: {listed}."
        )
    if len(result.genes):
        genes = result.genes["gene"][result.genes["validated"].fillna(False)].unique()
        lines.append(
            f"{counted(len(genes), 'gene')} validated by {counted(options.min_reagents, 'reagent')}: {some(genes)}."
        )
    return lines


def adjusted_rand(result: PhenotypesResult, planted: np.ndarray) -> float:
    """How well the clusters match the ``planted`` phenotypes of the clustered cells, from 0 by chance to 1."""
    cluster = result.cells["cluster"]
    both = torch.from_numpy(np.stack([cluster.dropna().to_numpy(np.int64), planted[cluster.notna()]]))
    return float(partitions.adjusted_rand(both[:1], both[1], int(both.max()) + 1))


def _found(result: PhenotypesResult, screen: CellScreen, planted: np.ndarray) -> str:
    active = set(screen.penetrance.index[screen.penetrance > 0])
    hits = set(result.treatments["treatment"][result.treatments["hit"].fillna(False)])
    edges = set(zip(result.edges["source"], result.edges["target"], strict=True))
    removed, flaws = set(result.qc_path.get("removed", ())), {*screen.bad_features, *screen.bad_wells}
    match = (
        f", and clusters that match the phenotypes with an adjusted Rand index of {adjusted_rand(result, planted):.2f}"
        if len(result.clusters)
        else ""
    )
    return (
        f"Planted truth found: {len(hits & active)} of {len(active)} active treatments ({len(hits - active)} false), "
        f"{len(edges & screen.edges())} of {len(screen.edges())} edges ({len(edges - screen.edges())} false), "
        f"{len(flaws & removed)} of {len(flaws)} unreliable features and wells{match}."
    )

"""The answer of single-cell phenotyping in a few sentences, for the terminal and the top of the report."""

from hcs_torch.cellular.treatments import CONTROL
from hcs_torch.errors import counted, some
from hcs_torch.experiments.phenotypes.method.result import PhenotypesResult
from hcs_torch.experiments.phenotypes.options import PhenotypesOptions


def summarise(result: PhenotypesResult, options: PhenotypesOptions) -> list[str]:
    """What was analysed, the hits, the phenotypes and what to do next; or how far the analysis got."""
    wells = result.wells
    lines = [
        f"Used {wells['cells'].sum():,} of {counted(len(result.cells), 'cell')} and "
        f"{counted(len(result.features), 'feature')}, "
        f"from {counted(len(wells), 'well')} on {counted(wells['plate'].nunique(), 'plate')}."
    ]
    lines += [
        f"{wells['poor_quality'].sum():,} cells of poor quality were removed. Of {row.held_out:,} labelled cells set "
        f"aside as a test, {row.recall:.0%} of the good ones were kept, and {row.precision:.0%} of the kept were good."
        for row in result.quality.itertuples()
    ]
    lines += [*_hits(result, options), *_cell_loss(result), *_phenotypes(result), *filter(None, [result.stopped])]
    if len(result.hits):
        lines.append(
            "Next, look up each hit to see that its wells agree and which features changed, and look at its images."
        )
    return lines


def headline(result: PhenotypesResult) -> dict[str, float]:
    """The figures by which runs compare; those of steps that were not reached are absent."""
    wells = result.wells
    figures = {"cells": int(wells["cells"].sum()), "features": len(result.features)}
    if not result.model:
        return {**figures}
    plates = result.plates.drop_duplicates("plate")
    cells = plates["control_cells"]
    share = (
        {"control_penetrance": float((plates["control_penetrance"] * cells).sum() / cells.sum())} if cells.any() else {}
    )
    found = {"hits": len(result.hits), "cell_loss": int(result.treatments["cell_loss"].sum())}
    return {**figures, **share, **found, "clusters": len(result.clusters), "edges": len(result.edges)}


def _hits(result: PhenotypesResult, options: PhenotypesOptions) -> list[str]:
    treated = result.treatments[result.treatments["role"] != CONTROL].dropna(subset="penetrance")
    if not result.model or result.model.control.doubt or treated.empty:
        return []
    controls = result.wells[result.wells["role"] == CONTROL]
    usual = (
        f", against {controls['penetrance'].median():.0%} in a typical control well" if controls["cells"].any() else ""
    )
    hits, tested = treated[treated["hit"].fillna(False)], counted(int(treated["hit"].count()), "tested treatment")
    named = (hits if len(hits) else treated)[:5]
    highest = some(f"{row.treatment} ({row.penetrance:.0%})" for row in named.itertuples())
    shares = f"The highest shares of unusual cells (penetrance): {highest}{usual}."
    if not result.null_source:
        return [f"No hit was called, as the control wells are too few to show what chance does. {shares}"]
    lines = [
        f"Hits: {len(hits):,} of {tested}. A hit makes at least {options.min_penetrance:.0%} of its cells look unlike "
        f"the controls, and more than chance allows at an FDR of {100 * options.fdr:g}%.",
        shares,
    ]
    if len(result.genes):
        genes = result.genes["gene"][result.genes["validated"].fillna(False)].unique()
        lines.append(
            f"{counted(len(genes), 'gene')} validated by {counted(options.min_reagents, 'reagent')}: {some(genes)}."
        )
    return lines


def _cell_loss(result: PhenotypesResult) -> list[str]:
    lost = result.treatments[result.treatments["cell_loss"]].sort_values("cell_ratio")
    listed = some((f"{row.treatment} ({row.cell_ratio:.0%} left)" for row in lost.itertuples()), 10)
    return [f"{counted(len(lost), 'treatment')} lost over half the cells: {listed}."] if len(lost) else []


def _phenotypes(result: PhenotypesResult) -> list[str]:
    if result.clusters.empty:
        return []
    line = f"{result.clusters['cells'].sum():,} cells form {len(result.clusters)} phenotype clusters."
    if len(result.nodes) > 1:
        edges = result.edges
        closest = f"; closest: {some(edges['source'][:3] + ' - ' + edges['target'][:3])}" if len(edges) else ""
        line += f" Among {len(result.nodes):,} treatments, {counted(len(edges), 'pair')} look alike{closest}."
    return [line]

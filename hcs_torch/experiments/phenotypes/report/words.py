"""What the report's columns and terms mean, and its methods paragraph."""

from hcs_torch.cellular.position import METHOD as POSITION_METHOD
from hcs_torch.cellular.treatments import CONTROL
from hcs_torch.errors import counted, some
from hcs_torch.experiments.phenotypes.method.result import PhenotypesResult
from hcs_torch.experiments.phenotypes.options import PhenotypesOptions
from hcs_torch.report import Column

TERMS = {
    "boundary": "The edge of what control cells look like. A cell outside it counts as unusual.",
    "signature": "How a treatment's unusual cells divide among the phenotype clusters.",
    "phenotype cluster": "A group of unusual cells that look like each other.",
    "validated": "Enough of the gene's different reagents are hits that an off-target effect is unlikely.",
    "QC": "Quality control: removing features and control wells on which the control wells disagree.",
    "Hellinger": "A distance between two signatures, from 0 for the same to 1 for no cluster in common.",
    "BIC": "Bayesian information criterion: how well a model fits, less a penalty for its size. Lower is better.",
    "z-score": "The distance from the control cells' mean, in their standard deviations.",
}


def _share(heading: str, about: str) -> Column:
    return Column(heading, about, percent=True)


COLUMNS: dict[str, Column | str] = {
    "low": _share("Low", "The lower end of the 95% interval of penetrance."),
    "high": _share("High", "The upper end of the 95% interval of penetrance."),
    "call": Column("Call", "Whether it is a hit or the control."),
    "cell_loss": Column("Cell loss", "Whether it has under half the controls' cells, beyond chance."),
    "cell_ratio": _share("Cells left", "Its cells, as a share of those in its plates' control wells."),
    "incomplete_share": _share("Incomplete", "The share of its cells that were left out for lacking a value."),
    "poor_quality_share": _share("Poor quality", "The share of its cells that were left out for their quality."),
    "condition": "The cell line, second treatment or time.",
    "hit_reagents": "How many of the gene's reagents are hits.",
    "validated": TERMS["validated"],
    "mean_z": Column("Difference from controls (SD)", "In standard deviations of the control cells."),
    "hit_wells": "The wells of hits that reach the least penetrance themselves.",
    "control_wells": "The number of control wells with cells.",
    "control_cells": "The number of control cells.",
    "control_penetrance": _share("Control penetrance", "The share of control cells outside; about 5% by default."),
    "positive": Column("Positive control", "The treatment that Z' and SSMD are given for."),
    "shift_*": "The root mean square of the well's mean z-scores, against its plate's median well.",
    "first": Column("First replicate", "The value in one replicate."),
    "second": Column("Second replicate", "The value in the other."),
    "of": Column("Of", "The well, treatment or pair that was measured twice."),
    "z": Column("Value (SD of control cells)", TERMS["z-score"]),
    "share_below": _share("Cells below", "The share of the well's cells with a lower value."),
    "verdict": Column("QC", "Whether the well was kept for drawing the boundary."),
    "control_well": "The plate and the well.",
    "step": Column("Removals", "How many features and wells had been removed."),
    "score": _share("Agreement", "The share of comparisons in which two control wells agree on a feature."),
    "kind": Column("Removed", "Whether a feature or a well was removed."),
    "removed": "The feature or the well.",
    **{name: _share("Penetrance", "The share of cells outside.") for name in ("treated_paper", "controls_paper")},
    "treated_calibrated": _share("Penetrance", "The share of treated cells outside the calibrated boundary."),
    "recall": _share("Good cells found", "The share of the good cells that are kept."),
    "precision": _share("Kept cells that are good", "The share of the kept cells that are good."),
    "cluster": TERMS["phenotype cluster"],
    "main_cluster": "The cluster that holds most of its unusual cells.",
    "share": _share("Share", "The share of the clustered cells."),
    "set_apart_by": "The features that are highest or lowest beside the other clusters.",
    "importance": Column("Importance", "How much a random forest relies on it to tell the clusters apart."),
    "components": Column("Components", "The number of groups that the mixture was given."),
    "excess_bic": Column("BIC above the chosen", TERMS["BIC"]),
    "fit": "Whether this mixture was chosen.",
    "source": Column("Treatment", "One treatment of the pair."),
    "target": Column("Neighbour", "The other."),
    "neighbour": "A treatment with a like signature.",
    "distance": Column("Distance", TERMS["Hellinger"]),
    "floor": "The distance that sampling alone would give two identical treatments with so many cells.",
    "technical": Column("In both halves", "Whether both halves of the wells show the likeness."),
    "biological": Column("In two replicates", "Whether two biological replicates show it; blank if there is one."),
    "replicate_distance": "The median distance from the well's signature to those of its replicates.",
}


def methods(result: PhenotypesResult, options: PhenotypesOptions) -> str:
    """What this run did, for a paper."""
    wells = result.wells
    opening = f"{counted(int(wells['cells'].sum()), 'cell')} in {counted(len(wells), 'well')} were"
    if not result.model:
        return f"{opening} counted."
    sentences = [f"{opening} analysed after Hussain et al. (2017), Mol Biol Cell 28:3686."]
    return " ".join([*sentences, *_scoring(result, options), *_testing(result, options), *_clustering(result, options)])


def _scoring(result: PhenotypesResult, options: PhenotypesOptions) -> list[str]:
    wells, path = result.wells, result.qc_path
    controls = wells["treatment"][wells["role"] == CONTROL].unique()
    whose = "its plate's" if options.scale == "plate" else "all"
    against = f"{whose} control cells ({some(controls, 3)})" if len(controls) else "an earlier run's control cells"
    sentences = ["Poor cells were removed by a random forest trained on labelled ones."] * ("poor_quality" in wells)
    sentences.append(f"Each of {counted(len(result.features), 'feature')} was z-scored by {against}.")
    sentences += [POSITION_METHOD] * ("shift_before" in wells)
    if len(path) > 1:
        removed = [counted(int((path["kind"] == kind).sum()), kind) for kind in ("feature", "well")]
        sentences.append(f"Kolmogorov-Smirnov comparisons of the control wells had removed {' and '.join(removed)}.")
    calibrated = f"cut to leave {options.nu:.0%} of left-out control cells outside"
    cut = calibrated if options.boundary == "calibrated" else f"with nu = {options.nu:g}"
    fitted = "fitted to the control cells" if result.fitted else "from an earlier run"
    return [*sentences, f"Penetrance is the share of cells outside a one-class SVM (Gaussian kernel) {fitted}, {cut}."]


def _testing(result: PhenotypesResult, options: PhenotypesOptions) -> list[str]:
    sentences = ["No hits were called."]
    if result.null_source:
        reference = "the control wells" if result.null_source == "controls" else "the bulk of the wells"
        sentences = [
            f"Each treatment was tested, one-sidedly, against {reference} of its plates, under a binomial model with "
            f"logit-normal variation between wells. Hits had a Benjamini-Hochberg FDR below {options.fdr:g}, a "
            f"penetrance of at least {options.min_penetrance:.0%} and at least {options.min_cells} cells.",
            "The test allowed for faulty wells, for shared positions and for chance shifts of whole wells; fields "
            "unlike the rest of their well were left out.",
        ]
    if result.treatments["cell_ratio"].notna().any():
        sentences.append(
            f"Loss of cells was tested on log counts, and needed an FDR below {options.fdr:g} and under half the "
            "usual count."
        )
    if len(result.genes):
        sentences.append(f"A gene was validated by {counted(options.min_reagents, 'hit reagent')}.")
    return sentences


def _clustering(result: PhenotypesResult, options: PhenotypesOptions) -> list[str]:
    if result.clusters.empty:
        return []
    cells = "All treated cells" if options.signature_cells == "all" else "The outside cells of penetrant wells"
    size = "of a set size" if options.clusters else "chosen by BIC"
    mixture = f"a Gaussian mixture {size} (seed {options.seed})" if result.fitted else "the earlier run's mixture"
    sentences = [
        f"{cells} were reduced to {counted(len(result.components), 'principal component')} and assigned to "
        f"{len(result.clusters)} clusters by {mixture}."
    ]
    if len(result.nodes) > 1:
        sentences.append(
            f"A treatment was linked to those of its {options.max_neighbours} nearest whose shares of the clusters lay "
            f"within a Hellinger distance of {options.edge_distance:g}, in the replicates too."
        )
    return sentences

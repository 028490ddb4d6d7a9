"""The report's account of what the hits rest on: plates, replicates, controls and the quality of the cells."""

from hcs_torch.cellular.plate_maps import plate_map
from hcs_torch.experiments.phenotypes.method.result import PhenotypesResult
from hcs_torch.experiments.phenotypes.options import PhenotypesOptions
from hcs_torch.experiments.phenotypes.report.hits import Pictures, pictured
from hcs_torch.report import Choice, Gallery, Lines, Menu, Part, Plot, Points, Table
from hcs_torch.report.figures import BLUE, GREEN, GREY, ORANGE

MOST_POINTS = 3000


def plate_parts(result: PhenotypesResult) -> list[Part]:
    """Maps of the wells, before and after the correction for position if there was one, and the plates' figures."""
    wells = result.wells
    values = {"Penetrance": "penetrance"} if result.model else {}
    caption = "A pattern of rows, columns or edges points to an artefact."
    parts = plate_map("Wells", wells, values | {"Cells": "cells"}, caption)
    if "shift_before" in wells:
        shifts = {"Before correction": "shift_before", "After correction": "shift_after"}
        parts += plate_map(
            "Plate position", wells, shifts, "How far each well's cells lie from its plate's usual ones."
        )
    if len(result.plates):
        caption = "Z' and SSMD set a positive control's penetrance against the control's."
        parts.append(Table("Plates", result.plates, caption * ("z_prime" in result.plates), wide=True))
    return parts


def replicate_parts(result: PhenotypesResult) -> list[Part]:
    """One replicate against another."""
    shown: dict[str, list[Part]] = {}
    for row in result.agreement.dropna().itertuples():
        pairs = result.replicate_pairs
        pairs = pairs[(pairs["comparison"] == row.comparison) & (pairs["measure"] == row.measure)]
        step = -(-len(pairs) // MOST_POINTS)
        caption = f"R = {row.r:.3f} and R² = {row.r_squared:.3f}, over {row.points:,} points"
        caption += f", of which one in {step} is drawn." if step > 1 else "."
        plot = Plot(row.measure.capitalize(), [Points(pairs.iloc[::step], "first", "second", name="of")], caption)
        shown.setdefault(row.comparison, []).append(plot)
    about = "Technical replicates are alternate fields of each well, or random halves of a well with one field."
    return [about, Choice("Replicates", shown)] if shown else []


def control_parts(result: PhenotypesResult, options: PhenotypesOptions) -> list[Part]:
    """The control wells' distributions, the course of QC, and whether there were enough control cells."""
    parts, path, curve = list[Part](), result.qc_path, result.control_curve
    if len(result.control_cdfs):
        curves = Lines(result.control_cdfs, "z", "share_below", colour="verdict", name="control_well")
        caption = "A line is one control well's cumulative distribution. In a sound feature they lie on each other."
        plot = Plot("Control wells compared", [curves], caption, wide=True, colours={"kept": GREEN, "removed": ORANGE})
        parts.append(Menu("Feature", "feature", [plot]))
    if len(path) > 1:
        first, last = path.iloc[0], path.iloc[-1]
        caption = (
            f"{last['features']:,} of {first['features']:,} features and {last['wells']:,} of {first['wells']:,} "
            "control wells were kept for drawing the boundary."
        )
        layers = [
            Lines(path, "step", "score", tint=GREY),
            Points(path[1:], "step", "score", colour="kind", name="removed"),
        ]
        parts.append(Plot("Feature and well QC", layers, caption, colours={"feature": BLUE, "well": ORANGE}))
    if len(curve) > 1:
        lines = [
            Lines(curve, "control_cells", column, legend=name, tint=tint)
            for column, name, tint in (
                ("treated_calibrated", "treated, calibrated", BLUE),
                ("treated_paper", "treated, SVM's own", GREY),
                ("controls_paper", "left-out controls, SVM's own", GREEN),
            )
        ]
        caption = "Where the curves are level, more control cells would change little."
        title = "Were there enough control cells?"
        parts.append(Plot(title, lines, caption, y_title="Penetrance", log_x=True, y_lines={options.nu: ""}))
    return parts


def quality_parts(result: PhenotypesResult, pictures: Pictures) -> list[Part]:
    """How well poor cells were found, or else the cells to label."""
    parts, curve, sheet = list[Part](), result.quality_curve, result.quality_sheet
    if len(curve):
        chance = {float(result.quality["good_share"].iloc[0]): "chance"}
        caption = "On labelled cells that the model of quality was not trained on."
        parts.append(Plot("Finding the good cells", [Lines(curve, "recall", "precision")], caption, y_lines=chance))
    if "poor_quality_share" in result.treatments:
        lost = result.treatments[["treatment", "poor_quality_share"]].sort_values("poor_quality_share", ascending=False)
        parts.append(Table("Share removed", lost, "A treatment that loses many cells may be losing its phenotype."))
    if len(sheet):
        parts.append(
            f"No cell was judged on its quality. quality_sheet.csv lists {len(sheet):,} cells, from each cluster of "
            "nuclei. Write good or bad in its column quality, and run again with quality_labels set to that file."
        )
        if len(cells := pictured(sheet.assign(treatment=sheet["sample"].astype(str)), pictures)):
            gallery = Gallery("Cells to label", cells, "The numbers are those of the sheet's column sample.", across=10)
            parts.append(Menu("Nuclear cluster", "nuclear_cluster", [gallery]))
    return parts

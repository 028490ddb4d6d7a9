"""The sections of the report on single-cell phenotypes."""

import numpy as np
import pandas as pd

from hcs_torch.cellular.treatments import CONTROL
from hcs_torch.experiments.phenotypes.method.analysis import PhenotypesResult
from hcs_torch.experiments.phenotypes.options import PhenotypesOptions
from hcs_torch.experiments.phenotypes.report.clusters import Pictures, cluster_parts, network_parts
from hcs_torch.report.figures import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    SLATE,
    named_ticks,
    plate_maps,
    rule,
    titled,
)
from hcs_torch.report.gallery import gallery
from hcs_torch.report.page import METHOD, Choice, Figure, Part, Section, Table, label
from hcs_torch.tables.wells import split_wells

MOST_TREATMENTS = 60  # in a figure; the tables have them all
MOST_POINTS = 3000
DOTTED = {"dash": "dot", "width": 1, "color": SLATE}


def sections(result: PhenotypesResult, options: PhenotypesOptions, pictures: Pictures) -> list[Section]:
    """The answer's evidence, then the checks behind it. A section with nothing to show is left out."""
    parts: dict[str, list[Part]] = {
        "Penetrance" if result.model else "Cell counts": _penetrance(result, options),
        "Phenotypes": cluster_parts(result, pictures) if len(result.clusters) else [],
        "Network": network_parts(result, options) if len(result.clusters) else [],
        "Replicates": _replicates(result),
        "Controls": _controls(result, options),
        "Cell quality": _quality(result, pictures),
        METHOD: [_method(options)] if result.model else [],
    }
    return [Section(title, own) for title, own in parts.items() if own]


def _penetrance(result: PhenotypesResult, options: PhenotypesOptions) -> list[Part]:
    wells, parts = result.wells, list[Part]()
    if result.model:
        parts.append(_by_treatment(result, options))
    caption = "CV is that of the wells' cell counts."
    if result.model:
        caption = f"Low and high bound the 95% interval, which allows for the differences between wells. {caption}"
    parts.append(Table("Treatments", result.treatments, caption, wide=True))
    if len(result.genes):
        caption = f"Validated: {options.min_reagents} or more reagents are hits."
        parts.append(Table("Genes", result.genes, caption, wide=True))
    if split_wells(wells["well"])[0].all():
        shown, caption = {"Penetrance": "penetrance"} if result.model else {}, "Wells without cells are blank."
        maps: dict[str, list[Part]] = {
            title: [plate_maps(title, wells["plate"], wells["well"], wells[column], None, caption)]
            for title, column in (shown | {"Cells": "cells"}).items()
        }
        parts.append(Choice("Plate maps of", maps))
    return parts


def _by_treatment(result: PhenotypesResult, options: PhenotypesOptions) -> Figure:
    scored = result.treatments.dropna(subset="penetrance")
    shown = scored[(np.arange(len(scored)) < MOST_TREATMENTS) | (scored["role"] == CONTROL)].reset_index(drop=True)
    wells = result.wells[result.wells["treatment"].isin(shown["treatment"])]
    place = wells["treatment"].map(pd.Series(shown.index, shown["treatment"]))
    colours = np.select([shown["role"] == CONTROL, shown["hit"].fillna(False).to_numpy(bool)], [GREEN, BLUE], GREY)
    errors = {
        "array": shown["high"] - shown["penetrance"],
        "arrayminus": shown["penetrance"] - shown["low"],
        "thickness": 1,
    }
    bars = {"type": "bar", "y": shown["penetrance"], "marker": {"color": colours, "opacity": 0.55}, "error_y": errors}
    points = {
        "x": place + 0.6 * (wells.groupby("treatment").cumcount() * 0.618 % 1 - 0.5),
        "y": wells["penetrance"],
        "mode": "markers",
        "marker": {"size": 4, "color": INK},
        "hovertext": [*map(label, wells["plate"] + " " + wells["well"])],
        "hoverinfo": "text+y",
    }
    axes = {"xaxis": named_ticks(shown["treatment"], 28), "yaxis": {"tickformat": ".0%", "rangemode": "tozero"}}
    layout = titled(
        "",
        "cells outside the boundary",
        **axes,
        shapes=[rule("y", options.min_penetrance, **DOTTED)],
        showlegend=False,
        height=380,
    )
    caption = "Hits are blue and the control is green. Points are wells, each scored by a model that had not seen it."
    if len(shown) < len(scored):
        caption += f" The {MOST_TREATMENTS} highest are shown."
    return Figure("Penetrance by treatment", [bars | {"hoverinfo": "y"}, points], layout, caption, wide=True)


def _replicates(result: PhenotypesResult) -> list[Part]:
    shown: dict[str, list[Part]] = {}
    for row in result.agreement.dropna().itertuples():
        pairs = result.replicate_pairs
        pairs = pairs[(pairs["comparison"] == row.comparison) & (pairs["measure"] == row.measure)]
        pairs, top = pairs.iloc[:: -(-len(pairs) // MOST_POINTS)], pairs[["first", "second"]].max(axis=None)
        points = {"x": pairs["first"], "y": pairs["second"], "mode": "markers", "marker": {"size": 5, "opacity": 0.7}}
        points |= {"hovertext": [*map(label, pairs["of"])], "hoverinfo": "text"}
        layout = titled(
            "first", "second", shapes=[{"type": "line", "x0": 0, "y0": 0, "x1": top, "y1": top, "line": DOTTED}]
        )
        caption = f"R = {row.r:.3f} and R² = {row.r_squared:.3f}, over {row.points:,} points."
        shown.setdefault(row.comparison, []).append(Figure(row.measure.capitalize(), [points], layout, caption))
    about = "Technical replicates are alternate fields of each well, or random halves of a well with one field."
    return [about, Choice("Replicates", shown)] if shown else []


def _controls(result: PhenotypesResult, options: PhenotypesOptions) -> list[Part]:
    parts, path, curve = list[Part](), result.qc_path, result.control_curve
    if len(path):
        traces = [
            {
                "x": path["step"],
                "y": path["score"],
                "mode": "lines",
                "line": {"color": GREY},
                "showlegend": False,
                "hoverinfo": "skip",
            }
        ]
        for kind, name, colour in (
            ("", "start", GREY),
            ("feature", "feature removed", BLUE),
            ("well", "well removed", ORANGE),
        ):
            own = path[path["kind"] == kind]
            point = {
                "mode": "markers",
                "marker": {"color": colour},
                "hovertext": [*map(label, own["removed"])],
                "hoverinfo": "text+y",
            }
            traces.append({"x": own["step"], "y": own["score"], "name": name, **point})
        first, last = path.iloc[0], path.iloc[-1]
        caption = (
            f"The share of comparisons in which two control wells agree on a feature. {last['features']:,} of "
            f"{first['features']:,} features and {last['wells']:,} of {first['wells']:,} control wells were kept."
        )
        axis = {"dtick": 1} if len(path) < 10 else {}
        parts.append(
            Figure("Feature and well QC", traces, titled("removals", "reproducibility score", xaxis=axis), caption)
        )
    if len(curve):
        lines = (
            ("treated_calibrated", "treated, calibrated", {"color": BLUE}),
            ("treated_paper", "treated, SVM's own", {"color": BLUE, "dash": "dot"}),
            ("controls_paper", "left-out controls, SVM's own", {"color": GREEN, "dash": "dot"}),
        )
        traces = [
            {"x": curve["control_cells"], "y": curve[column], "name": name, "line": line}
            for column, name, line in lines
        ]
        axes = {
            "xaxis": {"type": "log", "tickvals": curve["control_cells"]},
            "yaxis": {"tickformat": ".0%", "rangemode": "tozero"},
        }
        caption = "Where the curves are level, more control cells would change little."
        parts.append(
            Figure(
                "Were there enough control cells?",
                traces,
                titled("control cells", "penetrance", **axes, shapes=[rule("y", options.nu, **DOTTED)]),
                caption,
            )
        )
    if len(result.plates):
        caption = "Z' and SSMD set a positive control's penetrance against the control's."
        parts.append(Table("Plates", result.plates, caption if "z_prime" in result.plates else "", wide=True))
    return parts


def _quality(result: PhenotypesResult, pictures: Pictures) -> list[Part]:
    parts, curve, sheet = list[Part](), result.quality_curve, result.quality_sheet
    if len(curve):
        layout = titled(
            "recall",
            "precision",
            yaxis={"range": [0, 1.02]},
            shapes=[rule("y", result.quality["good_share"].iloc[0], **DOTTED)],
        )
        line = {"x": curve["recall"], "y": curve["precision"], "mode": "lines"}
        parts.append(
            Figure(
                "Finding the good cells",
                [line],
                layout,
                "On labelled cells that the forest was not trained on. The dotted line is chance.",
            )
        )
    if "poor_quality_share" in result.treatments:
        lost = result.treatments[["treatment", "poor_quality_share"]].sort_values("poor_quality_share", ascending=False)
        parts.append(Table("Share removed", lost, "A treatment that loses many cells may be losing its phenotype."))
    if len(sheet):
        parts.append(
            f"No cell was judged on its quality. quality_sheet.csv lists {len(sheet):,} cells, from each cluster of "
            "nuclei. Write good or bad in its column quality, and run again with quality_labels set to that file."
        )
        sheet = sheet.assign(picture=pd.Series(pictures(sheet), dtype=object))
        if sheet["picture"].notna().any():
            caption = "The numbers are those of the sheet's column sample."
            shown = {
                str(number): list[Part](
                    [gallery("Cells to label", own["picture"].fillna("").tolist(), own["sample"].tolist(), caption)]
                )
                for number, own in sheet.groupby("nuclear_cluster")
            }
            parts.append(Choice("Nuclear cluster", shown))
    return parts


def _method(options: PhenotypesOptions) -> str:
    controls = "its plate's" if options.scale == "plate" else "all"
    cut = (
        f"cut so that {options.nu:.0%} of left-out control cells are outside"
        if options.boundary == "calibrated"
        else f"with nu = {options.nu:g}"
    )
    cells = "The outside cells of hit wells" if options.signature_cells == "outside" else "All cells of treated wells"
    return (
        f"Each cell was z-scored by {controls} control cells, and scored by a one-class SVM, {cut}. "
        f"{cells} were reduced by PCA and clustered by a Gaussian mixture (seed {options.seed}). Treatments are linked "
        f"where the Hellinger distance between their shares of the clusters is below {options.edge_distance:g}. The "
        "workflow is that of Hussain et al. (2017), Molecular Biology of the Cell. The reproducibility score, the "
        "Gaussian kernel, the use of BIC and the filter on replicate wells are our readings of it."
    )

"""The report's account of the hits: their penetrance, and their cells beside the controls'."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from hcs_torch.cellular.treatments import CONTROL
from hcs_torch.experiments.phenotypes.method.portraits import EXAMPLES, Projection
from hcs_torch.experiments.phenotypes.method.result import PhenotypesResult
from hcs_torch.experiments.phenotypes.options import PhenotypesOptions
from hcs_torch.report import Bars, Figure, Gallery, Menu, Part, Plot, Points, Table, label
from hcs_torch.report.figures import BLUE, GREEN, GREY, INK, ORANGE, titled

Pictures = Callable[[pd.DataFrame], list[str | None]]  # of the cells in a table

PLOTTED = 25  # treatments, with their wells
GALLERY_HITS = 5  # the others have their cells on their cards
MENU_TREATMENTS = 40
SHOWN = [
    *("treatment", "hit", "penetrance", "low", "high", "fdr", "p", "cell_loss", "cell_ratio", "wells", "cells"),
    *("gene", "role", "incomplete_share", "poor_quality_share"),
]


def shown_treatments(result: PhenotypesResult) -> pd.DataFrame:
    """The treatments in the columns that a reader needs: the hits first, then those that lost their cells."""
    table = result.treatments[[name for name in SHOWN if name in result.treatments]]
    return table.sort_values(["hit", "cell_loss"], ascending=False, kind="stable", key=lambda flag: flag.fillna(False))


def hit_parts(result: PhenotypesResult, options: PhenotypesOptions) -> list[Part]:
    """Penetrance by treatment, losses of cells, and genes."""
    treatments, parts = shown_treatments(result), list[Part]()
    if result.model:
        parts.append(_by_treatment(result, treatments, options))
    if treatments["cell_loss"].any():
        lost = treatments[treatments["cell_loss"]].sort_values("cell_ratio")
        caption = "They have under half the controls' cells, beyond chance. The cells that remain may look normal."
        parts.append(Table("Loss of cells", lost[["treatment", "cell_ratio", "wells", "cells", "hit"]], caption, True))
    parts.append(Table("Treatments", treatments, wide=True, file="treatments.csv"))
    if len(result.genes):
        caption = f"A gene is validated if {options.min_reagents} or more of its reagents are hits."
        parts.append(Table("Genes", result.genes, caption, wide=True, hit="validated", file="genes.csv"))
    return parts


def _by_treatment(result: PhenotypesResult, treatments: pd.DataFrame, options: PhenotypesOptions) -> Plot:
    scored = treatments.dropna(subset="penetrance")
    shown = pd.concat([scored[scored["role"] != CONTROL][:PLOTTED], scored[scored["role"] == CONTROL][:3]])
    call = np.select([shown["role"] == CONTROL, shown["hit"].fillna(False).to_numpy(bool)], [CONTROL, "hit"], "no hit")
    shown = shown.drop(columns="hit").assign(call=call)
    wells = result.wells[result.wells["treatment"].isin(shown["treatment"])].drop(columns="hit")
    layers = [
        Bars(shown, "penetrance", "treatment", colour="call", name="treatment", hover=["fdr"]),
        Points(wells, "penetrance", "treatment", name="treatment", hover=["plate", "well"], legend="well", tint=INK),
    ]
    caption = "A hit lies beyond the line, and further from the control wells than they lie from each other."
    if len(shown) < len(scored):
        caption += f" The first {PLOTTED} are shown."
    return Plot(
        "Penetrance by treatment",
        layers,
        caption,
        wide=True,
        x_lines={options.min_penetrance: "least penetrance of a hit"},
        colours={CONTROL: GREEN, "hit": ORANGE, "no hit": GREY},
    )


def pictured(cells: pd.DataFrame, pictures: Pictures) -> pd.DataFrame:
    """Those of ``cells`` that have a `picture`, each with its treatment as its `label`."""
    if cells.empty:
        return cells
    names = cells["treatment"].astype(object)
    return cells.assign(picture=pd.Series(pictures(cells), cells.index, object), label=names).dropna(subset="picture")


def portrait_parts(result: PhenotypesResult, examples: pd.DataFrame) -> list[Part]:
    """Hit cells beside control cells, as pictures and in a projection, and the features that differ most."""
    parts = list[Part]()
    if len(examples):
        first = examples[~examples["outside"] | examples["label"].isin(result.hits[:GALLERY_HITS])]
        caption = "First control cells, then unusual cells of the strongest hits. All are drawn at random."
        parts.append(Gallery("Hit cells beside control cells", first, caption, across=EXAMPLES))
    if result.projection:
        parts.append(_projection(result.projection, "hits" if len(result.hits) else "treatments"))
    if len(result.treatment_features):
        names = result.hits if len(result.hits) else result.treatments["treatment"]
        features = names[:MENU_TREATMENTS].to_frame().merge(result.treatment_features)
        caption = "The mean over all its cells, of which only some may have changed."
        plot = Plot("Features that differ most", [Bars(features, "mean_z", "feature")], caption, True, x_lines={0: ""})
        parts.append(Menu("Treatment", "treatment", [plot]))
    return parts


def _projection(projection: Projection, treated: str) -> Figure:
    cells = projection.cells
    kinds = (
        ("control cells", cells["is_control"], GREEN),
        (f"cells of {treated}, inside", ~cells["is_control"] & ~cells["outside"], BLUE),
        (f"cells of {treated}, outside", ~cells["is_control"] & cells["outside"], ORANGE),
    )
    points = [
        {
            "x": cells["x"][chosen],
            "y": cells["y"][chosen],
            "name": name,
            "mode": "markers",
            "marker": {"size": 4, "color": colour, "opacity": 0.6},
            "hovertext": [*map(label, cells["treatment"][chosen])],
            "customdata": cells["treatment"][chosen].tolist(),
            "hoverinfo": "text",
        }
        for name, chosen, colour in kinds
    ]
    boundary = {
        "type": "contour",
        "x": projection.x,
        "y": projection.y,
        "z": projection.score,
        "name": "boundary",
        "contours": {"coloring": "none", "start": 0, "end": 0, "size": 1},
        "line": {"color": INK, "width": 2},
        "hoverinfo": "skip",
    }
    caption = (
        "Each point is a cell, in the two directions in which the cells differ most. The line is the SVM's boundary "
        "for a cell that is ordinary in all other directions; a cell within it may be outside in one of those."
    )
    layout = titled("first principal component (SD)", "second principal component (SD)", height=460)
    return Figure("Cells and the boundary round the controls", [*points, boundary], layout, caption, wide=True)

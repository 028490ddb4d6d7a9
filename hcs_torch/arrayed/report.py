"""What the reports of arrayed screens say about their plates."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from hcs_torch.arrayed.normalise import COUNT_ROOT, SKEW_ROOT
from hcs_torch.arrayed.quality import FAILED, USED
from hcs_torch.arrayed.stage import Plates, run_labels
from hcs_torch.errors import counted
from hcs_torch.report import Choice, Column, PlateMap, Plot, Points, Section, Table
from hcs_torch.report.parts import Part

MOST_MAPS = 8  # features
MAPPED_WELLS = 150_000  # over all maps, which keeps the page quick
MAP_LIMIT = 4.0  # the z at which colours saturate
STATUS_COLOURS = {USED: "#2563eb", FAILED: "#dc2626"}

PLATE_COLUMNS = {
    "condition": Column("Condition", "The cell line, time or other condition, each of which is scored by itself."),
    "status": Column("Status", "Whether the plate was used, or failed and was left out."),
    "reason": Column("Reason", "Why the plate failed."),
    "positive": Column("Positive control", "The positive control that is set against the reference wells."),
    "against": Column("Against", "The reference wells: the negative controls, or the samples if there are none."),
    "position": Column("Position effect", "The spread that edges, rows and columns caused, over that of the samples."),
    "plate_number": Column("Plate, in order", "The plate's place in the table below."),
    "uncorrected": Column("z before correction", "The well's z before effects of its position were removed."),
    "z": Column("z", "The distance from the plate's centre in standard deviations, after correction."),
}


def plates_section(plates: Plates, first: Iterable[str] = (), link: pd.Series | None = None) -> Section:
    """Each plate's verdict, each feature's quality, and maps of the features that come ``first``, or differ most.

    ``link`` names the card of each well, if that is not its gene's.
    """
    quality, runs = plates.quality, plates.quality.runs
    runs = runs.drop(columns=[] if len(plates.conditions) > 1 else ["condition"]).dropna(axis=1, how="all")
    numbered = runs.assign(plate_number=np.arange(1, len(runs) + 1))
    titles = {"ssmd": "Separation of the controls", "replicate_r": "Agreement with replicates"}
    parts: list[Part] = [
        Plot(
            title,
            [Points(numbered, "plate_number", y, name="plate", colour="status")],
            colours=STATUS_COLOURS,
            y_lines={0: ""},
        )
        for y, title in titles.items()
        if y in runs
    ]
    caption = f"Z' and SSMD are those of {quality.best}." if quality.best else "No positive control is marked."
    failed_first = runs.sort_values("status", kind="stable")
    parts.append(Table("Plates", failed_first, caption, wide=True, file="plates.csv"))

    measures = quality.by_feature.groupby(["feature", "positive"], sort=False)[["z_prime", "ssmd", "replicate_r"]]
    features = (
        measures.median()
        .reset_index()
        .merge(plates.features.rename(columns={"name": "feature"})[["feature", "position"]])
    )
    features = features.sort_values(["z_prime", "replicate_r"], ascending=False, kind="stable")
    shown = features.replace({"positive": {"": None}}).dropna(axis=1, how="all")
    parts.append(Table("Features", shown, "Each figure is the median over plates.", wide=True))
    if plates.wells["row"].all():
        strongest = features.sort_values("position", ascending=False, kind="stable")["feature"]
        parts.append(Choice("Feature", _maps(plates, [*first, *strongest], link)))
    return Section("Plates", parts)


def plate_methods(plates: Plates) -> str:
    """The plate stage of this run, in sentences for a paper."""
    runs, features = plates.quality.runs, plates.features[plates.features["usable"]]
    failed = runs["plate"][runs["status"] == FAILED].nunique()
    sentences = (
        [f"Of {counted(runs['plate'].nunique(), 'plate')}, {failed:,} failed and were left out."] if failed else []
    )
    classical = {
        "samples": "Values were scaled to robust z-scores against each plate's sample wells.",
        "controls": "Values were scaled to robust z-scores against each plate's negative controls.",
        "bscore": "Values were scaled to B-scores within each plate (Brideau et al. 2003).",
        "none": "Values were taken as given.",
    }
    if plates.method in classical:
        return " ".join([*sentences, classical[plates.method]])
    for root, name, kind in ((COUNT_ROOT, "Square", "count"), (SKEW_ROOT, "Cube", "skewed")):
        if count := int((features["root"] == root).sum()):
            sentences.append(f"{name} roots were taken of {counted(count, f'{kind} feature')}.")
    if plates.position_removed:
        sentences.append(
            "Effects of the distance from the rim, row, column, region and well were estimated by robust backfitting "
            "with empirical Bayes shrinkage, and removed."
        )
    if plates.quality.in_patch.any():
        sentences.append(
            f"Patches that stood out as a whole were left out ({counted(plates.quality.in_patch.sum(), 'well')})."
        )
    if spilt := int((features["spill"] > 0).sum()):
        sentences.append(f"In {counted(spilt, 'feature')}, carry-over from neighbouring wells was subtracted.")
    by_controls = int(features["by_controls"].sum())
    mixed = f"sample wells (negative controls for {counted(by_controls, 'feature')} in which most samples were active)"
    reference = {0: "sample wells", len(features): "negative controls"}.get(by_controls, mixed)
    sentences.append(
        f"Values were centred on each plate's {reference} by Tukey's biweight, and divided by their median absolute "
        f"deviation pooled over plates{', for each condition' if len(plates.conditions) > 1 else ''}."
    )
    return " ".join(sentences)


def _maps(plates: Plates, wanted: list[str], link: pd.Series | None) -> dict[str, list[Part]]:
    wells, features = plates.wells, plates.features[: len(plates.position)]
    mappable = {name: at for at, name in features["name"][features["usable"]].items()}
    names = [name for name in dict.fromkeys(wanted) if name in mappable]
    about = pd.DataFrame({"plate": run_labels(wells), "well": wells["well"], "role": wells["role"]})
    about["treatment"] = wells["gene"] if link is None else link
    maps: dict[str, list[Part]] = {}
    for name in names[: min(MOST_MAPS, max(MAPPED_WELLS // len(wells), 1))]:
        z = plates.z[mappable[name]].numpy()
        values, sides = about.assign(z=z), {"Normalised": "z"}
        if plates.position_removed:
            values["uncorrected"] = z + plates.position[mappable[name]].numpy()
            sides = {"Before correction": "uncorrected", "After correction": "z"}
        limit = None if plates.method == "none" else MAP_LIMIT
        caption = "Wells that are empty or have no value are blank. Failed plates are not shown."
        maps[name] = [
            PlateMap(
                "Plate maps",
                values,
                sides,
                caption,
                content="treatment",
                control="role",
                limit=limit,
                file="wells.parquet",
            )
        ]
    return maps

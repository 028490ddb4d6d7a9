"""The report of an ``images`` run."""

import re

import numpy as np
import pandas as pd

from hcs_torch.errors import counted
from hcs_torch.experiments.images.method.field import Channels
from hcs_torch.experiments.images.method.quality import FLAGS, worst_first
from hcs_torch.experiments.images.method.result import ImagesResult
from hcs_torch.experiments.images.options import ImagesOptions, Origin
from hcs_torch.experiments.images.report.words import COLUMNS, TERMS, methods
from hcs_torch.report import Bars, Cards, Gallery, PlateMap, Plot, Report, Section, Table
from hcs_torch.report.glossary import describe
from hcs_torch.report.parts import Part
from hcs_torch.tables.columns import find_well_columns

LEADING_PICTURES = 6  # on the page; the others are on their wells' cards
BARS = 40  # of a histogram
CARD = "place"  # the column that names a well's card
_TELLING = re.compile(
    r"(nucleus|cell)_(area|eccentricity|solidity|dna_content)|.*_((?<!foci_)intensity_mean|log2_nucleus_to_ring|(objects|foci)_count)"
)


def sections(result: ImagesResult, options: ImagesOptions, channels: Channels, origin: Origin) -> Report:
    """Pictures with the worst first, plate maps, the fields and wells, and the features' distributions."""
    if not len(result.wells):
        return Report([])
    several = result.fields["plate"].nunique() > 1
    wells, fields, shown = (_placed(table, several) for table in (result.wells, result.fields, result.shown))
    wells = _overview(wells, fields, options)
    fields = worst_first(fields).drop(columns=["mask", "projected"])
    fields.insert(fields.columns.get_loc("focus"), "used", fields.pop("used"))
    key = _colour_key(channels)
    first = shown[:LEADING_PICTURES]
    first = first.assign(label=first[CARD])
    order = "Flagged fields come first, then those least in focus"
    if flagged := [f"{place}: {flaws}" for place, flaws in zip(first[CARD], _flaws(first), strict=True) if flaws]:
        order += f" ({'; '.join(flagged)})"
    flaws = [f", {flaws}" if flaws else "" for flaws in _flaws(shown)]
    pictures = Gallery("Pictures", shown.assign(label=shown[CARD] + " field " + shown["field"] + flaws), key, across=1)
    field_table = Table("Fields", fields.drop(columns=["plate", "well"]), wide=True, file="fields.csv")
    well_table = Table("Wells", wells.drop(columns=["plate", "well"]), wide=True, file="wells.csv")
    cards = [Cards("well", well_table.frame, [pictures, field_table], file="wells.csv")]
    if "treatment" in wells:
        treatments = wells.groupby("treatment", sort=False).agg(wells=(CARD, "size"), cells=("cells", "sum"))
        cards.append(Cards("treatment", treatments.drop("", errors="ignore").reset_index(), [well_table]))
    return Report(
        [
            Section("Segmentation", [Gallery("Pictures to look at first", first, f"{order}. {key}", across=3)]),
            Section("Plates", [_plate_maps(wells, shown), Table("Plate settings", result.plates, wide=True)]),
            Section("Wells and fields", [well_table, field_table]),
            Section("Features", _histograms(result.sample)),
        ],
        methods(result, options, channels, origin),
        cards=cards,
        columns=COLUMNS,
        terms=TERMS,
    )


def _placed(table: pd.DataFrame, several_plates: bool) -> pd.DataFrame:
    names = table["plate"] + " " + table["well"] if several_plates else table["well"]
    return pd.concat([names.rename(CARD), table.drop(columns=CARD, errors="ignore")], axis=1)


def _overview(wells: pd.DataFrame, fields: pd.DataFrame, options: ImagesOptions) -> pd.DataFrame:
    """What is in each well, its cells and flags, and the means of the features that a screener looks at first."""
    listed = fields[[CARD, "plate", "well"]].drop_duplicates()  # a well whose fields were all left out has its card too
    wells = listed.merge(wells, how="left")
    overview = wells[[CARD, "plate", "well"]].copy()
    said = find_well_columns(wells.columns[: wells.columns.get_loc("metadata_fields")], {})
    for name, roles in {"treatment": ("gene", "treatment"), "role": ("role",)}.items():
        named = [options.columns.get(role) or said.get(role, [None])[0] for role in roles]
        if columns := [column for column in named if column in wells]:
            overview[name] = wells[columns].replace("", None).bfill(axis=1).iloc[:, 0].fillna("").astype(str)
    by_well = fields.assign(flagged=fields[list(FLAGS)].any(axis=1)).groupby(CARD)
    means = [name for name in wells if name.endswith("_mean") and _TELLING.fullmatch(name.removesuffix("_mean"))]
    return pd.concat(
        [
            overview.assign(cells=wells["cells"], cells_per_field=wells["cells_per_field"]),
            by_well.agg(flagged=("flagged", "sum"), focus=("focus", "mean")).loc[wells[CARD]].set_axis(wells.index),
            wells[[name for name in means if "_in_" not in name]],
        ],
        axis=1,
    )


def _flaws(fields: pd.DataFrame) -> list[str]:
    return [" and ".join(np.array(FLAGS)[flags]) for flags in fields[list(FLAGS)].to_numpy(bool)]


def _colour_key(channels: Channels) -> str:
    colours = zip(channels.names, ("blue", "green", "red", "purple") if channels.names[1:] else ("grey",), strict=False)
    named = ", ".join(f"{name} is {colour}" for name, colour in colours)
    around = "cells" if channels.cytoplasm is not None else "territories" if channels.markers else ""
    return f"{named}. Nuclei are outlined in white{f', and {around} in orange where there is room' if around else ''}."


def _plate_maps(wells: pd.DataFrame, shown: pd.DataFrame) -> PlateMap:
    pictured = shown[CARD].nunique()
    caption = "Means over each well's fields. Click a well to see its picture."
    if pictured < len(wells):
        caption += f" The page has pictures of {pictured:,} wells: the worst, and others spread over the run."
    return PlateMap(
        "Cells and focus",
        wells,
        {"Cells a field": "cells_per_field", "Focus": "focus"},
        caption,
        content="treatment" if "treatment" in wells else None,
        control="role" if "role" in wells else None,
        link=CARD,
        file="wells.csv",
    )


def _histograms(sample: pd.DataFrame) -> list[Part]:
    whole = sample[sample["on_border"] == 0]
    telling = [name for name in whole if _TELLING.fullmatch(name) and whole[name].any()]
    introduction = f"From {counted(len(whole), 'whole cell')}, spread over the run."
    return [introduction, *(_histogram(name, whole[name].dropna()) for name in telling)] if telling else []


def _histogram(name: str, values: pd.Series) -> Plot:
    low, high = np.quantile(values.to_numpy(np.float64), [0.002, 0.998])
    if (values == values.round()).all():  # bars that span unequal numbers of whole values would look like a comb
        step = max(round((high - low) / BARS), 1)
        edges = np.arange(int(low), high + 1 + step, step) - 0.5
    else:
        edges = np.histogram_bin_edges([low, high], BARS)
    bars = pd.DataFrame({name: (edges[1:] + edges[:-1]) / 2, "cells": np.histogram(values, edges)[0]})
    about = describe(name, COLUMNS).about
    return Plot(name, [Bars(bars, name, "cells")], about, height=220)

"""The sections and the look-up cards of the report on well profiles."""

import numpy as np
import pandas as pd
import torch

from hcs_torch.cellular.plate_maps import plate_map
from hcs_torch.experiments.profiles.method.result import ProfilesResult
from hcs_torch.experiments.profiles.method.similar import EDGE_RANK, memberships
from hcs_torch.experiments.profiles.options import ProfilesOptions
from hcs_torch.experiments.profiles.report.words import COLUMNS, TERMS, methods
from hcs_torch.ops.graphs import maps
from hcs_torch.report import Bars, Cards, Choice, Network, Part, Plot, Points, Report, Section, Table
from hcs_torch.report.figures import GREY

MAPPED, LANDMARKS = 1500, 300  # treatments on the map, the surest first; and those against which each is placed
CARD_NEIGHBOURS = 15
MOST_COLOURS = 12
NONE, OTHER = "none", "other"
SHOWN = ["treatment", "active", "fdr", "p", "map", "similarity", "sham_similarity", "wells", "gene", "mechanism"]


def sections(result: ProfilesResult, options: ProfilesOptions) -> Report:
    """Activity, the map of the treatments, mechanisms and plates."""
    activity = result.activity[[name for name in SHOWN if name in result.activity]]
    mechanisms = result.mechanisms.assign(hit=result.mechanisms.get("fdr", 1) < options.fdr)
    parts: dict[str, list[Part]] = {
        "Active treatments": [_activity(activity)],
        "Map of the treatments": _map(result),
        "Mechanisms": _mechanisms(mechanisms) if len(mechanisms) else [],
        "Plates": _plates(result),
    }
    cards = [_treatment_cards(result, activity), *([_mechanism_cards(activity, mechanisms)] if len(mechanisms) else [])]
    found = [Section(title, shown) for title, shown in parts.items()]
    return Report(found, methods(result, options), cards=cards, columns=COLUMNS, terms=TERMS)


def _activity(activity: pd.DataFrame) -> Table:
    tested = activity.dropna(subset="p")
    points = Points(tested, "similarity", "map", name="treatment", hit="active", hover=["fdr"], named=8)
    shams = {float(tested["sham_similarity"].median()): "sham treatments"} if len(tested) else {}
    caption = "Further right, a treatment's replicates are more alike. Higher, they are more easily told from controls."
    plots = [Plot("Do the replicates agree?", [points], caption, wide=True, x_lines=shams, height=380)]
    return Table("Treatments", activity, wide=True, hit="active", plots=plots * bool(len(tested)), file="activity.csv")


def _map(result: ProfilesResult) -> list[Part]:
    shown, means = result.activity[:MAPPED], torch.from_numpy(result.means[:MAPPED])
    if len(shown) < 3:
        return []
    landmarks = torch.arange(0, len(shown), -(-len(shown) // LANDMARKS), device="cpu")
    x, y = maps.layout((1 - means @ means.T).clamp_(min=0).square_(), landmarks).numpy().T
    names = shown["treatment"]
    edges = result.edges[result.edges["source"].isin(names) & result.edges["target"].isin(names)]
    groups = {
        "Mechanism": shown.get("mechanism"),
        "Activity": shown["active"].map({True: "active", False: NONE}),
        "Plate": shown["first_plate"],
        "Batch": shown.get("batch"),
    }
    caption = (
        f"Treatments with like profiles lie close. A line joins active ones that are among each other's {EDGE_RANK} "
        "nearest. If the groups follow plates or batches, likeness may be an artefact."
    )
    if len(shown) < len(result.activity):
        caption += f" The {MAPPED:,} surest are shown; neighbours.csv has all."

    def network(group: pd.Series) -> list[Part]:
        nodes = pd.DataFrame({"treatment": names, "x": x, "y": y, "group": _few(group)})
        greys = {NONE: "#d5d9de", OTHER: GREY}
        return [Network("Treatments by likeness", nodes, edges.iloc[:, :3], caption, colour="group", colours=greys)]

    return [Choice("Colour by", {title: network(group) for title, group in groups.items() if group is not None})]


def _few(group: pd.Series) -> pd.Series:
    """``group`` with no more values than can be told apart by colour."""
    common = group[group != ""].value_counts().index[:MOST_COLOURS]
    return group.where(group.isin(common), np.where(group == "", NONE, OTHER))


def _mechanisms(mechanisms: pd.DataFrame) -> list[Part]:
    bars = Bars(mechanisms[:20], "map", "mechanism", name="mechanism", hover=["fdr", "compounds"])
    caption = "Whether different compounds of one mechanism find each other. A compound's own doses do not count."
    plot = Plot("The surest mechanisms", [bars], caption, wide=True)
    return [plot, Table("Mechanisms", mechanisms, wide=True, file="mechanisms.csv")]


def _plates(result: ProfilesResult) -> list[Part]:
    shown = {"Distance from the controls": "strength"}
    if "position_shift" in result.wells:
        shown = {"Position effect that was subtracted": "position_shift", "Distance after correction": "strength"}
    return plate_map("Wells", result.wells, shown, "A pattern of rows, columns or edges points to an artefact.")


def _treatment_cards(result: ProfilesResult, activity: pd.DataFrame) -> Cards:
    near = result.neighbours[result.neighbours["rank"] <= CARD_NEIGHBOURS]
    if "mechanism" in activity:
        near = near.assign(mechanism=near["neighbour"].map(activity.set_index("treatment")["mechanism"]))
    features = Bars(result.treatment_features, "z_score", "feature")
    evidence: list[Part] = [
        Table("Nearest neighbours", near, wide=True, file="neighbours.csv"),
        Plot("Features that set it apart", [features], wide=True, x_lines={0: ""}, file="treatment_features.csv"),
        Table("Its wells", result.wells.drop(columns=["role", "rows"]), wide=True, file="wells.csv"),
    ]
    return Cards("treatment", activity, evidence, hit="active", file="activity.csv")


def _mechanism_cards(activity: pd.DataFrame, mechanisms: pd.DataFrame) -> Cards:
    members = memberships(activity)
    treatments = activity.loc[members.index].assign(mechanism=members.to_numpy())
    return Cards("mechanism", mechanisms, [Table("Its treatments", treatments, wide=True, hit="active")])

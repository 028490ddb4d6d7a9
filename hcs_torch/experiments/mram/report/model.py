"""The parts of M-RAM's report that show a training set: its hits, its models, and the methods side by side."""

import numpy as np
import pandas as pd

from hcs_torch.experiments.mram.report.words import METHOD_NAMES
from hcs_torch.report import Bars, Lines, Plot, Points, Table
from hcs_torch.report.parts import Part

MOST_TRACES = 8
MOST_POINTS = 2000  # of a ranking's other genes; more would draw the same curve
KIND_COLOURS = {
    "other": "#9ca3af",
    "hit": "#ea580c",
    "known": "#2563eb",
    "negative control": "#111827",
    "positive control": "#16a34a",
    "other control": "#9333ea",
}

Tables = dict[str, pd.DataFrame]  # a result's tables, with the rows of one set


def hit_parts(tables: Tables) -> list[Part]:
    """New genes at both ends, then the known ones, the whole ranking and the features behind it."""
    genes, hits = tables["genes"].drop(columns="model"), tables["hits"]
    if genes.empty:
        return ["No feature predicts this set better than none, so there is no ranking."]
    parts: list[Part] = []
    if hits.empty:
        parts.append(
            "The screen cannot tell this set's genes from others, so its ranking means little and has no hits."
        )
    new = hits[~hits["in_training_set"]].drop(columns=["model", "in_training_set", "left_out_rank"])
    for title, end, step in (("New genes most like the set", "top", 1), ("New genes most unlike it", "bottom", -1)):
        if len(rows := new[new["end"] == end].drop(columns="end")[::step]):
            parts.append(Table(title, rows, hit="hit", file="hits.csv"))
    known = genes[genes["in_training_set"]].drop(columns=["in_training_set", "p"]).dropna(axis=1, how="all")
    parts.append(
        Table(
            "Known genes",
            known,
            "They trained the model, so their rank flatters it; their FDR does not.",
            file="genes.csv",
        )
    )
    parts.append(_ranking(genes, tables["control_ranks"]))
    if tables["genes"]["model"].iloc[0] == "discriminant":
        caption = "Those that do most to set the known genes apart come first."
        parts.append(
            Table("Features of the discriminant", tables["discriminant"], caption, True, file="discriminant.csv")
        )
    return parts


def method_parts(tables: Tables) -> list[Part]:
    """Each method's AUC and ROC curve, and where it puts the controls."""
    areas, left_out, controls = (
        tables[name].assign(method=tables[name]["method"].map(METHOD_NAMES))
        for name in ("evaluation", "left_out", "control_methods")
    )
    areas = areas.dropna(subset="auc").sort_values("auc", ascending=False, kind="stable")
    areas = areas.assign(low=areas["auc"] - areas["se"], high=areas["auc"] + areas["se"])
    best = areas.iloc[0]
    close = int((areas["auc"][1:] >= best["auc"] - 2 * best["se"]).sum())
    caption = f"Best here: {best['method']}, with {close} more within two standard errors. Bars are one standard error."
    points = Points(areas, "auc", "method", name="method", interval=("low", "high"), hover=["se"])
    parts: list[Part] = [
        Plot("Hidden known genes, by method", [points], caption, x_lines={0.5: "chance"}, file="evaluation.csv"),
        Plot(
            "ROC curves",
            [Lines(_roc(left_out), "others", "found", colour="method", shape="hv")],
            "Each known gene is hidden in turn. The sooner a curve rises, the better.",
            file="left_out.csv",
        ),
    ]
    if len(controls):
        caption = (
            "The median over plates of the rank that a control would have among the genes; 1 is most like the set."
        )
        ranks = Points(controls, "rank", "method", colour="control", name="control", hover=["role"])
        parts.append(Plot("Ranks of the controls", [ranks], caption, file="control_methods.csv"))
    return parts


def lasso_parts(tables: Tables) -> list[Part]:
    """The paper's sparse models: their features, readouts and choice of penalty."""
    models, path = tables["models"], tables["path"]
    penalties = dict(zip(models["lambda"].tolist(), models["model"], strict=True))
    path = path.assign(low=path["cv_error"] - path["cv_se"], high=path["cv_error"] + path["cv_se"])
    errors = Lines(path, "lambda", "cv_error", interval=("low", "high"), hover=["features"])
    parts: list[Part] = [
        Table("Models", models[["model", "features", "lambda", "cv_error", "entropy", "entropy_p"]], file="models.csv"),
        Plot("Cross-validation", [errors], log_x=True, x_lines=penalties, file="path.csv"),
    ]
    if tables["weights"].empty:
        return parts
    profile, traces = (_with_times(tables[name]) for name in ("profiles", "traces"))
    counts = traces.pivot_table("selected", "lambda", "readout", "sum").reindex(path["lambda"]).fillna(0)
    counts = counts[counts.sum().nlargest(MOST_TRACES).index].melt(value_name="selected", ignore_index=False)
    lines = Lines(counts.reset_index(), "lambda", "selected", colour="readout", shape="hv")
    caption = "As the penalty falls, the readouts that enter first tell the known genes apart best."
    weights = tables["weights"][["model", "feature", "weight", "scaled_weight", "readout"]]
    return [
        *parts,
        Plot(
            "Readout profile of the optimal model",
            [Bars(profile[profile["model"] == "optimal"], "selected", "readout")],
            file="profiles.csv",
        ),
        Plot("Readout traces", [lines], caption, log_x=True, x_lines=penalties, file="traces.csv"),
        Table("Selected features", weights, wide=True, file="weights.csv"),
    ]


def _ranking(genes: pd.DataFrame, controls: pd.DataFrame) -> Plot:
    kind = np.select([genes["in_training_set"], genes["hit"]], ["known", "hit"], "other")
    step = -(-len(genes) // MOST_POINTS)
    shown = genes.assign(kind=kind)[(kind != "other") | (genes["rank"] % step == 0)]
    layers = [Points(shown.sort_values("kind", ascending=False), "rank", "score", colour="kind", name="gene")]
    if len(controls):
        wells = controls.assign(kind=controls["role"] + " control")
        layers.append(Points(wells, "rank", "score", colour="kind", name="control", hover=["plate"]))
    caption = "Genes on the left look like the known ones, and those on the right like their opposite."
    caption += "" if step == 1 else f" One in {step} of the other genes is drawn."
    return Plot("The ranking", layers, caption, colours=KIND_COLOURS, wide=True, file="genes.csv")


def _roc(left_out: pd.DataFrame) -> pd.DataFrame:
    curves = []
    for method, areas in left_out.groupby("method", sort=False)["auc"]:
        others = np.r_[0, np.sort(1 - areas), 1]
        found = np.r_[np.arange(len(areas) + 1) / len(areas), 1]
        curves.append(pd.DataFrame({"method": method, "others": others, "found": found}))
    return pd.concat(curves, ignore_index=True)


def _with_times(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(readout=table["readout"] + (" at " + table["time"]).where(table["time"] != "", ""))

"""The sections of M-RAM's report."""

import numpy as np
import pandas as pd

from hcs_torch.experiments.mram.method.analysis import MramResult
from hcs_torch.experiments.mram.method.evaluation import METHODS
from hcs_torch.experiments.mram.options import MramOptions
from hcs_torch.experiments.mram.report.model import model_parts
from hcs_torch.experiments.mram.report.summary import sets_by_merit
from hcs_torch.report.figures import BLUE, named_ticks, plate_maps, rule, titled
from hcs_torch.report.page import METHOD, Choice, Figure, Part, Section, Table, label

MOST_SETS = 20  # in figures; the tables have them all
MAPPED_WELLS = 400_000  # over all heat maps, which keeps the page quick
MOST_MAPS = 12
MAP_LIMIT = 4.0  # robust z at which colours saturate
NAMES = dict(zip(METHODS, ("M-RAM", "selective", "second-best", "dRIGER", "RSA", "quartile"), strict=True))


def sections(result: MramResult, options: MramOptions) -> list[Section]:
    """The answer's evidence: the training sets, each one's hits and model, the plates, and the method."""
    parts = []
    if not result.models.empty:
        sets = sets_by_merit(result)
        shown = {str(name): model_parts(result, str(name)) for name in sets.index[:MOST_SETS]}
        if "seen" in sets:
            parts.append(Section("What the screen can see", _evaluation(result, sets)))
        parts.append(Section("Hits and models", [Choice("Training set", shown)]))
    return [*parts, Section("Plates", _plates(result, options)), Section(METHOD, [_method(result, options)])]


def _evaluation(result: MramResult, sets: pd.DataFrame) -> list[Part]:
    best = sets.head(MOST_SETS)
    traces = [
        {
            "x": best[method],
            "y": np.arange(len(best)) + 0.09 * at - 0.2,
            "name": name,
            "mode": "markers",
            "marker": {"size": 7 if at else 11},
            "hovertemplate": "%{x:.3f}",
            **({} if at else {"error_x": {"array": best["se"], "thickness": 1, "color": BLUE}}),
        }
        for at, (method, name) in enumerate(NAMES.items())
    ]
    layout = titled(
        "left-out AUC",
        "",
        yaxis=named_ticks(best.index, 50, range=[len(best) - 0.5, -0.5], showgrid=False),
        shapes=[rule("x", 0.5, dash="dot")],
        height=100 + 46 * len(best),
    )
    heaviest = result.weights[result.weights["model"] == "optimal"].drop_duplicates("training_set")
    table = sets[["positives", "seen", *NAMES, "features"]].round(3)
    table = table.assign(heaviest=heaviest.set_index("training_set")["feature"]).reset_index()
    names = {"training_set": "set", "positives": "genes", "heaviest": "heaviest feature", **NAMES}
    caption = (
        "Each known gene is left out in turn and ranked among library genes that were left out with it. 0.5 is chance."
    )
    return [
        Figure("Left-out genes, by method", traces, layout, caption + " Bars are standard errors.", wide=True),
        Table(
            "All training sets", table.rename(columns=names), "Seen: M-RAM's AUC is clearly above chance.", wide=True
        ),
    ]


def _plates(result: MramResult, options: MramOptions) -> list[Part]:
    wells, quality = result.wells, result.plates
    measures = ["z_prime", "ssmd", "replicate_r"]
    by_feature = quality.groupby(["feature", "positive"], sort=False)[measures].median().reset_index()
    by_feature = by_feature.sort_values(["z_prime", "replicate_r"], ascending=False, kind="stable")
    against = (
        "negative controls" if quality["against"].iloc[0] == "negative" else "samples, as no negative control is marked"
    )
    caption = f"Z' and SSMD set each positive control against the {against}. Replicate r compares a plate's wells "
    caption += "with the other wells of the same reagents."
    parts: list[Part] = []
    if by_feature[measures].notna().any(axis=None):
        names = {"z_prime": "Z'", "ssmd": "SSMD", "replicate_r": "replicate r", "positive": "positive control"}
        parts.append(Table("Median over plates, by feature", by_feature.round(2).rename(columns=names), caption, True))
    else:
        parts.append(
            "Z', SSMD and replicate correlation need positive controls or replicates; this screen has neither."
        )

    weighed = result.weights.sort_values("scaled_weight", ascending=False) if len(result.weights) else by_feature[:0]
    features = [name if name in wells else name.rpartition("@")[0] for name in weighed["feature"][: MOST_MAPS // 2]]
    features = [name for name in dict.fromkeys([*features, *by_feature["feature"]]) if name in wells.columns[6:]]
    features = [name for name in features[: 4 * MOST_MAPS] if wells[name].notna().any()]
    features = features[: min(MOST_MAPS, max(MAPPED_WELLS // len(wells), 1))]
    if features:
        parts.append(Choice("Feature", {name: _plate_views(result, name, options) for name in features}))
    return parts


def _run_names(table: pd.DataFrame) -> pd.Series:
    return table["plate"] + (" at " + table["time"]).where(table["time"] != "", "")


def _plate_views(result: MramResult, feature: str, options: MramOptions) -> list[Part]:
    wells, quality = result.wells, result.plates[result.plates["feature"] == feature]
    parts: list[Part] = []
    for measure, title in (("z_prime", "Z'"), ("replicate_r", "Replicate correlation")):
        if quality[measure].notna().any():
            rows = quality if measure == "z_prime" else quality.drop_duplicates(["plate", "time"]).assign(positive="")
            bars = [
                {"type": "bar", "y": own[measure], "name": label(name), "hovertext": [*map(label, _run_names(own))]}
                for name, own in rows.groupby("positive", sort=False)
            ]
            runs = _run_names(rows).unique()
            axis = named_ticks(runs, 20, tickangle=-45) if len(runs) <= 30 else {"showticklabels": False}
            parts.append(Figure(f"{title} by plate", bars, titled("", title, xaxis=axis, height=260)))
    if not wells["well"].iloc[0].startswith("row"):
        limit = None if options.normalize == "none" else MAP_LIMIT
        caption = "Wells that are empty or have no value are blank."
        parts.append(plate_maps("Normalised values", _run_names(wells), wells["well"], wells[feature], limit, caption))
    return parts


def _method(result: MramResult, options: MramOptions) -> str:
    scaling = {
        "auto": "corrected for position and scaled to robust z",
        "samples": "scaled to robust z against each plate's sample wells",
        "controls": "scaled to robust z against each plate's negative controls",
        "bscore": "scaled to B-scores within each plate",
        "none": "taken as given",
    }
    where = " on each plate" if options.group == "plate" else ""
    text = (
        f"Values were {scaling[options.normalize]}, and the replicate wells of each reagent averaged. Directional "
        f"RIGER with {options.weighting} weights scored each gene{where} in "
        f"each feature and time, normalised by {options.draws:,} random groups (seed {options.seed})."
    )
    if not result.models.empty:
        negatives = "all other library genes" if options.negatives == "library" else "the negative controls"
        text += (
            f" Lasso logistic regression set each training set against {negatives}, with the penalty chosen by "
            f"cross-validation in up to {options.folds} folds. Genes were ranked by the linear predictor of the "
            f"{options.rank_with} model."
        )
    return text + " The method is that of Rameseder et al. (2015), Journal of Biomolecular Screening."

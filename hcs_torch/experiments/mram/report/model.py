"""The part of M-RAM's report that shows one training set: its hits, and the model behind them."""

import numpy as np
import pandas as pd

from hcs_torch.experiments.mram.method.analysis import MramResult
from hcs_torch.report.figures import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    SHADES,
    named_ticks,
    ranked_curve,
    rule,
    titled,
)
from hcs_torch.report.page import Figure, Part, Table, label

MOST_WEIGHTS = 15
MOST_TRACES = 8
PENALTY_AXIS = {"type": "log", "autorange": "reversed", "dtick": 1, "exponentformat": "power"}


def model_parts(result: MramResult, name: str) -> list[Part]:
    """Everything about the training set ``name``."""
    own = {
        key: table[table["training_set"] == name] for key, table in result.tables().items() if "training_set" in table
    }
    if own["genes"].empty:
        return ["No feature predicts this set better than none, so there is no ranking.", _error_curve(own)]
    model = own["genes"]["model"].iloc[0]
    hits = [
        Table(
            title,
            own["hits"][own["hits"]["end"] == end]
            .drop(columns=["training_set", "model", "end"])[::step]
            .rename(columns={"in_training_set": "known"}),
        )
        for title, end, step in (("Most like the training genes", "top", 1), ("Most unlike them", "bottom", -1))
    ]
    weights = own["weights"][own["weights"]["model"] == model]
    evidence = [_ranking(own), _reagents(own, result.reagents), _weights(weights, model)]
    return [*hits, *evidence, _traces(own), _error_curve(own), _profile(own)]


def _marks(table: pd.DataFrame, names: pd.Series, name: str, colour: str, symbol: str = "circle") -> dict[str, object]:
    return {
        "x": table["rank"],
        "y": table["score"],
        "hovertext": [*map(label, names)],
        "hoverinfo": "text+x",
        "mode": "markers",
        "name": name,
        "marker": {"color": colour, "symbol": symbol, "size": 7},
    }


def _ranking(own: dict[str, pd.DataFrame]) -> Figure:
    genes, hits, controls = own["genes"], own["hits"], own["control_ranks"]
    known, new = genes[genes["in_training_set"]], hits[~hits["in_training_set"]]
    traces = [
        ranked_curve(genes["score"].to_numpy(), "library"),
        _marks(new, new["gene"], "hits", ORANGE),
        _marks(known, known["gene"], "known", BLUE),
    ]
    for role, colour in (("negative", INK), ("positive", GREEN), ("other", PURPLE)):
        wells = controls[(controls["role"] == role) & ~controls["in_training"]]
        if len(wells):
            traces.append(_marks(wells, wells["control"] + " on " + wells["plate"], role, colour, "diamond-open"))
    caption = (
        "Known genes trained this model, so their places flatter it. Controls (diamonds) took no part in training."
    )
    return Figure("The ranking", traces, titled("rank", "score (log odds)"), caption)


def _reagents(own: dict[str, pd.DataFrame], reagents: pd.DataFrame) -> Figure:
    marked = own["hit_reagents"].merge(own["hits"].query("not in_training_set")[["rank"]])
    feature = marked["feature"].iloc[0]
    values = reagents[f"{feature} (feature)" if f"{feature} (feature)" in reagents else feature].to_numpy()
    traces = [ranked_curve(values, "all reagents")]
    titles: list[str] = []
    for (rank, gene), wells in marked.groupby(["rank", "gene"]):
        points = wells.assign(rank=wells["reagent_rank"], score=wells["value"])
        trace = _marks(points, wells["reagent"], label(gene), ORANGE) | {"visible": not titles}
        traces.append(trace | {"marker": {"color": ORANGE, "size": 11, "line": {"color": "white", "width": 1}}})
        titles.append(f"{rank}. {label(gene, 30)}")
    buttons = [
        {
            "label": title,
            "method": "restyle",
            "args": ["visible", [True, *(other == at for other in range(len(titles)))]],
        }
        for at, title in enumerate(titles)
    ]
    menu = {"buttons": buttons, "x": 0.15, "xanchor": "left", "y": 1, "yanchor": "top", "bgcolor": "white"}
    layout = titled("reagent's rank", "normalised value", updatemenus=[menu], showlegend=False)
    return Figure("A hit's reagents", traces, layout, f"Among all reagents, in the heaviest feature: {feature}.")


def _weights(weights: pd.DataFrame, model: str) -> Figure:
    shown = weights.head(MOST_WEIGHTS)
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": shown["scaled_weight"] * np.sign(shown["weight"]),
        "marker": {"color": np.where(shown["weight"] > 0, ORANGE, BLUE)},
        "hovertext": [*map(label, shown["feature"])],
        "hoverinfo": "text+x",
    }
    layout = titled(
        "scaled weight", "", yaxis=named_ticks(shown["feature"], 110, autorange="reversed"), height=70 + 22 * len(shown)
    )
    caption = f"The heaviest {len(shown)} of {len(weights)}. Negative: a low value speaks for the set."
    return Figure(f"Features of the {model} model", [bars], layout, caption, wide=True)


def _cells(table: pd.DataFrame) -> pd.Series:
    return table["readout"] + (" at " + table["time"]).where(table["time"] != "", "")


def _profile(own: dict[str, pd.DataFrame]) -> Figure:
    profiles, models = own["profiles"], own["models"].set_index("model")
    times, readouts = profiles["time"].unique(), profiles["readout"].unique()
    counts = profiles.pivot(index="readout", columns=["model", "time"], values="selected").loc[readouts]
    counts = counts.reindex(columns=pd.MultiIndex.from_product([models.index, times])).to_numpy(float)
    heat = {
        "type": "heatmap",
        "z": counts,
        "zmin": 0,
        "zmax": max(np.nanmax(counts), 1),
        "colorscale": SHADES,
        "showscale": False,
        "texttemplate": "%{z}",
        "hoverinfo": "skip",
        "xgap": 2,
        "ygap": 2,
    }
    heads = [f"{model} {time}".strip() for model in models.index for time in times]
    layout = titled(
        "model and time" if len(times) > 1 else "",
        "",
        xaxis=named_ticks(heads, showgrid=False),
        yaxis=named_ticks(readouts, 30, autorange="reversed", showgrid=False),
    )
    tests = [
        f"{model}: "
        + (
            "too few features to test"
            if np.isnan(row.entropy_p)
            else f"entropy {row.entropy:.2f}, p = {row.entropy_p:.2g}"
        )
        for model, row in models.iterrows()
    ]
    caption = (
        f"Features selected by readout and time; a small p says that they cluster. {'; '.join(tests).capitalize()}."
    )
    return Figure("Readout profile", [heat], layout, caption)


def _chosen_penalties(models: pd.DataFrame) -> list[dict[str, object]]:
    return [rule("x", at, dash=dash) for at, dash in zip(models["lambda"].tolist(), ("solid", "dot"), strict=True)]


def _traces(own: dict[str, pd.DataFrame]) -> Figure:
    path, traces = own["path"], own["traces"]
    counts = traces.assign(cell=_cells(traces)).pivot_table("selected", "step", "cell", "sum")
    counts = counts.reindex(path["step"]).fillna(0)
    lines = [
        {"x": path["lambda"], "y": counts[cell], "name": label(cell, 30), "mode": "lines", "line": {"shape": "hv"}}
        for cell in counts.sum().nlargest(MOST_TRACES).index
    ]
    layout = titled(
        "penalty λ", "features selected", xaxis=PENALTY_AXIS, shapes=_chosen_penalties(own["models"]), showlegend=True
    )
    return Figure("Readout traces", lines, layout, "The readouts that enter first tell the known genes apart best.")


def _error_curve(own: dict[str, pd.DataFrame]) -> Figure:
    path = own["path"]
    curve = {
        "x": path["lambda"],
        "y": path["cv_error"],
        "error_y": {"array": path["cv_se"], "color": GREY, "thickness": 1, "width": 0},
        "mode": "markers",
        "marker": {"size": 5},
    }
    layout = titled("penalty λ", "mean squared error", xaxis=PENALTY_AXIS, shapes=_chosen_penalties(own["models"]))
    return Figure("Cross-validation", [curve], layout, "Solid: the optimal model. Dotted: the selective one.")

"""The sections of SCUDO's report."""

from typing import Any

import numpy as np
import pandas as pd

from hcs_torch.experiments.scudo.method.analysis import ScudoResult
from hcs_torch.experiments.scudo.method.maps import SignatureMap
from hcs_torch.experiments.scudo.options import ScudoOptions
from hcs_torch.experiments.scudo.report.map import COLOURINGS, colourings, kinds_of, map_figure
from hcs_torch.experiments.scudo.report.summary import figures_on
from hcs_torch.report.figures import (
    INK,
    ORANGE,
    SHADES,
    colours_of,
    named_ticks,
    rule,
    titled,
)
from hcs_torch.report.page import METHOD, Choice, Figure, Part, Section, Table, label

HEAT_SAMPLES = 200  # a side; a screen has no pixels for more
NAMED_SAMPLES = 40  # whose names fit an axis
MOST_GROUPS = 30  # in figures; the tables have them all
MOST_POINTS = 2000
HEADINGS = {"balanced_accuracy": "balanced accuracy", "aupr": "AUPR", "bcm": "BCM", "ccem": "CCEM"}


def sections(result: ScudoResult, options: ScudoOptions) -> list[Section]:
    """The maps, then their evidence: predictions, tuning, distances, signatures, and the method."""
    maps = {name: part for name, part in (("Training set", result.train), ("Test set", result.test)) if part}
    if result.model is None and len(maps) == 1:
        maps = {"All samples": maps["Training set"]}
    parts = [Section("Maps", _maps(result, maps))]
    if predictions := _predictions(result):
        parts.append(Section("Predictions", predictions))
    if len(result.tuning) > 1:
        parts.append(Section("Tuning", _tuning(result.tuning)))
    details = {name: _signatures(result, part) for name, part in maps.items()}
    parts.append(Section("Distances and signatures", [Choice("Samples", details)]))
    return [*parts, Section(METHOD, [_method(result, options)])]


def _maps(result: ScudoResult, maps: dict[str, SignatureMap]) -> list[Part]:
    def caption(part: SignatureMap) -> str:
        if part is result.test:
            figures = figures_on(result, "test")
            return f"Predictions: {figures}." if figures else ""
        figures = figures_on(result, "cross-validation")
        warning = "The genes were selected with these labels, so groups part here even by chance. "
        text = warning if result.model else ""
        return f"{text}Cross-validated: {figures}." if figures else text

    views: dict[str, list[Part]] = {}
    for by, words in COLOURINGS.items():
        if any(by in colourings(part) for part in maps.values()):
            own = {name: by if by in colourings(part) else colourings(part)[0] for name, part in maps.items()}
            figures = [
                map_figure(result, part, own[name], f"{name}, by {COLOURINGS[own[name]]}", caption(part))
                for name, part in maps.items()
            ]
            figures[0].wide = len(figures) == 1
            views[words] = [*figures]
    parts: list[Part] = [
        "Like samples lie close together, and an edge joins the most alike. Drag to zoom; the camera saves a picture.",
        Choice("Colour by", views),
    ]
    for name, part in maps.items():
        parts.append(Table(f"Clusters: {name.lower()}", part.clusters.rename(columns={"named_by": "named by"})))
    return parts


def _predictions(result: ScudoResult) -> list[Part]:
    parts: list[Part] = []
    if len(result.evaluation):
        caption = (
            "Largest group is the accuracy of always naming it. Scores are shares of similarity, not probabilities: "
            "they stay close together, and so BCM and CCEM stay modest even when every prediction is right."
        )
        table = result.evaluation.rename(columns=HEADINGS | {"largest_group": "largest group"})
        parts.append(Table("How well it predicts", table, caption, wide=True))
    for title, table in (("Cross-validation", result.cross_validation), ("Test samples", result.predictions)):
        if len(table) > 1 and result.model:
            parts.append(_margins(title, table, colours_of(result.model.groups)))
            if "group" in table:
                parts.append(_confusion(title, table, result.model.groups))
    if len(result.predictions):
        table = result.predictions.iloc[:, : 4 + MOST_GROUPS].round(4)
        parts.append(Table("Predictions", table, "The margin is the best score's lead over the next.", wide=True))
    return parts


def _margins(title: str, table: pd.DataFrame, colours: dict[str, str]) -> Figure:
    table = table.sort_values(["predicted", "margin"], ascending=[True, False], kind="stable")
    table = table.iloc[:: -(-len(table) // MOST_POINTS)].reset_index(drop=True)
    given = table.get("group", pd.Series("", table.index))
    hover = table["sample"] + (" (" + given + ")").where(given != "", "")
    traces = [
        {
            "x": own.index + 1,
            "y": own["margin"],
            "mode": "markers",
            "name": label(name or "no prediction", 40),
            "marker": {
                "color": colours[name],
                "size": 8,
                "symbol": np.where(given[own.index].isin(["", name]), "circle", "x-thin-open"),
                "line": {"width": np.where(given[own.index].isin(["", name]), 0, 2)},
            },
            "hovertext": [*map(label, hover[own.index])],
            "hoverinfo": "text+y",
        }
        for name, own in table.groupby("predicted")
    ]
    layout = titled("samples, by predicted group", "margin", yaxis={"rangemode": "tozero"}, showlegend=True)
    return Figure(f"{title}: margins", traces, layout, "A cross is a wrong prediction." if given.any() else "")


def _confusion(title: str, table: pd.DataFrame, groups: list[str]) -> Figure:
    table = table[table["group"].isin(groups)]
    rows = groups[:MOST_GROUPS]
    columns = [*rows, ""] if (table["predicted"] == "").any() else rows
    counts = pd.crosstab(table["group"], table["predicted"]).reindex(index=rows, columns=columns, fill_value=0)
    heat = {"type": "heatmap", "z": counts.to_numpy(), "colorscale": SHADES, "showscale": False, "zmin": 0}
    heat |= {"texttemplate": "%{z}", "hoverinfo": "skip", "xgap": 2, "ygap": 2}
    x = named_ticks([name or "none" for name in columns], 24, showgrid=False)
    layout = titled("predicted", "given", xaxis=x, yaxis=named_ticks(rows, 24, autorange="reversed", showgrid=False))
    return Figure(f"{title}: counts", [heat], layout)


def _tuning(tuning: pd.DataFrame) -> list[Part]:
    sizes = tuning[["n_up", "n_down"]].drop_duplicates().sort_values(["n_up", "n_down"]).to_numpy().tolist()
    alphas = sorted(set(tuning["alpha"]))
    x = np.array([sizes.index(pair) for pair in tuning[["n_up", "n_down"]].to_numpy().tolist()])
    y, best = np.searchsorted(alphas, tuning["alpha"]), int(tuning["chosen"].argmax())
    box = {"x0": x[best] - 0.5, "x1": x[best] + 0.5, "y0": y[best] - 0.5, "y1": y[best] + 0.5}
    layout = titled(
        "n_up / n_down",
        "alpha",
        xaxis=named_ticks([f"{up}/{down}" for up, down in sizes], showgrid=False, range=[-0.55, len(sizes) - 0.45]),
        yaxis=named_ticks([f"{alpha:g}" for alpha in alphas], showgrid=False, range=[-0.55, len(alphas) - 0.45]),
        shapes=[{"type": "rect", **box, "line": {"color": ORANGE, "width": 3}}],
        height=120 + 45 * len(alphas),
    )
    captions = {
        "accuracy": "The framed setting was chosen. Being the best of several, its figure here flatters it; the "
        "cross-validated figures above repeat the choice inside each fold.",
        "aupr": "AUPR decides between equally accurate settings. A setting is blank if too few genes pass its alpha.",
    }
    parts: list[Part] = []
    for metric, caption in captions.items():
        surface = np.full((len(alphas), len(sizes)), np.nan)
        surface[y, x] = tuning[metric]
        heat = {"type": "heatmap", "z": surface, "colorscale": SHADES, "showscale": False, "hoverinfo": "skip"}
        heat |= {"texttemplate": "%{z:.2f}", "hoverongaps": False, "xgap": 2, "ygap": 2}
        parts.append(Figure(HEADINGS.get(metric, "Accuracy"), [heat], layout, caption))
    return parts


def _signatures(result: ScudoResult, part: SignatureMap) -> list[Part]:
    samples, by = part.samples, colourings(part)[0]
    kinds = kinds_of(result, part, by)[0].to_numpy()
    order = np.lexsort((samples["x"], samples["cluster"], kinds))
    shown = order[np.unique(np.linspace(0, len(order) - 1, HEAT_SAMPLES).round().astype(int))]
    names = samples["sample"].to_numpy()[shown]
    about = f"Samples are in order of {COLOURINGS[by]}."
    if len(shown) < len(order):
        about += f" {len(shown)} of the {len(order):,} are shown, evenly spaced."
    distances = part.distances.iloc[:, shown + 1].iloc[shown].to_numpy()
    overlap = "Above the diagonal, the share of up genes that two samples have in common; below it, of down genes."
    consensus = part.consensus.iloc[:, : 2 + MOST_GROUPS]
    groups = consensus.columns[2:].to_numpy()
    return [
        _square("Distances", distances, names, kinds[shown], {"colorscale": "Viridis", "reversescale": True}, about),
        _square("Signature overlap", _overlap(part.signatures, shown), names, kinds[shown], {}, overlap),
        _square(
            "Overlap of the consensus signatures",
            _overlap(consensus, np.arange(len(groups))),
            groups,
            groups,
            {"zmin": 0, "zmax": 1},
            "",
        ),
        Table("Consensus signatures", _ends_first(consensus), "The most extreme genes of each end come first."),
    ]


def _ends_first(signatures: pd.DataFrame) -> pd.DataFrame:
    up = (signatures.iloc[:, 0] == "up").to_numpy()
    depth = np.where(up, np.arange(len(up)), np.arange(len(up))[::-1])
    return signatures.iloc[np.lexsort((depth, ~up, depth // 5))]


def _overlap(signatures: pd.DataFrame, columns: np.ndarray) -> np.ndarray:
    shares = []
    for side in ("up", "down"):
        genes = signatures.iloc[:, columns + 2][signatures.iloc[:, 0] == side].to_numpy().T
        codes = pd.factorize(genes.ravel())[0].reshape(genes.shape)
        member = np.zeros((len(codes), codes.max() + 1), np.float32)
        np.put_along_axis(member, codes, 1, 1)
        shares.append(member @ member.T / codes.shape[1])
    both = np.triu(shares[0]) + np.tril(shares[1])
    np.fill_diagonal(both, np.nan)
    return both


def _square(
    title: str, values: np.ndarray, names: np.ndarray, kinds: np.ndarray, style: dict[str, Any], caption: str
) -> Figure:
    """A heat map of samples against samples, with lines between their ``kinds``."""
    heat = {"type": "heatmap", "z": values.astype(float).round(3), "colorscale": SHADES, "hoverongaps": False}
    heat |= {"colorbar": {"thickness": 12}, "hovertemplate": "%{y}<br>%{x}<br>%{z}<extra></extra>", **style}
    if len(names) <= 10:
        heat["texttemplate"] = "%{z:.2f}"
    starts = np.flatnonzero(np.r_[True, kinds[1:] != kinds[:-1]])
    few = len(names) <= NAMED_SAMPLES
    axis = named_ticks(
        names, 24, showgrid=False, showticklabels=few, ticks="", tickfont={"size": 11 if len(names) < 20 else 8}
    )
    cuts = [start - 0.5 for start in starts[1:].tolist()] if len(starts) < min(len(names), MOST_GROUPS) else []
    style = {"y": 1, "yref": "paper", "yanchor": "bottom", "showarrow": False, "font": {"size": 11}}
    middles = (starts + np.r_[starts[1:], len(kinds)] - 1) / 2
    texts = [label(kinds[start], max(70 // len(starts), 4)) for start in starts] if cuts else []
    layout = {
        "xaxis": axis,
        "yaxis": axis | {"autorange": "reversed"},
        "shapes": [rule(side, cut, color=INK) for side in "xy" for cut in cuts],
        "annotations": [{"x": x, "text": text, **style} for x, text in zip(middles, texts, strict=False)],
        "margin": {"l": 10, "r": 0, "t": 24, "b": 10},
        "height": 500 if len(names) > 10 else 340,
    }
    return Figure(title, [heat], layout, caption)


def _method(result: ScudoResult, options: ScudoOptions) -> str:
    alpha, n_up, n_down = result.setting
    text = ""
    if result.model and result.train:
        tests = ("Wilcoxon's rank-sum test", "the Kruskal-Wallis test", "Welch's t-test", "one-way ANOVA")
        test = tests[2 * options.parametric + (len(result.model.groups) > 2)]
        adjusted = f" after {options.adjust} adjustment" if options.adjust != "none" else ""
        text += f"Genes were selected on the training samples by {test}, at p ≤ {alpha:g}{adjusted}. "
    centred = {"none": "as given", "train": "against their training means", "own": "against their means in each set"}
    text += (
        f"In each sample, {len(result.features):,} genes were ranked {centred[options.centre]}; the highest {n_up} and "
        f"the lowest {n_down} are its signature. The distance of two samples is 1 minus the mean enrichment of each "
        f"one's signature in the other's ranking. Edges join the closest {options.edge_fraction:.0%} of pairs, and "
        "clusters are Louvain communities. "
    )
    if result.model:
        measure = "weight of its edges" if options.mode == "network" else "mean similarity"
        text += f"A sample was given the group to which the {measure} is highest. "
        if options.mode == "similarity" and result.model.lifts.any():
            text += "Each group first gained half of what its samples' likeness falls short of the tightest group's. "
    if len(result.cross_validation):
        kept = f" that keep each {options.fold_by} whole" if options.fold_by else ""
        text += (
            f"Cross-validation repeated every step in each of {result.cross_validation['fold'].max()} folds{kept} "
            f"(seed {options.seed}). "
        )
    return text + "The method is that of Lauria et al. (2015), Nucleic Acids Research."

"""The sections of SCUDO's report."""

from typing import Any

import numpy as np
import pandas as pd

from hcs_torch.experiments.scudo.method.calls import SURE_CONFIDENCE
from hcs_torch.experiments.scudo.method.maps import SignatureMap
from hcs_torch.experiments.scudo.method.result import ScudoResult
from hcs_torch.experiments.scudo.options import ScudoOptions
from hcs_torch.experiments.scudo.report.cards import ends_first, gene_cards, gene_tables, sample_cards
from hcs_torch.experiments.scudo.report.glossary import COLUMNS, TERMS
from hcs_torch.experiments.scudo.report.map import COLOURINGS, colourings, kinds_of, map_network
from hcs_torch.experiments.scudo.report.methods import methods
from hcs_torch.experiments.scudo.report.summary import share_right
from hcs_torch.report import Choice, Figure, Part, Plot, Points, Report, Section, Table, label
from hcs_torch.report.figures import BLUE, GREY, INK, ORANGE, SHADES, named_ticks, rule, titled

HEAT_SAMPLES = 200  # a side; a screen has no pixels for more
NAMED_SAMPLES = 24  # whose names fit an axis
MOST_GROUPS = 16  # in figures; the files have them all
HEADING_LETTERS = 45  # that fit across a heat map
CALL_COLOURS = {"right": BLUE, "wrong": ORANGE, "no label": GREY}


def sections(result: ScudoResult, options: ScudoOptions) -> Report:
    """The predictions, the maps, how far to trust them, and the signatures behind them."""
    maps = {name: part for name, part in (("Training samples", result.train), ("New samples", result.test)) if part}
    if result.model is None and len(maps) == 1:
        maps = {"All samples": maps["Training samples"]}
    features, by_group = gene_tables(result)
    details = Choice("Samples", {name: _signatures(result, part) for name, part in maps.items()})
    about_genes = "The genes that signatures are made of, the most telling first."
    return Report(
        [
            Section("Predictions", _predictions(result)),
            Section("Maps", _maps(result, maps)),
            Section("How well it predicts", _accuracy(result)),
            Section("Signatures", [Table("Genes", features, about_genes, wide=True, file="features.csv"), details]),
        ],
        methods(result, options),
        cards=[sample_cards(result), gene_cards(result, features, by_group)],
        columns=COLUMNS,
        terms=TERMS,
    )


def _predictions(result: ScudoResult) -> list[Part]:
    if result.predictions.empty:
        return []
    caption = "Click a sample for its scores, its neighbours and its signature."
    return [_calls("New samples", result.predictions, caption, "predictions.csv")]


def _calls(title: str, calls: pd.DataFrame, caption: str, file: str) -> Table:
    """A table of calls, the least confident first. A sample's scores are on its card."""
    calls = calls.drop(columns=["margin", *calls.filter(regex="^score_")], errors="ignore")
    calls = calls.sort_values("confidence", kind="stable").replace("", None)
    return Table(title, calls, caption, wide=True, filters=["status"] if calls["status"].any() else [], file=file)


def _maps(result: ScudoResult, maps: dict[str, SignatureMap]) -> list[Part]:
    views: dict[str, list[Part]] = {}
    for wanted, words in COLOURINGS.items():
        if any(wanted in colourings(part) for part in maps.values()):
            views[words] = []
            for name, part in maps.items():
                by = wanted if wanted in colourings(part) else colourings(part)[0]
                views[words].append(
                    map_network(result, part, by, f"{name}, by {COLOURINGS[by]}", _caveat(result, part))
                )
    clusters = [Table(f"Clusters of {name.lower()}", part.clusters, wide=True) for name, part in maps.items()]
    about = "Like samples lie close together, and an edge joins the most alike. Drag a sample to move it."
    return [about, Choice("Colour by", views), *clusters]


def _caveat(result: ScudoResult, part: SignatureMap) -> str:
    if part is result.test or result.model is None:
        return ""
    figures = share_right(result, "cross-validation")
    warning = "The genes were selected with these labels, so groups part here even by chance."
    return f"{warning} Cross-validated: {figures}." if figures else warning


def _accuracy(result: ScudoResult) -> list[Part]:
    if result.model is None:
        return []
    parts: list[Part] = [Table("Accuracy", result.evaluation, wide=True)] if len(result.evaluation) else []
    for title, table in (("Left-out training samples", result.cross_validation), ("New samples", result.predictions)):
        if len(table) > 1 and "group" in table:
            parts.append(_confusion(title, table, result.model.groups))
            parts += [_confidence(title, table)] if table["confidence"].notna().all() else []
    if len(result.cross_validation):
        caption = "Each was predicted by a model that had not seen it. A sure call that is wrong may be a wrong label."
        parts.append(_calls("Cross-validation", result.cross_validation, caption, "cross_validation.csv"))
    if len(result.tuning) > 1:
        caption = "The best of several flatters itself here; the accuracy above repeats the choice in each fold."
        if result.model.panels:
            caption = "A wider panel of marker genes is taken only if it is clearly more accurate."
        parts.append(Table("Settings", result.tuning, caption, wide=True, file="tuning.csv"))
    return parts


def _confidence(title: str, calls: pd.DataFrame) -> Plot:
    calls = calls[calls["predicted"] != ""].sort_values("confidence", ascending=False, kind="stable")
    outcome = np.select([calls["group"] == "", calls["group"] == calls["predicted"]], ["no label", "right"], "wrong")
    calls = calls.assign(call=outcome, rank=np.arange(len(calls)) + 1)
    return Plot(
        f"{title}: confidence",
        [Points(calls, "rank", "confidence", colour="call", name="sample", hover=["predicted", "status"])],
        "Wrong calls should lie low.",
        x_title="Samples, the most confident first",
        y_lines={SURE_CONFIDENCE: "needed to be sure"},
        colours=CALL_COLOURS,
    )


def _confusion(title: str, table: pd.DataFrame, groups: list[str]) -> Figure:
    table = table[table["group"].isin(groups)]
    rows = groups[:MOST_GROUPS]
    columns = [*rows, ""] if (table["predicted"] == "").any() else rows
    counts = pd.crosstab(table["group"], table["predicted"]).reindex(index=rows, columns=columns, fill_value=0)
    heat = {"type": "heatmap", "z": counts.to_numpy(), "colorscale": SHADES, "showscale": False, "zmin": 0}
    heat |= {"texttemplate": "%{z}", "hoverinfo": "skip", "xgap": 2, "ygap": 2}
    x = named_ticks([name or "none" for name in columns], 24, showgrid=False)
    layout = titled("predicted", "given", xaxis=x, yaxis=named_ticks(rows, 24, autorange="reversed", showgrid=False))
    caption = f"The first {len(rows)} of {len(groups):,} groups." if len(rows) < len(groups) else ""
    return Figure(f"{title}: calls by group", [heat], layout, caption)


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
            overlap.replace("samples", "groups"),
        ),
        Table(
            "Consensus signatures",
            _renamed(ends_first(consensus)),
            "The most extreme genes of each end come first.",
            columns={"in *": "The gene at this place of the group's consensus."},
            file="consensus.csv",
        ),
    ]


def _renamed(consensus: pd.DataFrame) -> pd.DataFrame:
    """A group may be called side or position."""
    return consensus.set_axis([*consensus.columns[:2], *(f"in {name}" for name in consensus.columns[2:])], axis=1)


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
    axis = named_ticks(names, 24, showgrid=False, showticklabels=few, ticks="", tickfont={"size": 11})
    cuts = [start - 0.5 for start in starts[1:].tolist()] if len(starts) < min(len(names), MOST_GROUPS) else []
    style = {"y": 1, "yref": "paper", "yanchor": "bottom", "showarrow": False, "font": {"size": 11}}
    middles = (starts + np.r_[starts[1:], len(kinds)] - 1) / 2
    room = (HEADING_LETTERS * np.diff(np.r_[starts, len(kinds)]) // len(kinds)).tolist()
    texts = [
        label(kinds[at], letters - 1) if cuts and letters > 3 else "" for at, letters in zip(starts, room, strict=True)
    ]
    layout = {
        "xaxis": axis,
        "yaxis": axis | {"autorange": "reversed"},
        "shapes": [rule(side, cut, color=INK) for side in "xy" for cut in cuts],
        "annotations": [{"x": x, "text": text, **style} for x, text in zip(middles, texts, strict=False)],
        "margin": {"l": 10, "r": 0, "t": 24, "b": 10},
        "height": 500 if len(names) > 10 else 340,
    }
    return Figure(title, [heat], layout, caption)

"""The sections of HiTSelect's report."""

import numpy as np
import pandas as pd

from hcs_torch.errors import some
from hcs_torch.experiments.hitselect.method.analysis import HitselectResult
from hcs_torch.experiments.hitselect.options import DIRECTIONS, HitselectOptions
from hcs_torch.experiments.hitselect.report.summary import METHOD_NAMES, hit_lists
from hcs_torch.report.figures import BLUE, GREY, ORANGE, named_ticks, titled
from hcs_torch.report.page import METHOD, Choice, Figure, GeneBrowser, Part, Scatter, Section, Table, label

MOST_CONTRASTS = 60  # in the menu; the tables have them all
BROWSED_GENES = 160_000  # over all contrasts, which keeps the page quick
TOP_GENES = 20  # whose guides are drawn, in each direction
MOST_GUIDES = 200  # drawn for one gene
MOST_SAMPLES = 120  # in the heat map
COLOURS = dict(zip(DIRECTIONS, (ORANGE, BLUE), strict=True))


def sections(result: HitselectResult, options: HitselectOptions) -> list[Section]:
    """Each contrast's genes and their guides, the samples, and the method."""
    names = [contrast.name for contrast in result.contrasts]
    genes, guides = (_by_contrast(table, names) for table in (result.genes, result.guides))
    shown = [name for name in names if len(genes[name])][:MOST_CONTRASTS]
    most = BROWSED_GENES // max(len(shown), 1)
    views = {name: _contrast(result, name, genes[name], guides[name], most, options) for name in shown}
    hits: list[Part] = [_overview(result, options.fdr), Choice("Contrast", views)]
    return [
        Section("Hits", hits if len(names) > 1 else views.get(names[0], [])),
        Section("Samples", _samples(result)),
        Section(METHOD, [_method(result, options)]),
    ]


def _by_contrast(table: pd.DataFrame, names: list[str]) -> dict[str, pd.DataFrame]:
    """The rows of each contrast, which lie together."""
    sizes = table["contrast"].value_counts().reindex(names, fill_value=0)
    return {name: table[end - size : end] for name, size, end in zip(names, sizes, sizes.cumsum(), strict=True)}


def _overview(result: HitselectResult, fdr: float) -> Table:
    lists = hit_lists(result, fdr)
    rows = [
        {
            "contrast": contrast.name,
            "control": some(contrast.control, 3),
            "treated": some(contrast.treated, 3),
            **{way: len(genes) for way, genes in lists[contrast.name].items()},
            **{f"first {way}": ", ".join(genes[:3]) for way, genes in lists[contrast.name].items()},
        }
        for contrast in result.contrasts
    ]
    caption = f"Hits at an FDR of {100 * fdr:g}%."
    if len(rows) > MOST_CONTRASTS:
        caption += f" The menu below has the first {MOST_CONTRASTS} contrasts."
    return Table("Contrasts", pd.DataFrame(rows), caption, wide=True)


def _contrast(
    result: HitselectResult, name: str, genes: pd.DataFrame, guides: pd.DataFrame, most: int, options: HitselectOptions
) -> list[Part]:
    count = len(genes) // 2
    best = genes[(genes["rank"] <= most) | (genes["fdr"] <= options.fdr)]
    best = best.sort_values("rank", kind="stable").drop_duplicates("gene")
    best = best[(np.arange(len(best)) < most) | (best["fdr"] <= options.fdr)]  # a saved list of hits must be whole
    numbers = [key for key in genes.columns[4:] if key != "score"]
    caption = "Each gene appears once, in the direction in which it ranks higher. Effects are natural logarithms."
    if len(best) < count:
        caption += f" These are the first {len(best):,} of {count:,} genes; genes.csv has all."
    plots = [
        Scatter("Active guides against effect", "effect", "active", "active guides", jitter=True),
        Scatter("Volcano", "effect", "p", "-log10 p", minus_log=True),
    ]
    parts: list[Part] = [
        GeneBrowser(name, best[["gene", "direction", "rank", *numbers]], plots, ("rank", "fdr"), "direction", caption)
    ]
    tops = [genes[start : start + min(TOP_GENES, count)] for start in (0, count)]
    own = guides[guides["gene"].isin([gene for top in tops for gene in top["gene"]])]
    parts += [_guides(top["gene"], own, direction) for top, direction in zip(tops, DIRECTIONS, strict=True)]
    return parts + _comparison(result, name, options)


def _guides(genes: pd.Series, guides: pd.DataFrame, direction: str) -> Figure:
    place = pd.Index(genes).get_indexer(guides["gene"])
    guides, place = guides[place >= 0], place[place >= 0]
    nth = pd.Series(place).groupby(place).cumcount().to_numpy()
    hover = np.array(
        [
            f"{label(guide)}<br>{control:,.0f} → {treated:,.0f} reads"
            for guide, control, treated in zip(
                guides["guide"].tolist(), guides["control"], guides["treated"], strict=True
            )
        ],
        object,
    )
    active, effect = (guides["active"] == direction).to_numpy(), guides["effect"].to_numpy()
    height = place + 0.3 * ((nth * 0.618 + 0.5) % 1 - 0.5)  # the golden ratio spreads any number of guides evenly
    traces = [
        {
            "x": effect[drawn],
            "y": height[drawn],
            "text": hover[drawn],
            "name": name,
            "mode": "markers",
            "marker": {"color": colour, "size": 6, "opacity": 0.8},
            "hovertemplate": "%{text}<br>effect %{x:.2f}<extra></extra>",
        }
        for name, colour, chosen in (("not active", GREY, ~active), ("active", COLOURS[direction], active))
        for drawn in [chosen & (nth < MOST_GUIDES)]
    ]
    axis = named_ticks(genes, 24, range=[len(genes) - 0.5, -0.5])
    layout = titled("effect of the guide", "", xaxis={"rangemode": "tozero"}, yaxis=axis, height=90 + 20 * len(genes))
    return Figure(f"Guides of the most {direction} genes", traces, {**layout, "showlegend": True})


def _comparison(result: HitselectResult, name: str, options: HitselectOptions) -> list[Part]:
    titles = {"single_guide": "on one guide", "aupr": "AUPR", "mcc": "MCC", "balanced_accuracy": "bal. accuracy"}
    captions = {
        "Methods compared": f"Hits are the top {100 * options.top:g}% of each ranking. "
        "On one guide: the share of them with at most one active guide, which may be off target.",
        "Overlap of the top lists": "Hits that the methods have in common.",
    }
    parts: list[Part] = []
    for (title, caption), table in zip(captions.items(), (result.validation, result.overlap), strict=True):
        if len(table):
            rows = table[table["contrast"] == name].drop(columns="contrast")
            key = rows.columns[1]
            rows[key] = [" & ".join(METHOD_NAMES[one] for one in text.split(" & ")) for text in rows[key]]
            parts.append(Table(title, rows.rename(columns=titles), caption))
    return parts


def _samples(result: HitselectResult) -> list[Part]:
    samples = result.samples
    table = samples.assign(depth=samples["reads"] / samples["guides"], zeros=100 * samples["zero_share"])
    names = {"depth": "reads a guide", "zeros": "zero counts, %", "gini": "Gini", "replicate_r": "replicate r"}
    caption = (
        "The Gini index and the correlations are of ln(count + 1). Replicate r is the mean over a sample's replicates."
    )
    shown = samples["sample"][:MOST_SAMPLES]
    texts = [label(name) for name in shown]
    heat = {
        "type": "heatmap",
        "z": result.correlations.iloc[:MOST_SAMPLES, 1 : MOST_SAMPLES + 1].to_numpy(),
        "colorscale": "Viridis",
        "colorbar": {"thickness": 12},
        "hovertemplate": "%{y}<br>%{x}<br>r = %{z:.3f}<extra></extra>",
        **({"texttemplate": "%{z:.2f}"} if len(texts) <= 10 else {}),
    }
    axis = named_ticks(shown, 20, showticklabels=len(texts) <= 30)
    layout = {"xaxis": axis, "yaxis": {**axis, "autorange": "reversed"}, "height": 320 if len(texts) <= 12 else 480}
    cut = f"The first {len(texts)}." if len(texts) < len(samples) else ""
    parts: list[Part] = [
        Table("Depth and evenness", table[["sample", "reads", *names]].rename(columns=names), caption),
        Figure("Correlation of samples", [heat], layout, cut),
    ]
    if len(result.controls):
        caption = "They are scored as genes are, but get no rank and no FDR."
        parts.append(Table("Controls", result.controls.sort_values("p", kind="stable"), caption, wide=True))
    return parts


def _method(result: HitselectResult, options: HitselectOptions) -> str:
    library = result.library
    scale = {"median": "their median guide", "depth": "their total reads", "controls": "their median control guide"}
    guide = {
        "robust": "the log ratio of its mean counts, with a variance measured among guides about as abundant; it was "
        "active if that exceeded two standard deviations",
        "paper": "the log odds of its median counts; it was active if that was positive and it had enough reads",
    }
    null = (
        "guides ranked as the controls are"
        if library.null_from_controls
        else "all guides but those of clear hits and of likely hits in the other direction"
    )
    pooled = "active guides" if options.variant == "program" else "guides"
    return (
        f"Samples were scaled by {scale[library.normalize]}. A guide's effect was "
        f"{guide.get(options.variant, guide['paper'])}. A random-effects model pooled each gene's "
        f"{pooled}, and genes competed in effect and in active guides by "
        f"{options.ranking} Pareto ranking. P-values come from {options.draws:,} pseudo-genes for each number of "
        f"guides, drawn from {null} and made as alike as a neutral gene's guides (seed {options.seed}). The FDR is "
        "Benjamini and Hochberg's, in each contrast and direction. This is the variant "
        f"{options.variant!r} of the method of Diaz et al. (2015), Nucleic Acids Research."
    )

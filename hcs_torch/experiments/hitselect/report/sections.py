"""The sections of HiTSelect's report, and its cards."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hcs_torch.errors import some
from hcs_torch.experiments.hitselect.method.analysis import HitselectResult
from hcs_torch.experiments.hitselect.method.quality import free_name
from hcs_torch.experiments.hitselect.method.tables import LN2
from hcs_torch.experiments.hitselect.options import DIRECTIONS, HitselectOptions
from hcs_torch.experiments.hitselect.report.comparison import comparison
from hcs_torch.experiments.hitselect.report.glossary import COLUMNS, GUIDE_COLUMNS, RANK_BY_P, REPLICATE, TERMS
from hcs_torch.experiments.hitselect.report.methods import methods
from hcs_torch.experiments.hitselect.report.summary import hits_of
from hcs_torch.ops.pooled.pseudo_genes import SMALLEST_P
from hcs_torch.report import Cards, Choice, Column, Figure, Menu, Plot, Points, Report, Section, Table, volcano
from hcs_torch.report.figures import BLUE, ORANGE, named_ticks
from hcs_torch.report.parts import Part

MOST_CONTRASTS = 60  # in the menu; the tables have them all
MOST_GENES = 60_000  # over all contrasts, beside their hits: the page could hold no more with their guides
MOST_SAMPLES = 120  # in the heat map
COLOURS = dict(zip(DIRECTIONS, (ORANGE, BLUE), strict=True))
LEADING = ("gene", "contrast", "direction", "rank", "log2_fold_change", "effect", "se", "active", "guides", "p", "fdr")


@dataclass
class _Shown:
    """What the page holds of one contrast."""

    genes: pd.DataFrame  # each once, in the direction in which it ranks higher
    guides: pd.DataFrame  # theirs, with a column a replicate
    replicates: list[str]


def sections(result: HitselectResult, options: HitselectOptions) -> Report:
    """Each contrast's genes, the pairs, the methods compared and the samples, with a card a gene and a sample."""
    contrasts = result.contrasts[:MOST_CONTRASTS]
    shown = {
        one.name: _shown(result, row, MOST_GENES // len(contrasts), options.fdr) for row, one in enumerate(contrasts)
    }
    genes = pd.concat([one.genes for one in shown.values()], ignore_index=True)
    several = len(result.contrasts) > 1
    genes = genes if several else genes.drop(columns="contrast")

    def by_contrast(parts: list[Part]) -> list[Part]:
        return [Menu("Contrast", "contrast", parts)] if several and parts else parts

    evidence = {name: _evidence(one) for name, one in shown.items()}
    on_card: list[Part] = [Choice("Contrast", evidence)] if several else evidence[contrasts[0].name]
    ranked = genes.sort_values("p", kind="stable") if several else genes
    cards = [
        Cards("gene", ranked, [*on_card, *_partners(result.pairs, options.fdr)], file="genes.csv"),
        Cards("sample", _samples(result), [Table("In its contrasts", result.weights)] if len(result.weights) else []),
    ]
    overview: list[Part] = [_overview(result, options.fdr)] if several else []
    whole = len(genes) == int(result.source.scores.fdr[:, 0].isfinite().sum())
    parts = [
        Section("Gene pairs", by_contrast(_pairs(result.pairs, options.fdr))),
        Section("Hits", [*overview, *by_contrast([_gene_table(genes, whole, options.fdr)])]),
        Section("Off-targets", by_contrast(_offtargets(result.offtargets, options.fdr))),
        Section("Methods compared", by_contrast(comparison(result, len(contrasts), options))),
        Section("Samples", _quality(result)),
    ]
    columns = {**COLUMNS, "rank": RANK_BY_P} if options.variant == "robust" else COLUMNS
    return Report(parts, methods(result, options), cards=cards, columns=columns, terms=TERMS)


def _shown(result: HitselectResult, row: int, most: int, fdr: float) -> _Shown:
    scores, rows = result.source.scores, slice(row, row + 1)
    p, rank = scores.p[row].numpy(), scores.rank[row].numpy()
    # Each gene once: where it is a hit, or else in the direction in which it ranks higher.
    called = (scores.fdr[row] <= fdr).numpy()
    depleted = np.where(called.any(0), p[1] < p[0], rank[1] < rank[0])
    kept = called.any(0) | (rank.min(0) <= (most if most >= rank.shape[1] else most // 2))
    genes = result.source.genes(rows, np.stack([kept & ~depleted, kept & depleted])[None])
    genes = genes[[*LEADING, *(name for name in genes if name not in LEADING)]].assign(hit=genes["fdr"] <= fdr)
    genes = genes.sort_values(["hit", "rank"], ascending=[False, True], kind="stable")

    used = scores.guide_effect[row].isfinite().numpy() & (kept & ~result.library.apart)[result.library.gene]
    guides = result.source.guides(rows, used[None])
    guides = guides[["gene", "guide", "control", "treated", "log2_fold_change", "active"]]
    treated = result.contrasts[row].treated if scores.by_replicate.numel() else []
    names = [free_name(name, [*guides, "hit", "contrast"]) for name in treated]
    replicates = {name: scores.by_replicate[row, at].numpy()[used] / np.float32(LN2) for at, name in enumerate(names)}
    return _Shown(genes, guides.assign(**replicates), names)


def _evidence(shown: _Shown) -> list[Part]:
    columns = {**GUIDE_COLUMNS, **{name: Column(f"{name} (log2)", REPLICATE) for name in shown.replicates}}
    points = Points(shown.guides, shown.replicates or "log2_fold_change", "guide")
    caption = "Trust a gene whose guides, and replicates, lie on the same side of 0."
    pooling = "A guide's change comes from its replicates' weighted mean count, without one that alone moved the gene."
    return [
        Plot(
            "Guides and replicates",
            [points],
            caption,
            x_title="log2 fold change",
            x_lines={0: ""},
            wide=True,
            file="guides.csv",
        ),
        Table(
            "Guides", shown.guides, pooling * (len(shown.replicates) > 1), wide=True, columns=columns, file="guides.csv"
        ),
    ]


def _gene_table(genes: pd.DataFrame, whole: bool, fdr: float) -> Table:
    caption = (
        "Each gene appears once, in the direction in which it ranks higher. Click one for its guides and replicates."
    )
    if not whole:
        caption += " These are the hits and the next best genes; genes.csv and guides.csv have all."
    points = Points(genes, "log2_fold_change", "active", name="gene", colour="direction", hover=["fdr"], jitter=True)
    p_by_effect = volcano(genes, "log2_fold_change", fdr, colour="direction", colours=COLOURS, file="genes.csv")
    remarks = {
        "Each direction has its own FDR, and the line is the laxer one's.": (
            genes.loc[genes["hit"], "direction"].nunique() > 1
        ),
        "P-values stop at 10⁻⁸, so the surest hits lie in a row.": (genes["p"] <= SMALLEST_P).sum() > 1,
    }
    plots = [
        replace(p_by_effect, caption=" ".join([p_by_effect.caption, *filter(remarks.get, remarks)])),
        Plot(
            "Active guides against effect",
            [points],
            "A large effect with one active guide may be off target.",
            colours=COLOURS,
            height=400,
            file="genes.csv",
        ),
    ]
    return Table("Genes", genes, caption, wide=True, filters=["direction"], plots=plots, file="genes.csv")


def _overview(result: HitselectResult, fdr: float) -> Table:
    rows = []
    for row, contrast in enumerate(result.contrasts):
        hits = hits_of(result, row, fdr)
        sides = {"contrast": contrast.name, "control": some(contrast.control, 3), "treated": some(contrast.treated, 3)}
        firsts = {f"first_{way}": ", ".join(genes[:3]) for way, genes in hits.items()}
        rows.append({**sides, **{way: len(genes) for way, genes in hits.items()}, **firsts})
    caption = f"Hits at an FDR of {100 * fdr:g}%."
    if len(rows) > MOST_CONTRASTS:
        caption += f" The menus and the cards have the first {MOST_CONTRASTS} contrasts; the tables have all."
    return Table("Contrasts", pd.DataFrame(rows), caption, wide=True)


def _pairs(pairs: pd.DataFrame, fdr: float) -> list[Part]:
    if not len(pairs):
        return []
    pairs = pairs.assign(hit=pairs["fdr"] <= fdr)
    pairs.insert(0, "pair", pairs["gene_a"] + " + " + pairs["gene_b"])
    caption = "A pair below the cloud is more lethal than its genes alone would suggest."
    plots = [
        volcano(pairs, "log2_interaction", fdr, name="pair", title="Volcano of interactions", file="pairs.csv"),
        Plot(
            "Observed against expected",
            [Points(pairs, "expected", "effect", name="pair", named=8)],
            caption,
            height=400,
        ),
    ]
    return [Table("Pairs", pairs, wide=True, plots=plots, file="pairs.csv")]


def _offtargets(table: pd.DataFrame, fdr: float) -> list[Part]:
    if not len(table):
        return []
    caption = "Transcripts that the seeds of the hairpins which moved most match more often than by chance."
    columns = {"expected": "How many of those seeds would match by chance."}
    return [
        Table("Transcripts", table, caption, wide=True, hit=table["fdr"] <= fdr, columns=columns, file="offtargets.csv")
    ]


def _partners(pairs: pd.DataFrame, fdr: float) -> list[Part]:
    if not len(pairs):
        return []
    orders = ({"gene_a": "gene", "gene_b": "partner"}, {"gene_b": "gene", "gene_a": "partner"})
    both = pd.concat([pairs.rename(columns=names) for names in orders]).sort_values("p", kind="stable")
    return [Table("Partners", both, wide=True, hit=both["fdr"] <= fdr, file="pairs.csv")]


def _samples(result: HitselectResult) -> pd.DataFrame:
    samples = result.samples.assign(depth=result.samples["reads"] / result.samples["guides"])
    return samples[["sample", "reads", "depth", "zero_share", "gini", "replicate_r"]]


def _quality(result: HitselectResult) -> list[Part]:
    caption = "The Gini index and the correlations are of ln(count + 1)."
    parts: list[Part] = [Table("Depth and evenness", _samples(result), caption, file="samples.csv"), _heat_map(result)]
    if len(result.weights):
        caption = "A replicate counts by the inverse of its noise variance, and not at all if it was swapped."
        odd_first = result.weights.sort_values("verdict", key=lambda verdict: verdict == "good", kind="stable")
        parts.append(Table("Replicates", odd_first, caption, wide=True, file="weights.csv"))
    if len(result.controls):
        caption = "They are scored as genes are, but get no rank and no FDR."
        parts.append(Table("Controls", result.controls.sort_values("p", kind="stable"), caption, wide=True))
    return parts


def _heat_map(result: HitselectResult) -> Figure:
    shown = result.samples["sample"][:MOST_SAMPLES]
    heat = {
        "type": "heatmap",
        "z": result.correlations.iloc[:MOST_SAMPLES, 1 : MOST_SAMPLES + 1].to_numpy(),
        "colorscale": "Viridis",
        "colorbar": {"thickness": 12, "title": {"text": "r"}},
        "hovertemplate": "%{y}<br>%{x}<br>r = %{z:.3f}<extra></extra>",
        **({"texttemplate": "%{z:.2f}", "textfont": {"size": 11}} if len(shown) <= 8 else {}),
    }
    axis = named_ticks(shown, 20, showticklabels=len(shown) <= 20)
    layout = {"xaxis": axis, "yaxis": {**axis, "autorange": "reversed"}, "height": 320 if len(shown) <= 10 else 480}
    cut = f" These are the first {len(shown)}." if len(shown) < len(result.samples) else ""
    return Figure("Correlation of samples", [heat], layout, f"Replicates should be the most alike.{cut}")

"""The look-up cards of M-RAM's report."""

import numpy as np
import pandas as pd

from hcs_torch.experiments.mram.method.analysis import MramResult
from hcs_torch.report import Cards, Lines, Menu, Plot, Table
from hcs_torch.report.parts import Part
from hcs_torch.tables.roles import SAMPLE

MOST_ROWS = 60_000  # of ranks, and of reagents times features; beyond it only the first sets and features are shown


def gene_cards(result: MramResult, sets: list[str], features: list[str], weighting: str) -> Cards:
    """Each gene's ranks in ``sets``, and its reagents and running sums in ``features``."""
    about = [name for name in ("gene", "dose", "plate") if name in result.scores]
    features = features[: max(MOST_ROWS // len(result.reagents), 1)]
    reagents = pd.concat([_reagents(result.reagents, feature) for feature in features], ignore_index=True)
    walk = Lines(running_sums(reagents, weighting), "place", "running_sum", colour="start", hover=["reagent"])
    caption = "The sum rises at each of the gene's reagents. The higher peak is its dRIGER score, before normalising."
    table = reagents[["gene", *about[1:], "reagent", "feature", "value", "reagent_rank"]]
    shown: list[Part] = [
        Plot("Running sum", [walk], caption, y_lines={0: ""}),
        Table("Reagents", table, file="wells.parquet"),
    ]
    evidence = [Menu("Feature", "feature", shown)]
    if result.genes.empty:
        genes = result.scores[about].assign(
            dnes=result.scores[_column(result.scores, features[0])], feature=features[0]
        )
        return Cards("gene", genes, evidence, file="scores.csv")

    ranks = result.genes[result.genes["training_set"].isin(sets[: max(MOST_ROWS // len(result.scores), 1)])]
    ranks = pd.concat([result.hits, ranks], ignore_index=True).drop_duplicates(["training_set", *about])
    ranks = ranks[[*about, "training_set", "rank", "score", "fdr", "hit", "in_training_set", "left_out_rank"]]
    hit = ranks.pop("hit")
    ranks = ranks.loc[ranks.assign(other=~hit).sort_values(["other", "fdr", "rank"], kind="stable").index]
    best = ranks.drop_duplicates("gene")
    others = [Table("In each set", ranks, wide=True, file="genes.csv")] if len(ranks) > len(best) else []
    return Cards("gene", best, [*evidence, *others], hit=hit[best.index], file="genes.csv")


def running_sums(reagents: pd.DataFrame, weighting: str) -> pd.DataFrame:
    """The corners of each gene's walk along a feature's ranking, from either end."""
    keys = [name for name in ("feature", "gene", "dose", "plate") if name in reagents]
    walks = []
    for start, place in (
        ("highest", reagents["reagent_rank"]),
        ("lowest", reagents["length"] + 1 - reagents["reagent_rank"]),
    ):
        steps = reagents.assign(place=place, start=start).sort_values("place", kind="stable")
        weight = {"rank": steps["place"], "score": steps["value"].abs()}.get(weighting, steps["place"] * 0 + 1)
        by_gene = weight.groupby(steps.groupby(keys, sort=False).ngroup())
        total, seen = by_gene.transform("sum"), by_gene.cumcount() + 1
        peak = by_gene.cumsum() / total - (steps["place"] - seen).clip(lower=0) / (
            steps["length"] - by_gene.transform("size")
        )
        ends = steps[seen == 1].assign(reagent="", running_sum=0.0)
        parts = [
            ends.assign(place=0.0),
            steps.assign(running_sum=peak - weight / total),
            steps.assign(running_sum=peak),
        ]
        walks.append(pd.concat([*parts, ends.assign(place=ends["length"])]).sort_values("place", kind="stable"))
    corners = pd.concat(walks, ignore_index=True)[["gene", "feature", "start", "reagent", "place", "running_sum"]]
    return pd.concat([corners[corners["feature"] == feature] for feature in reagents["feature"].unique()])


def _reagents(reagents: pd.DataFrame, feature: str) -> pd.DataFrame:
    """The library's reagents with a value in ``feature``, and their ranks among all, controls included."""
    values = reagents[_column(reagents, feature)].astype(np.float64)
    about = reagents[[name for name in ("gene", "dose", "plate", "reagent") if name in reagents]]
    table = about.assign(
        feature=feature, value=values, reagent_rank=values.rank(ascending=False), length=values.count()
    )
    return table[(reagents["role"] == SAMPLE) & values.notna()]


def _column(table: pd.DataFrame, feature: str) -> str:
    return f"{feature} (feature)" if f"{feature} (feature)" in table else feature

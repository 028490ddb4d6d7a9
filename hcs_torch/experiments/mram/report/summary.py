"""M-RAM's answer in a few sentences, for the terminal and the top of the report."""

import numpy as np
import pandas as pd

from hcs_torch.errors import counted, some
from hcs_torch.experiments.mram.method.analysis import MramResult
from hcs_torch.experiments.mram.simulate import ArrayedScreen

MOST_SETS = 6


def sets_by_merit(result: MramResult) -> pd.DataFrame:
    """A row a training set, best first: its optimal model, each method's AUC, and whether the screen sees it."""
    sets = result.models[result.models["model"] == "optimal"].set_index("training_set")
    if result.evaluation.empty:
        return sets
    areas = result.evaluation.pivot(index="training_set", columns="method", values="auc")
    error = result.evaluation[result.evaluation["method"] == "mram"].set_index("training_set")["se"]
    sets = sets.join(areas).assign(se=error)
    # By chance a left-out gene's AUC is uniform, with variance 1/12. The bar rises with the number of sets tried.
    sets["evidence"] = (sets["mram"] - 0.5) * np.sqrt(12 * sets["positives"])
    sets["seen"] = sets["evidence"] > np.sqrt(4 + 2 * np.log(len(sets)))
    return sets.sort_values(["seen", "mram"], ascending=False, kind="stable")


def headline(result: MramResult) -> dict[str, float]:
    """The figures by which a sweep compares its jobs. Those of a model are the best training set's."""
    figures: dict[str, float] = {"genes": int(result.scores["gene"].nunique())}
    if result.models.empty:
        return figures
    sets = sets_by_merit(result)
    figures |= {"sets": len(sets), "features": int(sets["features"].iloc[0])}
    if "seen" in sets:
        figures |= {"sets_seen": int(sets["seen"].sum()), "auc": float(sets["mram"].iloc[0])}
    return figures


def summarise(result: MramResult, truth: ArrayedScreen | None) -> list[str]:
    """What was analysed, how well each training set is predicted, and its first new hits."""
    wells = result.wells
    columns = len(result.scores.columns.difference(["gene", "plate"]))
    reagents = int(result.reagents["gene"][result.reagents["role"] == "sample"].value_counts().median())
    lines = [
        f"Scored {counted(result.scores['gene'].nunique(), 'gene')} (typically {counted(reagents, 'reagent')} each) "
        f"in {counted(columns, 'column')}, "
        f"from {counted(len(wells), 'well')} on {counted(wells['plate'].nunique(), 'plate')}."
    ]
    if result.models.empty:
        return [*lines, "Set training= to a gene list or GMT to rank the genes."]
    sets = sets_by_merit(result)
    for name, row in sets.head(MOST_SETS).iterrows():
        line = f"{name} ({row['positives']} genes): "
        if "mram" in row:
            line += f"left-out AUC {row['mram']:.3f}"
            line += "" if np.isnan(row["second_best"]) else f" (second-best hairpin {row['second_best']:.3f})"
            line += "; " if row["seen"] else ", not clearly above chance; "
        top = result.hits.query("training_set == @name and end == 'top' and not in_training_set")["gene"]
        first = f"{counted(row['features'], 'feature')}; new at the top: {some(top[:5])}."
        lines.append(line + (first if row["features"] else "no model, so no ranking."))
    if len(sets) > MOST_SETS:
        seen = f"; the screen sees {sets['seen'].sum():,} of all {len(sets):,}" if "seen" in sets else ""
        lines.append(f"{len(sets) - MOST_SETS:,} more sets are in the tables{seen}.")
    return lines if truth is None else lines + _found(result, truth)


def _found(result: MramResult, truth: ArrayedScreen) -> list[str]:
    genes = result.genes.query("training_set == 'pathway' and not in_training_set")["gene"].drop_duplicates()
    if genes.empty:
        return []
    count = len(truth.hidden)
    top, bottom = genes[:count].isin(truth.hidden).sum(), genes[-count:].isin(truth.opposite).sum()
    return [
        f"Planted truth found: {top} of {count} hidden pathway genes among the {count} highest new genes, "
        f"and {bottom} of {count} opposite genes among the {count} lowest."
    ]

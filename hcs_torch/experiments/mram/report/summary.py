"""M-RAM's answer in a few sentences, for the terminal and the top of the report."""

import pandas as pd

from hcs_torch.errors import counted, some
from hcs_torch.experiments.mram.method.analysis import MramResult
from hcs_torch.experiments.mram.method.models import HIT_FDR

MOST_SETS = 5


def sets_by_merit(result: MramResult) -> pd.DataFrame:
    """The training sets, with those that the screen sees most clearly first."""
    return result.sets.sort_values("p", kind="stable", ignore_index=True)


def headline(result: MramResult) -> dict[str, float]:
    """The figures by which a sweep compares its jobs. Those of a model are the best training set's."""
    figures: dict[str, float] = {"genes": int(result.scores["gene"].nunique())}
    if result.sets.empty:
        return figures
    sets = sets_by_merit(result)
    lasso = result.models[result.models["training_set"] == sets["training_set"][0]]
    figures |= {"sets": len(sets), "features": int(lasso["features"].iloc[0])}
    return figures | {"sets_seen": int(sets["seen"].sum()), "auc": float(sets["auc"][0])}


def summarise(result: MramResult) -> list[str]:
    """What was analysed, which training sets the screen can see, their new hits, and what to do next."""
    wells = result.wells
    columns = len(result.scores.columns.difference(["gene", "dose", "plate"]))
    lines = [
        f"Scored {counted(result.scores['gene'].nunique(), 'gene')} in {counted(columns, 'feature')}, "
        f"from {counted(len(wells), 'well')} on {counted(wells['plate'].nunique(), 'plate')}."
    ]
    if "dose" in result.scores:
        lines.append("The screen has several doses, each scored by itself. For curves, run experiment=doses.")
    if result.sets.empty:
        return [*lines, "Set training= to known genes to find others like them, or run experiment=plates for hits."]
    sets = sets_by_merit(result)
    seen, unseen = sets[sets["seen"]], sets["training_set"][~sets["seen"]]
    lines += [_about_set(result, row) for _, row in seen.drop_duplicates(["genes", "auc"]).head(MOST_SETS).iterrows()]
    if len(seen) > MOST_SETS:
        lines.append(f"The screen sees {len(seen):,} of all {len(sets):,} sets; sets.csv lists them.")
    elif len(unseen):
        lines.append(f"The screen cannot tell the genes of {some(unseen, 3)} from others, so it has no hits for them.")
    advice = "Try other known genes or features, or run experiment=plates for hits in single features."
    return [*lines, "Next, retest the new genes with the lowest FDR, using fresh reagents." if len(seen) else advice]


def _about_set(result: MramResult, about: pd.Series) -> str:
    hits = result.hits[result.hits["training_set"] == about["training_set"]]
    new = hits[(hits["end"] == "top") & ~hits["in_training_set"]]
    line = (
        f"{about['training_set']}: each of its {about['genes']} genes, hidden in turn, ranks above "
        f"{about['auc']:.0%} of other genes on average."
    )
    if new.empty:
        return line
    sure = int(new["hit"].sum())
    return (
        f"{line} Most like them: {some(new['gene'][:5])}; {sure} of the first {len(new)} pass an FDR of {HIT_FDR:.0%}."
    )

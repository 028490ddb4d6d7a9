"""SCUDO's answer in a few sentences, for the terminal and the top of the report."""

import math

import pandas as pd

from hcs_torch.errors import counted, some
from hcs_torch.experiments.scudo.method.analysis import ScudoResult
from hcs_torch.experiments.scudo.options import ScudoOptions
from hcs_torch.experiments.scudo.simulate import Patients


def figures_on(result: ScudoResult, on: str) -> str:
    """How good the predictions of the "cross-validation" or the "test" were; empty if that is not known."""
    rows = [row for row in result.evaluation.to_dict("records") if row["on"] == on]
    if not rows:
        return ""
    row = rows[0]
    metrics = ", ".join(f"{name.upper()} {row[name]:.2f}" for name in ("aupr", "bcm", "ccem") if not pd.isna(row[name]))
    text = f"{row['right']:,} of {row['samples']:,} right ({row['accuracy']:.0%}); {metrics}"
    chance = row["largest_group"]
    if on != "test" and row["accuracy"] < chance + 2 * math.sqrt(chance * (1 - chance) / row["samples"]):
        text += f"; not clearly better than always naming the largest group ({chance:.0%})"
    return text


def headline(result: ScudoResult) -> dict[str, float]:
    """The figures by which a sweep compares its jobs."""
    figures: dict[str, float] = {"genes": len(result.features), **result.setting._asdict()}
    for row in result.evaluation.to_dict("records"):
        on = "test" if row["on"] == "test" else "cv"
        figures |= {f"{on}_{name}": row[name] for name in ("accuracy", "balanced_accuracy", "aupr")}
    return figures | {"clusters": len(next(iter(result.maps().values())).clusters)}


def summarise(result: ScudoResult, options: ScudoOptions, truth: Patients | None) -> list[str]:
    """What was mapped, with which setting, how well it predicts, and what it predicts."""
    alpha, n_up, n_down = result.setting
    model, first = result.model, next(iter(result.maps().values()))
    sizes = f"signatures of {n_up} up and {n_down} down"
    genes = counted(len(result.features), "gene")
    mapped = f"Mapped {counted(len(first.samples), 'sample')}"
    if model is None:
        lines = [f"{mapped} by {genes} and {sizes}. Set labels= to select genes and classify."]
    elif result.train is None:
        lines = [f"{mapped} with a saved model of {counted(len(model.group), 'sample')}, {genes} and {sizes}."]
    else:
        chosen = f", the best of {len(result.tuning)} settings" if len(result.tuning) > 1 else ""
        lines = [f"{mapped} of {some(model.groups)}: {genes} at alpha={alpha:g} and {sizes}{chosen}."]
    if model and options.mode == "similarity" and any(lifts := model.lifts.tolist()):
        lines.append(f"The groups were levelled; {model.groups[lifts.index(min(lifts))]} is the tightest.")
    if figures := figures_on(result, "cross-validation"):
        by = f" by {options.fold_by}" if options.fold_by else ""
        lines.append(f"Cross-validated{' in training' if result.train is None else by}: {figures}.")
    if len(result.predictions):
        predicted = result.predictions.set_index("sample")["predicted"].replace("", "no prediction")
        calls = (f"{count:,} {name}" for name, count in predicted.value_counts().items())
        if len(predicted) <= 3:
            calls = (f"{sample}: {name}" for sample, name in predicted.items())
        scored = figures_on(result, "test")
        against = f" Against their labels: {scored}." if scored else ""
        lines.append(f"Predicted: {some(calls, 8)}.{against}")
    last = result.test or first
    if len(last.samples) > 1:
        named = (f"{name or 'unnamed'} ({size:,})" for name, size in last.clusters[["name", "samples"]].to_numpy())
        voters = [voter for voter in last.clusters["named_by"].unique() if voter]
        which = "The test map" if result.train and result.test else "The map"
        names = f", named by {' and '.join(voters)}: {some(named, 8)}" if voters else ""
        lines.append(f"{which} has {counted(len(last.clusters), 'cluster')}{names}.")
    return lines if truth is None else [*lines, _found(result, truth)]


def _found(result: ScudoResult, truth: Patients) -> str:
    planted = pd.Index({gene for genes in truth.planted.values() for gene in genes})
    right = result.predictions.merge(truth.labels, on="sample", suffixes=("_given", "")).eval("predicted == group")
    return (
        f"Planted truth found: {planted.isin(result.features['gene']).sum()} of {len(planted)} disease genes are among "
        f"the {counted(len(result.features), 'gene')} selected, and {right.sum()} of {len(right)} patients of a new "
        "batch get their group."
    )

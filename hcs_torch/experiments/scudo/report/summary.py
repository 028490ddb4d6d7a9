"""SCUDO's answer in a few sentences, for the terminal and the top of the report."""

import math
from typing import Any

from hcs_torch.errors import counted, some
from hcs_torch.experiments.scudo.method.calls import DOUBTFUL, NO_LEAD, SURE, UNLIKE
from hcs_torch.experiments.scudo.method.model import ScudoModel
from hcs_torch.experiments.scudo.method.result import ScudoResult
from hcs_torch.experiments.scudo.options import ScudoOptions

NAMED_CALLS = 3  # so few new samples are each named, with their confidence


def share_right(result: ScudoResult, on: str) -> str:
    """How many predictions of the "cross-validation" or the "test" were right; empty if that is not known."""
    rows = (row for row in result.evaluation.to_dict("records") if row["on"] == on)
    return next((f"{row['right']:,} of {row['samples']:,} right ({row['accuracy']:.0%})" for row in rows), "")


def headline(result: ScudoResult) -> dict[str, float]:
    """The figures by which a sweep compares its jobs."""
    figures: dict[str, float] = {"genes": len(result.features), **result.setting._asdict()}
    for row in result.evaluation.to_dict("records"):
        on = "test" if row["on"] == "test" else "cv"
        figures |= {f"{on}_{name}": row[name] for name in ("accuracy", "balanced_accuracy", "aupr")}
    if len(result.predictions) and result.predictions["status"].any():
        figures |= {status: int((result.predictions["status"] == status).sum()) for status in (SURE, UNLIKE)}
    return figures | {"clusters": len(next(iter(result.maps().values())).clusters)}


def summarise(result: ScudoResult, options: ScudoOptions) -> list[str]:
    """What was predicted and how surely, how far to trust it, what the map shows, and what to do next."""
    lines = [
        _predicted(result),
        _trained(result),
        _cross_validated(result, options),
        _clusters(result),
        _next_step(result),
    ]
    return [line for line in lines if line]


def _predicted(result: ScudoResult) -> str:
    table = result.predictions
    if table.empty:
        return ""
    if len(table) <= NAMED_CALLS:
        text = f"Predicted: {'; '.join(map(_one_call, table.to_dict('records')))}."
    else:
        counts = table["predicted"][table["predicted"] != ""].value_counts()
        calls = some((f"{count:,} {name}" for name, count in counts.items()), 8) or "no group"
        text = f"Predicted for {counted(len(table), 'new sample')}: {calls}."
        if table["status"].any():
            sure, doubtful, unlike = (int((table["status"] == status).sum()) for status in (SURE, DOUBTFUL, UNLIKE))
            text += f" Calls that are sure: {sure:,}; doubtful: {doubtful:,}."
            text += f" No call for {counted(unlike, 'sample')} unlike every group." if unlike else ""
    scored = share_right(result, "test")
    return f"{text} Against their labels: {scored}." if scored else text


def _one_call(row: dict[Any, Any]) -> str:
    if not row["predicted"]:
        return f"{row['sample']}: no group" + (f", as {row['reason']}" if row["reason"] else "")
    if math.isnan(row["confidence"]):
        return f"{row['sample']}: {row['predicted']}"
    return f"{row['sample']}: {row['predicted']} ({row['status']}; confidence {min(row['confidence'], 0.99):.0%})"


def _trained(result: ScudoResult) -> str:
    model, genes = result.model, counted(len(result.features), "gene")
    if model is None:
        return f"Mapped {counted(len(result.samples), 'sample')} by the highest and lowest of their {genes}."
    learnt = f"{some(model.groups)} from {counted(len(model.group), 'sample')}, by the order of {genes} within each"
    return f"{'Learnt' if result.train else 'The saved model learnt'} to tell apart {learnt}."


def _at_chance(model: ScudoModel | None) -> bool:
    return model is not None and model.lead < NO_LEAD


def _cross_validated(result: ScudoResult, options: ScudoOptions) -> str:
    figures = share_right(result, "cross-validation")
    if not figures:
        return ""
    by = " in training" if result.train is None else f" by {options.fold_by}" if options.fold_by else ""
    if _at_chance(result.model):
        return f"Cross-validated{by}: {figures}, which is not clearly better than guessing."
    table = result.cross_validation
    sure = table[table["status"] == SURE] if len(table) else table
    among = f"; of the sure calls, {(sure['predicted'] == sure['group']).sum():,} of {len(sure):,}" if len(sure) else ""
    return f"Cross-validated{by}: {figures}{among}."


def _clusters(result: ScudoResult) -> str:
    last = result.test or result.train
    if last is None or len(last.samples) < 2:
        return ""
    named = (f"{name or 'unnamed'} ({size:,})" for name, size in last.clusters[["name", "samples"]].to_numpy())
    voters = [voter for voter in last.clusters["named_by"].unique() if voter]
    which = "The new samples' map" if result.train and result.test else "The map"
    names = f", named by {' and '.join(voters)}: {some(named, 8)}" if voters else ""
    return f"{which} has {counted(len(last.clusters), 'cluster')}{names}."


def _next_step(result: ScudoResult) -> str:
    if result.model is None:
        return "Any map splits into clusters, so compare them with what you know. Set labels= to classify samples."
    if _at_chance(result.model):
        return "Next: check the labels, or add samples. These data do not show that the groups differ."
    if result.predictions.empty:
        return "Next: diagnose new samples, with model= set to this run's folder."
    if result.predictions["status"].isin([DOUBTFUL, UNLIKE]).any():
        return "Next: confirm the calls that are not sure by another test. Each one's reason is in predictions.csv."
    return ""

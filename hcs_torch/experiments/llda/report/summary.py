"""Labeled LDA's answer in a few sentences, for the terminal and the top of the report."""

import numpy as np
import pandas as pd

from hcs_torch.errors import counted, some
from hcs_torch.experiments.llda.method.analysis import LldaResult
from hcs_torch.experiments.llda.simulate import Compendium

MOST_LINES = 12  # of topics, or of placed experiments
KINDS = {"defect": "fitness defects", "signed": "signed scores", "ratio": "ratios", "counts": "counts"}


def summarise(result: LldaResult, truth: Compendium | None) -> list[str]:
    """What was analysed, each topic or each placed experiment in a line, and the replicates that disagree."""
    lines = _placed(result) if result.placed else _fitted(result)
    if replicates := len(result.replicates):
        odd = result.replicates.loc[result.replicates["disagrees"], "experiment"]
        lines.append(f"Replicates that disagree with their others, of {replicates:,}: {some(odd)}.")
    return lines if truth is None or result.placed else [*lines, _found(result, truth)]


def headline(result: LldaResult) -> dict[str, float]:
    """The size of the fit and how well its topics explain the profiles; for placed experiments, how many are novel."""
    experiments = result.experiments
    found = {
        "topics": len(result.topics),
        "experiments": int(experiments["topic"].count()),
        "hits": len(result.hits),
        "unexplained": float(experiments["unexplained"].mean()),
    }
    if result.placed:
        return {**found, "novel": int(experiments["novel"].sum())}
    return {**found, "elbo": float(result.mdl.loc[result.mdl["chosen"], "elbo"].item())}


def _read_as(result: LldaResult) -> str:
    return f"{KINDS[result.recipe.scores]}, {result.recipe.sensitive} is sensitive"


def _fitted(result: LldaResult) -> list[str]:
    model, mdl = result.model, result.mdl
    choice = f", chosen by MDL from {mdl['topics'].min()} to {mdl['topics'].max()}" if len(mdl) > 1 else ""
    lines = [
        f"{counted(len(model.topics), 'topic')}{choice}, in {counted(len(model.experiments), 'experiment')} "
        f"and {counted(len(model.genes), 'gene')} ({_read_as(result)})."
    ]
    members = result.experiments.sort_values("share", ascending=False, kind="stable").groupby("topic")["experiment"]
    names = members.agg(lambda experiments: some(experiments, 2))
    for topic in result.topics.head(MOST_LINES).to_dict("records"):
        function = f" ({topic['function']})" if "function" in topic else ""
        lines.append(
            f"Topic {topic['topic']}: {topic['genes']}{function}; largest in {names.get(topic['topic'], 'none')}."
        )
    if len(model.topics) > MOST_LINES:
        lines.append(f"The tables have all {len(model.topics)} topics.")
    return [*lines, f"Pleiotropic genes: {some(result.pleiotropic['gene'], 8)}."]


def _placed(result: LldaResult) -> list[str]:
    model, experiments = result.model, result.experiments
    lines = [
        f"Placed {experiments['topic'].count():,} of {counted(len(experiments), 'experiment')} ({_read_as(result)}) "
        f"among {counted(len(model.topics), 'topic')} from {counted(len(model.experiments), 'known experiment')}."
    ]
    for row in experiments.head(MOST_LINES).itertuples():
        if pd.isna(row.topic):
            answer = "none of its hits is in the model" if row.hits else "no hit"
        else:
            answer = (
                f"{row.share:.0%} topic {row.topic} ({result.topics['genes'][row.topic - 1]}), nearest to "
                f"{row.nearest}; {row.unexplained:.0%} unexplained"
            )
        if row.novel:
            answer += ", so it may act in a new way"
        lines.append(f"{row.experiment}: {answer}.")
    if len(experiments) > MOST_LINES:
        lines.append(f"The tables have all of them; {experiments['novel'].sum():,} may act in a new way.")
    return lines


def _found(result: LldaResult, truth: Compendium) -> str:
    model = result.model
    targets = truth.effects.idxmax()
    leading = model.genes[model.beta.argmax(0)]
    topic = result.experiments.set_index("experiment")["topic"].reindex(truth.mechanism.index).fillna(0)
    right = np.append("", leading)[topic.to_numpy(int)] == targets[truth.mechanism].to_numpy()
    odd = result.replicates.loc[result.replicates["disagrees"], "experiment"].tolist()
    return (
        f"Planted truth found: {targets.isin(leading).sum()} of {len(targets)} mechanisms have a topic led by their "
        f"target, {right.sum()} of {len(right)} experiments lie in such a topic of their own mechanism, "
        f"{result.pleiotropic['gene'].isin(truth.pleiotropic).sum()} of {len(truth.pleiotropic)} pleiotropic genes are "
        f"listed, and the swapped replicate is {'' if truth.swapped in odd else 'not '}flagged."
    )

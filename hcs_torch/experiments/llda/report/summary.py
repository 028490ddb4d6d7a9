"""Labeled LDA's answer in a few sentences, for the terminal and the top of the report."""

import pandas as pd

from hcs_torch.errors import counted, some
from hcs_torch.experiments.llda.method.analysis import LldaResult

MOST_LINES = 12  # of topics, or of placed experiments
KINDS = {
    "defect": "fitness defects",
    "signed": "signed scores",
    "ratio": "ratios",
    "log_p": "logarithms of p-values",
    "counts": "counts",
}


def summarise(result: LldaResult) -> list[str]:
    """What was found, how sure it is, and what to do next."""
    lines = _placed(result) if result.placed else _fitted(result) if len(result.topics) else _nothing(result)
    odd = result.replicates.loc[result.replicates["disagrees"], "experiment"]
    if len(odd):
        lines.append(f"Check for a swap or a failed screen where replicates disagree with their others: {some(odd)}.")
    lines.append(
        f"The input was read as {KINDS[result.recipe.scores]}, in which {result.recipe.sensitive} is sensitive."
    )
    return lines


def headline(result: LldaResult) -> dict[str, float]:
    """The size of the fit and how well its topics explain the profiles; for placed experiments, how many are novel."""
    experiments = result.experiments
    found = {
        "topics": len(result.topics),
        "experiments": int(experiments["topic"].count()),
        "hits": len(result.hits),
        "unexplained": float(experiments["unexplained"].mean()) if len(result.hits) else 0.0,
    }
    if result.placed:
        return {**found, "novel": int(experiments["novel"].sum())}
    return {**found, "elbo": float(result.mdl.query("chosen")["elbo"].item())} if len(result.mdl) else found


def _nothing(result: LldaResult) -> list[str]:
    experiments = result.experiments
    active, sharing = int((experiments["hits"] > 0).sum()), experiments["nearest"].count()
    reason = (
        f"The {sharing:,} that resemble another do so too loosely to form a topic."
        if sharing
        else "No two have more of them in common than chance gives."
    )
    return [
        f"No shared mechanism was found among {counted(len(experiments), 'experiment')}.",
        f"Of these, {active:,} have hits. {reason}",
        "Next, look up an experiment for its own hits, or add replicates and drugs of known action to compare with.",
    ]


def _fitted(result: LldaResult) -> list[str]:
    experiments = result.experiments
    grouped = experiments[experiments["topic"].notna()]
    lines = [
        f"{len(grouped):,} of {counted(len(experiments), 'experiment')} fall into "
        f"{counted(len(result.topics), 'topic')}: sets of genes that the same drugs make sensitive."
    ]
    members = grouped.sort_values(["similarity", "experiment"], ascending=[False, True]).groupby("topic")["experiment"]
    names = members.agg(lambda of_topic: some(of_topic, 2))
    for topic in result.topics.head(MOST_LINES).to_dict("records"):
        function = f" ({topic['function']})" if "function" in topic else ""
        lines.append(
            f"Topic {topic['topic']}: {topic['genes']}{function}; in {names.get(topic['topic'], 'no experiment')}."
        )
    if len(result.topics) > MOST_LINES:
        lines.append(f"The tables have all {len(result.topics)} topics.")
    alone = experiments.loc[(experiments["hits"] > 0) & experiments["nearest"].isna(), "experiment"]
    sure = "An experiment has a topic only if it has more hits in common with another than chance gives."
    lines.append(f"{sure} These have hits but no such partner: {some(alone)}." if len(alone) else sure)
    if len(result.pleiotropic):
        lines.append(f"Genes that matter in several topics: {some(result.pleiotropic['gene'], 8)}.")
    return [*lines, "Next, test the first genes of a topic: they are the likeliest targets or helpers of its drugs."]


def _placed(result: LldaResult) -> list[str]:
    model, experiments = result.model, result.experiments
    lines = [
        f"Placed {experiments['topic'].count():,} of {counted(len(experiments), 'experiment')} "
        f"among {counted(len(model.topics), 'topic')} from {counted(len(model.experiments), 'known experiment')}."
    ]
    for row in experiments.head(MOST_LINES).itertuples():
        if pd.isna(row.nearest):
            answer = "like no known experiment" if row.hits else "no hit"
        elif pd.isna(row.topic):
            answer = f"nearest to {row.nearest}, which is in no topic"
        else:
            answer = (
                f"{row.share:.0%} topic {row.topic} ({result.topics['genes'][row.topic - 1]}), nearest to "
                f"{row.nearest}; {row.unexplained:.0%} unexplained"
            )
        lines.append(f"{row.experiment}: {answer}{', so it may act in a new way' if row.novel else ''}.")
    if len(experiments) > MOST_LINES:
        lines.append(f"The tables have all of them; {experiments['novel'].sum():,} may act in a new way.")
    return [*lines, "Next, look up a compound to compare its hits with those of its nearest known experiments."]

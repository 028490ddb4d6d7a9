"""The answer of ``plates`` in a few sentences, for the terminal and the top of the report."""

import pandas as pd

from hcs_torch.arrayed.quality import FAILED
from hcs_torch.errors import counted, some
from hcs_torch.experiments.plates.method.analysis import PlatesResult

MOST_FEATURES = 4
VERBS = {"low": "lower", "high": "raise"}


def headline(result: PlatesResult) -> dict[str, float]:
    """The figures by which a sweep compares its jobs."""
    return {
        "treatments": int(result.scores["treatment"].nunique()),
        "hits": int(result.hits["treatment"].nunique()),
        "failed_plates": int(result.plates["plate"][result.plates["status"] == FAILED].nunique()),
    }


def summarise(result: PlatesResult, fdr: float) -> list[str]:
    """What was found, how sure it is, and what to do next."""
    figures, hits = headline(result), result.hits
    failed = (
        f", leaving out {counted(int(figures['failed_plates']), 'failed plate')}" if figures["failed_plates"] else ""
    )
    features = counted(result.scores["feature"].nunique(), "feature")
    lines = [
        f"Scored {counted(int(figures['treatments']), 'treatment')} in {features}, "
        f"from {counted(len(result.wells), 'well')} on {counted(result.wells['plate'].nunique(), 'plate')}{failed}."
    ]
    if hits.empty:
        lines.append(
            f"No treatment is a hit at an FDR of {100 * fdr:g}%: none stands out from the noise of this screen."
        )
    else:
        several = len(hits) > figures["hits"]
        rows = f" Some move several features, so hits.csv has {len(hits):,} rows." if several else ""
        lines.append(
            f"{counted(int(figures['hits']), 'hit')} at an FDR of {100 * fdr:g}%, the share of them that may be "
            f"false.{rows}"
        )
        lines += _by_feature(hits)
    lines += _off_targets(result, fdr)
    if "dose" in result.scores:
        lines.append("The screen has several doses, each scored by itself. For curves, run experiment=doses.")
    if lone := hits["treatment"][hits["unconfirmed"]].nunique():
        lines.append(
            f"Test the hits again before you trust them: {lone:,} rest on one well and are marked unconfirmed."
        )
    elif len(hits):
        lines.append("Next, look up each hit's wells in the report, and retest the best with fresh reagents.")
    return lines


def _by_feature(hits: pd.DataFrame) -> list[str]:
    features = hits["feature"].value_counts().index
    lines = []
    for feature in features[:MOST_FEATURES]:
        ends = hits[hits["feature"] == feature].groupby("direction", sort=False)["treatment"]
        found = (
            f"{len(names):,} {VERBS[str(end)]}{'s' * (len(names) == 1)} it ({some(names, 4)})" for end, names in ends
        )
        lines.append(f"{feature}: {'; '.join(found)}.")
    rest = len(features) - MOST_FEATURES
    return [*lines, f"hits.csv has the hits of {counted(rest, 'more feature')}."] if rest > 0 else lines


def _off_targets(result: PlatesResult, fdr: float) -> list[str]:
    lines = []
    if len(result.seeds) and len(seeds := result.seeds["seed"][result.seeds["fdr"] <= fdr].unique()):
        lines.append(
            f"Off-target effects were removed first; {counted(len(seeds), 'seed')} stood out ({some(seeds, 3)})."
        )
    if len(result.offtargets):
        names = result.offtargets["transcript"][result.offtargets["fdr"] <= fdr].unique()
        found = f"{some(names)} may be silenced off-target, and so belong to the process; test with their own siRNAs."
        lines.append(found if len(names) else "No transcript stands out as a common off-target of the active reagents.")
    return lines

"""HiTSelect beside RIGER and RSA. Those have no FDR, so lists of one length are compared, be they hits or not."""

import numpy as np
import pandas as pd

from hcs_torch.experiments.hitselect.method.analysis import HitselectResult
from hcs_torch.experiments.hitselect.options import DIRECTIONS, HitselectOptions
from hcs_torch.experiments.hitselect.report.summary import METHOD_NAMES
from hcs_torch.report import Bars, Menu, Plot, Table
from hcs_torch.report.parts import Part


def comparison(result: HitselectResult, contrasts: int, options: HitselectOptions) -> list[Part]:
    """The lists of the first ``contrasts``: their hits, their active guides, and their overlap."""
    ranks, scores = result.source.ranks[:contrasts].numpy(), result.source.scores
    lists = result.validation.iloc[: np.prod(ranks.shape[:3])].rename(columns={"hits": "listed"})
    lists["method"] = lists["method"].map(METHOD_NAMES)
    first = ranks <= lists["listed"].to_numpy().reshape(*ranks.shape[:3], 1)
    called = first & (scores.fdr[:contrasts, :, None] <= options.fdr).numpy()
    lists.insert(4, "called", called.sum(3).ravel())

    active = np.broadcast_to(scores.active_guides[:contrasts, :, None].numpy(), first.shape)
    members = pd.DataFrame({"list": np.nonzero(first.reshape(len(lists), -1))[0], "active": active[first]})
    bars = pd.MultiIndex.from_product([range(len(lists)), range(members["active"].max() + 1)], names=[*members])
    counts = members.value_counts().reindex(bars, fill_value=0).reset_index(name="genes")
    counts = counts.join(lists[["contrast", "direction", "method"]], on="list")
    if len(result.contrasts) == 1:
        lists = lists.drop(columns="contrast")
    # The direction with more hits opens first.
    lead = DIRECTIONS[int(called.sum((0, 2, 3)).argmax())]
    counts = counts.sort_values("direction", key=lambda direction: direction != lead, kind="stable")

    share = f"the first {100 * options.top:g}% of the genes"
    about = f"Among {share}. A gene with one active guide or none may be off target."
    histograms = [
        Plot(f"Active guides by {method}", [Bars(rows, "active", "genes")], about, height=240)
        for method, rows in counts.groupby("method", sort=False)
    ]
    caption = (
        f"Each list is {share}, hits or not: RIGER and RSA give no FDR. Hits and active guides are judged by this "
        "run's model, which favours HiTSelect. Only known hits (true_genes) can show which ranking is best."
    )
    by_direction = Menu("Direction", "direction", [*histograms, *_overlap(result)])
    return [Table("Lists", lists, caption, wide=True), by_direction]


def _overlap(result: HitselectResult) -> list[Part]:
    if not len(result.overlap):
        return []
    overlap = result.overlap.rename(columns={"hits": "listed"})
    overlap["methods"] = [" & ".join(map(METHOD_NAMES.__getitem__, text.split(" & "))) for text in overlap["methods"]]
    overlap = overlap.drop(columns="contrast") if len(result.contrasts) == 1 else overlap
    return [Table("Overlap of the lists", overlap, "A gene that all three put first depends least on the method.")]

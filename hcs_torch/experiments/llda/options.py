"""Labeled LDA's settings."""

import re
from dataclasses import dataclass
from typing import ClassVar, Literal

from hcs_torch.errors import InputError
from hcs_torch.options import Names, Options, option


@dataclass(frozen=True, kw_only=True)
class LldaOptions(Options):
    """How to turn scores into counts, fit topics and list the results."""

    COLUMNS: ClassVar[Names] = ("gene", "category", "experiment", "treatment")

    exclude: Names = option((), "experiments to leave out, by name or glob")
    control: Names = option((), "untreated columns, by name or glob; the input then holds raw intensities")
    scores: Literal["auto", "defect", "signed", "ratio", "log_p", "counts"] = option("auto", "what the numbers are")
    sensitive: Literal["auto", "high", "low"] = option("auto", "the end of the scores at which a gene is sensitive")
    cutoff: float | None = option(None, "the score that a hit must pass (default: by each experiment's own noise)")
    scale: Literal["total", "paper", "none"] = option(
        "total", "scale each profile to a total of 1,000, to whole numbers from 0 to 100, or not at all"
    )
    remove_background: bool = option(True, "take out batches, and a response that nearly all experiments have")
    topics: tuple[int, ...] = option(
        (), "the topic count, or a list or range (2-20) for MDL (default: by the tree)", least=1
    )
    label_weight: float = option(
        0.1, "the pull of functions on topics: 1 is the paper's, 0 is plain LDA", least=0, most=1
    )
    restarts: int = option(10, "seeded or random starts for each topic count", least=1)
    start: Literal["tree", "seeded", "random"] = option(
        "tree", "begin with topics at the clusters of the tree, at unlike experiments, or at random"
    )
    iterations: int = option(200, "the most iterations of one fit", least=1)
    tolerance: float = option(1e-5, "end a fit whose bound gains less than this share of itself an iteration", least=0)
    top_genes: int = option(15, "genes of each topic to show and to cluster", least=1)
    neighbours: int = option(5, "nearest experiments to list for each", least=1)

    def __post_init__(self) -> None:
        if span := re.fullmatch(r"(\d{1,4})(?:-|:|\.\.)(\d{1,4})", str(self.topics)):
            least, most = sorted(map(int, span.groups()))
            object.__setattr__(self, "topics", range(least, most + 1))
        super().__post_init__()
        if self.control and (self.sensitive == "low" or self.scores not in ("auto", "defect")):
            raise InputError(
                "with control, the scores are fitness defects that the run computes; unset sensitive and scores"
            )
        if self.sensitive == "low" and self.scores in ("defect", "counts"):
            raise InputError(
                f"scores={self.scores} means that high is sensitive; unset sensitive, or set scores=signed"
            )

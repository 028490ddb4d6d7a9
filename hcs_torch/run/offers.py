"""What a result offers to other experiments, so that none has to know another's tables or columns.

A result lists its offers, and ``run.json`` repeats them for those who read its folder.
"""

from dataclasses import dataclass
from typing import Literal

from hcs_torch.options import Names


@dataclass(frozen=True, kw_only=True)
class RankingOffer:
    """A table that ranks every screened gene or treatment. Each field but ``table`` names its columns."""

    table: str
    item: str = "gene"
    by: Names = ()  # their values tell the table's rankings apart, as contrast and direction do
    rank: str = "rank"  # 1 is the best
    score: str | None = None  # how strong the evidence or the effect is
    fdr: str | None = None
    two_ended: bool = False  # the last ranks are hits too, of the opposite kind
    trained: str | None = None  # true for an item that the ranking was fitted to
    left_out_rank: str | None = None  # the rank that such an item gets from a fit without it


@dataclass(frozen=True, kw_only=True)
class MatrixOffer:
    """A table of numbers, with a row a gene and a column an experiment, or else with a row a sample."""

    table: str
    rows: Literal["genes", "samples"] = "genes"
    names: Names = ("gene",)  # the columns that together name a row
    group: str | None = None  # the column with each sample's group
    sensitive: Literal["low", "high"] | None = None  # the end at which a gene is needed


@dataclass(frozen=True, kw_only=True)
class NetworkOffer:
    """A table of edges between treatments that look alike: source, target, their genes if known, and distance."""

    table: str
    screened: str  # the table that lists every treatment, with its gene and role if known


Offer = RankingOffer | MatrixOffer | NetworkOffer
KINDS: dict[str, type[Offer]] = {"ranking": RankingOffer, "matrix": MatrixOffer, "network": NetworkOffer}

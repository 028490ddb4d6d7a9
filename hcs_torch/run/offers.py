"""What a result offers to other experiments, so that none has to know another's tables or columns.

A result lists its offers, and ``run.json`` repeats them for those who read its folder.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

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
    hit: str | None = None  # true for a hit, where the FDR alone does not decide that
    side: str | None = None  # one of `by`, such as low or high, if each item is ranked on its own side alone
    two_ended: bool = False  # the last ranks are hits too, of the opposite kind
    trained: str | None = None  # true for an item that the ranking was fitted to
    left_out_rank: str | None = None  # the rank that such an item gets from a fit without it
    end: str | None = None  # in an extract that holds only the two ends: "top" or "bottom"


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

# What a run offers whose stored record has no `offers`, by experiment. It must not follow the present results.
RELEASED: dict[str, tuple[Offer, ...]] = {
    "hitselect": (
        RankingOffer(table="genes", by=("contrast", "direction"), score="score", fdr="fdr"),
        MatrixOffer(table="effects", sensitive="low"),
    ),
    "mram": (
        RankingOffer(
            table="genes",
            by=("training_set",),
            score="score",
            two_ended=True,
            trained="in_training_set",
            left_out_rank="left_out_rank",
            end="end",
        ),
    ),
    "phenotypes": (NetworkOffer(table="edges", screened="wells"),),
}


def offers_of(record: Mapping[str, Any]) -> list[Offer]:
    """The offers of the run whose ``run.json`` is ``record``. A table may lack a column that a step left out.

    >>> [offer.table for offer in offers_of({"experiment": "hitselect", "outputs": ["genes.csv", "effects.csv"]})]
    ['genes', 'effects']
    """
    if "offers" in record:
        return [_offer(entry) for entry in record["offers"] if entry["kind"] in KINDS]
    released = RELEASED.get(record.get("experiment", ""), ())
    return [offer for offer in released if "outputs" not in record or f"{offer.table}.csv" in record["outputs"]]


def _offer(entry: Mapping[str, Any]) -> Offer:
    kind = KINDS[entry["kind"]]
    given: dict[str, Any] = {key.name: entry[key.name] for key in fields(kind) if key.name in entry}
    given |= {key: tuple(names) for key, names in given.items() if isinstance(names, list)}
    return kind(**given)

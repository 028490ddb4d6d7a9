"""The settings of ``context``."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from hcs_torch.errors import InputError
from hcs_torch.options import Names, Options, option

HIT_FDR = 0.05  # by default, for a ranking that has an FDR
MOST_HITS = 200  # for one without ...
HIT_SHARE = 0.1  # ... and no more than this share of a small screen, or the hits would be their own background


@dataclass(frozen=True, kw_only=True)
class ContextOptions(Options):
    """Which genes are hits, and how to test and connect them."""

    COLUMNS: ClassVar[Names] = (
        *("gene", "rank", "score", "ranking"),
        *("source", "target", "confidence", "cost", "evidence"),
        *("expression_gene", "fold_change", "expression_p"),
    )

    ranking: Names = option((), "rankings to analyse, by name, part of the name or glob (default: all)")
    best: Literal["auto", "high", "low", "both"] = option("auto", "the end of a score column at which the hits lie")
    top: int | None = option(
        None, f"hits in each ranking (default: by its FDR, or else {MOST_HITS}; all of a list)", least=1
    )
    hit_fdr: float | None = option(
        None, f"the largest FDR of a hit in its ranking (default: {HIT_FDR}, unless top is set)", least=0, most=1
    )
    training_genes: bool | None = option(
        None, "keep the genes that M-RAM was trained on where they are, or drop them (default: use their left-out rank)"
    )
    min_set: int = option(3, "skip gene sets with fewer screened genes", least=1)
    max_set: int = option(500, "skip gene sets with more screened genes", least=1)
    permutations: int = option(1000, "random sets behind the rank test", least=100)
    allow_for_bias: bool = option(True, "compare a set with genes of the same traits, where those sway the ranking")
    fdr: float = option(0.05, "terms with at most this FDR are clustered and reported", least=0, most=1)
    kappa: float = option(0.4, "terms whose hits agree at least this well share a cluster", least=0, most=1)
    evidence: Names = option((), "kinds of edge to keep, by name or glob (default: all)")
    min_confidence: float = option(0.0, "drop edges of lower confidence, from 0 to 1", least=0)
    seed_distance: int | None = option(None, "keep only genes within this many edges of a seed gene", least=1)
    prize_scale: float = option(1.0, "multiplies the prizes; more gives a larger tree", least=0)
    hub_penalty: float = option(0.1, "makes the edges of well-connected genes dearer; 0 turns it off", least=0)
    stability_runs: int = option(20, "noisy trees behind each node's stability; 0 skips them", least=0)
    noise: float = option(0.1, "relative noise in the prizes and costs of those trees", least=0, most=1)
    motif_percentile: float = option(
        0.2, "the percentage of all sites that each kinase's motif keeps", least=0, most=100
    )
    motif_residues: Literal["st", "y", "sty"] = option("st", "the residues that the motifs' kinases phosphorylate")

    def __post_init__(self) -> None:
        super().__post_init__()
        if (value := self.min_confidence) > 1:
            raise InputError(
                f"min_confidence={value:g} is too large; give a number from 0 to 1 "
                f"(STRING's {value:g} is {value / 1000:g})"
            )
        if self.min_set > self.max_set:
            raise InputError(f"min_set={self.min_set} is above max_set={self.max_set}; raise max_set")

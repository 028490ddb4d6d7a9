"""HiTSelect's settings."""

import re
from dataclasses import dataclass
from typing import ClassVar, Literal

from hcs_torch.errors import InputError
from hcs_torch.options import Names, Options, option

DIRECTIONS = ("enriched", "depleted")


@dataclass(frozen=True, kw_only=True)
class HitselectOptions(Options):
    """What to compare, and how to score and test."""

    COLUMNS: ClassVar[Names] = ("gene", "guide", "pool")

    control: Names = option((), "the control samples, by name or glob")
    treated: Names = option((), "the treated samples, by name or glob (default: all the others)")
    separate: bool = option(False, "make each treated sample a contrast of its own, not a replicate")
    variant: Literal["robust", "paper", "program"] = option(
        "robust", "our model of the guides' noise, the published one, or that of the authors' application"
    )
    ranking: Literal["stochastic", "deterministic"] = option(
        "stochastic", "allow for the uncertainty of each gene (the paper's Algorithm 2), or not (Algorithm 1)"
    )
    normalize: Literal["auto", "median", "depth", "controls"] = option(
        "auto", "scale samples by their median guide, total reads or median control guide"
    )
    null_from: Literal["auto", "all", "controls"] = option(
        "auto", "the guides that pseudo-genes are drawn from (auto: the controls, if they can be trusted)"
    )
    missing: Literal["error", "zero", "skip"] = option(
        "error", "what a missing count means: a mistake, no reads, or a guide that was not in that sample"
    )
    gene_pattern: str | None = option(None, "a regular expression whose first group is the gene in a guide's id")
    draws: int = option(16_384, "pseudo-genes for each number of guides", least=1024)
    fdr: float = option(0.05, "the false discovery rate at which genes are called hits")
    baselines: bool = option(True, "also rank by RIGER and RSA, and compare the three methods")
    top: float = option(0.05, "the share of each ranking that counts as its hits when methods are compared")

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in ("fdr", "top"):
            if not 0 < getattr(self, key) < 1:
                raise InputError(f"{key}={getattr(self, key):g} is not a share; give a number between 0 and 1")
        try:
            if self.gene_pattern is not None and not re.compile(self.gene_pattern).groups:
                raise re.error("it has no group")
        except re.error as error:
            raise InputError(f"gene_pattern={self.gene_pattern} cannot be used ({error}); try '^(.+)_'") from None

"""HiTSelect's settings."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Literal

from hcs_torch.errors import InputError
from hcs_torch.options import Names, Options, option

DIRECTIONS = ("enriched", "depleted")
_READS = re.compile(r"(?i).*\.(fastq|fq|bam)(\.(gz|bz2|zst))?")


def refuse_reads(paths: Iterable[object]) -> None:
    """Point to ``count`` if any of ``paths`` holds sequencing reads."""
    if reads := next(filter(_READS.fullmatch, map(str, paths)), None):
        raise InputError(
            f"{reads} holds sequencing reads, and hitselect takes counts; run experiment=count on the reads first, "
            "then give its folder as the input"
        )


@dataclass(frozen=True, kw_only=True)
class HitselectOptions(Options):
    """What to compare, and how to score and test."""

    COLUMNS: ClassVar[Names] = ("gene", "gene2", "guide", "pool", "sequence")

    control: Names = option((), "the control samples, by name or glob")
    treated: Names = option((), "the treated samples, by name or glob (default: all the others)")
    initial: Names = option((), "the day-0 or plasmid samples, so that a drug that only slows growth makes no hits")
    split_by: Names = option(("auto",), "the columns of a sample sheet within whose levels to compare: names, or none")
    repeated_names: Literal["replicates", "sum", "error"] = option(
        "replicates", "what columns with one sample's name are: replicates, lanes to add up, or a mistake"
    )
    subpools: Literal["auto", "declared"] = option(
        "auto", "also look for a block of guides that was sequenced to another depth, or take only declared sub-pools"
    )
    share: bool = option(True, "let many contrasts with a common profile inform each other in effects.csv")
    strand: Literal["guide", "passenger"] = option("guide", "the strand that the hairpins' sequences are of")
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
        "auto", "the guides that genes are tested against (auto: the controls, if they can be trusted)"
    )
    missing: Literal["error", "zero", "skip"] = option(
        "error", "what a missing count means: a mistake, no reads, or a guide that was not in that sample"
    )
    gene_pattern: str | None = option(None, "a regular expression whose first group is the gene in a guide's id")
    draws: int = option(16_384, "pseudo-genes for each number of guides, in the variants paper and program", least=1024)
    fdr: float = option(0.05, "the false discovery rate at which genes are called hits")
    baselines: bool = option(True, "also rank by RIGER and RSA, and compare the three methods")
    top: float = option(0.05, "the share of each ranking that is compared with the other methods'")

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

"""The settings of ``plates``."""

from dataclasses import dataclass
from typing import Any, Literal

from hcs_torch.arrayed.options import FASTA_SUFFIXES, PlateOptions
from hcs_torch.options import option


@dataclass(frozen=True, kw_only=True)
class PlatesOptions(PlateOptions):
    """How to call hits."""

    fdr: float = option(0.05, "the false discovery rate at which a treatment is a hit", least=0, most=1)
    strand: Literal["auto", "guide", "passenger"] = option(
        "auto", "the strand that the sequence column gives; auto goes by its name"
    )
    transcripts: Any = option(
        None, "a FASTA file of transcripts or 3' UTRs to test as off-targets", files=FASTA_SUFFIXES
    )

    def strand_or(self, by_name: Literal["guide", "passenger"]) -> Literal["guide", "passenger"]:
        """The strand that was set, or else the one that the column's name says."""
        return by_name if self.strand == "auto" else self.strand

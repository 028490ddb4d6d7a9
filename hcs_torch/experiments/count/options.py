"""The settings of counting."""

from dataclasses import dataclass
from typing import ClassVar

from hcs_torch.options import Names, Options, option


@dataclass(frozen=True, kw_only=True)
class CountOptions(Options):
    """How a read is matched to a guide."""

    COLUMNS: ClassVar[Names] = ("guide", "sequence", "gene", "sequence2", "gene2")

    mismatches: int = option(1, "the letters in which a read may differ from its guide: 1 or 0", least=0, most=1)

"""A ranking, whatever it was read from."""

from collections.abc import Set
from dataclasses import dataclass

import pandas as pd

REAGENTS, CLASS, LIBRARY, ROWS = TRAITS = ("number of reagents", "gene class", "sub-library", "number of rows")


@dataclass(kw_only=True)
class Ranking:
    """Genes, and what orders them."""

    parts: tuple[str, ...]  # of its name, such as a contrast and a direction
    table: pd.DataFrame  # gene, and what is known of: key (lower is better), score, prize, fdr, hit, trained, TRAITS
    middle: float | None = None  # the key at which the genes of the other end begin; NaN for the median
    from_bottom: bool = False  # it is another ranking, read from its last gene up
    edges: pd.DataFrame | None = None  # a phenotypic network: source, target, distance
    whole_screen: bool = False  # known to hold every screened gene, and not the hits alone
    significant: Set[str] = frozenset()  # the genes with an effect by their FDR, at this end or the other

    @property
    def name(self) -> str:
        """What the output tables call it."""
        return ": ".join(self.parts)

    @property
    def contrast(self) -> tuple[str, ...]:
        """Its parts but for the last of several, which is the direction."""
        return self.parts[:-1] or self.parts

"""The pairs of genes in a library of constructs with two guides."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError
from hcs_torch.ledger import Ledger

PAIR_MARK = " + "  # between the genes in the name of a pair


@dataclass
class Pairs:
    """Each pair once, whatever the order of its guides."""

    names: pd.DataFrame  # gene_a, gene_b
    groups: np.ndarray  # (3, pairs) the library's group of the pair, then of each gene alone; -1 if there is none

    def among(self, count: int) -> np.ndarray:
        """Which of ``count`` groups are pairs."""
        return np.isin(np.arange(count), self.groups[0])

    @property
    def testable(self) -> np.ndarray:
        """The pairs whose genes were both measured alone."""
        return self.groups.min(0) >= 0


def pairs_of(partners: pd.DataFrame, group: np.ndarray, names: pd.Index, ledger: Ledger) -> Pairs:
    """``partners`` holds each construct's gene_a and gene_b, or NaN if it has one gene; ``group`` is its group."""
    paired = partners["gene_a"].notna().to_numpy()
    alone = {names[number]: number for number in np.unique(group[~paired])}
    numbers, first = np.unique(group[paired], return_index=True)
    genes = partners[paired].iloc[first].reset_index(drop=True)
    singles = [[alone.get(name, -1) for name in genes[side]] for side in genes]
    pairs = Pairs(genes.astype(str), np.array([numbers, *singles]))
    if not pairs.testable.any():
        raise InputError(
            "the input pairs genes, but no pair's genes also occur beside a neutral partner; name those partners in "
            "control_genes, or set columns.gene to one column to rank its genes"
        )
    ledger.leave_out("pair", "a gene of it has no construct with a neutral partner", names[numbers[~pairs.testable]])
    return pairs

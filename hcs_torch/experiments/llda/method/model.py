"""A fitted model, as it is saved: all that placing a new compound takes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hcs_torch.experiments.llda.method.recipe import Recipe


@dataclass(repr=False, eq=False)
class LldaModel:
    """Topics, and the experiments that they were learned from. Topics are columns, in order of falling mass."""

    recipe: Recipe
    identifiers: pd.Index  # of the genes
    genes: pd.Index  # their names in the results
    functions: pd.Index
    experiments: pd.Index
    alpha: np.ndarray  # (topics,)
    beta: np.ndarray  # (genes, topics)
    eta: np.ndarray  # (functions, topics)
    emitted: np.ndarray  # (genes, topics): beta times the weighted likelihood of the gene's functions
    shares: np.ndarray  # (experiments, topics)
    unexplained: np.ndarray  # (experiments,)

    @property
    def topics(self) -> pd.Index:
        """The topics' numbers."""
        return pd.RangeIndex(1, len(self.alpha) + 1)

    def __repr__(self) -> str:
        return f"LldaModel({len(self.alpha)} topics, {len(self.genes):,} genes, {len(self.experiments):,} experiments)"

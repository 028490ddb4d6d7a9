"""A fitted model, as it is saved: all that placing a new compound takes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hcs_torch.experiments.llda.method.recipe import Recipe


@dataclass(repr=False, eq=False)
class Library:
    """What the model's experiments did to every gene, by which a new compound finds its neighbours."""

    identifiers: pd.Index  # of all screened genes
    genes: pd.Index  # their names
    cells: np.ndarray  # flat places in (experiments, genes) ...
    tails: np.ndarray  # ... and how far z lies beyond the noise there, with its sign
    topic: np.ndarray  # (experiments,) from 1; 0 for none
    common: np.ndarray  # (genes,) the z that nearly all experiments had, and that was taken out; else 0


@dataclass(repr=False, eq=False)
class LldaModel:
    """Topics, and the experiments with a hit. Topics are columns, in order of falling mass."""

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
    library: Library | None  # a model of format 1 has none

    @property
    def topic(self) -> np.ndarray:
        """Each experiment's topic, from 1; 0 for none."""
        return self.library.topic if self.library else self.shares.argmax(1) + 1

    @property
    def topic_shares(self) -> np.ndarray:
        """Each topic's mean share of the experiments that have a topic, or of all if none has."""
        shares = self.shares[self.topic > 0] if self.topic.any() else self.shares
        return shares.sum(0) / max(len(shares), 1)

    @property
    def topics(self) -> pd.Index:
        """The topics' numbers."""
        return pd.RangeIndex(1, len(self.alpha) + 1)

    def __repr__(self) -> str:
        return f"LldaModel({len(self.alpha)} topics, {len(self.genes):,} genes, {len(self.experiments):,} experiments)"

"""Plate position on a plate of few treatments, each in a block of wells.

There a surface could pass any treatment off as position, so only a plane and the rim are fitted. Wells of one block
show them where the block has rows or columns to compare. Blocks of different compounds show them too, if most lie on
that plane as closely as replicates do, which biology has no reason to arrange.
"""

import re

import numpy as np
import pandas as pd
from scipy.special import fdtrc

FEWEST_IN_BLOCKS = 6  # wells beyond the first of each block: two for each term
FEWEST_ON_PLANE = 4  # compounds, the control among them: two always lie on a line, and three may by chance
CHANCE = 0.001  # below it, blocks do not share a level, and a surface is real
ROUNDING = 1e-8  # of a term's length: what is left of one that the blocks' levels explain
# Treatments that differ only in this may be a series, whose effects do lie on a line.
_AMOUNT = re.compile(r"(?i)[\d.,]+\s*([pnuµμm]?[mg]|%|x|h|min|d|gy|i?u|moi)(?![a-z])|(dose|conc|moi)\D*[\d.,]+")


def block_effects(values: np.ndarray, wells: pd.DataFrame) -> np.ndarray:
    """What position adds to ``values`` (wells, measures) of one plate's ``wells``. A well with a NaN is not fitted."""
    terms, known = _terms(wells), np.isfinite(values).all(1)
    observed, block = values[known].astype(float), pd.factorize(wells["treatment"][known])[0]
    if len(block) - len(set(block)) < FEWEST_IN_BLOCKS:
        return np.zeros_like(values)
    compound = wells["compound"][known].str.replace(_AMOUNT, "", regex=True).to_numpy()
    level = _levels(observed, terms[known], block, compound)
    slopes, squares, freedom = _fit(observed, terms[known], level)
    _, flat_squares, flat_freedom = _fit(observed, terms[known, :0], level)
    fitted_terms = max(flat_freedom - freedom, 1)
    ratio = (flat_squares - squares).clip(0) / fitted_terms / (squares / freedom)
    return ((terms - terms.mean(0)) @ slopes * (fdtrc(fitted_terms, freedom, ratio) < CHANCE)).astype(values.dtype)


def _terms(wells: pd.DataFrame) -> np.ndarray:
    """The row, the column, and whether a well lies on the rim of those in use (wells, 3)."""
    place = wells[["row", "column"]].to_numpy(float)
    return np.column_stack([place, ((place == place.min(0)) | (place == place.max(0))).any(1)])


def _levels(values: np.ndarray, terms: np.ndarray, block: np.ndarray, compound: np.ndarray) -> np.ndarray:
    """A code for the wells that share a level: most blocks together if they lie on one surface, or else each block."""
    _, pure_squares, pure_freedom = _fit(values, terms, block)
    noise, measures = pure_squares / pure_freedom, values.shape[1]

    def misfit(level: np.ndarray) -> tuple[float, int]:
        _, squares, freedom = _fit(values, terms, level)
        return float(((squares - pure_squares).clip(0) / noise).mean()), freedom - pure_freedom

    level = np.full(len(block), -1)
    while len(shared := np.unique(block[level < 0])) > (block.max() + 1) / 2:
        if len(set(compound[level < 0])) < FEWEST_ON_PLANE:
            break
        excess, freedom = misfit(level)
        if freedom > 1 and fdtrc(freedom * measures, pure_freedom, excess / freedom) > CHANCE:
            return level
        level = min((np.where(block == own, own, level) for own in shared), key=misfit)
    return block


def _fit(values: np.ndarray, terms: np.ndarray, level: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Least squares about each ``level``'s mean: the slopes, the residual squares and their degrees of freedom.

    A term that the levels explain gets no slope.
    """
    members = (level[:, None] == np.unique(level)).astype(float)
    values, terms = (part - members @ (members.T @ part / members.sum(0)[:, None]) for part in (values, terms))
    slopes, _, rank, _ = np.linalg.lstsq(terms * (np.abs(terms) > ROUNDING), values, rcond=ROUNDING)
    return slopes, ((values - terms @ slopes) ** 2).sum(0).clip(1e-30), len(level) - members.shape[1] - int(rank)

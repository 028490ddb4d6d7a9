"""Traits of genes that sway a ranking and are no pathway: their guides, their class, or how well they are studied.

Both tests take every gene as equally likely to be a hit. Where a trait is shown to break that, a set is also compared
with genes of the same traits. Effects at a ranking's far end break it too: they lift every gene that has none.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression
from scipy.special import chdtrc, ndtri

from hcs_torch.experiments.context.method.hits import HitList

SWAY_P = 1e-3  # a few traits are tested in a few ways each, and a sound ranking should keep the plain tests
FEWEST_ALIKE = 10  # genes in a stratum
ANNOTATION = "number of gene sets"
# A few sets on one theme may all be enriched. Only in a broad collection is the usual set's enrichment a bias.
BROAD_SETS, BROAD_SHARE = 50, 0.25  # the sets, and the share of the background that they hold
CLEARLY_ENRICHED = 4.0  # sd from chance; such a set says nothing of the usual one
# With this share of the genes crowded at the far end, a set of 300 that all lack an effect is lifted by about 1 sd.
LOPSIDED = 0.03
NEAR_TOP = 0.2  # of a ranking. Effects towards the far end leave hardly a gene there, so inert ones lie evenly in it


@dataclass(kw_only=True)
class Bias:
    """What a ranking's traits do to it."""

    traits: list[str]
    is_lopsided: bool
    chances: np.ndarray  # by gene number: that a gene of its traits is a hit; 0 outside the background
    order: np.ndarray  # the ranked genes, each by its place among those of its traits; if lopsided, the top alone


def bias_of(hit_list: HitList, background: np.ndarray, pairs: pd.DataFrame, genes: int) -> Bias | None:
    """None if nothing sways the ranking. ``pairs`` has a row for each set and gene, of the sets that are tested."""
    outcomes = _outcomes(hit_list, background, genes)
    strata = {name: _strata(trait.reindex(range(genes)), background) for name, trait in hit_list.traits.items()}
    if _usual_set_is_enriched(outcomes, background, pairs):
        by_sets = _strata(pd.Series(np.bincount(pairs["gene"], minlength=genes)), background)
        strata[ANNOTATION] = _rising(by_sets, np.nansum(outcomes, 0), background)
    strata = {name: stratum for name, stratum in strata.items() if any(_sways(stratum, one) for one in outcomes)}
    is_lopsided = hit_list.is_walked and _excess_at_far_end(hit_list.stands_out) > LOPSIDED
    if not strata and not is_lopsided:
        return None
    chances, order = np.zeros(genes), hit_list.genes
    chances[background] = len(hit_list.hits) / len(background)
    for stratum in strata.values():
        hits = np.bincount(stratum[hit_list.hits], minlength=stratum.max() + 1)
        chances *= (hits / np.bincount(stratum, chances).clip(min=np.finfo(float).tiny))[stratum]
        alike = pd.Series(order).groupby(stratum[order])
        order = order[np.argsort((alike.cumcount() + 0.5).to_numpy() / alike.transform("size"), kind="stable")]
    order = order[: int(NEAR_TOP * len(order))] if is_lopsided else order
    return Bias(traits=list(strata), is_lopsided=is_lopsided, chances=chances.clip(max=1), order=order)


def _excess_at_far_end(stands_out: np.ndarray) -> float:
    """By what share of all genes those that stand out in the lower half outnumber those in the upper."""
    upper, lower = np.array_split(stands_out, 2)
    return (lower.sum() - upper.sum()) / len(stands_out)


def _outcomes(hit_list: HitList, background: np.ndarray, genes: int) -> list[np.ndarray]:
    """Whether a gene is a hit, how high it ranks, and how far out: by gene number, standardised, NaN if unknown."""
    measures = [(background, np.isin(background, hit_list.hits).astype(float))]
    if hit_list.is_walked:
        height = -ndtri((np.arange(len(hit_list.genes)) + 0.5) / len(hit_list.genes))
        measures += [(hit_list.genes, height), (hit_list.genes, np.abs(height))]
    outcomes = []
    for numbers, values in measures:
        if values.std() > 0:
            outcomes.append(np.full(genes, np.nan))
            outcomes[-1][numbers] = (values - values.mean()) / values.std()
    return outcomes


def _group_z(group: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """How many sd the mean ``outcome`` of each group that has one lies from chance."""
    known = ~np.isnan(outcome)
    sizes, sums = np.bincount(group[known]), np.bincount(group[known], outcome[known])
    return sums[sizes > 0] / np.sqrt(sizes[sizes > 0])


def _sways(stratum: np.ndarray, outcome: np.ndarray) -> bool:
    z = _group_z(stratum, outcome)
    return len(z) > 1 and chdtrc(len(z) - 1, z @ z) < SWAY_P


def _usual_set_is_enriched(outcomes: list[np.ndarray], background: np.ndarray, pairs: pd.DataFrame) -> bool:
    """A real pathway's genes are in its many related sets too, so their trait alone would not show a bias."""
    (owner, sets), member = pd.factorize(pairs["set"]), pairs["gene"].to_numpy()
    if not outcomes or len(sets) < BROAD_SETS or np.isin(background, member).mean() < BROAD_SHARE:
        return False
    z = np.array([_group_z(owner, np.nan_to_num(outcome[member])) for outcome in outcomes])
    usual = z[:, (np.abs(z) < CLEARLY_ENRICHED).all(0)]
    return 2 * usual.size <= z.size or bool((chdtrc(1, usual.sum(1) ** 2 / usual.shape[1]) < SWAY_P).any())


def _rising(stratum: np.ndarray, outcome: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Strata joined until each has a higher ``outcome`` than the last. One that stands out alone holds a pathway."""
    sizes = np.bincount(stratum[background])
    blocks = isotonic_regression(np.bincount(stratum[background], outcome[background]) / sizes, weights=sizes).blocks
    return np.searchsorted(blocks, stratum, "right") - 1


def _strata(trait: pd.Series, background: np.ndarray) -> np.ndarray:
    """Each gene's stratum, from 0. Counts go in steps of the root of two, and a small stratum joins the next."""
    if pd.api.types.is_numeric_dtype(trait):
        trait = (2 * np.log2(1 + trait.clip(lower=0))).round()
    kind = pd.factorize(trait, sort=True)[0] + 1  # 0 where it is not known
    sizes = np.bincount(kind[background], minlength=kind.max() + 1)
    stratum, number, held = np.zeros(len(sizes), int), 0, 0
    for at, (size, left) in enumerate(zip(sizes, sizes[::-1].cumsum()[::-1], strict=True)):
        if min(held, left) >= FEWEST_ALIKE:
            number, held = number + 1, 0
        stratum[at], held = number, held + size
    return stratum[kind]

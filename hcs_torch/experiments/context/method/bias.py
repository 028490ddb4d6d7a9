"""Traits of genes that sway a ranking and are no pathway: their guides, their class, or how well they are studied.

Both tests take every gene as equally likely to be a hit. Where a trait is shown to break that, a set is also compared
with genes of the same traits. Effects at a ranking's far end break it too: they lift every gene that has none.

The subunits of a complex are in the same sets, and may fill a stratum of the number of sets. If they stand out from
what the other genes predict, they count as one gene there, or the complex would be its own bias.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression
from scipy.sparse import csr_array, vstack
from scipy.special import chdtrc, ndtri

from hcs_torch.experiments.context.method.hits import HitList

SWAY_P = 1e-3  # a few traits are tested in a few ways each, and a sound ranking should keep the plain tests
FEWEST_ALIKE = 10  # genes in a stratum
ANNOTATION = "number of gene sets"
# A few sets on one theme may all be enriched. Only in a broad collection is the usual set's enrichment a bias.
BROAD_SETS, BROAD_SHARE = 50, 0.25  # the sets, and the share of the background that they hold
SAME_SETS = 0.8  # of the sets that either of two genes is in. If both are in so many, they are of one complex
PAIRED_GENES = 1000  # are compared with all others at a time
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
    plain_findings: int = 0  # the sets that the plain tests find, once they are made
    lost_findings: int = 0  # those of them that the traits explain


@dataclass
class Annotation:
    """The sets that are tested. Rankings that test the same ones share it."""

    pairs: pd.DataFrame  # a row for each set and gene
    genes: int

    @cached_property
    def set_counts(self) -> np.ndarray:
        """By gene number: in how many sets it is."""
        return np.bincount(self.pairs["gene"], minlength=self.genes)

    @cached_property
    def in_same_sets(self) -> csr_array:
        """Which genes (genes, genes) share nearly all their sets, as those of a complex do. One in no set has none."""
        gene, owner, sets, blocks = self.pairs["gene"], self.pairs["set"], self.set_counts, []
        member = csr_array((np.ones(len(gene), np.int32), (gene, owner)), (self.genes, owner.max() + 1))
        for start in range(0, self.genes, PAIRED_GENES):
            shared = (member[start : start + PAIRED_GENES] @ member.T).tocoo()
            shared.data = shared.data >= SAME_SETS * (sets[start + shared.row] + sets[shared.col] - shared.data)
            shared.eliminate_zeros()
            blocks.append(shared)
        return vstack(blocks, "csr", float)


@dataclass
class _Strata:
    """The genes that are alike in one trait."""

    number: np.ndarray  # by gene number, from 0
    weight: np.ndarray  # by gene number: for how much of a gene it counts

    def sums(self, genes: np.ndarray, values: np.ndarray | float = 1.0) -> np.ndarray:
        """Each stratum's weighted sum of the ``values`` of these ``genes``."""
        return np.bincount(self.number[genes], self.weight[genes] * values, self.number.max() + 1)

    def quantiles(self, order: np.ndarray) -> np.ndarray:
        """The place of each gene of ``order`` among those of its stratum, from 0 to 1."""
        weight = self.weight[order]
        reached = pd.Series(weight).groupby(self.number[order]).cumsum().to_numpy()
        return (reached - weight / 2) / self.sums(order)[self.number[order]]


def bias_of(hit_list: HitList, background: np.ndarray, annotation: Annotation) -> Bias | None:
    """None if nothing sways the ranking."""
    genes = annotation.genes
    by_name = _outcomes(hit_list, background, genes)
    outcomes = list(by_name.values())
    strata = {
        name: _strata(trait.reindex(range(genes)), background, np.ones(genes))
        for name, trait in hit_list.traits.items()
    }
    if _usual_set_is_enriched(outcomes, background, annotation.pairs):
        weight = _weights(by_name.get("height", outcomes[0]), annotation)
        by_sets = _strata(pd.Series(annotation.set_counts), background, weight)
        strata[ANNOTATION] = _rising(by_sets, np.nansum(outcomes, 0), background)
    strata = {name: stratum for name, stratum in strata.items() if any(_sways(stratum, one) for one in outcomes)}
    is_lopsided = hit_list.is_walked and _excess_at_far_end(hit_list.stands_out) > LOPSIDED
    if not strata and not is_lopsided:
        return None
    chances, order = np.zeros(genes), hit_list.genes
    chances[background] = len(hit_list.hits) / len(background)
    for stratum in strata.values():
        expected = stratum.sums(background, chances[background]).clip(min=np.finfo(float).tiny)
        chances *= (stratum.sums(hit_list.hits) / expected)[stratum.number]
        order = order[np.argsort(stratum.quantiles(order), kind="stable")]
    order = order[: int(NEAR_TOP * len(order))] if is_lopsided else order
    return Bias(traits=list(strata), is_lopsided=is_lopsided, chances=chances.clip(max=1), order=order)


def _excess_at_far_end(stands_out: np.ndarray) -> float:
    """By what share of all genes those that stand out in the lower half outnumber those in the upper."""
    upper, lower = np.array_split(stands_out, 2)
    return (lower.sum() - upper.sum()) / len(stands_out)


def _outcomes(hit_list: HitList, background: np.ndarray, genes: int) -> dict[str, np.ndarray]:
    """Whether a gene is a hit, how high it ranks, and how far out: by gene number, standardised, NaN if unknown."""
    measures = {"hit": (background, np.isin(background, hit_list.hits).astype(float))}
    if hit_list.is_walked:
        height = -ndtri((np.arange(len(hit_list.genes)) + 0.5) / len(hit_list.genes))
        measures |= {"height": (hit_list.genes, height), "distance": (hit_list.genes, np.abs(height))}
    outcomes = {}
    for name, (numbers, values) in measures.items():
        if values.std() > 0:
            outcomes[name] = np.full(genes, np.nan)
            outcomes[name][numbers] = (values - values.mean()) / values.std()
    return outcomes


def _group_z(group: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """How many sd the mean ``outcome`` of each group that has one lies from chance."""
    known = ~np.isnan(outcome)
    sizes, sums = np.bincount(group[known]), np.bincount(group[known], outcome[known])
    return sums[sizes > 0] / np.sqrt(sizes[sizes > 0])


def _sways(strata: _Strata, outcome: np.ndarray) -> bool:
    known = np.flatnonzero(~np.isnan(outcome))
    centred = outcome[known] - np.average(outcome[known], weights=strata.weight[known])
    sizes, sums = strata.sums(known), strata.sums(known, centred)
    z = sums[sizes > 0] / np.sqrt(sizes[sizes > 0])
    return len(z) > 1 and chdtrc(len(z) - 1, z @ z) < SWAY_P


def _usual_set_is_enriched(outcomes: list[np.ndarray], background: np.ndarray, pairs: pd.DataFrame) -> bool:
    """A real pathway's genes are in its many related sets too, so their trait alone would not show a bias."""
    (owner, sets), member = pd.factorize(pairs["set"]), pairs["gene"].to_numpy()
    if not outcomes or len(sets) < BROAD_SETS or np.isin(background, member).mean() < BROAD_SHARE:
        return False
    z = np.array([_group_z(owner, np.nan_to_num(outcome[member])) for outcome in outcomes])
    usual = z[:, (np.abs(z) < CLEARLY_ENRICHED).all(0)]
    return 2 * usual.size <= z.size or bool((chdtrc(1, usual.sum(1) ** 2 / usual.shape[1]) < SWAY_P).any())


def _weights(outcome: np.ndarray, annotation: Annotation) -> np.ndarray:
    """For how much each gene counts: 1, but a complex that its number of sets does not explain is one gene in all.

    What that number explains is a line through all genes, to which each complex adds as one.
    """
    known, together = ~np.isnan(outcome), annotation.in_same_sets
    size, log_sets = (together @ known).clip(min=1), np.log1p(annotation.set_counts)
    design = np.c_[np.ones(len(outcome)), log_sets]
    weighted = design.T * known / size
    fit = np.linalg.pinv(weighted @ design) @ weighted  # from outcomes to the line's coefficients
    residual = np.nan_to_num(outcome) - design @ (fit @ np.nan_to_num(outcome))
    variance = 1 / size + (design @ (fit @ fit.T) * design).sum(1)  # of a complex's mean, and of the line there
    unexplained = known & (chdtrc(1, (together @ (residual * known) / size) ** 2 / variance) < SWAY_P)
    return np.where(unexplained, 1 / size, 1.0)


def _rising(strata: _Strata, outcome: np.ndarray, background: np.ndarray) -> _Strata:
    """Strata joined until each has a higher ``outcome`` than the last. One that stands out alone holds a pathway."""
    sizes = strata.sums(background)
    blocks = isotonic_regression(strata.sums(background, outcome[background]) / sizes, weights=sizes).blocks
    return _Strata(np.searchsorted(blocks, strata.number, "right") - 1, strata.weight)


def _strata(trait: pd.Series, background: np.ndarray, weight: np.ndarray) -> _Strata:
    """The strata of a trait. Counts go in steps of the root of two, and a small stratum joins the next."""
    if pd.api.types.is_numeric_dtype(trait):
        trait = (2 * np.log2(1 + trait.clip(lower=0))).round()
    kind = pd.factorize(trait, sort=True)[0] + 1  # 0 where it is not known
    sizes = np.bincount(kind[background], weight[background], kind.max() + 1)
    stratum, number, held = np.zeros(len(sizes), int), 0, 0
    for at, (size, left) in enumerate(zip(sizes, sizes[::-1].cumsum()[::-1], strict=True)):
        if min(held, left) >= FEWEST_ALIKE:
            number, held = number + 1, 0
        stratum[at], held = number, held + size
    return _Strata(stratum[kind], weight)

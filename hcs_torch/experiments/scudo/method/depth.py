"""Groups that were sequenced to different depths. Ranks do not hide that: a shallow library has more ties and noise.

Reads are drawn at random from the deeper groups' libraries until the groups are equally deep, as if sequenced so.
"""

import numpy as np
import pandas as pd
import torch

from hcs_torch.experiments.scudo.method.cohorts import Cohort
from hcs_torch.experiments.scudo.method.folds import by_name
from hcs_torch.ledger import Ledger
from hcs_torch.ops.signatures.group_tests import group_p_values

PROBED_GENES = 1000  # enough to tell a sample's share of zeros, or its trend with the genes' level
LEAST_ZEROS = 0.01  # of all values, that equal their sample's lowest; with fewer, depth leaves no mark on the ranks
UNEQUAL_P, UNEQUAL_RATIO = 0.05, 1.25  # groups differ if their ranks do at this p, and their medians by this factor
LOWEST_VALUES = 8  # distinct ones, whose steps show the size of one read; higher ones drown in a file's rounding
STEP_TOLERANCE = 0.15  # of one read, for that rounding
MOST_READS = 1 << 40  # of one gene
CHECK = "Depth across groups"


def equalise_depth(train: Cohort, groups: list[str], seed: int, ledger: Ledger) -> bool:
    """Thin the values of ``train`` in place if they come from counts and some group has more reads; say if so."""
    probed = train.values[:, :: max(len(train.genes) // PROBED_GENES, 1)]
    zeros = (probed == train.values.amin(1, keepdim=True)).sum(1).cpu().numpy() / probed.shape[1]
    if zeros.mean() < LEAST_ZEROS + 1 / probed.shape[1]:
        return False
    values, group = train.values.cpu().numpy(), train.codes(groups).cpu().numpy()
    depth = np.array([np.nan if (reads := _reads(row)) is None else reads.sum() for row in values], float)
    is_counted = np.isfinite(depth)
    if pd.Series(is_counted).groupby(group).mean().min() <= 0.5:
        _check_zeros(zeros, group, ledger)
        return False
    if not groups_differ(depth[is_counted], group[is_counted]):
        ledger.check(CHECK, "pass", "The values come from read counts, and the groups have about equally many reads.")
        return False
    typical = pd.Series(depth).groupby(group).median().to_numpy()
    kept, rng, genes = typical.min() / typical, np.random.default_rng(seed), by_name(train.genes.to_series())
    for sample in by_name(train.samples["sample"]):
        if kept[group[sample]] < 1 and (reads := _reads(values[sample])) is not None:
            values[sample, genes] = rng.binomial(reads[genes], kept[group[sample]])
    train.values = torch.from_numpy(values).to(train.values.device)
    detail = (
        f"One group has {1 / kept.min():.2g} times the reads of another, which could pass for biology. The deeper "
        "groups were thinned at random to the shallowest one's depth, for the model and the training map."
    )
    ledger.check(CHECK, "warn", detail)
    return True


def _reads(values: np.ndarray) -> np.ndarray | None:
    """The counts behind one sample's ``values``, which may be scaled or logged; None if they show none.

    >>> _reads(np.log2(1 + 0.3 * np.array([0, 1, 2, 3, 5, 40]))).tolist()
    [0, 1, 2, 3, 5, 40]
    """
    lowest = np.unique(values)[:LOWEST_VALUES]
    for unlog in (np.positive, np.exp2, np.exp):
        with np.errstate(all="ignore"):
            steps = np.diff(unlog(lowest))
            reads = (unlog(values) - (0 if unlog is np.positive else unlog(lowest[0]))) / steps.min(initial=np.inf)
            steps /= steps.min(initial=np.inf)
            is_whole = len(steps) > 1 and (np.abs(steps - steps.round()) < STEP_TOLERANCE).all()
        if is_whole and 0 <= reads.min() <= reads.max() < MOST_READS:
            return reads.round().astype(np.int64)
    return None


def groups_differ(measure: np.ndarray, group: np.ndarray) -> bool:
    """Whether some group clearly has more of a ``measure`` (samples,) than another."""
    everyone = torch.arange(len(group), device="cpu")[None]
    p = group_p_values(torch.from_numpy(measure[:, None]), torch.from_numpy(group), everyone).item()
    medians = pd.Series(measure).groupby(group).median()
    return bool(p < UNEQUAL_P and medians.max() > UNEQUAL_RATIO * medians.min())


def _check_zeros(zeros: np.ndarray, group: np.ndarray, ledger: Ledger) -> None:
    shares = pd.Series(zeros).groupby(group).median()
    detail = f"In the groups, {shares.min():.0%} to {shares.max():.0%} of a sample's genes are at its lowest value."
    if is_unequal := groups_differ(zeros, group):
        detail += " If depth causes that, it can pass for biology. Give read counts, from which it can be taken out."
    ledger.check(CHECK, "warn" if is_unequal else "pass", detail)

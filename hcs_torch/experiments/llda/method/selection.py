"""Which experiments found topics, how many topics there are, and the description length of other counts."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from hcs_torch import progress
from hcs_torch.errors import InputError, counted
from hcs_torch.experiments.llda.method.tree import cut_into, linkage, mechanisms
from hcs_torch.experiments.llda.options import LldaOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.partitions import adjusted_rand
from hcs_torch.ops.topics.em_step import Corpus, Topics, deviance
from hcs_torch.ops.topics.fit import CHECK_EVERY, Fits, fit_starts, fit_topics
from hcs_torch.ops.topics.starts import start_at_clusters

CURVE_COUNTS = range(2, 13)  # always on MDL's curve, beside the neighbours of the tree's count
# A hit threshold hides the genes of an experiment's minor topic and lets noise through, so mixtures are not linear. In
# simulations, a topic that only mended this gained about the fit's mean misfit, within these limits, for each count
# of an average topic; a true one gained over 0.5.
LEAST_GAIN = (0.15, 0.35)


class Plan(NamedTuple):
    """What to fit."""

    members: np.ndarray  # the places of the experiments that the topics are learned from
    clusters: dict[int, np.ndarray]  # by topic count: each member's cluster
    chosen: int | None  # the count, unless MDL is to choose it


class Selection(NamedTuple):
    """The chosen model, and the evidence."""

    model: Topics
    mdl: pd.DataFrame
    restarts: pd.DataFrame


def plan_topics(
    distances: np.ndarray, sharing: np.ndarray, treatments: np.ndarray, given: tuple[int, ...], ledger: Ledger
) -> Plan | None:
    """A topic for each cluster of two or more ``sharing`` experiments, unless counts are ``given``; None if none."""
    candidates = np.flatnonzero(sharing)
    clusters = mechanisms(distances[np.ix_(candidates, candidates)], treatments[candidates])
    grouped = np.bincount(clusters)[clusters] > 1
    members, clusters = candidates[grouped], pd.factorize(clusters[grouped])[0]
    found = len(set(clusters))
    if given:
        counts = _possible(given, len(distances), ledger)
        members = _enough_members(distances, members, candidates[~grouped], counts[-1], found)
    elif found:
        most = max(len(members) // 2, found)  # a topic is what experiments share
        counts = sorted(count for count in {*CURVE_COUNTS, found - 1, found, found + 1} if 0 < count <= most)
    else:
        return None
    tree = linkage(distances[np.ix_(members, members)])
    by_count = {count: cut_into(tree, count) for count in counts}
    if found in by_count and len(members) == len(clusters):
        by_count[found] = clusters
    return Plan(members=members, clusters=by_count, chosen=None if given else found)


def _possible(given: tuple[int, ...], experiments: int, ledger: Ledger) -> list[int]:
    counts = sorted({count for count in given if count <= experiments})
    if not counts:
        raise InputError(
            f"topics={min(given)} is more than the {counted(experiments, 'experiment')} with a hit; give fewer"
        )
    ledger.leave_out("topic count", "more than there are experiments", sorted(set(given) - set(counts)))
    return counts


def _enough_members(
    distances: np.ndarray, members: np.ndarray, loose: np.ndarray, count: int, found: int
) -> np.ndarray:
    """Topics beyond those ``found`` go first to the ``loose`` experiments, which share but are in no cluster."""
    nearest = np.sort(distances[loose], axis=1)[:, :2].sum(1)  # the first is the distance from itself
    members = np.union1d(members, loose[nearest.argsort(kind="stable")[: max(count - found, 0)]])
    return members if len(members) >= count else np.arange(len(distances))


def select_topics(corpus: Corpus, plan: Plan, options: LldaOptions, ledger: Ledger) -> Selection:
    """Fit each count of the ``plan``, and keep the chosen one or else that of the least MDL."""
    fits = _fit_each_count(corpus, plan, options)
    deviances = {count: float(deviance(corpus, model).sum()) for count, model in fits.models.items()}
    curve = _description_lengths(corpus, fits, deviances)
    best = plan.chosen or int(curve["mdl"].idxmin())
    if not plan.chosen and len(curve) > 1 and (best == curve.index[-1] or 1 < best == curve.index[0]):
        end = "largest" if best == curve.index[-1] else "smallest"
        ledger.note(f"MDL is least at {best} topics, the {end} count tried; set topics to look beyond it.")
    if not fits.best[best].converged:
        ledger.note(
            f"The best fit had not converged after {counted(options.iterations, 'iteration')}; raise iterations."
        )
    each = _restarts(fits)
    fresh = each[each["start"] != "repaired"].groupby("topics")
    spread = fresh["elbo"].std()
    curve = curve.assign(
        worst_elbo=fresh["elbo"].min(),
        elbo_sd=spread.mask(spread < CHECK_EVERY * options.tolerance * curve["elbo"].abs(), 0),  # where fits stop
        agreement=each.query("start != 'repaired' and not best").groupby("topics")["agreement"].mean(),
        chosen=curve.index == best,
    )
    return Selection(model=fits.models[best], mdl=curve.reset_index(), restarts=each)


def _fit_each_count(corpus: Corpus, plan: Plan, options: LldaOptions) -> Fits:
    if options.start != "tree":
        return fit_topics(
            corpus,
            list(plan.clusters),
            restarts=options.restarts,
            start=options.start,
            iterations=options.iterations,
            tolerance=options.tolerance,
            seed=options.seed,
        )
    starts = [start_at_clusters(corpus, clusters) for clusters in plan.clusters.values()]
    with progress.task("Fitting topics", len(starts) * options.iterations) as advance:
        return fit_starts(corpus, starts, options.iterations, options.tolerance, options.seed, advance)


def _description_lengths(corpus: Corpus, fits: Fits, deviances: dict[int, float]) -> pd.DataFrame:
    """MDL = -ELBO + the price of each topic. Among D experiments, the k-th costs the larger of::

        dispersion (P / 2) log D + F log(k / (k - 1))    and    misfit N log(k / (k - 1))

    for P parameters a topic, N counts, and a misfit of deviance / 2N, kept within LEAST_GAIN. The counts are scaled
    scores, not independent draws, and their arbitrary total must not decide: the dispersion is the least mean deviance
    of any fit, as in quasi-likelihood. F is the count on genes that are a hit in one experiment alone, on which any
    finer division of the experiments gains.
    """
    experiments, genes = corpus.matrix.shape
    counts = pd.Index(sorted(deviances), name="topics")
    spreads = [
        deviances[count] / ((experiments - count) * max(genes - 1, 1)) for count in counts if count <= experiments / 2
    ]
    parameters = genes + corpus.label_weight * (corpus.functions - 1)
    finer = np.diff(np.log(np.arange(1, counts[-1] + 1)), prepend=0)
    price = min(spreads, default=1.0) * parameters / 2 * math.log(experiments) + corpus.one_off * finer
    total = float(corpus.totals.sum())
    misfit = np.interp(np.arange(1, counts[-1] + 1), counts, [deviances[count] / (2 * total) for count in counts])
    penalty = np.maximum(price, misfit.clip(*LEAST_GAIN) * total * finer).cumsum()[counts - 1]
    elbo = np.array([fits.best[count].elbo for count in counts])
    return pd.DataFrame({"mdl": penalty - elbo, "elbo": elbo, "penalty": penalty}, counts)


def _restarts(fits: Fits) -> pd.DataFrame:
    """A row per fit. Agreement is the adjusted Rand index of the experiments' largest topics with the best fit's."""
    rows = []
    for count, best in sorted(fits.best.items()):
        of_count = sorted((fit for fit in fits.each if fit.topics == count), key=lambda fit: fit.restart)
        agreements = adjusted_rand(torch.stack([fit.largest for fit in of_count]), best.largest, count).tolist()
        rows += [
            (count, number, fit.start, fit.elbo, fit.iterations, fit.converged, agreement, fit is best)
            for number, (fit, agreement) in enumerate(zip(of_count, agreements, strict=True), 1)
        ]
    columns = ["topics", "restart", "start", "elbo", "iterations", "converged", "agreement", "best"]
    return pd.DataFrame(rows, columns=columns)

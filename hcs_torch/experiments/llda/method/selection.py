"""Choosing the topic count by minimum description length."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from hcs_torch.errors import InputError, counted
from hcs_torch.experiments.llda.options import LldaOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.partitions import adjusted_rand
from hcs_torch.ops.topics.em_step import Corpus, Topics, deviance
from hcs_torch.ops.topics.fit import CHECK_EVERY, Fits, fit_topics

FIRST_COUNTS = range(2, 13)
LOOK_PAST = 3  # the search ends when the best count has so many larger ones beside it, and both its neighbours
SCOUTS = 2  # starts for each count of a search. All of `restarts` then go to the best, the one before it, and ...
CONTENDER = 0.005  # ... those whose MDL is within this share of the ELBO, which is what more starts may gain
GROWTH = 1.15  # from one further count to the next
# A hit threshold hides the genes of an experiment's minor topic and lets noise through, so mixtures are not linear. In
# simulations, a topic that only mended this gained about the fit's mean misfit, within these limits, for each count
# of an average topic; a true one gained over 0.5.
LEAST_GAIN = (0.15, 0.35)


class Selection(NamedTuple):
    """The chosen model, and the evidence."""

    model: Topics
    mdl: pd.DataFrame
    restarts: pd.DataFrame


def select_topics(corpus: Corpus, options: LldaOptions, ledger: Ledger) -> Selection:
    """Fit each count of ``options.topics`` or, without any, widen the range until MDL's minimum is inside it."""
    experiments = len(corpus.matrix)
    most = max(experiments // 2, 2)  # a topic is what experiments share
    counts = [count for count in options.topics or FIRST_COUNTS if count <= (experiments if options.topics else most)]
    if not counts:
        raise InputError(
            f"topics={min(options.topics)} is more than the {counted(experiments, 'experiment')} with a hit; give fewer"
        )
    ledger.leave_out("topic count", "more than there are experiments", sorted(set(options.topics) - set(counts)))
    settings = {key: getattr(options, key) for key in ("start", "iterations", "tolerance", "seed")}
    fits, deviances, scouted = Fits(), dict[int, float](), set[int]()
    restarts = first = options.restarts if options.topics else min(options.restarts, SCOUTS)
    while counts:
        fits.replace(fit_topics(corpus, counts, restarts=restarts, **settings))
        scouted = scouted | set(counts) if restarts < options.restarts else scouted - set(counts)
        deviances |= {count: float(deviance(corpus, fits.models[count]).sum()) for count in counts}
        curve = _description_lengths(corpus, fits, deviances)
        best = int(curve["mdl"].idxmin())
        close = curve["mdl"] - curve["mdl"][best] < CONTENDER * abs(curve["elbo"][best])
        contenders = sorted(scouted & {*curve.index[close], best - 1})
        counts, restarts = [] if options.topics else _further_counts(curve.index.tolist(), best, most), first
        if contenders and not (counts and close.sum() == 1):  # a clear lead needs no more starts to show the way
            counts, restarts = contenders, options.restarts

    if len(curve) > 1 and (best == curve.index[-1] or 1 < best == curve.index[0]):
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
    return Selection(fits.models[best], curve.reset_index(), each)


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


def _further_counts(tried: list[int], best: int, most: int) -> list[int]:
    """Larger counts while the best is near the end; then those between the best and its neighbours.

    >>> _further_counts(list(range(2, 13)), 12, 20), _further_counts([12, 14, 17, 20, 23, 27], 17, 40)
    ([14, 17, 20], [15, 16, 18, 19])
    """
    at, larger = tried.index(best), [tried[-1]]
    while len(tried) - at + len(larger) - 2 < LOOK_PAST and larger[-1] < most:
        larger.append(min(math.ceil(larger[-1] * GROWTH), most))
    low, high = tried[max(at - 1, 0)], tried[min(at + 1, len(tried) - 1)]
    between = {round(count) for edge in (low, high) for count in np.linspace(best, edge, LOOK_PAST + 1)}
    return larger[1:] or sorted(between - set(tried))


def _restarts(fits: Fits) -> pd.DataFrame:
    """A row per fit. Agreement is the adjusted Rand index of the experiments' largest topics with the best fit's."""
    rows = []
    for count, best in sorted(fits.best.items()):
        own = sorted((fit for fit in fits.each if fit.topics == count), key=lambda fit: fit.restart)
        agreements = adjusted_rand(torch.stack([fit.largest for fit in own]), best.largest, count).tolist()
        rows += [
            (count, number, fit.start, fit.elbo, fit.iterations, fit.converged, agreement, fit is best)
            for number, (fit, agreement) in enumerate(zip(own, agreements, strict=True), 1)
        ]
    columns = ["topics", "restart", "start", "elbo", "iterations", "converged", "agreement", "best"]
    return pd.DataFrame(rows, columns=columns)

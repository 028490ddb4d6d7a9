"""Where a fit of Labeled LDA begins: at clusters, at unlike experiments, at random, or at an earlier fit."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hcs_torch.ops.topics.count_products import LEAST_FITTED
from hcs_torch.ops.topics.em_step import SMOOTHING, Corpus, State, Topics, deviance

CANDIDATES = 8  # experiments drawn for each seed, of which the one that covers the most is kept


class Start(NamedTuple):
    """One fit of a batch."""

    topics: int
    restart: int
    kind: Literal["tree", "seeded", "random", "repaired"]
    beta: Tensor | None = None  # (genes, topics), of a start at clusters, or of a repaired one


def first_state(corpus: Corpus, starts: Sequence[Start], seed: int) -> State:
    """Even shares, and topics that are nearly uniform or, in a seeded start, half one experiment each."""
    matrix, totals = corpus.matrix, corpus.totals
    width, genes = max(start.topics for start in starts), matrix.shape[1]
    noise = np.zeros((len(starts), width, genes), np.float32)
    draws = np.zeros((len(starts), width, CANDIDATES))
    for at, start in enumerate(starts):
        rng = np.random.default_rng([seed, start.topics, start.restart])
        rng.random(dtype=np.float32, out=noise[at, : start.topics])
        rng.random(out=draws[at, : start.topics])
    beta = torch.from_numpy(noise).to(matrix).add_(0.5)
    beta /= beta.sum(2, keepdim=True)
    if seeded := [at for at, start in enumerate(starts) if start.kind == "seeded"]:
        chosen = _unlike_experiments(corpus, torch.from_numpy(draws[seeded]).to(matrix.device))
        beta[seeded] += matrix[chosen] / totals[chosen]
    for at, start in enumerate(starts):
        if start.beta is not None:
            beta[at, : start.topics] = start.beta.T
    counts = matrix.new_tensor([start.topics for start in starts])[:, None, None]
    mask = (torch.arange(width, device=matrix.device) < counts).to(matrix.dtype)
    eta = matrix.new_full((len(starts), corpus.functions, width), 1 / max(corpus.functions, 1))
    return State.of(1 + totals / counts * mask, corpus.counts.arrange(beta.mT), eta, torch.ones_like(mask), mask)


def start_at_clusters(corpus: Corpus, clusters: np.ndarray) -> Start:
    """Each topic is the summed counts of one cluster. ``clusters`` (experiments,) numbers them from 0."""
    count = int(clusters.max()) + 1
    members = torch.from_numpy(clusters[:, None] == np.arange(count)).to(corpus.matrix)
    beta = (corpus.matrix.T @ members).add_(SMOOTHING)
    return Start(topics=count, restart=0, kind="tree", beta=beta.div_(beta.sum(0)))


def repaired_starts(corpus: Corpus, model: Topics, restart: int) -> list[Start]:
    """Two ways out of EM's usual trap, in which two topics share one mechanism while one topic covers two.

    The two topics that are cheapest to merge become one. The freed topic starts at a poorly fitted experiment:
    the worst of all, or the worst of the topic that fits its experiments worst.
    """
    count, shares, mass = len(model.alpha), model.shares(), model.gamma.sum(0)
    root = model.beta.sqrt()
    cost = (1 - root.T @ root) / (1 / mass + 1 / mass[:, None])  # Ward's, on the Hellinger distance
    misfit = deviance(corpus, model)
    blame = shares * misfit[:, None]
    in_worst_topic = blame.index_select(1, blame.sum(0).argmax(0, keepdim=True)).argmax()
    pair, *worst = torch.stack([cost.fill_diagonal_(torch.inf).argmin(), misfit.argmax(), in_worst_topic]).tolist()
    kept, freed = sorted(divmod(pair, count))
    merged = model.beta.clone()
    merged[:, kept] = torch.lerp(merged[:, kept], merged[:, freed], mass[freed] / (mass[kept] + mass[freed]))
    starts = []
    for number, experiment in enumerate(dict.fromkeys(worst), restart):
        beta, counts = merged.clone(), corpus.matrix[experiment]
        beta[:, freed] = (counts / counts.sum() + model.beta @ shares[experiment]) / 2
        starts.append(Start(count, number, "repaired", beta))
    return starts


def _unlike_experiments(corpus: Corpus, draws: Tensor) -> Tensor:
    """Experiments (fits, topics) that are far from each other: greedy k-means++ on the Hellinger distance."""
    root, totals = corpus.counts.sqrt(), corpus.totals
    fits, weight, scale = len(draws), totals.double(), totals.rsqrt()
    cost, chosen, slack = weight.expand(fits, -1, -1), [], 1e-6 * weight.sum()
    for draw in draws.unbind(1):
        edges = cost[:, :, 0].cumsum(1)
        drawn = torch.searchsorted(edges, draw * edges[:, -1:]).clamp_(max=len(totals) - 1)
        profiles = corpus.matrix[drawn].clamp_(min=LEAST_FITTED)  # the CPU takes a slow path for the root of 0
        overlap = root.times(profiles.sqrt_().mul_(scale[drawn]).mT).mul_(scale)
        costs = torch.minimum(cost, weight * (1 - overlap).square_())
        # Near ties go to the first candidate, so that rounding cannot make devices choose differently.
        left = costs.sum(1)
        kept = (left <= left.amin(1, keepdim=True) + slack).byte().argmax(1, keepdim=True)
        cost = costs.take_along_dim(kept[:, None], 2)
        chosen.append(drawn.gather(1, kept))
    return torch.cat(chosen, 1)

"""Fitting Labeled LDA from many starts and for many topic counts, as one batch from which converged fits retire."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hcs_torch import progress
from hcs_torch.ops.blocks import budget, split
from hcs_torch.ops.sort import argsort
from hcs_torch.ops.topics.em_step import Corpus, State, Topics, em_step
from hcs_torch.ops.topics.starts import Start, first_state, repaired_starts

# Alpha stays at 1 for so many iterations: with gamma carried over, a small alpha locks in the first guess.
WARM_UP = 20
CHECK_EVERY = 5  # iterations; the bound costs about one, and reading it makes a GPU wait
FACTOR_COPIES = 6  # of gamma and beta that a step holds at once
CPU_BYTES = 32 << 20  # of a block; measured, as wider ones share out the cost of calling torch
WORTH_REPEATING = 1e-3  # of the ELBO: a repair that gains less has moved no whole mechanism, and is the last


class Fit(NamedTuple):
    """How one start ended."""

    topics: int
    restart: int
    start: str
    elbo: float
    iterations: int
    converged: bool
    largest: Tensor  # (experiments,) each one's largest topic


@dataclass
class Fits:
    """Every fit, and for each topic count the one with the highest ELBO, with its model."""

    each: list[Fit] = field(default_factory=list)
    best: dict[int, Fit] = field(default_factory=dict)
    models: dict[int, Topics] = field(default_factory=dict)

    def add(self, other: "Fits") -> None:
        """Take in more fits."""
        self.each += other.each
        for count, fit in other.best.items():
            if count not in self.best or fit.elbo > self.best[count].elbo:
                self.best[count], self.models[count] = fit, other.models[count]

    def record(self, fit: Fit, state: State, at: int) -> None:
        """Take in the ``fit`` that has ended at the place ``at`` of a batch, and its model if it is the best so far."""
        self.each.append(fit)
        if fit.topics not in self.best or fit.elbo > self.best[fit.topics].elbo:
            self.best[fit.topics], self.models[fit.topics] = fit, _one_model(state, at, fit.topics)


def fit_topics(
    corpus: Corpus,
    topics: Sequence[int],
    *,
    restarts: int,
    start: Literal["seeded", "random"],
    iterations: int,
    tolerance: float,
    seed: int,
) -> Fits:
    """Run variational EM ``restarts`` times for each count of ``topics``, then repair the best while that pays.

    There is at most one round of :func:`repaired_starts` for every two restarts. A fit ends when its objective gains
    less than ``tolerance`` of itself an iteration, or after ``iterations``. Its start depends on the seed, its topic
    count and its number alone: not on the device or on the rest of the batch.

    >>> corpus = Corpus.of(torch.tensor([[90.0, 0.0], [80.0, 0.0], [0.0, 70.0]]))
    >>> fits = fit_topics(corpus, [2], restarts=2, start="seeded", iterations=50, tolerance=1e-5, seed=0)
    >>> fits.models[2].gamma.argmax(1)
    tensor([0, 0, 1])
    """
    counts = sorted(set(topics))  # so that a block needs little padding
    starts = [Start(count, restart, start) for count in counts for restart in range(restarts)]
    title = f"Fitting {counts[0]} to {counts[-1]} topics" if len(counts) > 1 else f"Fitting {counts[0]} topics"
    with progress.task(title, len(counts) * (restarts + 2) * iterations) as advance:
        fits = fit_starts(corpus, starts, iterations, tolerance, seed, advance)
        for first in range(restarts, 2 * restarts - 1, 2):
            before = {count: fits.best[count].elbo for count in counts if count > 1}
            starts = [new for count in before for new in repaired_starts(corpus, fits.models[count], first)]
            if not starts:
                break
            fits.add(fit_starts(corpus, starts, iterations, tolerance, seed, advance))
            counts = [count for count, old in before.items() if fits.best[count].elbo - old > WORTH_REPEATING * -old]
    return fits


def fit_starts(
    corpus: Corpus, starts: list[Start], iterations: int, tolerance: float, seed: int, advance: progress.Advance
) -> Fits:
    """Fit ``starts`` in blocks of bounded memory."""
    matrix = corpus.matrix
    products = [corpus.counts, *([corpus.labels] if corpus.labels else [])]
    factors = (sum(matrix.shape) + corpus.functions) * max(start.topics for start in starts) * matrix.element_size()
    bytes_each = FACTOR_COPIES * factors + sum(part.bytes_each for part in products)
    blocks = split(len(starts), bytes_each, budget(matrix.device, CPU_BYTES))
    for part in products:
        part.reserve(max(block.stop - block.start for block in blocks))

    fits = Fits()
    for block in blocks:  # not in parallel: a step has so many small ops that Python's threads would queue
        batch = starts[block]
        fits.add(_run_em(corpus, first_state(corpus, batch, seed), batch, iterations, tolerance, advance))
    return fits


def _run_em(
    corpus: Corpus, state: State, live: list[Start], iterations: int, tolerance: float, advance: progress.Advance
) -> Fits:
    fits, before = Fits(), np.full(len(live), -np.inf)
    for done in range(iterations + 1):
        last = done == iterations
        following, bound = em_step(corpus, state, done >= WARM_UP, last or (done > WARM_UP and not done % CHECK_EVERY))
        if bound is not None:
            elbo, objective = torch.stack(bound).cpu().numpy()
            converged = objective - before < tolerance * ((done - 1) % CHECK_EVERY + 1) * np.abs(objective)
            for at in np.flatnonzero(converged | last).tolist():
                fit = Fit(
                    topics=live[at].topics,
                    restart=live[at].restart,
                    start=live[at].kind,
                    elbo=float(elbo[at]),
                    iterations=done,
                    converged=bool(converged[at]),
                    largest=state.gamma[at, :, : live[at].topics].argmax(1),
                )
                fits.record(fit, state, at)
                advance(iterations - done)
            going = np.flatnonzero(~(converged | last)).tolist()
            if not going:
                break
            if len(going) < len(live):
                live = [live[at] for at in going]
                following = _keep(corpus, following, going, max(start.topics for start in live))
            before = objective[going]
        state = following
        advance(len(live))
    return fits


def _keep(corpus: Corpus, state: State, going: list[int], width: int) -> State:
    index = torch.tensor(going, device=state.gamma.device)
    kept = State(*(part[..., :width].index_select(0, index) for part in state))
    return kept._replace(gene_counts=corpus.counts.arrange(kept.gene_counts))


def _one_model(state: State, at: int, count: int) -> Topics:
    order = argsort(state.mass[at, 0, :count], descending=True)
    beta = state.gene_counts[at] / state.mass[at]
    return Topics(
        gamma=state.gamma[at][:, order],
        beta=beta[:, order],
        eta=state.eta[at][:, order],
        alpha=state.alpha[at, 0, order],
    )

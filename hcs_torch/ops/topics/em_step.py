"""One step of variational EM for Labeled LDA (Flaherty et al. 2005), for a batch of fits.

An experiment draws topic shares theta ~ Dirichlet(alpha). Each unit of its fitness defect draws a topic k, which
emits a gene from beta_k and, if the gene is annotated, a function from eta_k. The topic axis comes last, and is
padded to the batch's largest topic count.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.topics.count_products import Counts, as_counts

SMOOTHING = 0.01  # added to every expected count, so that no gene or function has probability 0
ALPHA_RANGE = (1e-3, 1e3)
HALVINGS = 12  # of Newton's step, all tried at once
LOWEST_LOG_SHARE = -46.0  # 1e-20: as good as 0, and its products stay clear of denormal numbers, which are slow
PLACING_STEPS = 200  # shares then move by less than they are printed with


@dataclass(frozen=True)
class Corpus:
    """What is fitted."""

    matrix: Tensor  # (experiments, genes) counts
    counts: Counts  # the same, ready for products
    totals: Tensor  # (experiments, 1)
    labels: Counts | None  # (genes, functions): 1 / m at each of a gene's m functions
    functions: int
    label_weight: float  # 1 is the paper's model, and 0 plain LDA

    @classmethod
    def of(cls, counts: Tensor, labels: Tensor | None = None, label_weight: float = 1.0) -> "Corpus":
        """``labels`` (genes, functions) marks each gene's functions, if it has any."""
        return cls(
            matrix=counts,
            counts=as_counts(counts),
            totals=counts.sum(1, keepdim=True),
            labels=None if labels is None else as_counts(spread_labels(labels, counts)),
            functions=0 if labels is None else labels.shape[1],
            label_weight=0.0 if labels is None else label_weight,
        )

    @cached_property
    def one_off(self) -> float:
        """The total count of the genes that have a count in one experiment alone."""
        total = self.matrix.sum(0)
        return float(total[total == self.matrix.amax(0)].sum())


class State(NamedTuple):
    """The parameters of a batch of fits."""

    gamma: Tensor  # (fits, experiments, topics): the Dirichlet over each experiment's shares
    log_shares: Tensor  # (fits, experiments, topics): E[log theta] under gamma
    gene_counts: Tensor  # (fits, genes, topics): beta, before it is divided by ...
    mass: Tensor  # (fits, 1, topics): ... its sum, which is cheaper to take out of the experiments' side
    eta: Tensor  # (fits, functions, topics)
    alpha: Tensor  # (fits, 1, topics), float64
    mask: Tensor  # (fits, 1, topics): 1, and 0 in the padding

    @classmethod
    def of(cls, gamma: Tensor, beta: Tensor, eta: Tensor, alpha: Tensor, mask: Tensor) -> "State":
        """A state from the model's own parameters. In the padding they may be any positive numbers."""
        return cls(
            gamma=gamma,
            log_shares=expected_log_shares(gamma, mask),
            gene_counts=beta,
            mass=beta.sum(1, keepdim=True),
            eta=eta,
            alpha=alpha.double(),
            mask=mask,
        )


class Topics(NamedTuple):
    """One fitted model, its topics in order of falling mass."""

    gamma: Tensor  # (experiments, topics)
    beta: Tensor  # (genes, topics)
    eta: Tensor  # (functions, topics)
    alpha: Tensor  # (topics,)

    def shares(self) -> Tensor:
        """Each experiment's expected topic shares."""
        return self.gamma / self.gamma.sum(1, keepdim=True)


class Bound(NamedTuple):
    """Each (fits,), float64."""

    elbo: Tensor
    objective: Tensor  # with the smoothing terms; no step lowers it


def spread_labels(labels: Tensor, like: Tensor) -> Tensor:
    """Share each gene's one label among its functions. A gene with none keeps a row of zeros, and drops out exactly."""
    marks = labels.to(like.dtype)
    return marks / marks.sum(1, keepdim=True).clamp_(min=1)


def expected_log_shares(gamma: Tensor, mask: Tensor) -> Tensor:
    """E[log theta] = digamma(gamma) - digamma(sum of gamma)."""
    return gamma.digamma().sub_((gamma * mask).sum(2, keepdim=True).digamma_())


def emission(corpus: Corpus, beta: Tensor, eta: Tensor) -> Tensor:
    """B (fits, genes, topics): a gene's probability, times the weighted probability of its functions."""
    if corpus.labels is None or not corpus.label_weight:
        return beta
    return beta * corpus.labels.times(eta.log().mul_(corpus.label_weight)).exp_()


def em_step(corpus: Corpus, state: State, learn_alpha: bool, measure: bool) -> tuple[State, Bound | None]:
    """One E-step and one M-step, and with ``measure`` the bound of the ``state`` that they started from.

    With counts N, labels Y and their weight w, a unit's responsibilities T_dk B_gk / Z_dg are never stored::

        T = exp(E[log theta]);  B = beta * exp(w Y log eta);  Z = T B';  Q = N / Z
        gamma <- alpha + T * (Q B)
        S = B * (Q' T);  beta <- S + smoothing;  eta <- Y' S + smoothing, each scaled to sum to 1
    """
    shares = state.log_shares.clamp(min=LOWEST_LOG_SHARE).exp_().mul_(state.mask / state.mass)
    emitted = emission(corpus, state.gene_counts, state.eta)
    by_experiment, by_gene, log_sum = corpus.counts.quotients(shares, emitted, measure)
    bound = None if log_sum is None else _bound(state, log_sum, corpus.label_weight)

    allocated, expected = by_experiment.mul_(shares), by_gene.mul_(emitted)
    mass = allocated.sum(1, keepdim=True).add_(SMOOTHING * expected.shape[1])
    eta = state.eta
    if corpus.labels is not None:
        eta = corpus.labels.transposed_times(expected).add_(SMOOTHING)
        eta /= eta.sum(1, keepdim=True)
    gamma = allocated.add_(state.alpha.to(allocated.dtype))
    log_shares, alpha = expected_log_shares(gamma, state.mask), state.alpha
    if learn_alpha:
        alpha = newton_alpha(alpha, log_shares.mean(1, keepdim=True).double(), state.mask.double())
    gene_counts = expected.add_(SMOOTHING)
    following = state._replace(
        gamma=gamma, log_shares=log_shares, gene_counts=gene_counts, mass=mass, eta=eta, alpha=alpha
    )
    return following, bound


def newton_alpha(alpha: Tensor, mean_log: Tensor, mask: Tensor) -> Tensor:
    """A Newton step towards the likeliest Dirichlet for shares with the mean logarithm ``mean_log``.

    All are (fits, 1, topics). The Hessian is a diagonal plus a constant, so it is inverted in closed form (Blei et
    al. 2003, appendix A.2). Of the step and its halves, the longest that does not lower the likelihood is taken.
    """
    total = (alpha * mask).sum(2, keepdim=True)
    gradient = total.digamma() - alpha.digamma() + mean_log
    inverse = mask / alpha.polygamma(1)
    shift = (gradient * inverse).sum(2, keepdim=True) / (inverse.sum(2, keepdim=True) - 1 / total.polygamma(1))
    step = ((gradient - shift) * inverse).nan_to_num_(0, 0, 0)  # one topic alone has no curvature
    lengths = torch.logspace(0, -HALVINGS, HALVINGS + 1, 2, dtype=alpha.dtype, device=alpha.device)[:, None]
    tried = torch.cat([torch.addcmul(alpha, lengths, step), alpha], 1)  # the last, no step at all, always passes
    positive = tried.amin(2) > 0
    tried.clamp_(*ALPHA_RANGE)
    likelihood = (tried * mask).sum(2).lgamma_() + ((tried * mean_log - tried.lgamma()) * mask).sum(2)
    first = (positive & (likelihood >= likelihood[:, -1:])).byte().argmax(1)
    return tried.take_along_dim(first[:, None, None], 1)


def _bound(state: State, log_sum: Tensor, label_weight: float) -> Bound:
    mask, gamma, alpha = state.mask.double(), state.gamma.double(), state.alpha
    prior = (alpha * mask).sum((1, 2)).lgamma() - (alpha.lgamma() * mask).sum((1, 2))
    by_topic = gamma.lgamma().addcmul_(alpha - gamma, state.log_shares).sum(1, keepdim=True)
    elbo = log_sum + gamma.shape[1] * prior + (by_topic * mask).sum((1, 2)) - (gamma @ mask.mT).lgamma_().sum((1, 2))
    log_beta = state.gene_counts.log().sum(1, keepdim=True) - state.gene_counts.shape[1] * state.mass.log()
    smoothing = (log_beta + label_weight * state.eta.log().sum(1, keepdim=True)) * mask
    return Bound(elbo, elbo + SMOOTHING * smoothing.sum((1, 2)))


def deviance(corpus: Corpus, model: Topics) -> Tensor:
    """2 sum N log(N / fitted N) of each experiment: how far its profile is from what its topics predict."""
    return 2 * corpus.counts.log_ratios(model.shares() * corpus.totals, model.beta)


def place(counts: Tensor, emitted: Tensor, alpha: Tensor) -> Tensor:
    """Gamma (experiments, topics) for new ``counts`` (experiments, genes), with the model frozen.

    ``emitted`` (genes, topics) comes from :func:`emission`, and ``alpha`` is (topics,).

    >>> place(torch.tensor([[9.0, 0.0]]), torch.tensor([[1.0, 1e-9], [1e-9, 1.0]]), torch.ones(2))
    tensor([[10.,  1.]])
    """
    products = as_counts(counts)
    right, alpha = products.arrange(emitted.to(counts.dtype)[None]), alpha.to(counts.dtype)
    gamma = (alpha + counts.sum(1, keepdim=True) / len(alpha))[None]
    for _ in range(PLACING_STEPS):
        logs = gamma.digamma()
        shares = logs.sub_(logs.amax(2, keepdim=True)).clamp_(min=LOWEST_LOG_SHARE).exp_()
        gamma = torch.addcmul(alpha, shares, products.quotients(shares, right, False).by_row)
    return gamma[0]

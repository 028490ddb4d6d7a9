"""Topic models of chemogenomic profiles."""

from typing import NamedTuple

from torch import Tensor

from hcs_torch.errors import InputError
from hcs_torch.functional.arguments import Tensors, positive_number, whole_number
from hcs_torch.ops.device import full_precision
from hcs_torch.ops.topics.em_step import Corpus
from hcs_torch.ops.topics.fit import fit_topics


class TopicModel(NamedTuple):
    """A fit of Labeled LDA, with its topics in order of falling mass."""

    shares: Tensor  # (experiments, topics): each row sums to 1
    genes: Tensor  # (topics, genes): the paper's beta
    functions: Tensor  # (topics, functions): the paper's eta
    alpha: Tensor  # (topics,) of the Dirichlet prior of the shares
    elbo: float
    converged: bool


@full_precision()
def labeled_lda(
    counts: Tensor,
    labels: Tensor | None = None,
    *,
    topics: int,
    label_weight: float = 1.0,
    restarts: int = 4,
    iterations: int = 300,
    tolerance: float = 1e-5,
    seed: int = 0,
) -> TopicModel:
    """Labeled LDA (Flaherty et al. 2005) by variational EM: the best of several starts, which run as one batch.

    Each experiment is a mixture of topics. A topic is a distribution over genes, and one over their functions.

    Args:
        counts: (experiments, genes) fitness defects, 0 or more and not necessarily whole.
        labels: (genes, functions) whether a gene has a function. Without them the model is plain LDA.
        topics: their number.
        label_weight: of the functions against the genes; 1 is the paper's model.
        restarts: starts, each from a few unlike experiments.
        iterations: the most for one start.
        tolerance: the relative gain an iteration below which a start has converged.
        seed: of the starts.

    Returns:
        Each experiment's topic ``shares``, each topic's ``genes`` and ``functions``, ``alpha``, the ``elbo``, and
        whether the fit ``converged``.

    >>> import torch
    >>> labeled_lda(torch.tensor([[90.0, 0.0], [80.0, 0.0], [0.0, 70.0]]), topics=2).shares.argmax(1)
    tensor([0, 0, 1])
    """
    given = Tensors()
    counts = given.reals("counts", counts, "experiments genes", least=0).contiguous()
    labels = None if labels is None else given.flags("labels", labels, "genes functions")
    if not bool((totals := counts.sum(1)).all()):
        raise InputError(f"counts[{int(totals.argmin())}] is all 0; leave that experiment out")
    topics = whole_number("topics", topics, 1, len(counts))

    fits = fit_topics(
        Corpus.of(counts, labels, positive_number("label_weight", label_weight, or_zero=True)),
        [topics],
        restarts=whole_number("restarts", restarts, 1),
        start="seeded",
        iterations=whole_number("iterations", iterations, 1),
        tolerance=positive_number("tolerance", tolerance, or_zero=True),
        seed=whole_number("seed", seed, 0),
    )
    model, fit = fits.models[topics], fits.best[topics]
    return TopicModel(
        shares=model.shares(),
        genes=model.beta.T,
        functions=model.eta.T,
        alpha=model.alpha,
        elbo=fit.elbo,
        converged=fit.converged,
    )

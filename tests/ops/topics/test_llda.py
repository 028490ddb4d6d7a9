from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy.special import digamma, gammaln, polygamma

from hcs_torch.experiments.llda.simulate import topic_counts
from hcs_torch.ops.topics import count_products
from hcs_torch.ops.topics import fit as llda_fit
from hcs_torch.ops.topics.count_products import DenseCounts, SparseCounts, as_counts
from hcs_torch.ops.topics.em_step import (
    SMOOTHING,
    Corpus,
    State,
    deviance,
    em_step,
    emission,
    newton_alpha,
    place,
    spread_labels,
)
from hcs_torch.ops.topics.fit import fit_starts, fit_topics
from hcs_torch.ops.topics.starts import Start, first_state, repaired_starts

FORMS = pytest.mark.parametrize("form", [DenseCounts, SparseCounts])
SETTINGS = {"restarts": 2, "start": "seeded", "iterations": 200, "tolerance": 1e-5, "seed": 0}


def corpus_of(counts, labels, weight, form, device, dtype=torch.float64):
    counts = torch.tensor(counts, dtype=dtype, device=device)
    labels = None if labels is None else torch.tensor(labels, device=device)
    spread = None if labels is None else form(spread_labels(labels, counts))
    return replace(Corpus.of(counts, labels, weight), counts=form(counts), labels=spread)


def problem(seed, experiments=7, genes=23, functions=4):
    """Fractional counts with a gene that has none, and genes with no, one and several labels."""
    rng = np.random.default_rng(seed)
    counts = rng.gamma(1, 9, (experiments, genes)) * (rng.random((experiments, genes)) < 0.4)
    counts[:, 0], counts[:, -1] = 1, 0
    return counts, rng.random((genes, functions)) < 0.3


def explicit_step(counts, labels, weight, gamma, beta, eta, alpha):
    """The ELBO and the updates, from every responsibility phi[experiment, gene, topic]."""
    spread = labels / np.maximum(labels.sum(1, keepdims=True), 1)
    logs = digamma(gamma) - digamma(gamma.sum(1, keepdims=True))
    joint = logs[:, None, :] + np.log(beta) + weight * spread @ np.log(eta)
    phi = np.exp(joint) / np.exp(joint).sum(2, keepdims=True)
    units = counts[:, :, None] * phi
    elbo = (units * (joint - np.log(phi))).sum()
    for own, log in zip(gamma, logs, strict=True):
        elbo += gammaln(alpha.sum()) - gammaln(alpha).sum() + (alpha - 1) @ log
        elbo -= gammaln(own.sum()) - gammaln(own).sum() + (own - 1) @ log
    objective = elbo + SMOOTHING * (np.log(beta).sum() + weight * np.log(eta).sum())
    beta, eta = units.sum(0) + SMOOTHING, spread.T @ units.sum(0) + SMOOTHING
    return elbo, objective, alpha + units.sum(1), beta / beta.sum(0), eta / eta.sum(0)


@FORMS
@pytest.mark.parametrize("weight", [0, 0.1, 1])
def test_a_padded_step_equals_the_explicit_sums(form, weight, device, no_stray_tensors, monkeypatch):
    monkeypatch.setattr(count_products, "DENSE_CPU_BYTES", 1)
    (counts, labels), rng, sizes = problem(0, experiments=70), np.random.default_rng(1), [5, 1, 3]
    gamma, alpha = rng.gamma(1, 5, (3, 70, 5)) + 0.05, rng.gamma(2, 0.3, (3, 1, 5))
    beta, eta = (rng.dirichlet(np.ones(rows), (3, 5)).transpose(0, 2, 1) for rows in (23, 4))
    mask = (np.arange(5) < np.array(sizes)[:, None, None]) * 1.0
    corpus = corpus_of(counts, labels, weight, form, device)
    corpus.counts.reserve(3), corpus.labels.reserve(3)
    state = State.of(*(torch.tensor(part, device=device) for part in (gamma, beta, eta, alpha, mask)))
    state, bound = em_step(corpus, state, learn_alpha=False, measure=True)
    for at, size in enumerate(sizes):
        own = (part[..., :size] for part in (gamma[at], beta[at], eta[at], alpha[at, 0]))
        updated = (part[at, :, :size] for part in (state.gamma, state.gene_counts / state.mass, state.eta))
        found = (bound.elbo[at], bound.objective[at], *updated)
        for ours, theirs in zip(found, explicit_step(counts, labels, weight, *own), strict=True):
            np.testing.assert_allclose(ours.tolist(), theirs, rtol=1e-9)


@FORMS
@pytest.mark.parametrize("seed", range(4))
def test_the_objective_never_falls(form, seed, device):
    corpus = corpus_of(*problem(seed), [0, 0.1, 1, 0.5][seed], form, device)
    starts = [Start(count, 0, kind) for count in (1, 2, 6) for kind in ("random", "seeded")]
    corpus.counts.reserve(6), corpus.labels.reserve(6)
    state, objectives = first_state(corpus, starts, seed), []
    for _ in range(120):
        state, bound = em_step(corpus, state, learn_alpha=True, measure=True)
        objectives.append(bound.objective)
    assert all((after >= before - 1e-8).all() for before, after in pairwise(objectives))
    assert (objectives[-1] > objectives[0] + 1).all()


@FORMS
def test_padding_blocks_and_retiring_change_nothing(form, device, monkeypatch):
    corpus = corpus_of(*problem(3, experiments=12), 0.1, form, device)
    together = fit_topics(corpus, [2, 3, 7], **SETTINGS)
    assert len({fit.iterations for fit in together.each}) > 2
    monkeypatch.setattr(llda_fit, "budget", lambda *where: 1)
    for count in (2, 3, 7):
        alone = fit_topics(corpus, [count], **SETTINGS)
        ends = [
            sorted((fit.restart, fit.iterations, round(fit.elbo, 6)) for fit in fits.each if fit.topics == count)
            for fits in (alone, together)
        ]
        assert ends[0] == ends[1]
        torch.testing.assert_close(alone.models[count], together.models[count])


def test_the_elbo_of_a_fit_is_that_of_its_model(device, no_stray_tensors):
    counts, labels = problem(5)
    fits = fit_topics(corpus_of(counts, labels, 0.1, SparseCounts, device), [3], **SETTINGS | {"iterations": 7})
    model = [np.array(part.tolist()) for part in fits.models[3]]
    assert fits.best[3].elbo == pytest.approx(explicit_step(counts, labels, 0.1, *model)[0], rel=1e-10)
    assert (fits.best[3].iterations, fits.best[3].converged) == (7, False)
    assert (np.diff((model[0] - model[3]).sum(0)) < 0).all()


def test_newton_takes_the_hessians_step_and_finds_the_dirichlet(device):
    truth = np.array([0.05, 0.4, 3.0])
    mean_log = digamma(truth) - digamma(truth.sum())
    padded, mask = (
        torch.tensor([[row]], dtype=torch.float64, device=device) for row in ([*mean_log, -9], [1, 1, 1, 0])
    )
    near = 0.9 * truth
    hessian = polygamma(1, near.sum()) - np.diag(polygamma(1, near))
    expected = near - np.linalg.solve(hessian, digamma(near.sum()) - digamma(near) + mean_log)
    stepped = newton_alpha(padded.new_tensor([[[*near, 1]]]), padded, mask)
    np.testing.assert_allclose(stepped[0, 0, :3].tolist(), expected, rtol=1e-6)
    alpha = torch.ones_like(padded)
    for _ in range(25):
        alpha = newton_alpha(alpha, padded, mask)
    np.testing.assert_allclose(alpha.flatten().tolist(), [*truth, 1], rtol=1e-6)


@FORMS
def test_deviance_and_placing_against_sklearn(form, device):
    from sklearn.decomposition import LatentDirichletAllocation

    counts = topic_counts(30, 80, 3, total=200, spread=0.1)[0].astype(float)
    corpus = corpus_of(counts, None, 0, form, device)
    model = fit_topics(corpus, [3], **SETTINGS).models[3]
    fitted = (model.shares() @ model.beta.T).cpu().numpy() * 200
    expected = 2 * (counts * np.log(np.where(counts > 0, counts / fitted, 1))).sum(1)
    np.testing.assert_allclose(deviance(corpus, model).cpu(), expected)

    peer = LatentDirichletAllocation(3, doc_topic_prior=0.3, mean_change_tol=1e-9, max_doc_update_iter=999, max_iter=1)
    peer.fit(counts[:2]).exp_dirichlet_component_ = model.beta.T.cpu().numpy().copy()
    emitted = emission(corpus, model.beta[None], model.eta[None])[0]
    gamma = place(corpus.matrix, emitted, torch.full_like(model.alpha, 0.3))
    np.testing.assert_allclose(gamma.cpu(), peer.transform(counts, normalize=False), atol=1e-4)


def overlaps(planted, model):
    return (np.sqrt(planted) @ model.beta.sqrt().cpu().numpy()).max(1)


@FORMS
@pytest.mark.parametrize("start", ["seeded", "random"])
def test_planted_topics_are_recovered_alike_on_every_device(form, start, device):
    counts, planted = topic_counts(80, 400, 5)
    ours, again, on_cpu = (
        fit_topics(corpus_of(counts, None, 0, form, where, torch.float32), [5], **SETTINGS | {"start": start})
        for where in (device, device, "cpu")
    )
    assert overlaps(planted, ours.models[5]).min() > 0.98
    assert torch.equal(ours.models[5].beta, again.models[5].beta)
    torch.testing.assert_close(ours.models[5].beta.cpu(), on_cpu.models[5].beta, atol=1e-3, rtol=0)


def test_a_repair_leaves_the_trap_of_a_split_and_a_merged_topic(device):
    counts, planted = topic_counts(120, 400, 4, alpha=0.05)
    corpus = Corpus.of(torch.tensor(counts, device=device))
    half = np.arange(400) % 2
    trap = np.stack([planted[0] * half, planted[0] * (1 - half), planted[1] + planted[2], planted[3]], 1) + 1e-9
    starts = [Start(4, 0, "repaired", corpus.matrix.new_tensor(trap))]
    trapped = fit_starts(corpus, starts, 200, 1e-5, 0, lambda amount: None)
    repaired = fit_starts(corpus, repaired_starts(corpus, trapped.models[4], 1), 200, 1e-5, 0, lambda amount: None)
    assert overlaps(planted, trapped.models[4]).min() < 0.85
    assert overlaps(planted, repaired.models[4]).min() > 0.98


def test_the_form_follows_the_share_of_zeros(device):
    sparse, dense = torch.eye(200, device=device), torch.ones((200, 9), device=device)
    assert [type(as_counts(matrix)) for matrix in (sparse, dense, 0 * dense)] == [SparseCounts, *[DenseCounts] * 2]

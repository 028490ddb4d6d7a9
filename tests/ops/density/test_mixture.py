from functools import partial

import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture

from benchmarks.phenotypes.jobs import started_at
from hcs_torch.ops.density import mixture
from hcs_torch.ops.density.hellinger import hellinger, paired_hellinger, sampling_floor
from hcs_torch.ops.density.mixture import fit_mixtures, kmeans
from hcs_torch.ops.density.pca import principal_components


@pytest.fixture(scope="module")
def blobs():
    rng = np.random.default_rng(0)
    kind = rng.integers(0, 4, 2000)
    x = rng.standard_normal((2000, 5)) * rng.uniform(0.5, 1.5, (4, 5))[kind] + 3 * rng.standard_normal((4, 5))[kind]
    return (x - x.mean(0)).astype(np.float32)


def test_every_size_and_start_equals_scikit_learn(device, no_stray_tensors, monkeypatch, blobs):
    monkeypatch.setattr(mixture, "BLOCK_BYTES", 1 << 20)
    monkeypatch.setattr(mixture, "HORIZON", 1e9)  # scikit-learn gives up no start
    x, exact, sizes = torch.tensor(blobs, device=device), blobs.astype(float), range(1, 7)
    fits = fit_mixtures(x, sizes, starts=2, ridge=0.02)
    assert fits.sizes[fits.bic.argmin()] == 4
    assert torch.equal(fits.bic, fit_mixtures(x, sizes, starts=2, ridge=0.02).bic)
    for at, centres in enumerate(kmeans(x, sizes, 2, 0).split(fits.sizes)):
        peer = started_at(partial(GaussianMixture, reg_covar=0.02), exact, centres.cpu().numpy())
        assert fits.bic[at].item() == pytest.approx(peer.bic(exact), rel=3e-5)
        np.testing.assert_allclose(fits.model(at).covariances.cpu().numpy(), peer.covariances_, atol=2e-3)


def test_hopeless_starts_are_given_up_and_the_best_is_polished(monkeypatch, blobs):
    x, sizes = torch.tensor(blobs), range(1, 9)
    assert fit_mixtures(x, [8], 1, 0.02, polish=1e-5).bic < fit_mixtures(x, [8], 1, 0.02).bic - 1
    raced = fit_mixtures(x, sizes, 4, 0.02)
    monkeypatch.setattr(mixture, "HORIZON", 1e9)
    whole = fit_mixtures(x, sizes, 4, 0.02)
    assert raced.bic.min().item() == pytest.approx(whole.bic.min().item(), rel=1e-6)
    assert raced.converged.reshape(-1, 4).any(1).all()
    assert raced.converged.sum() < whole.converged.sum() == 32


def test_log_densities_are_those_of_the_components(device, no_stray_tensors, blobs):
    x = torch.tensor(blobs, device=device)
    model = fit_mixtures(x, [3], 1, 0.02).model(0)
    parts = zip(*(part.cpu().numpy() for part in model), strict=True)
    slow = [np.log(weight) + multivariate_normal(mean, covariance).logpdf(blobs) for weight, mean, covariance in parts]
    np.testing.assert_allclose(model.log_densities(x).cpu().numpy().T, slow, rtol=1e-4)


def test_variances_stay_positive_in_float32_on_counts_and_far_copies(device):
    rng = np.random.default_rng(0)
    x = np.stack([rng.poisson(0.2, 3000), np.zeros(3000), 30 * (rng.random(3000) < 0.02)], 1)
    fits = fit_mixtures(torch.tensor(x - x.mean(0), dtype=torch.float32, device=device), range(1, 13), 2, 0.01)
    assert fits.bic.isfinite().all()
    assert torch.linalg.eigvalsh(fits.components.covariances).min() > 0.005


def test_starts_are_the_same_on_every_device(device, blobs):
    here, there = (kmeans(torch.tensor(blobs, device=name), [3, 5], 2, seed=4).cpu() for name in ("cpu", device))
    torch.testing.assert_close(here, there, atol=0.02, rtol=0)
    assert not torch.equal(here, kmeans(torch.tensor(blobs), [3, 5], 2, seed=5))


def test_principal_components_equal_scikit_learns(device, no_stray_tensors, blobs):
    x, peer = torch.tensor(blobs + 7, device=device), PCA(0.9).fit(blobs.astype(float))
    found = principal_components(x, 0.9, 50)
    np.testing.assert_allclose(found.shares.cpu().numpy(), peer.explained_variance_ratio_, rtol=1e-4)
    np.testing.assert_allclose(found.project(x).abs().cpu().numpy(), np.abs(peer.transform(blobs)), atol=1e-3)
    assert len(principal_components(x, 1.0, 2).axes) == 2


def test_hellinger_by_its_definition_even_for_close_signatures(device, no_stray_tensors):
    counts = np.random.default_rng(0).integers(0, 50, (30, 6)) * 10**7
    counts[1] = counts[0] + [1, 0, 0, 0, 0, 0]
    roots = np.sqrt(counts / counts.sum(1, keepdims=True))
    slow = np.linalg.norm(roots[:, None] - roots, axis=2) / np.sqrt(2)
    tensor = torch.tensor(counts, device=device)
    np.testing.assert_allclose(hellinger(tensor).cpu().numpy(), slow, rtol=1e-5)
    np.testing.assert_allclose(paired_hellinger(tensor, tensor[:1]).cpu().numpy(), slow[0], rtol=1e-5)
    assert paired_hellinger(tensor[0], 0 * tensor[0]).isnan()


@pytest.mark.parametrize("cells", [20, 100, 3000])
@pytest.mark.parametrize("shares", [[0.1] * 10, [0.6, 0.3, 0.1, 0]])
def test_the_floor_is_what_sampling_gives(device, no_stray_tensors, cells, shares):
    drawn = torch.tensor(np.random.default_rng(0).multinomial(cells, shares, (2, 4000)), device=device)
    expected = torch.tensor(np.array(shares) * cells, device=device)
    sampled = paired_hellinger(*drawn).square().mean().sqrt().item()
    assert sampling_floor(expected, expected).item() == pytest.approx(sampled, rel=0.06)

import numpy as np
import pytest
import torch
from sklearn.svm import OneClassSVM

from hcs_torch.ops.density import svm
from hcs_torch.ops.density.svm import TOLERANCE, Boundary, fit_one_class
from hcs_torch.ops.products import inner

DRAWS = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "counts": lambda rng, shape: rng.poisson(0.6, shape) - 0.6,
    "heavy tails": lambda rng, shape: rng.standard_t(2, shape).clip(-100, 100),
}


def fit(x, device, nu=0.05):
    x = torch.tensor(x, dtype=torch.float32, device=device)[None]
    return fit_one_class(x, torch.ones(x.shape[:2], dtype=torch.bool, device=device), nu), x


@pytest.mark.parametrize(
    ("cells", "features", "kind", "nu"),
    [
        (2000, 100, "normal", 0.05),
        (2000, 4, "normal", 0.05),
        (1500, 1, "normal", 0.05),
        (2000, 3, "counts", 0.05),
        (1500, 10, "heavy tails", 0.2),
        (30, 500, "normal", 0.05),
    ],
)
def test_is_optimal_and_equals_libsvm(device, no_stray_tensors, cells, features, kind, nu):
    train, fresh = DRAWS[kind](np.random.default_rng(0), (2, cells, features)).astype(np.float32).astype(float)
    found, x = fit(train, device, nu)
    alpha = found.alpha[0].cpu().numpy()
    assert found.violation.item() < TOLERANCE
    assert alpha.sum() == pytest.approx(nu * cells, abs=1e-3)
    lengths = (train**2).sum(1)
    gradient = np.exp((2 * train @ train.T - lengths - lengths[:, None]) / features) @ alpha
    _, first, copies = np.unique(train, axis=0, return_index=True, return_counts=True)
    assert gradient[alpha > 0].max() - gradient[first][alpha[first] < copies].min() < 2 * TOLERANCE

    peer = OneClassSVM(nu=nu, gamma=1 / features, tol=1e-5).fit(train)
    scores = Boundary.of(found, x).score(torch.tensor(fresh, dtype=torch.float32, device=device)).cpu().numpy()
    np.testing.assert_allclose(scores, peer.decision_function(fresh) / peer.offset_, atol=1e-3)
    if features >= 100:
        assert (alpha > 0).sum() == len(peer.support_)
        assert ((scores < 0) == (peer.predict(fresh) < 0)).all()


def test_a_batch_equals_its_problems_alone_and_repeats(device, no_stray_tensors):
    rng = np.random.default_rng(1)
    x = torch.tensor(rng.standard_normal((3, 900, 12)), dtype=torch.float32, device=device)
    used = torch.tensor(rng.random((3, 900)) < [[1], [0.6], [0.05]], device=device)
    together = svm._fit(x, used, 0.05, TOLERANCE)  # as on a GPU
    assert not together.alpha[~used].any()
    assert torch.equal(fit_one_class(x, used).alpha, fit_one_class(x, used).alpha)
    for at in range(3):
        alone, own = fit(x[at][used[at]].cpu().numpy(), device)
        scores = [Boundary.of(together, x, at).score(x[0]), Boundary.of(alone, own).score(x[0])]
        torch.testing.assert_close(*scores, atol=5e-4, rtol=0)


def test_identical_cells_and_no_cells_to_score(device):
    found, x = fit(np.ones((50, 3)), device)
    boundary = Boundary.of(found, x)
    assert boundary.score(x[0, :1]).item() == pytest.approx(0, abs=1e-5)
    assert boundary.score(x[0, :0]).shape == (0,)


def test_products_of_any_layout(device):
    left, right = torch.randn(2, 300, 300, generator=torch.Generator().manual_seed(0)).to(device)
    for a, b in ((left, right), (left.T, right.T), (left[:, ::2], right[::2, ::2]), (left[:1], right)):
        torch.testing.assert_close(inner(a, b), (a.double() @ b.double().T).float(), atol=1e-3, rtol=0)


def test_products_do_without_onednn(monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    monkeypatch.setattr(torch.Tensor, "to_mkldnn", None)
    assert (inner(torch.ones(200, 200), torch.ones(200, 200)) == 200).all()

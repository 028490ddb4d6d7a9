import numpy as np
import torch
from scipy import stats

from hcs_torch.ops.plates import seeds as op
from hcs_torch.tables.sequences import seed_names


def test_seed_effects_equal_a_dense_mixed_model(device, monkeypatch):
    rng = np.random.default_rng(0)
    reagent = np.r_[np.arange(200), np.arange(150, 200)]  # the last 50 are pools of two
    seed, share, gene = (
        rng.choice(rng.integers(0, 4**7, 40), 250),
        1 / np.bincount(reagent)[reagent],
        np.arange(200) // 4,
    )
    y = np.bincount(reagent, share * rng.normal(size=4**7)[seed]) + rng.normal(size=200) + rng.normal(size=50)[gene]
    variances = torch.tensor([[0.5, 0.2, 0.1, 0.1, 0.1]], dtype=torch.float64, device=device)
    monkeypatch.setattr(op, "_word_variances", lambda *_: variances)
    members = op.Members(*(torch.tensor(part, device=device) for part in (reagent, seed, share)))
    found = op.seed_effects(torch.tensor(y[None], device=device), torch.tensor(gene, device=device), members)

    names, y = seed_names(seed), y - y.mean()
    words = [np.array([name[first - 2 : last - 1] for name in names]) for first, last in op.WORDS]
    between = sum(
        variance * (word[:, None] == word) for variance, word in zip(variances[0].tolist(), words, strict=True)
    )
    pooling, siblings = (np.arange(200)[:, None] == reagent) * share, gene[:, None] == gene
    of_genes = np.outer(y, y)[siblings & ~np.eye(200, dtype=bool)].mean()
    covariance = pooling @ between @ pooling.T + of_genes * siblings + (y.var() - of_genes - share.mean()) * np.eye(200)
    np.testing.assert_allclose(found[0].cpu()[seed], between @ pooling.T @ np.linalg.solve(covariance, y), atol=2e-3)


def test_gess_equals_fishers_test_on_searched_text(device, monkeypatch):
    monkeypatch.setattr(op, "_strata", lambda seeds, reagents: seeds * 0)
    rng = np.random.default_rng(1)
    seed = rng.permutation(4**7)[:1000]
    values = rng.normal(size=1000)
    sites = np.array([name[::-1].translate(str.maketrans("ACGU", "UGCA")) for name in seed_names(seed)])
    low, high = np.argsort(values)[:30], np.argsort(values)[-30:]
    transcripts = ["".join(rng.choice(list("ACGUN"), length, p=[0.24] * 4 + [0.04])) for length in (3000, 3, 900)]
    transcripts += ["A".join(sites[high[:9]]), sites[low[0]][:4], sites[low[0]][4:]]
    bases, lengths = ["ACGUN".index(base) for base in "".join(transcripts)], [*map(len, transcripts)]
    found = op.gess(*(torch.tensor(part, device=device) for part in (values[None], seed, bases, lengths)))
    for at, text in enumerate(transcripts):
        matches = np.array([site in text for site in sites])
        p = min(stats.hypergeom.sf(matches[end].sum() - 1, 1000, matches.sum(), 30) for end in (low, high))
        np.testing.assert_allclose(float(found.p[0, at]), min(2 * p, 1), rtol=1e-6)
    assert (bool(found.high[0, 3]), int(found.matched[0, 3])) == (True, 9)

import numpy as np
import torch

from hcs_torch.ops.ranking.entropy import entropy, entropy_test


def test_the_papers_profiles_against_exact_values(device):
    counts = torch.zeros((3, 20), dtype=torch.long, device=device)
    counts[0, :2], counts[1, :6], counts[2, 0] = torch.tensor([4, 1]), torch.tensor([4, 2, 1, 1, 1, 1]), 1
    np.testing.assert_allclose(entropy(counts).cpu(), [0.21732, 0.69897, 0], atol=1e-5)
    p, exact = entropy_test(counts, torch.full((20,), 12, device=device)).cpu().numpy(), np.array([0.000357, 0.0108])
    assert (np.abs(p[:2] - exact) < 3 * np.sqrt(exact / 50_000)).all()
    assert np.isnan(p[2])


def test_a_large_cell_is_no_surprise():
    assert entropy_test(torch.tensor([[3, 0]]), torch.tensor([100, 1]))[0] > 0.9

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torchmetrics.functional.classification import binary_auroc

from hcs_torch.ops.lasso.cross_validation import deal_folds
from hcs_torch.ops.ranking.auc import fold_auc, training_auc
from hcs_torch.ops.ranking.ranks import doubled_ranks


def folds(device):
    rng = np.random.default_rng(0)
    values = np.stack([100 * rng.standard_normal(53), rng.integers(0, 3, 53), np.zeros(53)])
    label = torch.tensor(np.stack([rng.permutation(53) < 4, rng.permutation(53) < 7]), device=device)
    fold = deal_folds(label, label | True, torch.tensor(rng.permutation(53), device=device), label.sum(1))
    return values, label, fold


def test_training_auc_equals_scikit_learn(device):
    values, label, fold = folds(device)
    found = training_auc(doubled_ranks(torch.tensor(values, device=device)), label, fold, 7).cpu()
    for own, y, dealt in zip(found, label.cpu().numpy(), fold.cpu().numpy(), strict=True):
        expected = [[roc_auc_score(y[dealt != at], column[dealt != at]) for at in range(y.sum())] for column in values]
        np.testing.assert_allclose(own[:, : y.sum()], expected)


def test_fold_auc_equals_scikit_learn(device):
    values, label, fold = folds(device)
    y, dealt = label[1].cpu().numpy(), fold[1].cpu().numpy()
    expected = [[roc_auc_score(y[dealt == at], column[dealt == at]) for at in range(7)] for column in values]
    np.testing.assert_allclose(fold_auc(torch.tensor(values, device=device), label[1], fold[1], 7).cpu(), expected)


def test_fold_auc_equals_torchmetrics():
    values, label, fold = folds("cpu")
    scores, y, dealt = torch.tensor(values), label[1], fold[1]
    shares = scores / 1000 + 0.5  # it would pass anything outside 0 to 1 through a sigmoid, which makes ties
    expected = [[binary_auroc(column[dealt == at], y[dealt == at].long()) for at in range(7)] for column in shares]
    np.testing.assert_allclose(fold_auc(scores, y, dealt, 7), expected, atol=1e-6)

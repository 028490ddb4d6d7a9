"""Kernel ridge regression of groups on similarities, and the scale that turns any scores into probabilities."""

from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.signatures.extract import membership

# Of the mean eigenvalue. The signature similarity is no true kernel, and axes with less than this are dropped.
SMALLEST_EIGENVALUE = 0.01
SHARPNESS_RANGE, SHARPNESS_STEPS = (-3, 2), 500  # powers of ten, for scores whose SD is 1


class Ridge(NamedTuple):
    """Scores for each group, linear in a sample's similarities to some training samples, the landmarks."""

    weights: Tensor  # (fits, landmarks, groups)
    intercepts: Tensor  # (fits, 1, groups)

    def scores(self, similarity: Tensor) -> Tensor:
        """The scores (fits, samples, groups) of ``similarity`` (fits, samples, landmarks). A sample's sum to 1."""
        return similarity @ self.weights + self.intercepts


def fit_ridge(similarity: Tensor, landmarks: Tensor, real: Tensor, belongs: Tensor, centred: bool = True) -> Ridge:
    """Regress ``belongs`` (fits, samples, groups) on ``similarity`` (fits, samples, landmarks), groups weighing alike.

    ``landmarks`` (fits, landmarks) are rows of ``similarity``, and padding where ``real`` is false. ``belongs`` holds
    a sample's weight in its group's column, so a row of 0 is not fitted. The penalty is the mean eigenvalue of the
    landmarks' centred similarities. If every sample is a landmark this is kernel ridge regression, and otherwise
    Nyström's approximation of it. Unless it is ``centred``, it passes through the origin, so that shrinking all of a
    sample's similarities cannot change its group.
    """
    share = real.double() / real.sum(1, keepdim=True)
    kernel = similarity.gather(1, landmarks[..., None].expand(-1, -1, landmarks.shape[1]))
    if centred:
        kernel = kernel - share[:, None] @ kernel
        kernel = kernel - kernel @ share[..., None]
    eigenvalues, axes = torch.linalg.eigh(kernel * (real[:, None] & real[..., None]))
    common = (share[:, None] @ kernel @ share[..., None])[:, 0]  # the part of the mean eigenvalue that centring takes
    penalty = (eigenvalues.clamp(min=0).sum(1, keepdim=True) / real.sum(1, keepdim=True) - common).clamp(min=1e-9)
    projection = axes * eigenvalues.rsqrt().where(eigenvalues > SMALLEST_EIGENVALUE * penalty, 0)[:, None]

    sizes = belongs.sum(1, keepdim=True)
    weight = (belongs / sizes).nan_to_num_(0).sum(2, keepdim=True) / (sizes > 0).sum(2, keepdim=True)
    targets = belongs.sign()
    mean_similarity, mean_target = centred * weight.mT @ similarity, weight.mT @ targets
    features = (similarity - mean_similarity) @ projection
    weighted = (features * weight * sizes.sum(2, keepdim=True)).mT
    normal = weighted @ features
    normal.diagonal(dim1=1, dim2=2).add_(penalty)
    weights = projection @ torch.cholesky_solve(weighted @ (targets - mean_target), torch.linalg.cholesky(normal))
    return Ridge(weights=weights, intercepts=mean_target - mean_similarity @ weights)


def fit_sharpness(scores: Tensor, truth: Tensor, weights: Tensor) -> float:
    """The factor (one over the temperature) at which a softmax of left-out ``scores`` best predicts ``truth``.

    Platt's target of (n + 1) / (n + 2), where n is the sum of the samples' ``weights``, keeps a few samples that are
    all right from giving certainty.

    >>> scores, truth = torch.tensor([[1.0, 0.0]] * 8).double(), torch.zeros(8).long()
    >>> round(float((fit_sharpness(scores, truth, torch.ones(8)) * scores[0]).softmax(0)[0]), 2)
    0.9
    """
    groups = scores.shape[1]
    centred = scores - scores.mean(1, keepdim=True)
    doubt = 1 / (weights.sum() + 2)
    targets = (1 - doubt).where(membership(truth, groups) > 0, doubt / (groups - 1)) * weights[:, None]
    factors = torch.logspace(*SHARPNESS_RANGE, SHARPNESS_STEPS, dtype=scores.dtype, device=scores.device)
    factors = factors / centred.square().mean().sqrt().clamp(min=1e-9)

    def likelihood(block: slice) -> Tensor:
        return ((factors[block, None, None] * centred).log_softmax(2) * targets).sum((1, 2))

    fit = torch.cat(in_blocks(likelihood, SHARPNESS_STEPS, 24 * scores.numel(), scores.device, "Calibrating"))
    return float(factors[fit.argmax()])

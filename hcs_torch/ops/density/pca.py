"""Principal components."""

from typing import NamedTuple

import torch
from torch import Tensor

from hcs_torch.ops.products import inner


class Components(NamedTuple):
    """The leading principal components of some cells."""

    mean: Tensor  # (features,)
    axes: Tensor  # (components, features)
    shares: Tensor  # (components,) of the total variance

    def project(self, x: Tensor) -> Tensor:
        """The scores (cells, components) of ``x`` (cells, features), not whitened."""
        return inner(x - self.mean, self.axes)


def principal_components(x: Tensor, share: float, most: int) -> Components:
    """The fewest components of ``x`` (cells, features) that hold ``share`` of its variance, and at ``most`` so many.

    >>> principal_components(torch.tensor([[0.0, -3], [0.1, 0], [0, 3]]), 0.95, 2).axes.round().abs()
    tensor([[0., 1.]])
    """
    mean = x.mean(0)
    centred = (x - mean).double()
    variances, axes = (part.flip(-1) for part in torch.linalg.eigh((centred.T @ centred).cpu()))
    shares = variances.clamp(min=0) / variances.sum().clamp(min=1e-300)
    count = min(int((shares.cumsum(0) < share).sum()) + 1, most, len(shares))
    axes = axes[:, :count].T
    axes = axes * axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign()  # the same way up on every machine
    return Components(mean, axes.to(x).contiguous(), shares[:count].to(x))

"""Large float32 matrix products. On the CPU they go through oneDNN, which is twice MKL's speed on AMD's cores."""

import torch
from torch import Tensor

from hcs_torch.ops.dispatch import on_cpu

FEWEST_OPERATIONS = 1 << 22  # below this, setting oneDNN up for a new shape costs more than it saves


def _inner_by_onednn(left: Tensor, right: Tensor) -> Tensor | None:
    large = left.numel() * len(right) >= FEWEST_OPERATIONS
    if not (large and left.dtype == torch.float32 and torch.backends.mkldnn.is_available()):
        return None
    return torch.nn.functional.linear(left.to_mkldnn(), right).to_dense()


@on_cpu(_inner_by_onednn)
def inner(left: Tensor, right: Tensor) -> Tensor:
    """The inner product of every row of ``left`` (m, k) with every row of ``right`` (n, k): ``left @ right.T``.

    On the CPU ``left`` is copied, so it is best the smaller of the two.

    >>> inner(torch.tensor([[1.0, 2.0]]), torch.tensor([[3.0, 4.0], [1.0, 0.0]]))
    tensor([[11.,  1.]])
    """
    return left @ right.T

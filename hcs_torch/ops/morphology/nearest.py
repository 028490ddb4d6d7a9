"""The exact Euclidean distance transform out to a given reach, as minima of shifted views."""

import torch
from torch import Tensor
from torch.nn import functional

from hcs_torch.ops.blocks import budget, split

CACHE_BYTES = 2 << 20  # a block of rows is read again for every pixel of reach
CHECK_EVERY = 4  # pixels of reach, whether a block is done


def nearest_label(labels: Tensor, reach: float) -> tuple[Tensor, Tensor]:
    """Each pixel's distance to the nearest nonzero one of ``labels`` (..., height, width), and that one's label.

    Of equally near labels, the lowest counts. Beyond ``reach`` the label is 0, and the distance some greater one. The
    time grows with the distances found; at a nucleus' size it is a fraction of SciPy's.

    >>> distance, label = nearest_label(torch.tensor([[0, 0, 0, 7, 0, 4]]), reach=2)
    >>> distance.tolist(), label.tolist()
    ([[3.0, 2.0, 1.0, 0.0, 1.0, 0.0]], [[0, 7, 7, 7, 4, 4]])
    """
    (height, width), bits = labels.shape[-2:], int(labels.max()).bit_length()
    far = int(min(reach, height + width)) + 1
    # A key is a distance, and later its square, above the bits of a label: one minimum then carries both.
    dtype = torch.int32 if 2 * (far + 1) ** 2 << bits < 1 << 31 else torch.int64
    keys = labels.contiguous().bool().logical_not().to(dtype).mul_(far << bits).add_(labels)
    for step in (1 << power for power in range(min(far, height).bit_length())):
        keys[..., step:, :].clamp_(max=keys[..., :-step, :] + (step << bits))
        keys[..., :-step, :].clamp_(max=keys[..., step:, :] + (step << bits))
    keys = (keys >> bits).square_().bitwise_left_shift_(bits).add_(keys.bitwise_and_((1 << bits) - 1))
    lines = keys.view(-1, width)
    for rows in split(len(lines), 3 * width * dtype.itemsize, budget(labels.device, CACHE_BYTES)):
        _sweep_rows(lines[rows], min(far, width), bits, far * far << bits)
    distance = (keys >> bits).float().sqrt_()
    return distance, keys.bitwise_and_((1 << bits) - 1).mul_(distance <= reach).int()


def _sweep_rows(keys: Tensor, reach: int, bits: int, nothing: int) -> None:
    """Turn the ``keys`` of the nearest label in each column into those of the nearest anywhere, in place."""
    wide, spare, width = functional.pad(keys, (reach, reach), value=nothing), torch.empty_like(keys), keys.shape[1]
    for step in range(1, reach):
        if step % CHECK_EVERY == 0 and step * step << bits > keys.max():
            break
        torch.minimum(wide.narrow(1, reach - step, width), wide.narrow(1, reach + step, width), out=spare)
        torch.minimum(keys, spare.add_(step * step << bits), out=keys)

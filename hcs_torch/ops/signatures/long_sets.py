"""The CPU's form of the running sum for longer gene sets: several profiles share each look-up and each sort.

The profiles of a stack get bands of positions that do not overlap. A gene's positions in all of them then come in one
read, and one sort of a set's hits leaves them in order profile by profile.
"""

from functools import cache
from itertools import product

import numpy as np
import torch
from torch import Tensor

from hcs_torch.ops.blocks import budget, split

SORTED_AT_ONCE = 512  # NumPy sorts rows up to this length in registers, and the longer the cheaper for each entry
TILE_BYTES = 2 << 20  # of hits, which are gathered, sorted and scanned without leaving the cache
TILE_GENES = 1 << 13  # of the sets in a tile, whose 8-byte indices are read again for each stack
BYTES_PER_HIT = 6  # its position, and the running sum there


def extremes_by_stacks(positions: Tensor, members: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor] | None:
    """What :func:`hcs_torch.ops.signatures.distance.extremes` gives, or None where it would overflow 32 bits."""
    (fits, profiles, genes), (sets, size) = positions.shape, members.shape[1:]
    if genes * max(size, SORTED_AT_ONCE) >= 1 << 31:
        return None
    tables = _stacked(positions.numpy(), size)
    stacks, height = tables.shape[1], tables.shape[3]
    bands = size * genes * torch.arange(height, device="cpu")[:, None]
    steps = (lengths[:, None, None] * torch.arange(size, device="cpu") + bands).int()
    lowest, highest = steps.new_empty((2, fits, stacks, sets, height))
    room = budget(positions.device, TILE_BYTES) // (BYTES_PER_HIT * height)
    by_set = split(sets, size, min(TILE_GENES, room))
    by_stack = split(stacks, size * -(-sets // len(by_set)), room)
    for fit, part, block in product(range(fits), by_set, by_stack):
        hits = tables[fit, block].take(members.numpy()[fit, part], axis=1, mode="wrap")  # the quickest mode
        hits.reshape(-1, size * height).sort()
        walk = torch.from_numpy(hits.astype(np.int32).reshape(len(hits), -1, height, size))
        torch.sub(steps[fit], walk, alpha=size, out=walk)
        torch.amin(walk, 3, out=lowest[fit, block, part])
        torch.amax(walk, 3, out=highest[fit, block, part])
    highest += (lengths - size).int()[:, None, None, None]
    return lowest.mT.flatten(1, 2)[:, :profiles], highest.mT.flatten(1, 2)[:, :profiles]


def _stacked(positions: np.ndarray, size: int) -> np.ndarray:
    """``positions`` (fits, profiles, genes) as (fits, stacks, genes, height), each profile of a stack in its band."""
    profiles, genes = positions.shape[1:]
    kind = np.uint16 if genes <= 1 << 16 and _sorts_16_bits_quickly() else np.uint32
    most = max(min(SORTED_AT_ONCE // size, (np.iinfo(kind).max + 1) // genes, profiles), 1)
    height = 1 << most.bit_length() - 1  # NumPy copies an entry quickest if its bytes are a power of two
    rows = np.arange(profiles + -profiles % height).clip(max=profiles - 1)  # the last one fills up its stack
    return np.stack([positions[:, rows[level::height]].astype(kind) + level * genes for level in range(height)], 3)


@cache
def _sorts_16_bits_quickly() -> bool:
    """An x86 processor without the later AVX-512 sets has no vector sort for them, but has one for 32 bits."""
    return "AVX512_ICL" not in np.show_config(mode="dicts")["SIMD Extensions"].get("not found", ())

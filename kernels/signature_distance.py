"""The extremes of a signature's running sum, fused: its positions are gathered, sorted and scanned in registers."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hcs_torch.kernels import LAUNCH

TILE = 2048  # positions that one program holds: 64 a thread
WARPS = 1  # exchanges between warps go through shared memory, which made the kernel 13 to 27 times slower


@triton.jit(do_not_specialize=["genes", "profiles", "sets", "size"], do_not_specialize_on_alignment=[0, 1, 2, 3, 4])
def extremes_kernel(
    table: tl.tensor,
    members: tl.tensor,
    lengths: tl.tensor,
    lowest: tl.tensor,
    highest: tl.tensor,
    genes: tl.tensor,
    profiles: tl.tensor,
    sets: tl.tensor,
    size: tl.tensor,
    BITS: tl.constexpr,
    PROFILES: tl.constexpr,
) -> None:
    """Each program takes one gene set in PROFILES profiles. ``table`` is (fits, genes, profiles).

    Neighbouring programs share their profiles, so that this strip of the table stays in the cache.
    """
    fit = tl.program_id(1).to(tl.int64)
    member = fit * sets + tl.program_id(0) % sets
    profile = tl.program_id(0) // sets * PROFILES + tl.arange(0, PROFILES)
    length = tl.load(lengths + fit).to(tl.int32)
    row = tl.arange(0, 1 << BITS)[:, None]
    gene = tl.load(members + member * size + tl.minimum(row, size - 1))
    hits = tl.load(table + (fit * genes + gene) * profiles + tl.minimum(profile, profiles - 1)[None, :])
    hits = tl.where(row < size, hits.to(tl.int32), length)

    # A bitonic network. Its most used strides must stay inside a thread, and threads differ in the low bits of a row.
    # So a row's place in the sorted order is its number with the bits reversed.
    place = tl.zeros_like(row)
    for bit in tl.static_range(BITS):
        place |= ((row >> bit) & 1) << (BITS - 1 - bit)
    for stage in tl.static_range(1, BITS + 1):
        for step in tl.static_range(stage):
            hits = _exchange(hits, place, stage, stage - 1 - step, BITS, PROFILES)

    walk = place * length - size * hits
    at = member * profiles + profile
    tl.store(lowest + at, tl.min(tl.where(place < size, walk, 0), 0), mask=profile < profiles)
    top = tl.max(tl.where(place < size, walk + length - size, 0), 0)
    tl.store(highest + at, top, mask=profile < profiles)


@triton.jit
def _exchange(
    hits: tl.tensor,
    place: tl.tensor,
    STAGE: tl.constexpr,
    BIT: tl.constexpr,
    BITS: tl.constexpr,
    PROFILES: tl.constexpr,
) -> tl.tensor:
    """Order each two rows whose places differ in BIT: upwards or downwards, as bit STAGE of the place says."""
    pairs = tl.reshape(hits, (1 << BIT, 2, 1 << (BITS - 1 - BIT), PROFILES))
    larger = tl.reshape(((place >> BIT) ^ (place >> STAGE)) & 1, (1 << BIT, 2, 1 << (BITS - 1 - BIT), 1))
    pairs = tl.where(larger != 0, tl.max(pairs, 1, keep_dims=True), tl.min(pairs, 1, keep_dims=True))
    return tl.reshape(pairs, (1 << BITS, PROFILES))


def extremes(positions: Tensor, members: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Stand in for :func:`hcs_torch.ops.signatures.distance.extremes`."""
    (fits, profiles, genes), (sets, size) = positions.shape, members.shape[1:]
    bits = max((size - 1).bit_length(), 5)  # few shapes, as each is compiled on first use
    strip = TILE >> bits
    lowest, highest = torch.empty((2, fits, sets, profiles), dtype=torch.int32, device=positions.device)
    extremes_kernel[(sets * triton.cdiv(profiles, strip), fits)](
        positions.mT.contiguous(),
        members.contiguous(),
        lengths.contiguous(),
        lowest,
        highest,
        genes,
        profiles,
        sets,
        size,
        bits,
        strip,
        num_warps=WARPS,
        **LAUNCH,
    )
    return lowest.mT, highest.mT

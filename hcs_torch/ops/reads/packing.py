"""DNA as bits. A sequence of up to 31 letters is one 64-bit key, so that comparing two is one XOR.

Bits 1 and 2 of a letter's ASCII code tell A, C, G and T apart, in either case. A key holds the first of them for
every letter in its low half, and the second in its high half.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

WINDOW = 32  # letters that are packed at once
LONGEST = WINDOW - 1  # the place after a sequence's last letter says how long it is
HALF = (1 << 32) - 1

_EVERY_BYTE = 0x0101010101010101
_GATHER_BITS = 0x0102040810204080  # as a factor, moves the lowest bit of each byte into the top byte
_COMPLEMENT = bytes.maketrans(b"ACGTacgt", b"TGCAtgca")


def as_letters(sequences: Sequence[str | bytes], device: torch.device | str = "cpu") -> Tensor:
    """``sequences`` as ASCII codes (sequences, longest), padded with 0.

    >>> as_letters(["AC", "G"])
    tensor([[65, 67],
            [71,  0]], dtype=torch.uint8)
    """
    fixed_width = np.array(sequences, dtype=np.bytes_)
    return torch.from_numpy(fixed_width.view(np.uint8).reshape(len(fixed_width), fixed_width.itemsize)).to(device)


def widened(letters: Tensor, width: int) -> Tensor:
    """``letters`` (rows, any), contiguous and padded with 0 to at least ``width``."""
    missing = width - letters.shape[1]
    return torch.nn.functional.pad(letters, (0, missing)) if missing > 0 else letters.contiguous()


def reverse_complement(letters: Tensor) -> Tensor:
    """The other strand of each row of ``letters``, which is padded with 0.

    >>> bytes(reverse_complement(as_letters(["AAC", "GGTA"]))[0].tolist())
    b'GTT\\x00'
    """
    complement = torch.tensor(list(_COMPLEMENT), dtype=torch.uint8, device=letters.device)
    source = (letters != 0).sum(1, keepdim=True) - 1 - torch.arange(letters.shape[1], device=letters.device)
    return complement[letters.gather(1, source.clamp(min=0)).long()] * (source >= 0)


def pack(windows: Tensor) -> tuple[Tensor, Tensor]:
    """The key of each of ``windows`` (n, 32), and a bit for each of its letters that is not A, C, G or T."""
    words = windows.view(torch.int64)
    first, second = (words >> 1) & _EVERY_BYTE, (words >> 2) & _EVERY_BYTE
    # Without those two bits and that of the case, A, C and G are all 0x41, and T is 0x50.
    expected = (second & ~first).mul_(0x11).bitwise_xor_(0x41 * _EVERY_BYTE)
    unexpected = (words & ~(0x26 * _EVERY_BYTE)).bitwise_xor_(expected)
    unknown = unexpected.view(torch.uint8).clamp_(max=1).view(torch.int64)
    return _bits(first).bitwise_or_(_bits(second) << 32), _bits(unknown)


def _bits(flags: Tensor) -> Tensor:
    """Four words (n, 4) of bytes that are 0 or 1 as 32 bits (n,). ``flags`` is overwritten."""
    eight_bits = flags.mul_(_GATHER_BITS).bitwise_right_shift_(56).to(torch.uint8)
    return eight_bits.view(torch.int32)[:, 0].long().bitwise_and_(HALF)


def letter_mask(length: Tensor) -> Tensor:
    """The bits of a key that hold its first ``length`` letters."""
    one_half = (torch.ones_like(length) << length) - 1
    return one_half | one_half << 32


def end_mark(length: Tensor, reverse: Tensor) -> Tensor:
    """The bits after a key's last letter, which keep sequences of other lengths or strands apart."""
    return (1 + (reverse.long() << 32)) << length

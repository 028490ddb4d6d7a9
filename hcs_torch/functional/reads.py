"""Guides in sequencing reads."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor

from hcs_torch.errors import InputError
from hcs_torch.functional.arguments import Tensors, whole_number
from hcs_torch.ops.reads.index import GuideIndex
from hcs_torch.ops.reads.matching import FLANK, Cassette, Matcher, Matches
from hcs_torch.ops.reads.packing import LONGEST


def match_guides(
    reads: Tensor,
    guides: Tensor,
    *,
    offsets: Sequence[int] = (0,),
    mismatches: int = 1,
    reverse: bool = False,
    before: str = "",
    after: str = "",
) -> Matches:
    """Find each read's guide. The library is indexed anew at each call, so give many reads at once.

    The flanks narrow the offsets down to those within one error of the best. Then an exact match wins, next the
    better flank, next the longer guide. Any letter but A, C, G and T, in either case, is a mismatch.

    Args:
        reads: (reads, letters) ASCII codes; a shorter read is padded with 0.
        guides: (guides, letters) likewise, of up to 31 letters, all A, C, G or T.
        offsets: the numbers of letters that may come before the guide.
        mismatches: 0 or 1.
        reverse: whether the reads hold the guides' reverse complements.
        before: up to 8 constant letters that are read just before the guide; N for one that varies.
        after: likewise, just after it.

    Returns:
        ``guide`` (reads,), the row of ``guides``: -1 if none fits, and -2 if two fit equally well. ``exact`` (reads,).

    >>> def letters(*texts):
    ...     return torch.tensor([list(text.encode()) for text in texts], dtype=torch.uint8)
    >>> guides = letters("ACGTACGTAC", "TTGACCAGTA")
    >>> reads = letters("CCGTTGACCAGTAG", "ACCGACGTACNTAC", "CCGAAAAAAAAAAG")
    >>> match_guides(reads, guides, offsets=[3, 4], before="CCG").guide
    tensor([ 1,  0, -1])
    """
    given = Tensors()
    reads = _letters(given, "reads", reads, "reads read_letters")
    guides = _letters(given, "guides", guides, "guides guide_letters")
    _require_dna(guides)
    if not isinstance(offsets, Sequence) or not offsets:
        raise InputError(f"offsets must be a list of whole numbers, not {offsets!r}")
    for name, flank in {"before": before, "after": after}.items():
        if not isinstance(flank, str) or not re.fullmatch(f"(?i)[ACGTN]{{0,{FLANK}}}", flank):
            raise InputError(f"{name} must be up to {FLANK} letters of A, C, G, T and N, not {flank!r}")
    if reverse not in (True, False):
        raise InputError(f"reverse must be True or False, not {reverse!r}")
    staggers = tuple(sorted({whole_number("offsets", offset, 0) for offset in offsets}))

    cassette = Cassette(offsets=staggers, reverse=bool(reverse), before=before.upper(), after=after.upper())
    return Matcher(GuideIndex(guides, whole_number("mismatches", mismatches, 0, 1)), [cassette]).match(reads)


def _letters(given: Tensors, name: str, letters: Tensor, axes: str) -> Tensor:
    if isinstance(letters, Tensor) and letters.dtype == torch.uint8 and letters.dim():
        given.integers(name, letters[..., :1], axes)  # the checks, without eight bytes for every letter
        return letters
    codes = given.integers(name, letters, axes)
    if bool((codes > 255).any()):
        raise InputError(f"{name} holds values above 255, which are no letters")
    return codes.to(torch.uint8)


def _require_dna(guides: Tensor) -> None:
    is_letter = torch.stack([guides & 0xDF == base for base in b"ACGT"]).any(0)
    length = is_letter.sum(1, keepdim=True)
    within = torch.arange(guides.shape[1], device=guides.device) < length
    if bool((is_letter != within).any() | ((guides != 0) != within).any() | ((length < 1) | (length > LONGEST)).any()):
        raise InputError(f"guides must be 1 to {LONGEST} letters of A, C, G and T each, padded with 0")

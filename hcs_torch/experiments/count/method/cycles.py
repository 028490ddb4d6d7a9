"""Cycles in which the sequencer saw nothing, and wrote N or, if it has two colours, G.

Taken as they are, they would favour the guides that have a G there.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import pandas as pd
import torch

from hcs_torch.experiments.count.method.library import LibraryIndex
from hcs_torch.experiments.count.method.reads import ReadBlock
from hcs_torch.ops.reads.matching import find_guides

EXAMINED = 1000  # reads
DARK_SHARE = 0.4  # of the reads, for a cycle to be looked into; a sound one within the guides has about a quarter
EXCESS = 0.125  # by which the share of G must exceed the library's at those places, as selection may favour G ...
EXCESS_SDS = 5.0  # ... and in SDs of chance, which takes about ten guides
MOST_GUESSED = 2  # cycles; each multiplies the work by four. Any others are read as N

_G, _N = b"GN"


def failed_cycles(first_reads: ReadBlock, index: LibraryIndex) -> list[int]:
    """The cycles, from 0, that lie within the guides and show far more G or N than the library has there."""
    letters = first_reads[:EXAMINED].letters() & 0xDF  # in upper case
    letters[letters == _N] = _G
    dark = np.flatnonzero((letters == _G).sum(0) > DARK_SHARE * len(letters))
    if not len(dark):
        return []
    found = find_guides(index.guides, torch.as_tensor(letters, device=index.device), near=True)
    sightings = pd.DataFrame({name: part.cpu().numpy() for name, part in found._asdict().items()})

    def has_failed(cycle: int) -> bool:
        spanning = sightings[(cycle - sightings["offset"]).between(0, sightings["length"] - 1)]
        # A guide that has taken over the sample votes once for each letter.
        votes = spanning.assign(is_g=letters[spanning["read"], cycle] == _G).drop_duplicates(
            ["guide", "offset", "is_g"]
        )
        expected = index.g_shares[votes["reverse"].astype(int), cycle - votes["offset"]]
        chance = np.sqrt((expected * (1 - expected)).sum())
        return votes["is_g"].sum() - expected.sum() > max(EXCESS * len(votes), EXCESS_SDS * chance)

    return [*filter(has_failed, dark.tolist())]


def guesses(letters: np.ndarray, failed: Sequence[int]) -> Iterator[np.ndarray]:
    """``letters`` (reads, width) with each choice of bases in the ``failed`` cycles.

    >>> [bytes(guess[0]) for guess in guesses(np.frombuffer(b"TGT", np.uint8)[None], [1])]
    [b'TAT', b'TCT', b'TGT', b'TTT']
    """
    cycles = [cycle for cycle in failed if cycle < letters.shape[1]]
    for bases in product(*(b"ACGT" if at < MOST_GUESSED else b"N" for at in range(len(cycles)))):
        guess = letters.copy() if cycles else letters
        for cycle, base in zip(cycles, bases, strict=True):
            guess[letters[:, cycle] != 0, cycle] = base  # 0 pads a read that has ended
        yield guess

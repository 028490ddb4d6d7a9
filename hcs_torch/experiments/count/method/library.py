"""The constructs of a library, and the distinct sequences in them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.ops.reads.index import GuideIndex
from hcs_torch.ops.reads.matching import AMBIGUOUS, UNMAPPED
from hcs_torch.ops.reads.packing import as_letters, reverse_complement

SWAPPED = -3  # in place of a construct: two guides of the library that it does not pair


@dataclass(frozen=True)
class Library:
    """Constructs of one guide or two. No two constructs have the same sequences."""

    names: pd.DataFrame  # guide, and gene or gene1 and gene2
    sequences: np.ndarray  # (constructs, 1 or 2) of str, in upper case

    @property
    def is_paired(self) -> bool:
        """Whether a construct has two guides."""
        return self.sequences.shape[1] == 2


class LibraryIndex:
    """A library on a device. A construct's first and second guide are its sites 0 and 1."""

    def __init__(self, library: Library, mismatches: int, device: torch.device) -> None:
        self.constructs, self.sites = library.sequences.shape
        self.device = device
        codes, distinct = pd.factorize(library.sequences.ravel()) if library.is_paired else (None, library.sequences)
        self._letters = as_letters(distinct.ravel().tolist(), device)
        self.guides = GuideIndex(self._letters, mismatches)
        if codes is None:
            return
        first, second = torch.as_tensor(codes.reshape(-1, 2).T.copy(), device=device)
        self._pairs, self._construct = (first * self.guides.count + second).sort()

    @cached_property
    def g_shares(self) -> np.ndarray:
        """The share of the guides that are read as G at each place: (forward and reverse, places)."""
        strands = torch.stack([self._letters, reverse_complement(self._letters)])
        return ((strands == ord("G")).sum(1) / (strands != 0).sum(1)).cpu().numpy()

    def construct(self, *guides: Tensor) -> Tensor:
        """The construct with these guides at its sites, or else UNMAPPED, AMBIGUOUS or SWAPPED."""
        if self.sites == 1:
            return guides[0]
        first, second = guides
        pair = first * self.guides.count + second
        at = torch.searchsorted(self._pairs, pair).clamp_(max=self.constructs - 1)
        construct = self._construct[at].masked_fill_(self._pairs[at] != pair, SWAPPED)
        construct.masked_fill_(torch.minimum(first, second) == AMBIGUOUS, AMBIGUOUS)
        return construct.masked_fill_((first == UNMAPPED) | (second == UNMAPPED), UNMAPPED)

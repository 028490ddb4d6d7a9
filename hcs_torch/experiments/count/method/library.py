"""The constructs of a library, and the distinct sequences in them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.ops.reads.index import GuideIndex
from hcs_torch.ops.reads.matching import AMBIGUOUS, UNMAPPED
from hcs_torch.ops.reads.packing import as_letters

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
        if not library.is_paired:
            self.guides = GuideIndex(as_letters(library.sequences[:, 0].tolist(), device), mismatches)
            return
        codes, distinct = pd.factorize(library.sequences.ravel())
        self.guides = GuideIndex(as_letters(distinct.tolist(), device), mismatches)
        first, second = torch.as_tensor(codes.reshape(-1, 2).T.copy(), device=device)
        self._pairs, self._construct = (first * self.guides.count + second).sort()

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

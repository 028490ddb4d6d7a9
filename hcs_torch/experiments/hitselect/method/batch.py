"""The counts, the contrasts and the library as tensors on one device."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hcs_torch.errors import InputError
from hcs_torch.experiments.hitselect.method.contrasts import Contrast
from hcs_torch.experiments.hitselect.method.library import Library
from hcs_torch.ops.pooled.guide_effects import GuideLibrary
from hcs_torch.ops.segments import Segments

BYTES_PER_GUIDE = 300  # of one contrast: its evidence in both directions, and the sorted copies behind the null
BYTES_PER_COUNT = 56  # a count, its logarithm and their temporaries


class Batch:
    """``counts`` (samples, guides) of ``samples``, to be served contrast by contrast."""

    def __init__(self, counts: Tensor, samples: list[str], contrasts: Sequence[Contrast], library: Library) -> None:
        self.counts, self.contrasts, self.library, self.device = counts, contrasts, library, counts.device
        self.groups = max(len(contrast.groups) for contrast in contrasts)
        self.replicates = max(len(group) for contrast in contrasts for group in contrast.groups)
        self.most_treated = max(len(contrast.treated) for contrast in contrasts)
        number = {name: at for at, name in enumerate(samples)}
        members = np.full((len(contrasts), self.groups, self.replicates), -1)
        coefficients = np.zeros(members.shape[:2])
        for row, contrast in enumerate(contrasts):
            coefficients[row, : len(contrast.coefficients)] = contrast.coefficients
            for place, group in enumerate(contrast.groups):
                members[row, place, : len(group)] = [number[name] for name in group]
        self.members, self.coefficients = self.tensor(members), self.tensor(coefficients)
        gene = self.tensor(library.gene)
        self.layout = GuideLibrary(
            gene=gene,
            genes=Segments.of(gene),
            pools=[self.tensor(np.flatnonzero(library.pool == pool)) for pool in np.unique(library.pool)],
            control=self.tensor(library.control),
            apart=self.tensor(library.apart),
            essential=self.tensor(library.essential),
            gc=None if library.gc is None else self.tensor(library.gc),
        )

    def tensor(self, values: np.ndarray) -> Tensor:
        """``values`` on the device."""
        return torch.tensor(values, device=self.device)

    @property
    def bytes_each(self) -> int:
        """The temporaries of one contrast."""
        return self.counts.shape[1] * (BYTES_PER_GUIDE + BYTES_PER_COUNT * self.groups * self.replicates)

    def counts_of(self, rows: slice) -> Tensor:
        """The counts (contrasts, groups, replicates, guides) of some contrasts, NaN where a group has fewer samples."""
        most = max(len(group) for contrast in self.contrasts[rows] for group in contrast.groups)
        members = self.members[rows, :, :most]
        return self.counts[members].masked_fill_(members[..., None] < 0, torch.nan)

    def require_guides(self, present: Tensor, rows: slice) -> None:
        """Refuse a contrast that has no null, going by the guides that are ``present`` (contrasts, guides) in it."""
        kind, remedy = "guides", "check its samples"
        if self.library.null_from_controls:
            kind, remedy = "control guides", "set null_from=all"
            present = present & self.layout.control[self.layout.gene]
        counts = zip(self.contrasts[rows], present.sum(1).tolist(), strict=True)
        if empty := next((contrast for contrast, count in counts if count < 2), None):
            raise InputError(f"the contrast {empty.name!r} has no {kind} with counts on both sides; {remedy}")

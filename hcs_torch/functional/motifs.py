"""Sequence motifs."""

from torch import Tensor

from hcs_torch.errors import InputError
from hcs_torch.functional.arguments import Tensors, positive_number
from hcs_torch.ops.device import full_precision
from hcs_torch.ops.ranking.motifs import MotifSites, best_sites


@full_precision()
def motif_sites(windows: Tensor, matrices: Tensor, *, percent: float = 0.2) -> MotifSites:
    """The sites that each position-specific matrix scores highest. A score is the sum of its window's values.

    Args:
        windows: (sites, positions) the residues around each site, numbered from 0 as in ``matrices``. The next number
            stands for no residue, as past a protein's end, and adds 0.
        matrices: (kinases, positions, residues).
        percent: of all sites, that each matrix keeps.

    Returns:
        ``matrix``, ``site``, ``score`` and ``percentile``, each (found,): matrix by matrix, the best first. The
        percentile is the percentage of sites that score higher, where a tied one counts half.

    >>> import torch
    >>> windows = torch.tensor([[0, 1], [1, 2], [1, 1]])
    >>> motif_sites(windows, torch.tensor([[[1.0, 2.0], [0.0, 4.0]]]), percent=50).site
    tensor([2, 0])
    """
    given = Tensors()
    windows = given.integers("windows", windows, "sites positions")
    matrices = given.reals("matrices", matrices, "kinases positions residues")
    if int(windows.max()) > matrices.shape[2]:
        raise InputError(f"windows holds numbers above {matrices.shape[2]}, which stands for no residue")
    if positive_number("percent", percent) > 100:
        raise InputError(f"percent must be at most 100, not {percent!r}")
    return best_sites(windows, matrices, percent)

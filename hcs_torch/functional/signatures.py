"""Distances between expression profiles."""

from torch import Tensor

from hcs_torch.errors import InputError
from hcs_torch.functional.arguments import Tensors, whole_number
from hcs_torch.ops.device import full_precision
from hcs_torch.ops.signatures.distance import distances
from hcs_torch.ops.signatures.extract import rank_samples


@full_precision()
def signature_distances(profiles: Tensor, others: Tensor | None = None, *, n_up: int, n_down: int) -> Tensor:
    """SCUDO's distance (Lauria et al. 2015): how well each of two samples' signatures is enriched in the other.

    A signature is a sample's ``n_up`` highest and ``n_down`` lowest genes; of tied genes, the earlier is the higher.
    With E(i, j) half the difference between the enrichment scores of i's two ends in j's ranking, the distance is
    1 - (E(i, j) + E(j, i)) / 2. Genes are ranked as they are given, so centre each gene first.

    Args:
        profiles: (samples, genes).
        others: (others, genes) the samples to compare them with. By default they are compared with each other.
        n_up: genes at the top of a signature.
        n_down: genes at its bottom.

    Returns:
        (samples, others) in float64, from 0 for the same signature to 2 for the opposite one.

    >>> import torch
    >>> signature_distances(torch.tensor([[1.0, 2, 3, 4], [4, 3, 2, 1]]), n_up=1, n_down=1)
    tensor([[0., 2.],
            [2., 0.]], dtype=torch.float64)
    """
    given = Tensors()
    cohorts = [given.reals("profiles", profiles, "samples genes")]
    if others is not None:
        cohorts.append(given.reals("others", others, "others genes"))
    n_up, n_down = whole_number("n_up", n_up, 1), whole_number("n_down", n_down, 1)
    if n_up + n_down > profiles.shape[1]:
        raise InputError(f"n_up and n_down add up to {n_up + n_down:,}, but there are {profiles.shape[1]:,} genes")
    return distances(*(rank_samples(cohort.double().contiguous(), n_up, n_down) for cohort in cohorts))[0]

"""Mean average precision of well profiles."""

from torch import Tensor

from hcs_torch.errors import InputError
from hcs_torch.functional.arguments import Tensors
from hcs_torch.ops.device import full_precision
from hcs_torch.ops.profiles.precision import replicate_precision
from hcs_torch.ops.profiles.similarity import group_means, unit_length


@full_precision()
def mean_average_precision(profiles: Tensor, treatment: Tensor) -> Tensor:
    """Phenotypic activity as copairs defines it (Kalinin et al. 2025): how well replicates find each other.

    Each treated well ranks its replicates and all controls by cosine. With its k replicates at the ranks r_1 < ... <
    r_k, its average precision is the mean of j / r_j; a replicate loses a tie with a control.

    Args:
        profiles: (wells, features), centred on the controls.
        treatment: (wells,) each well's treatment, from 0; -1 for a control.

    Returns:
        (treatments,) in float64: the mean over each treatment's wells, and NaN for one with under two wells.

    >>> import torch
    >>> wells = torch.tensor([[1.0, 0], [3, 4], [0, 1]])
    >>> mean_average_precision(wells, torch.tensor([0, 0, -1]))
    tensor([0.7500], dtype=torch.float64)
    """
    given = Tensors()
    profiles = given.reals("profiles", profiles, "wells features")
    treatment = given.integers("treatment", treatment, "wells", least=-1)
    control = treatment < 0
    if bool(control.all()) or not bool(control.any()):
        raise InputError("treatment must mark some wells, but not all, as controls with -1")
    precision = replicate_precision(unit_length(profiles), treatment, control)
    means = group_means(precision[:, None], treatment, int(treatment.max()) + 1)[:, 0]
    return means.masked_fill_(means == 0, float("nan"))  # a number that no well has

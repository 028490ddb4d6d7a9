"""Scores of pooled screens."""

from typing import get_args

import torch
from torch import Tensor

from hcs_torch.errors import InputError
from hcs_torch.functional.arguments import Tensors, one_of
from hcs_torch.ops.device import full_precision
from hcs_torch.ops.pooled.pareto import Contest, Rule
from hcs_torch.ops.pooled.random_effects import Genes


@full_precision()
def pareto_score(effect: Tensor, variance: Tensor, active: Tensor, *, rule: Rule = "erf") -> Tensor:
    """HiTSelect's Pareto score (Diaz et al. 2015): how many genes each gene is expected to beat.

    Against each other gene, a gene wins a point if it has both the larger effect and more active guides, and half a
    point if neither of the two leads in both.

    Args:
        effect: (contrasts, genes), larger for a stronger hit; NaN for a gene that takes no part.
        variance: (contrasts, genes) of each effect.
        active: (contrasts, genes) each gene's number of active guides.
        rule: how likely one gene is to lead another: by the normal distribution ("erf"), by the logistic one of
            HiTSelect's application ("tanh"), or by the estimates alone ("deterministic").

    Returns:
        (contrasts, genes) points, in float64; NaN for a gene that takes no part.

    >>> effect = torch.tensor([[2.0, 1.0, 3.0]])
    >>> pareto_score(effect, torch.ones(1, 3), torch.tensor([[4, 1, 2]]), rule="deterministic")
    tensor([[1.5000, 0.0000, 1.5000]], dtype=torch.float64)
    """
    given = Tensors()
    effect = given.reals("effect", effect, "contrasts genes", missing=True).double()
    variance = given.reals("variance", variance, "contrasts genes", missing=True).double()
    active = given.integers("active", active, "contrasts genes")
    if bool((variance <= 0).any()):
        raise InputError("variance must be above 0")
    one_of("rule", rule, get_args(Rule))

    absent = effect.isnan() | variance.isnan()
    genes = Genes(effect=effect.masked_fill(absent, 0), variance=variance.masked_fill(absent, torch.inf), active=active)
    return Contest(genes, rule).scores()

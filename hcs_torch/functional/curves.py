"""Dose-response curves."""

from typing import NamedTuple

from torch import Tensor

from hcs_torch.functional.arguments import Tensors
from hcs_torch.ops.curves.fit import fit_curves, trend_p
from hcs_torch.ops.device import full_precision


class Curves(NamedTuple):
    """Fitted curves; each field is (curves,) in float64."""

    ec50: Tensor
    ec50_low: Tensor
    ec50_high: Tensor
    hill: Tensor
    top: Tensor
    bottom: Tensor
    rss: Tensor
    p: Tensor


@full_precision()
def dose_response(dose: Tensor, response: Tensor) -> Curves:
    """Fit y = bottom + (top - bottom) / (1 + (dose / ec50)^hill) to many curves at once, by least squares over wells.

    The slope lies between 0.1 and 20, and the EC50 within 100-fold of the doses. ``top`` is the response without
    treatment, so a rising curve has its ``bottom`` above it.

    Args:
        dose: (wells,) if all curves share their doses, or else (curves, wells); 0 or more, in any order.
        response: (curves, wells). A NaN here or in ``dose`` is no well.

    Returns:
        The four parameters, a 95% interval of the EC50 (0 or infinity where the wells set no limit), the residual sum
        of squares, and the ``p`` of an F test against a flat line. All are NaN with under four doses or five wells.

    >>> import torch
    >>> dose = torch.logspace(-3, 2, 11)
    >>> response = 100 / (1 + dose / torch.tensor([[0.05], [2.0]]))
    >>> dose_response(dose, response).ec50.round(decimals=3)
    tensor([0.0500, 2.0000], dtype=torch.float64)
    """
    given = Tensors()
    response = given.reals("response", response, "curves wells", missing=True)
    axes = "wells" if isinstance(dose, Tensor) and dose.dim() == 1 else "curves wells"
    dose = given.reals("dose", dose, axes, missing=True, least=0)

    fit = fit_curves(dose.expand_as(response), response)
    fields = {name: getattr(fit, name) for name in Curves._fields if name != "p"}
    return Curves(**fields, p=trend_p(fit.rss, fit.flat_rss, fit.wells))

"""Corrections of arrayed screens."""

import torch
from torch import Tensor

from hcs_torch.errors import InputError
from hcs_torch.functional.arguments import Tensors
from hcs_torch.ops.device import full_precision
from hcs_torch.ops.plates import position


@full_precision()
def position_effects(values: Tensor, plate: Tensor, row: Tensor, column: Tensor, treatment: Tensor) -> Tensor:
    """What its place on the plate adds to each well: effects of the rim, rows, columns, regions and single wells.

    Each effect is a robust mean, shrunk by how far its kind differs beyond chance, so an absent one costs next to
    nothing. A plate with fewer than 12 treatments gets 0. Do not use it where doses run along rows or columns.

    Args:
        values: (features, wells), NaN where missing. Plates may differ in level, but should share one scale.
        plate: (wells,) any numbers that tell the plates apart.
        row: (wells,) counted from 0.
        column: (wells,) counted from 0.
        treatment: (wells,) equal for replicates; -1 for a well that is corrected but not fitted, such as a control.

    Returns:
        (features, wells) to subtract from ``values``, with a mean of 0 on each plate.

    >>> well = torch.arange(96)
    >>> values = torch.sin(well**2.0)[None] - 5.0 * (well < 12)  # the first row is low
    >>> effects = position_effects(values, well * 0, well // 12, well % 12, treatment=well)
    >>> round(float(effects[0, :12].mean() - effects[0, 12:].mean()))
    -5
    """
    given = Tensors()
    values = given.reals("values", values, "features wells", missing=True)
    plate = given.integers("plate", plate, "wells", least=None)
    row, column = given.integers("row", row, "wells"), given.integers("column", column, "wells")
    treatment = given.integers("treatment", treatment, "wells", least=-1)
    rows, columns = position.FORMATS[-1]
    if bool(((row >= rows) | (column >= columns)).any()):
        raise InputError(f"row must be from 0 to {rows - 1}, and column from 0 to {columns - 1}")
    plate = plate.unique(return_inverse=True)[1]
    if len(torch.unique((plate * rows + row) * columns + column)) < len(plate):
        raise InputError("two wells have the same plate, row and column")
    return position.position_effects(values, plate, row, column, treatment)

"""What an ``images`` run found."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import pandas as pd

from hcs_torch.ledger import Ledger
from hcs_torch.run.result import Result


@dataclass(repr=False)
class ImagesResult(Result):
    """The tables of a run. ``cells`` may not fit in memory, so it is read when it is first asked for."""

    wells: pd.DataFrame
    fields: pd.DataFrame
    plates: pd.DataFrame  # the settings of each plate and channel
    sample: pd.DataFrame  # the features of cells spread over the run
    shown: pd.DataFrame  # the rows of ``fields`` that the report has pictures of, with these, the worst first
    ledger: Ledger
    read_cells: Callable[[], pd.DataFrame] = pd.DataFrame

    @cached_property
    def cells(self) -> pd.DataFrame:
        """A row a cell."""
        return self.read_cells()

    def measurements(self, rows: Literal["cells", "wells"]) -> pd.DataFrame:
        """The table that another experiment reads from this run's folder."""
        return self.cells if rows == "cells" else self.wells

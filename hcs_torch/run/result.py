"""What the results of all methods have in common."""

from dataclasses import field
from functools import partial

import pandas as pd

from hcs_torch.ledger import Ledger


def empty_table(*columns: str) -> pd.DataFrame:
    """A result's field for the table of a step that may not run. With ``columns``, it is written all the same."""
    return field(default_factory=partial(pd.DataFrame, columns=columns or None))


class Result:
    """A dataclass of tables. One without columns stands for a step that did not run."""

    ledger: Ledger

    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables that this run made, by name."""
        return {name: part for name, part in vars(self).items() if isinstance(part, pd.DataFrame) and part.shape[1]}

    def __repr__(self) -> str:
        sizes = (f"{name}: {len(table):,} rows" for name, table in self.tables().items())
        return f"{type(self).__name__}({', '.join(sizes)})"

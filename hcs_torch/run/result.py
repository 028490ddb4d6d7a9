"""What the results of all methods have in common."""

from dataclasses import asdict, field
from functools import partial
from typing import Literal

import pandas as pd

from hcs_torch.ledger import Ledger
from hcs_torch.run.offers import Offer


def empty_table(*columns: str) -> pd.DataFrame:
    """A result's field for the table of a step that may not run. With ``columns``, it is written all the same."""
    return field(default_factory=partial(pd.DataFrame, columns=columns or None))


class Result:
    """A dataclass of tables. One without columns stands for a step that did not run."""

    ledger: Ledger

    @property
    def checks(self) -> pd.DataFrame:
        """Whether the data can carry the answer: the name, status (pass, warn or fail) and detail of each check."""
        return pd.DataFrame(map(asdict, self.ledger.checks), columns=["name", "status", "detail"])

    def offers(self) -> list[Offer]:
        """Those of its tables that other experiments can read, and how."""
        return []

    def measurements(self, rows: Literal["cells", "wells"]) -> pd.DataFrame | None:
        """What it measured, for an experiment that reads cells or wells; None if it only analysed such a table."""
        return None

    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables that this run made, by name."""
        return {name: part for name, part in vars(self).items() if isinstance(part, pd.DataFrame) and part.shape[1]}

    def __repr__(self) -> str:
        sizes = (f"{name}: {len(table):,} rows" for name, table in self.tables().items())
        return f"{type(self).__name__}({', '.join(sizes)})"

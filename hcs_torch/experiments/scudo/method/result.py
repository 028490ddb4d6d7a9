"""What ``scudo`` finds."""

from dataclasses import dataclass

import pandas as pd

from hcs_torch.experiments.scudo.method.maps import MAP_TABLES, SignatureMap
from hcs_torch.experiments.scudo.method.model import ScudoModel, Setting
from hcs_torch.ledger import Ledger
from hcs_torch.run.result import Result, empty_table


@dataclass(repr=False, kw_only=True)
class ScudoResult(Result):
    """The tables of a run, named as their files are. Those of the input's map are attributes too: ``distances`` ..."""

    setting: Setting
    ledger: Ledger
    train: SignatureMap | None = None  # None if a saved model was applied
    test: SignatureMap | None = None
    model: ScudoModel | None = None  # None without labels
    is_thinned: bool = False  # whether deeper groups lost reads
    is_confounded: bool = False  # whether the groups were compared within batches
    is_noise_uneven: bool = False  # whether the regression passed through the origin
    features: pd.DataFrame = empty_table()  # the selected genes
    predictions: pd.DataFrame = empty_table()  # of the test samples
    evaluation: pd.DataFrame = empty_table()
    cross_validation: pd.DataFrame = empty_table()  # the left-out predictions
    tuning: pd.DataFrame = empty_table()

    def maps(self) -> dict[str, SignatureMap]:
        """The maps by the prefix of their files: none for the input's, ``test_`` for a second one."""
        return dict(zip(("", "test_"), (part for part in (self.train, self.test) if part), strict=False))

    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables that this run made, by name."""
        maps = self.maps().items()
        return super().tables() | {prefix + name: getattr(part, name) for prefix, part in maps for name in MAP_TABLES}

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name.removeprefix("test_") in MAP_TABLES:
            return self.tables().get(name, pd.DataFrame())
        raise AttributeError(f"this result has no {name!r}")

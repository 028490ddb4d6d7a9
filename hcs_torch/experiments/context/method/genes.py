"""One numbering of genes for rankings, gene sets and networks, whatever their letter case or the age of a symbol."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some


class Genes:
    """Numbers names as they come. A gene keeps the first spelling seen, which is the screen's.

    >>> genes = Genes({"cdc2": "CDK1"})
    >>> genes.number(["Cdc2", "TP53"]), genes.number(["CDK1"]), genes.names[0]
    (array([0, 1]), array([0]), 'Cdc2')
    """

    def __init__(self, aliases: Mapping[str, str]) -> None:
        self.aliases = aliases
        self.numbers: dict[str, int] = {}
        self.spellings: list[str] = []

    def __len__(self) -> int:
        return len(self.spellings)

    @property
    def names(self) -> np.ndarray:
        """Every gene's name, by number."""
        return np.array(self.spellings, dtype=object)

    def number(self, names: Iterable[str], rename: bool = False) -> np.ndarray:
        """The numbers of ``names``. With ``rename``, a new gene is shown by its current symbol."""
        codes, distinct = pd.factorize(np.asarray(names, dtype=object))
        numbers = []
        for name in distinct.tolist():
            current = self.aliases.get(name.casefold(), name)
            numbers.append(self.numbers.setdefault(current.casefold(), len(self.spellings)))
            if numbers[-1] == len(self.spellings):
                self.spellings.append(current if rename else name)
        return np.array(numbers, dtype=np.int64)[codes]

    def known_as(self, names: Iterable[str]) -> np.ndarray:
        """How the results spell ``names``; one that has no number stays as it is."""
        numbers = {name: self.numbers.get(self.aliases.get(name.casefold(), name).casefold()) for name in names}
        return np.array([name if at is None else self.spellings[at] for name, at in numbers.items()], dtype=object)

    def require_shared(self, theirs: np.ndarray, screened: np.ndarray, where: str) -> None:
        """Refuse a source that knows none of the ``screened`` genes."""
        if not np.isin(screened, theirs).any():
            found, ours = (some(self.names[pd.unique(part)], 4) for part in (theirs, screened))
            raise InputError(
                f"{where} shares no name with the hits or any other screened gene: it has {found}, and the input has "
                f"{ours}; set aliases to a table that maps one kind of name to the other"
            )

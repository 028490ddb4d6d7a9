"""One numbering of genes for rankings, gene sets and networks, whatever their letter case or the age of a symbol."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import candidates
from hcs_torch.tables.values import as_text

OLD_NAMES = (
    *("alias", "aliases", "old", "oldsymbol", "oldname", "previous", "previoussymbol", "previoussymbols", "prevsymbol"),
    *("aliassymbol", "aliassymbols", "synonym", "synonyms", "from", "stringproteinid", "proteinexternalid", "id"),
)
NEW_NAMES = (
    *("new", "newsymbol", "newname", "current", "currentsymbol", "approvedsymbol", "preferredname", "to"),
    *("symbol", "genesymbol", "officialsymbol", "hgncsymbol", "gene"),
)
MANIA_NAMES = ("preferredname", "name", "source")  # the columns of GeneMANIA's identifier mappings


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

    def require_shared(self, theirs: np.ndarray, hits: np.ndarray, where: str) -> None:
        """Refuse a source that knows none of the ``hits``."""
        if not np.isin(hits, theirs).any():
            own, ours = (some(self.names[pd.unique(part)], 4) for part in (theirs, hits))
            raise InputError(
                f"{where} shares no name with the hits: it has {own}, and the hits are {ours}; "
                "set aliases to a table that maps one kind of name to the other"
            )


def alias_map(tables: Mapping[str, pd.DataFrame], ledger: Ledger) -> dict[str, str]:
    """Current symbols by old name in lower case. A name that is still in use, or has two meanings, stays as it is."""
    if not tables:
        return {}
    pairs = pd.concat([_alias_pairs(table, name) for name, table in tables.items()])
    pairs = pairs.assign(old=pairs["old"].str.split(r"\s*[|,;]\s*", regex=True)).explode("old")
    pairs = pairs.assign(key=pairs["old"].str.casefold(), meaning=pairs["new"].str.casefold())
    current = pairs["meaning"].unique()
    pairs = pairs[~pairs["key"].isin(["", "-"]) & (pairs["new"] != "") & (pairs["key"] != pairs["meaning"])]
    pairs = pairs.drop_duplicates(["key", "meaning"])
    taken, twofold = pairs["key"].isin(current), pairs["key"].duplicated(keep=False)
    ledger.leave_out("old symbol", "also a current one", pairs["old"][taken].unique())
    ledger.leave_out("old symbol", "stands for several genes", pairs["old"][twofold & ~taken].unique())
    return dict(pairs.loc[~taken & ~twofold, ["key", "new"]].to_numpy())


def _alias_pairs(table: pd.DataFrame, name: str) -> pd.DataFrame:
    old, new = candidates(table.columns, OLD_NAMES), candidates(table.columns, NEW_NAMES)
    if len(mania := candidates(table.columns, MANIA_NAMES)) == 3:
        # GeneMANIA prefers Ensembl's identifiers, and lists the symbol as one of their other names.
        identifier, other, kind = (as_text(table[column]) for column in mania)
        symbols = other.set_axis(identifier)[(kind == "Gene Name").to_numpy()]
        symbol = identifier.map(symbols[~symbols.index.duplicated()]).fillna("")
        return pd.concat([pd.DataFrame({"old": names, "new": symbol}) for names in (identifier, other)])
    if table.shape[1] == 2 and not candidates(table.columns, ("stringproteinid",)):
        old = old[:1] or [next(column for column in table if column not in new[:1])]
        new = [column for column in table if column != old[0]]
    if not old or not new:
        raise InputError(
            f"{name} has the columns {some(table.columns)}; aliases needs alias and symbol, or STRING's protein.info"
        )
    return pd.concat([pd.DataFrame({"old": as_text(table[column]), "new": as_text(table[new[0]])}) for column in old])

"""Other names of genes: the user's own pairs, HGNC's table, and the identifiers of STRING and GeneMANIA."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.context.read.names import named_sheets
from hcs_torch.io.reader.dialect import sniff
from hcs_torch.io.reader.table import read_table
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
STRING_NAMES = ("stringproteinid", "alias", "source")  # of protein.aliases
# The sources in protein.aliases that give a protein's symbol, the most trusted first.
SYMBOL_SOURCES = (
    *("Ensembl_HGNC_symbol", "Ensembl_HGNC", "BioMart_HUGO", "Ensembl_MGI", "Ensembl_SGD", "UniProt_GN_Name"),
    *("BLAST_UniProt_GN_Name", "Ensembl_UniProt_GN", "Ensembl_EntrezGene", "Ensembl_WikiGene"),
)


def read_aliases(paths: Sequence[Path], ledger: Ledger) -> dict[str, pd.DataFrame]:
    """Tables of aliases by name. Two columns without a header are the old and the new name."""
    tables, known = {}, {*OLD_NAMES, *NEW_NAMES}
    for name, sheet in named_sheets(paths, ledger):
        dialect = sniff(sheet, known, assume_header=False)
        names = None if dialect.has_header or dialect.width != 2 else ["old", "new"]
        tables[name] = read_table(sheet, ledger, known={*known, *MANIA_NAMES}, names=names).frame
    return tables


def alias_map(tables: Mapping[str, pd.DataFrame], ledger: Ledger) -> dict[str, str]:
    """Current symbols by old name in lower case. A name that is still in use, or has two meanings, stays as it is.

    A network database's symbols may be outdated, so tables of symbols go first, and its symbols pass through them.
    """
    layers: dict[int, list[pd.DataFrame]] = {}
    for name, table in tables.items():
        layer, pairs = _pairs(table, name)
        layers.setdefault(layer, []).append(pairs)
    symbols: dict[str, str] = {}
    settled: set[str] = set()
    for layer in sorted(layers):
        pairs = pd.concat(layers[layer], ignore_index=True)
        pairs["new"] = pairs["new"].map({name: symbols.get(name.casefold(), name) for name in pairs["new"].unique()})
        pairs = pairs.assign(key=pairs["old"].str.casefold(), meaning=pairs["new"].str.casefold())
        current = pairs["meaning"].unique()
        pairs = pairs[
            ~pairs["key"].isin({"", "-", *settled}) & (pairs["new"] != "") & (pairs["key"] != pairs["meaning"])
        ]
        pairs = pairs.drop_duplicates(["key", "meaning"])
        taken, twofold = pairs["key"].isin(current), pairs["key"].duplicated(keep=False)
        ledger.leave_out("old symbol", "also a current one", pairs["old"][taken].unique())
        ledger.leave_out("old symbol", "stands for several genes", pairs["old"][twofold & ~taken].unique())
        symbols |= dict(pairs.loc[~taken & ~twofold, ["key", "new"]].to_numpy())
        settled |= {*current, *pairs["key"]}
    return symbols


def _pairs(table: pd.DataFrame, name: str) -> tuple[int, pd.DataFrame]:
    """A table's old and new names, after its place in the order of trust: symbols, then a database's identifiers."""
    if len(columns := candidates(table.columns, MANIA_NAMES)) == 3:
        return 1, _by_identifier(table[columns], ("Gene Name",), name)
    if len(columns := candidates(table.columns, STRING_NAMES)) == 3:
        return 1, _by_identifier(table[columns], SYMBOL_SOURCES, name)
    old, new = candidates(table.columns, OLD_NAMES), candidates(table.columns, NEW_NAMES)
    protein_info = bool(candidates(table.columns, ("stringproteinid", "proteinexternalid")))
    if table.shape[1] == 2 and not protein_info:
        old = old[:1] or [next(column for column in table if column not in new[:1])]
        new = [column for column in table if column != old[0]]
    if not old or not new:
        raise InputError(
            f"{name} has the columns {some(table.columns)}; aliases needs alias and symbol, or STRING's protein.info"
        )
    pairs = pd.concat([pd.DataFrame({"old": as_text(table[column]), "new": as_text(table[new[0]])}) for column in old])
    return 2 if protein_info else 0, pairs.assign(old=pairs["old"].str.split(r"\s*[|,;]\s*", regex=True)).explode("old")


def _by_identifier(table: pd.DataFrame, symbol_sources: Sequence[str], name: str) -> pd.DataFrame:
    """Rows of an identifier, another name and its source. The symbol is one of those other names."""
    identifier, other, source = (as_text(column.reset_index(drop=True)) for _, column in table.items())
    trust = {
        listed: next((at for at, known in enumerate(symbol_sources) if f" {known} " in f" {listed} "), None)
        for listed in source.unique()
    }
    rows = source.map(trust).dropna().sort_values(kind="stable").index
    if rows.empty:
        raise InputError(f"{name} gives no symbols (its sources are {some(trust)}); give STRING's protein.info")
    symbols = other[rows].set_axis(identifier[rows])
    symbol = identifier.map(symbols[~symbols.index.duplicated()]).fillna("")
    return pd.concat([pd.DataFrame({"old": names, "new": symbol}).drop_duplicates() for names in (identifier, other)])

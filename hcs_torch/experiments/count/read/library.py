"""A library's table: which columns hold the guide's name, its sequence and its gene."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import pandas as pd

from hcs_torch.errors import InputError, counted, some
from hcs_torch.experiments.count.method.library import Library
from hcs_torch.io.reader.dialect import Dialect, sniff
from hcs_torch.io.reader.sheets import Sheet, read_sheets
from hcs_torch.io.reader.table import read_table
from hcs_torch.ledger import Ledger
from hcs_torch.ops.reads.packing import LONGEST
from hcs_torch.tables.columns import OFF, candidates, plain, require_named
from hcs_torch.tables.values import as_text
from hcs_torch.tables.vocabulary import GENE_HEADERS

SHORTEST = 10  # letters; shorter sequences, such as a PAM, turn up in reads by chance
PEEK = 200  # rows, from all over the table, that tell what a column holds
UNNAMED = "field "  # with its number, a column of a table without a header
GUIDE_HEADERS = (
    *("guide", "guideid", "guidename", "sgrna", "sgrnaid", "sgrnaname", "sgid", "grna", "grnaid", "shrna", "shrnaid"),
    *("construct", "constructid", "pair", "pairid", "id", "uid", "name"),
)

_DNA = re.compile(rf"(?i)[ACGTUN]{{{SHORTEST},}}")
_PAIRED_GENE = re.compile(r"(?:(?:target)?gene(?:symbol|name)?|symbol|target)(?:[12ab]|left|right)")
_PAIR_MARKS = ";|,:+_"
_COMPLEMENT = str.maketrans("ACGT", "TGCA")


def read_library(paths: Sequence[Path], named: Mapping[str, str], ledger: Ledger) -> dict[str, pd.DataFrame]:
    """The tables in ``paths``, by where they stand. A library may come in several, as GeCKO's halves do."""
    known = {*GUIDE_HEADERS, *GENE_HEADERS, "sequence", "seq", *map(plain, named.values())}
    sheets, tables = [sheet for path in paths for sheet in read_sheets(path, ledger)], {}
    for sheet in sheets:
        dialect = sniff(sheet, partial(_is_header, known), is_value=_is_dna)
        if len(sheets) > 1 and sheet.frame is None and not any(map(_is_dna, chain(*dialect.rows))):
            ledger.leave_out("sheet", "holds no guides", [sheet])
        else:
            tables[str(sheet)] = read_table(sheet, ledger, known=known, names=_stand_in_header(sheet, dialect)).frame
    if not tables:
        raise InputError(f"{some(sheets)} hold no sequences; a library has the columns guide, sequence and gene")
    return tables


def _is_dna(cell: str) -> bool:
    return bool(_DNA.fullmatch(cell))


def _is_header(known: set[str], row: list[str]) -> bool:
    return not known.isdisjoint(map(plain, row)) and not any(map(_is_dna, row))


def _stand_in_header(sheet: Sheet, dialect: Dialect) -> list[str] | None:
    """Names for the columns of a table that has none."""
    if dialect.width == 1 and dialect.first[0].startswith(">"):
        raise InputError(f"{sheet} is FASTA, which names no genes; give a table of guide, sequence and gene")
    return None if dialect.has_header else [f"{UNNAMED}{place + 1}" for place in range(dialect.width)]


def library_of(tables: Mapping[str, pd.DataFrame], named: Mapping[str, str], ledger: Ledger) -> Library:
    """The constructs in ``tables``. Of several with the same sequences, the first is kept."""
    parts = [_in_standard_columns(table, where, named, ledger) for where, table in tables.items()]
    if len({tuple(part.columns) for part in parts}) > 1:
        raise InputError(f"{some(tables)} do not all have the same number of sequences and genes a row; give one kind")
    table = pd.concat(parts, ignore_index=True)
    columns = [name for name in table if name.startswith("sequence")]
    table = _without_repeats(_with_usable_sequences(table, columns, ledger), columns, ledger)
    if (again := table["guide"].duplicated()).any():
        ledger.note(f"Several sequences share a name ({some(table['guide'][again].unique())}), so each adds its own.")
        shared = table["guide"].isin(table["guide"][again])
        table.loc[shared, "guide"] += "_" + _joined(table.loc[shared, columns])
    return Library(names=table.drop(columns=columns).reset_index(drop=True), sequences=table[columns].to_numpy(object))


def _in_standard_columns(table: pd.DataFrame, where: str, named: Mapping[str, str], ledger: Ledger) -> pd.DataFrame:
    require_named(table.columns, named, where)
    chosen = {role: candidates(table.columns, (), name)[0] for role, name in named.items() if name != OFF}
    dna, sequences = _sequence_columns(table, where, chosen, most=1 if "sequence2" in named else 2)
    words = [name for name in table if name not in (*dna, *chosen.values())]
    guide, genes = _name_columns(table, words, len(sequences), chosen)

    letters = pd.DataFrame({f"sequence{site + 1}": _as_dna(table[name]) for site, name in enumerate(sequences)})
    names = as_text(table[guide]).astype("str") if guide else _joined(letters)
    if guide and (unnamed := names == "").any():
        names = names.mask(unnamed, _joined(letters))
    if not genes:
        ledger.note(f"{where} has no column of genes, so each guide is its own gene; columns.gene= names one.")
    gene_names = [as_text(table[name]).astype("str") for name in genes] or [names]
    if len(sequences) == 2 and len(genes) == 1:
        gene_names = _genes_of_pairs(gene_names[0])
    headings = ["gene1", "gene2"] if len(gene_names) == 2 else ["gene"]
    return pd.DataFrame({"guide": names, **dict(zip(headings, gene_names, strict=True)), **letters})


def _sequence_columns(
    table: pd.DataFrame, where: str, chosen: Mapping[str, str], most: int
) -> tuple[list[str], list[str]]:
    """All columns of DNA, and those with the guides: the ``chosen`` ones, and at ``most`` so many that are found."""
    peek = table.iloc[:: max(len(table) // PEEK, 1)].apply(as_text)
    dna = [name for name in table if peek[name].str.replace(" ", "").str.fullmatch(_DNA.pattern).mean() > 0.5]
    sequences = [chosen[role] for role in ("sequence", "sequence2") if role in chosen]
    if "sequence" in chosen:
        return dna, sequences
    free = [name for name in dna if name not in chosen.values()]
    return dna, _guide_sequences(peek[free], where)[:most] + sequences


def _genes_of_pairs(cells: pd.Series) -> list[pd.Series]:
    """Two columns of genes if every cell names two, as A;B or A_B does."""
    for mark in _PAIR_MARKS:
        if (cells.str.count(re.escape(mark)) == 1).all():
            first, second = (cells.str.split(mark, regex=False).str[side].str.strip().astype("str") for side in (0, 1))
            if first.isin(second).any() or mark != "_":  # GENE_1 is one gene
                return [first, second]
    return [cells]


def _as_dna(column: pd.Series) -> pd.Series:
    return as_text(column).astype("str").str.upper().str.replace(" ", "").str.replace("U", "T")


def _joined(sequences: pd.DataFrame) -> pd.Series:
    first, *second = (column for _, column in sequences.items())
    return first + ";" + second[0] if second else first


def _guide_sequences(peek: pd.DataFrame, where: str) -> list[str]:
    """Of the columns of DNA, the one or two with guides: not those with their context, a constant or a barcode."""
    if peek.columns.empty:
        raise InputError(
            f"{where} has no column of sequences of {SHORTEST} or more letters; a library has guide, sequence and gene"
        )
    letters = peek.apply(_as_dna)

    def holds(outer: str, inner: str) -> bool:
        rows = zip(letters[outer], letters[inner], strict=True)
        return sum(part in whole or part.translate(_COMPLEMENT)[::-1] in whole for whole, part in rows) > 0.8 * len(
            peek
        )

    guides: list[str] = []
    for name in sorted(letters, key=lambda name: letters[name].str.len().median()):
        if not any(holds(name, shorter) for shorter in guides):
            guides.append(name)
    for is_guide in (
        lambda name: letters[name].nunique() > 1,
        lambda name: letters[name].str.len().median() <= LONGEST,
        lambda name: not re.search("barcode|umi|primer", plain(name)),
    ):
        guides = [name for name in guides if is_guide(name)] or guides
    if len(guides) > 2:
        raise InputError(
            f"{where} has sequences in {some(guides)}; set columns.sequence, and columns.sequence2 for pairs"
        )
    return [name for name in letters if name in guides]


def _name_columns(
    table: pd.DataFrame, words: list[str], sites: int, chosen: Mapping[str, str]
) -> tuple[str | None, list[str]]:
    """The column that names a construct, and those of its genes: as chosen, by usual names, or else by their order."""
    genes = _labelled_genes(words, sites, chosen)
    others = [name for name in words if name not in genes]
    guide = chosen.get("guide") or _guide_column(table, others)
    return guide, genes or _unlabelled_genes([name for name in others if name != guide], sites)


def _labelled_genes(words: list[str], sites: int, chosen: Mapping[str, str]) -> list[str]:
    genes = [chosen[role] for role in ("gene", "gene2")[:sites] if role in chosen]
    paired = [name for name in words if _PAIRED_GENE.fullmatch(plain(name))] if sites == 2 else []
    return (genes + paired)[:sites] or candidates(words, GENE_HEADERS)[:1]


def _guide_column(table: pd.DataFrame, free: list[str]) -> str | None:
    distinct = (name for name in free[:2] if _is_mostly_distinct(table[name]))
    return next(chain(candidates(free, GUIDE_HEADERS), distinct), None)


def _unlabelled_genes(free: list[str], sites: int) -> list[str]:
    likely = [name for name in free if name.startswith(UNNAMED) or "gene" in plain(name)]
    return likely[:sites] or (free if len(free) == 1 else [])


def _is_mostly_distinct(column: pd.Series) -> bool:
    return column.nunique() > 0.6 * len(column)  # a gene has two guides or more


def _with_usable_sequences(table: pd.DataFrame, columns: list[str], ledger: Ledger) -> pd.DataFrame:
    usable = table[columns].apply(lambda column: column.str.fullmatch(f"[ACGT]{{{SHORTEST},{LONGEST}}}")).all(axis=1)
    rule = f"{SHORTEST} to {LONGEST} letters of A, C, G and T"
    if usable.mean() < 0.5:
        raise InputError(
            f"most of the library's sequences, such as {_joined(table[columns])[~usable].iloc[0]!r}, are not {rule}; "
            "give the guides alone, without vector or PAM, or name their column with columns.sequence"
        )
    ledger.leave_out("guide", f"its sequence is not {rule}", table["guide"][~usable])
    return table[usable]


def _without_repeats(table: pd.DataFrame, columns: list[str], ledger: Ledger) -> pd.DataFrame:
    """Copies of one count would pass for guides that agree, so only the first name of a sequence stays."""
    repeated = table.duplicated(columns)
    if repeated.any():
        first = table.groupby(columns)["guide"].transform("first")[repeated]
        pairs = [f"{name} (as {kept})" for name, kept in zip(table["guide"][repeated], first, strict=True)]
        ledger.leave_out("guide", "repeats the sequence of an earlier guide, which has its reads", pairs)
        ledger.note(
            f"The library has repeated sequences. Each is counted once, under its first name, which leaves out "
            f"{counted(len(pairs), 'guide')}: {some(pairs, 3)}."
        )
    return table[~repeated]

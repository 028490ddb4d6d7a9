"""Where genes lie on the chromosomes, and how many copies of each a cell line has."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, counted, some
from hcs_torch.experiments.hitselect.method.contrasts import Contrast
from hcs_torch.experiments.hitselect.method.library import Library
from hcs_torch.experiments.hitselect.read.columns import GENE_NAMES, GUIDE_NAMES, is_text
from hcs_torch.io.reader.sheets import read_sheets
from hcs_torch.io.reader.table import read_table
from hcs_torch.ledger import Ledger, grade
from hcs_torch.ops.pooled.amplicons import BROAD
from hcs_torch.tables.columns import candidates, plain
from hcs_torch.tables.values import as_numbers, as_text

CHROMOSOME_NAMES = ("chromosome", "chr", "chrom", "chrm", "chromosomename", "seqnames", "contig")
POSITION_NAMES = ("position", "pos", "cutsite", "start", "startpos", "startposition", "genestart", "genestartbp", "tss")
FURTHEST = (
    1_500_000  # bases between neighbouring genes, as a rule: an amplicon seldom holds five that lie further apart
)
MOST_KNOWN, FEW_KNOWN = 0.8, 0.3  # share of the library's genes that a table covers
_ENTREZ = r"\s*\(\d+\)$"  # as DepMap writes it after a symbol


def read_loci(key: str, paths: Sequence[Path], ledger: Ledger, decimal: str) -> pd.DataFrame:
    """The table of ``positions`` or of ``copy_number``."""
    if len(paths) > 1:
        raise InputError(f"{key} names {len(paths)} files; name one")
    sheet, *others = read_sheets(paths[0], ledger)
    ledger.leave_out("sheet", f"{key} is read from the first sheet", others)
    names = {*GENE_NAMES, *GUIDE_NAMES, *CHROMOSOME_NAMES}
    known = {*names, *POSITION_NAMES}
    return read_table(sheet, ledger, is_text=lambda name: plain(name) in names, known=known, decimal=decimal).frame


def slots_of(table: pd.DataFrame, library: Library, ledger: Ledger) -> np.ndarray | None:
    """The library's genes in the order of the genome, with gaps between chromosomes; None if they lie too far apart."""
    found = [candidates(table.columns, usual) for usual in (CHROMOSOME_NAMES, POSITION_NAMES)]
    if not all(found):
        raise InputError(
            f"positions has the columns {some(table.columns)}; it needs gene or guide, chromosome, position"
        )
    chromosome = as_text(table[found[0][0]]).str.casefold().str.removeprefix("chr")
    places = pd.DataFrame({"chromosome": chromosome, "position": _numbers(table[found[1][0]], "positions")})
    ids = candidates(table.columns, (*GENE_NAMES, *GUIDE_NAMES)) or [table.columns[0]]
    places["gene"] = max((_genes_of(table[name], library) for name in ids), key=lambda gene: (gene >= 0).sum())
    places = places[(places["gene"] >= 0) & places["position"].notna() & (places["chromosome"] != "")]
    if not len(places):
        raise InputError(
            f"positions ({some(table[ids[0]], 3)}) names no gene or guide of the input with its place; use the same "
            "names, and give each a chromosome and a position"
        )
    # A gene whose guides also cut elsewhere lies where most of them do.
    by_locus = places.groupby(["gene", "chromosome"], as_index=False)["position"].agg(["median", "size"])
    genes = by_locus.sort_values("size", kind="stable").drop_duplicates("gene", keep="last")
    genes = genes.sort_values(["chromosome", "median"])
    spacing = genes.groupby("chromosome")["median"].diff().median()
    if not spacing <= FURTHEST:
        detail = (
            f"Neighbouring genes of this library lie {spacing / 1e6:.1f} Mb apart, and an amplicon shows only where "
            f"they are within {FURTHEST / 1e6} Mb. Nothing was corrected by position: give copy_number."
        )
        ledger.check("Gene positions", "fail", detail)
        return None
    known = np.isin(np.arange(len(library.genes)), genes["gene"])
    _check_coverage("Gene positions", "positions", known, library, ledger)
    at = np.arange(len(genes)) + pd.factorize(genes["chromosome"])[0] * (BROAD // 2)
    slots = np.full(at[-1] + 1, len(library.genes))
    slots[at] = genes["gene"]
    return slots


def copies_of(table: pd.DataFrame, contrasts: Sequence[Contrast], library: Library, ledger: Ledger) -> np.ndarray:
    """Each gene's copies (contrasts, genes) over the median gene's; NaN where the table has none."""
    ids = (candidates(table.columns, GENE_NAMES) or [table.columns[0]])[0]
    about = {*GENE_NAMES, *CHROMOSOME_NAMES, *POSITION_NAMES, "end", "stop"}
    lines = [name for name in table if name != ids and plain(name) not in about and not is_text(table[name])]
    gene = _genes_of(table[ids], library)
    if not (gene >= 0).any() or not lines:
        raise InputError(
            f"copy_number ({some(table[ids], 3)}) has no copies of a gene of the input; it needs a column of genes, "
            "then one for each contrast"
        )
    columns = _columns_of(contrasts, lines)
    relative = {name: _relative(table[name], gene, len(library.genes)) for name in dict.fromkeys(filter(None, columns))}
    copies = np.array([relative.get(name or "", np.full(len(library.genes), np.nan)) for name in columns])
    lacking = [contrast.name for contrast, name in zip(contrasts, columns, strict=True) if not name]
    _check_coverage("Copy number", "copy_number", np.isfinite(copies).any(0), library, ledger, lacking)
    return copies


def _numbers(column: pd.Series, key: str) -> np.ndarray:
    values, stray = as_numbers(column)
    if (stray := stray | np.isinf(values)).any():
        row, cell = column.index[stray.argmax()], column.iloc[stray.argmax()]
        raise InputError(f"{key}, row {row}, column {column.name!r}: {str(cell)!r} is not a number; write one")
    return values


def _genes_of(column: pd.Series, library: Library) -> np.ndarray:
    """The tested gene that each cell names, by its symbol in any case or by one of its guides; else -1."""
    cells = as_text(column)
    tested = np.flatnonzero(~library.apart)
    symbols = pd.Series(tested, library.genes[tested].str.replace(_ENTREZ, "", regex=True).str.upper())
    gene = cells.str.replace(_ENTREZ, "", regex=True).str.upper().map(symbols[~symbols.index.duplicated()])
    if gene.isna().mean() > 0.5:
        guides = pd.Series(library.gene, library.guides)[~library.apart[library.gene]]
        gene = gene.fillna(cells.map(guides[~guides.index.duplicated()]))
    return gene.fillna(-1).to_numpy(np.int64)


def _columns_of(contrasts: Sequence[Contrast], lines: list[str]) -> list[str | None]:
    """Each contrast's column of copies, if it has one. A single column that is named as none serves all."""
    columns = [_column_of(contrast, lines) for contrast in contrasts]
    if len(lines) == 1 and not any(columns):
        columns = [lines[0]] * len(contrasts)
    if not any(columns):
        raise InputError(
            f"no column of copy_number ({some(lines)}) is named as a contrast ({some(one.name for one in contrasts)}); "
            "rename them"
        )
    return columns


def _column_of(contrast: Contrast, lines: list[str]) -> str | None:
    """The column that is named as the contrast, as its cell line, or as the longest part of its samples' names."""
    if found := candidates(lines, (), contrast.name) or candidates(lines, [*map(plain, contrast.levels)]):
        return found[0]
    words = [plain(name) for name in contrast.treated]
    return max((name for name in lines if all(plain(name) in word for word in words)), key=len, default=None)


def _relative(column: pd.Series, gene: np.ndarray, count: int) -> np.ndarray:
    values = _numbers(column, "copy_number")
    usual = np.nanmedian(values) if np.isfinite(values).any() else np.nan
    if (values < 0).any() or usual == 0:
        raise InputError(
            f"copy_number, column {column.name!r}, seems to hold logarithms or gains, such as {np.nanmin(values):g}; "
            "give absolute or relative copies"
        )
    return pd.Series(values / usual).groupby(gene).mean().reindex(range(count)).to_numpy()


def _check_coverage(
    name: str, key: str, known: np.ndarray, library: Library, ledger: Ledger, lacking: Sequence[str] = ()
) -> None:
    unknown = library.genes[~known & ~library.apart]
    share = 1 - len(unknown) / (~library.apart).sum()
    detail = f"{key} covers {share:.0%} of the genes; over {MOST_KNOWN:.0%} is usual. Their effects were corrected."
    status = grade(share, warn=MOST_KNOWN, fail=FEW_KNOWN)
    if lacking:
        status = "fail" if status == "fail" else "warn"
        detail += f" It has no column for {counted(len(lacking), 'contrast')}, left as they are: {some(lacking)}."
    ledger.check(name, status, detail)
    ledger.leave_out("correction of a gene", f"not in {key}", unknown)

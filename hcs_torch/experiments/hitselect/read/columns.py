"""Which columns of a count table name the guide and the gene, and which are samples."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, counted, some
from hcs_torch.experiments.hitselect.options import HitselectOptions
from hcs_torch.ledger import Ledger
from hcs_torch.options import Names
from hcs_torch.tables.columns import OFF, candidates, plain, require_named
from hcs_torch.tables.values import as_text, parse_numbers
from hcs_torch.tables.vocabulary import GENE_HEADERS

GENE_NAMES = GENE_HEADERS
GUIDE_NAMES = (
    *("sgrna", "sgrnaid", "sgrnaname", "sgid", "guide", "guides", "guideid", "guidename", "guiderna", "grna", "grnaid"),
    *("shrna", "shrnaid", "hairpin", "construct", "constructid", "reagent", "reagentid", "id", "constructbarcode"),
    *("barcode", "sequence", "seq", "sgrnasequence", "guidesequence", "spacer", "protospacer"),
)
PAIR_NAMES = tuple(
    (f"{word}{first}", f"{word}{second}")
    for word in ("gene", "genesymbol", "target", "targetgene")
    for first, second in ("12", "ab")
)
ID_COLUMNS = ("guide", "gene", "gene2", "pool")  # gene2 is blank, unless constructs carry two guides
POOL_NAMES = ("subpool", "sublibrary", "pool")
ANNOTATION_NAMES = (  # of columns of numbers that are no samples; DataFrame.reset_index() writes the first two
    *("index", "level0", "row", "chr", "chrom", "chromosome", "position", "cutsite", "strand", "exon", "length"),
    *("gc", "gccontent", "entrez", "entrezid", "score", "efficiency", "ontargetscore", "offtargetscore"),
)
FEWEST_PER_POOL = 50  # guides, on average
PEEK = 200  # rows that tell text from counts
MOST_PER_GENE = 200  # guides, on average; a part of the id that more of them share is a prefix such as NM_
_UNNAMED = re.compile(r"column \d+|Unnamed: \d+")
_ID_RULES = (r"^([^_]+)_", r"^(.+)_[^_]*$", r"^([^|:]+)[|:]", r"^(.+)[-. ][^-. ]*$")


@dataclass
class CountTable:
    """A table of counts as its user wrote it."""

    where: str  # for messages
    name: str  # of its sample, if it has just one
    frame: pd.DataFrame  # indexed by the row numbers that messages give


def is_text(column: pd.Series) -> bool:
    """Whether a column holds mostly words."""
    if pd.api.types.is_numeric_dtype(column):
        return False
    cells = as_text(column.iloc[:PEEK]).tolist()
    (values, stray), stray_with_comma = parse_numbers(cells), parse_numbers(cells, "comma")[1]
    return 2 * (stray & stray_with_comma).sum() > (stray | np.isfinite(values)).sum()


def identify(table: CountTable, options: HitselectOptions, ledger: Ledger) -> tuple[pd.DataFrame, list[str]]:
    """The :data:`ID_COLUMNS` of each row, and the names of the columns that hold counts."""
    frame = table.frame
    found, others = _named_columns(table, options)
    texts = [name for name in others if is_text(frame[name])]
    if options.gene_pattern and "gene" in found and "guide" not in found and not texts:
        found["guide"] = found.pop("gene")
    _guess(frame, texts, found, ledger)
    ids = _ids(table, found, options, ledger)
    return ids, _samples(table, others, texts, found, (*options.control, *options.treated, *options.initial), ledger)


def _samples(
    table: CountTable, others: list[str], texts: list[str], found: dict[str, str], asked: Names, ledger: Ledger
) -> list[str]:
    """Those of the ``others``, the columns without a role, that hold counts. The rest are listed as left out."""
    frame = table.frame
    about = _annotations(others, asked)
    samples = [name for name in others if name not in (*texts, *about) and not _UNNAMED.fullmatch(name)]
    taken = {*found.values(), *samples}
    unused = [name for name in frame if name not in taken]
    ledger.leave_out("column", "text, not counts", [name for name in unused if name in texts])
    ledger.leave_out("column", "not named as a sample is", [name for name in unused if name not in texts])
    if not samples:
        raise InputError(f"{table.where} has no named column of counts (found: {some(frame.columns)}); add a header")
    return samples


def _named_columns(table: CountTable, options: HitselectOptions) -> tuple[dict[str, str], list[str]]:
    """The column of each role that ``columns.ROLE`` or a usual name settles, and the columns with no such name."""
    frame = table.frame
    require_named(frame.columns, options.columns, table.where)
    chosen = {role: name for role, name in options.columns.items() if name != OFF}
    found = {role: candidates(frame.columns, (), name)[0] for role, name in chosen.items()}
    free = [name for name in frame if name not in found.values()]
    usual = _by_usual_names(frame, free, "gene" in found)
    found = {role: names[0] for role, names in usual.items() if names and role not in options.columns} | found
    claimed = {name for names in usual.values() for name in names}
    return found, [name for name in free if name not in claimed]


def _by_usual_names(frame: pd.DataFrame, free: list[str], gene_is_named: bool) -> dict[str, list[str]]:
    """The ``free`` columns that may have each role, best first."""
    pairs = (names for usual in PAIR_NAMES if len(names := candidates(free, usual)) == 2)
    pair = next((names for names in pairs if is_text(frame[names[0]]) and is_text(frame[names[1]])), [])
    return {
        "gene": [*pair[:1], *candidates(free, GENE_NAMES)],
        "gene2": [] if gene_is_named else pair[1:],
        "guide": candidates(free, GUIDE_NAMES),
        "pool": [name for name in candidates(free, POOL_NAMES) if _names_pools(frame[name])],
    }


def _ids(table: CountTable, found: dict[str, str], options: HitselectOptions, ledger: Ledger) -> pd.DataFrame:
    if not found.keys() & {"gene", "guide"}:
        raise InputError(
            f"{table.where} has no column of guides or genes (found: {some(table.frame.columns)}); "
            "set columns.guide and columns.gene"
        )
    ids = pd.DataFrame({role: as_text(table.frame[name]) for role, name in found.items()})
    if "gene" not in ids or options.gene_pattern:
        ids["gene"] = _genes_in(ids["guide"], options.gene_pattern, table.where, ledger)
    elif "guide" not in ids:
        ids["guide"] = ids["gene"] + "_" + (ids.groupby("gene").cumcount() + 1).astype(str).astype(object)
    elif "gene" not in options.columns and ids["gene"].is_unique and 2 * ids["guide"].nunique() <= len(ids):
        raise InputError(
            f"{table.where}: {found['guide']!r} repeats its values and {found['gene']!r} never does, so the two "
            "names seem swapped; set columns.gene and columns.guide"
        )
    return ids.reindex(columns=ID_COLUMNS, fill_value="")


def _names_pools(column: pd.Series) -> bool:
    """Whether a column names sub-pools. A plasmid pool's counts have many values, and some occur just once."""
    sizes = column.value_counts()
    return len(sizes) * FEWEST_PER_POOL <= len(column) and (is_text(column) or sizes.min() > 1)


def _annotations(names: list[str], asked: tuple[str, ...]) -> list[str]:
    """The columns that describe the guides, unless ``asked`` for as samples.

    Start and end can be time points, so they count only beside a chromosome.
    """
    placed = candidates(names, ("chr", "chrom", "chromosome"))
    usual = (*ANNOTATION_NAMES, *(("start", "end", "stop", "pos") if placed else ()))
    return [name for name in candidates(names, usual) if name.casefold() not in map(str.casefold, asked)]


def _guess(frame: pd.DataFrame, texts: list[str], found: dict[str, str], ledger: Ledger) -> None:
    """Give the roles that no name settled to the first columns of text. Of two, the genes' has fewer values."""
    wanted = [role for role in ("guide", "gene") if role not in found]
    first = texts[: len(wanted)]
    if len(first) == 2 and frame[first[0]].nunique() < frame[first[1]].nunique():
        first.reverse()
    for role, name in zip(wanted, first, strict=False):
        if role == "guide" or not as_text(frame[name].iloc[:PEEK]).str.fullmatch("(?i)[ACGTN]{15,}").all():
            found[role] = name
            if role == "gene" and "gene" not in plain(name):
                ledger.note(f"The column {name!r} was taken for the genes; columns.gene names another.")


def _genes_in(guides: pd.Series, pattern: str | None, where: str, ledger: Ledger) -> pd.Series:
    """The gene inside each id: by ``pattern``, or by the first rule that gives groups of a gene's size."""
    for rule in [pattern] if pattern else _ID_RULES:
        genes = guides.str.extract(rule)[0]
        fits = genes.notna()
        if pattern and not fits.all():
            row = fits.idxmin()
            raise InputError(
                f"{where}, row {row}: gene_pattern={rule} does not fit {guides[~fits].iloc[0]!r}; widen it"
            )
        genes = genes.where(fits, guides).astype(object)
        count = genes.nunique()
        if pattern or (fits.mean() > 0.5 and 1 < count < len(genes) <= MOST_PER_GENE * count):
            ledger.note(f"Genes were read from the guides' ids by gene_pattern='{rule}': {counted(count, 'gene')}.")
            return genes
    raise InputError(
        f"{where} has no column of genes, and ids such as {guides.iloc[0]!r} do not show one; "
        "add the column, or set columns.gene or gene_pattern"
    )

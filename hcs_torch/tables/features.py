"""Choosing the feature columns of a well table."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import SOURCE, WELL_NAMES, is_bookkeeping, plain, select
from hcs_torch.tables.identify import describe
from hcs_torch.tables.values import as_numbers, is_garbled, mostly_words

COMPARED_WELLS = 2000  # pairs of one gene: a measurement differs in the first few, and a screen may be very wide
FEWEST_ANNOTATED = 5  # distinct values, each repeated exactly within its gene, before a column describes the gene

# Numbers that say which gene or compound a well holds, where an object lies, or what an earlier analysis made of it.
_ANNOTATION = re.compile(
    r".*(entrez|pubchem|chembl|chebi|refseq|accession|locuslink|catalog|taxon|boundingbox|centroid).*"
    r"|(ncbi|ensembl|hgnc|omim|unigene).*|(compound|cpd|gene|library|row|col|column|field|plane)(no|nr|num|number|index)"
    r"|(num(berof)?)?(heavyatom|rotatablebond|hbond(donor|acceptor))(s|count)?|seq(uence)?length|well[xy]|rack|box"
    r"|(compound|cpd)?([cs]id|cas|gi|lot|batch|vial|tube|sample|passage|seq|order|serial)(id|no|nr|num|number)"
    r"|[cs]id|cas|lot|passage|no|nr|[xyz]|chr|chromosome|(mol(ecular)?|formula)(weight|wt|mass).*|mw(da|gmol)?"
    r"|exactmass|[acx]?log[pd]|t?psa|hb[ad]|purity|gc(content)?|(transfer|dispensed?|well)volume.*"
    r"|(numberof)?(valid|invalid|usable)(plates|wells|fields|replicates)|(numberof|n|num)(plates|replicates|wells)"
    r"|.*(location|areashape)(max|mass)?(center|centre).*|.*position[xyz](µm|μm|um|px|mm)?"
    r"|[xyz](position|pos|coordinate|coord|um|µm|μm)(µm|μm|um|px|mm)?|(center|centre|stage|pos)[xyz]"
)
_OBJECT_NUMBER = re.compile(
    r"(number)?(object|cell|nucleus|roi)(no|nr|num|number|id|index|label)|(spot|track)(id|index)"
    r"|object|cell|roi|label|.*object(no|number)(in.*)?"
)
_CELL_COUNT = re.compile(r"cell(no|nr|num|number)")  # in a table with a row a well, it counts the cells
# How a plate was made and read. Unlike an annotation, such a setting may be a condition.
_SETTING = re.compile(
    r".*(timestamp|binning)|(acquisition|scan|read|elapsed|exposure)(time|duration)(s|ms|min|h)?|exposure(s|ms)?"
    r"|temperaturec|volume[nuμ]l|(run|read)?order|year|version|zoffset|numberoffields|(valid)?fieldcount"
)
_PARENT = re.compile(r"(^|_)Parent_")


def choose_features(
    table: pd.DataFrame,
    wells: pd.DataFrame,
    wanted: Sequence[str],
    unwanted: Sequence[str],
    named: Mapping[str, str],
    ledger: Ledger,
) -> pd.DataFrame:
    """The ``wanted`` columns of ``table`` (default: all measurements) as numbers, judged on the annotated ``wells``.

    A word such as OVER among numbers is a missing value. A cell with digits that is no number is an error.
    """
    header, given = list(table.columns), {plain(name) for name in named.values()}
    identifiers = {name for name in header if plain(name) in WELL_NAMES or plain(name) in given or name == SOURCE}
    if wanted:
        names = [
            name for name in select(header, wanted, "features", "column") if name in wanted or name not in identifiers
        ]
    else:
        names = [name for name in header if name not in identifiers]
        measured = {name: is_measurement(name, header) or _counts_cells(name, wells) for name in names}
        ledger.leave_out("column", "not a measurement", [name for name in names if not measured[name]])
        names = [name for name in names if measured[name]]
    excluded = set(select(header, unwanted, "exclude_features", "column"))
    ledger.leave_out("column", "in exclude_features", [name for name in names if name in excluded])

    rows, kinds, converted, kept = wells.index.to_numpy(), table.dtypes.to_dict(), {}, []
    for name in names:
        if name in excluded:
            continue
        if not (isinstance(kinds[name], np.dtype) and kinds[name].kind in "fiu"):
            numbers = _numbers(table[name], wells, name in wanted, ledger)
            if numbers is None:
                continue
            converted[name] = numbers
        values = converted[name] if name in converted else table[name].to_numpy()
        if np.isfinite(values[rows[0]]) or np.isfinite(values[rows]).any():
            kept.append(name)
        else:
            ledger.leave_out("column", "no values", [name])
    if not kept:
        raise InputError(f"the input has no column of measurements (found: {some(header, 8)}); name one with features")
    return table.assign(**converted)[kept]


def without_annotations(features: pd.DataFrame, samples: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    """Leave out columns that describe the gene or compound: in all its wells they hold exactly one value."""
    keys = ["gene", "reagent"]
    wells = samples.drop_duplicates(["plate", "well"])
    wells = wells[wells.duplicated(keys, keep=False) & (wells["gene"] != "")].sort_values(keys, kind="stable")
    later = np.flatnonzero(wells.duplicated(keys))[:COMPARED_WELLS]
    first, second = (features.iloc[wells.index[rows]].reset_index(drop=True) for rows in (later - 1, later))
    repeats = (first.eq(second) | (first.isna() & second.isna())).all()
    constant = [name for name in features.columns[repeats] if first[name].nunique() >= FEWEST_ANNOTATED]
    if len(constant) == features.shape[1]:
        return features
    ledger.leave_out("column", "not a measurement", constant)
    return features.drop(columns=constant)


def is_measurement(name: str, header: Iterable[str]) -> bool:
    """Whether a column of numbers says something of the cells, and not which they are or where they lie.

    >>> is_measurement("y", ["dose", "y"]), is_measurement("Y", ["X", "Y"])
    (True, False)
    """
    if plain(name) in ("y", "z"):
        return "x" not in map(plain, header)
    return not (is_bookkeeping(name) or is_annotation(name) or _SETTING.fullmatch(plain(name)))


def is_annotation(name: str) -> bool:
    """Whether a column is an identifier, a coordinate or a property of a compound, by its name."""
    return bool(_ANNOTATION.fullmatch(plain(name)) or _PARENT.search(name)) or is_object_number(name)


def is_object_number(name: str) -> bool:
    """Whether a column numbers the cells or other objects of a well, by its name."""
    return bool(_OBJECT_NUMBER.fullmatch(plain(name)))


def _counts_cells(name: str, wells: pd.DataFrame) -> bool:
    keys = wells.columns.intersection(["plate", "well", "time", "field"])
    return bool(_CELL_COUNT.fullmatch(plain(name))) and not wells.duplicated(keys).any()


def _numbers(column: pd.Series, wells: pd.DataFrame, asked_for: bool, ledger: Ledger) -> np.ndarray | None:
    values, stray = as_numbers(column)
    strays = wells[stray[wells.index]]
    cells = column.iloc[strays.index].astype(str)
    if not asked_for and mostly_words(cells, int(np.isfinite(values[wells.index]).sum())):
        ledger.leave_out("column", "not a measurement", [column.name])
        return None
    if (garbled := is_garbled(cells)).any():
        raise InputError(
            f"column {column.name!r} has {cells[garbled].iloc[0]!r} in well {describe(strays[garbled])[0]}, which is "
            "no number; correct it, or leave the column out with exclude_features"
        )
    where = (f"{column.name}, {well}: {cell}" for well, cell in zip(describe(strays), cells, strict=True))
    ledger.leave_out("value", "text in place of a number", where)
    return values

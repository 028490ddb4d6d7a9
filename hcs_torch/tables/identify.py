"""The identifying columns of a well table or a layout, under their standard names."""

from collections.abc import Mapping

import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import SOURCE, find_well_columns
from hcs_torch.tables.roles import BLANKS, SAMPLE, role_labels, role_of
from hcs_torch.tables.values import as_text, map_distinct, plain_number
from hcs_torch.tables.wells import positions, split_wells, well_names

_MEANT_AS_WELL = r"[^\W\d]{0,2}\W*\d"
_NAME_OR_BLANK = ("na", "nan", "none", "null")  # the fly has genes na and nan; programs write these for no gene
# A library gives its genes about equally many wells. Such a word is no gene if it has so many times the wells ...
MOST_TIMES_USUAL = 2
USUAL_SHARE = 0.9  # ... that this share of the genes have at most; the others may be controls


def identify(table: pd.DataFrame, named: Mapping[str, str], what: str, ledger: Ledger) -> pd.DataFrame:
    """A text column for each identifier that ``table`` has, indexed by position, with wells parsed.

    Row and column are numbers, and 0 in a table without wells. Rows that name no well are left out.
    """
    found = find_well_columns(table.columns, named)
    texts = {role: [as_text(table[name]).reset_index(drop=True) for name in names] for role, names in found.items()}
    texts["role"] = [x for text in texts.get("role", ()) if (x := role_labels(text, "role" in named)) is not None]
    # One value throughout tells no wells apart: a vector's name under Construct, or an export's lone Timepoint.
    for role in texts.keys() & {"reagent", "treatment", "condition", "time"}:
        texts[role] = [text for text in texts[role] if text[text != ""].nunique() > 1]
    has_gene = any(text.any() for text in texts.get("gene", ()))
    heir = "condition" if has_gene and "treatment" not in named else "gene"
    treatments = texts.pop("treatment", [])
    texts[heir] = treatments + texts.get(heir, []) if "treatment" in named else texts.get(heir, []) + treatments

    filled = {role: next((text for text in options if text.any()), None) for role, options in texts.items()}
    about = pd.DataFrame({role: text for role, text in filled.items() if text is not None}, index=range(len(table)))
    if (genes := filled.get("gene")) is not None:
        _settle_blanks(about, f"the {what}'s column {genes.name!r}", ledger)
    for role in about.columns.intersection(["row", "column", "time", "replicate"]):
        about[role] = map_distinct(about[role], plain_number)
    about = _place(about, table, what, ledger)
    if "plate" in about and not about["plate"].all():
        unplaced = about["well"][about["plate"] == ""]
        raise InputError(f"the {what} gives no plate for wells {some(unplaced)}; fill in the plate on every row")
    return about


def describe(about: pd.DataFrame) -> list[str]:
    """Name wells for a message: plate, well and, if there is one, time."""
    parts = [about[name].tolist() for name in ("plate", "well") if name in about]
    if "time" in about:
        parts.append([time and f"at {time}" for time in about["time"]])
    return [" ".join(filter(None, names)) for names in zip(*parts, strict=True)]


def _place(about: pd.DataFrame, table: pd.DataFrame, what: str, ledger: Ledger) -> pd.DataFrame:
    by_parts = "row" in about and "column" in about
    if "well" not in about and not by_parts:
        return about.assign(well=[f"row {row + 1}" for row in about.index], row=0, column=0)
    given = about.get("well", pd.Series("", index=about.index, dtype=object))
    rows, columns = split_wells(given)
    if by_parts:
        given = given.where((rows != "") | (about["row"] == ""), about["row"] + " " + about["column"])
        rows, columns = rows.where(rows != "", about["row"]), columns.where(rows != "", about["column"])
    row, column = positions(rows, columns)
    lost = about.index[row == 0]
    wrong = given[lost][given[lost].str.match(_MEANT_AS_WELL)]  # the others are totals, units and footnotes
    if len(wrong) or len(lost) == len(about):
        raise InputError(
            f"the {what} has wells that are on no plate: {some(map(repr, (wrong if len(wrong) else given).unique()))}; "
            "write wells as A1 or A01, or name the right column with columns.well"
        )
    if len(lost):
        cells = table.iloc[lost].drop(columns=SOURCE, errors="ignore").apply(as_text).to_numpy()
        ledger.leave_out("row", f"names no well ({what})", (" ".join(filter(None, line))[:60] for line in cells))
    return about.assign(row=row, column=column, well=well_names(row, column)).drop(index=lost)


def _settle_blanks(about: pd.DataFrame, column: str, ledger: Ledger) -> None:
    """NA, NaN, None and null name a gene, unless in far too many wells, or in one without a reagent or a sample."""
    genes = about["gene"]
    doubtful = genes.str.casefold().isin(_NAME_OR_BLANK)
    blank = genes.str.casefold().isin(BLANKS) & ~doubtful
    most_wells = MOST_TIMES_USUAL * genes[~doubtful & ~blank].value_counts().quantile(USUAL_SHARE)
    for word in genes[doubtful].unique():
        wells = about[genes == word]
        no_reagent = "reagent" in wells and wells["reagent"].str.casefold().isin({*BLANKS, *_NAME_OR_BLANK}).any()
        no_sample = "role" in wells and any(role_of(label) not in (SAMPLE, None) for label in wells["role"].unique())
        if no_reagent or no_sample or not len(wells) <= most_wells:  # NaN where no other gene is
            ledger.note(f"{word!r} in {column} was taken for a blank.")
            about.loc[wells.index] = wells.replace(word, "")
        elif word != "NA":
            ledger.note(f"{word!r} in {column} was taken for a gene's name; if it means none, leave it blank.")
    about.loc[blank, "gene"] = ""

"""Which well each cell lies in, and what the input and the layout say of that well."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from hcs_torch.cellular.treatments import NAMING, POOLED, column_of_controls, name_treatments
from hcs_torch.errors import InputError, some
from hcs_torch.ledger import Ledger
from hcs_torch.tables.cell_table import CELL_NAMES, is_label, is_place
from hcs_torch.tables.columns import OFF, SOURCE, candidates, find_well_columns, plain, require_named
from hcs_torch.tables.doses import dose_columns
from hcs_torch.tables.layout import MOST_CONDITIONS, ONE_PLATE, UNUSED, annotate
from hcs_torch.tables.roles import role_labels
from hcs_torch.tables.values import as_text, map_distinct, natural_key, plain_number
from hcs_torch.tables.wells import split_wells

PLACING = ("plate", "well", "row", "column", "library_plate")
DESCRIBING = (*NAMING, "role", "dose", "condition", "time", "replicate")


def find_wells(
    labels: pd.DataFrame,
    layout: pd.DataFrame | None,
    named: Mapping[str, str],
    control: tuple[str, ...],
    ledger: Ledger,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The wells, in order, and the cells: each one's `well` (a row of the wells, or -1), `field` and `cell`."""
    require_named([*labels.columns, *([] if layout is None else layout.columns)], named, "the input or layout")
    tables = [labels] if layout is None else [labels, layout.apply(as_text)]
    roles = [_roles(table, named) for table in tables]
    column_of_controls(tables, roles, control, ledger)
    found = find_well_columns(labels.columns, named)
    placing = [name for role in PLACING for name in found.get(role, ())] + ([SOURCE] if SOURCE in labels else [])
    field = roles[0].get("field") or next(iter(candidates(labels.columns, ["imagenumber"])), None)
    keys = [*placing, field, *(roles[0].get(role) for role in (*NAMING, "time", "replicate"))]
    site, first = _distinct(labels[[name for name in dict.fromkeys(keys) if name]])
    sites = labels.iloc[first].reset_index(drop=True).astype(object)

    # A column that changes from cell to cell in a field, such as a classifier's Type, says nothing of the well.
    said = {role: name for role, name in roles[0].items() if role in DESCRIBING} | _spare(labels, roles[0], placing)
    codes = {role: labels[name].cat.codes.to_numpy() for role, name in said.items() if name not in keys}
    unsteady = [role for role, own in codes.items() if (own != own[first][site]).any()]
    about = pd.DataFrame({role: sites[name] for role, name in said.items() if role not in unsteady}, sites.index)
    about["field"] = sites[field] if field else ""
    about = _place(about, sites[list(dict.fromkeys(placing))], tables[1:], roles[1:], named, ledger)
    about = name_treatments(_tell_plates_apart(about, "plate" in found, ledger), "treatment" in named, ledger)
    wells, well = _one_row_a_well(about)
    number = np.full(len(sites), -1, np.int32)
    number[about.index] = well
    cells = pd.DataFrame({"well": number[site], "field": labels[field] if field else pd.Categorical([""])[site * 0]})
    return wells, cells.assign(cell=_cell_names(cells, labels, roles[0].get("cell"), ledger))


def _roles(table: pd.DataFrame, named: Mapping[str, str]) -> dict[str, str]:
    """The column of ``table`` that serves in each role."""
    found = find_well_columns(table.columns, named)
    found["dose"] = dose_columns(table.columns)
    found["cell"] = candidates(table.columns, CELL_NAMES)
    for role in named.keys() & {"dose", "cell"}:
        found[role] = [] if named[role] == OFF else candidates(table.columns, (), named[role])
    values = {name: pd.Series(table[name].unique(), dtype=object, name=name) for name in found.get("role", ())}
    found["role"] = [name for name in values if role_labels(values[name], "role" in named) is not None]
    filled = {role: next((name for name in names if (table[name] != "").any()), None) for role, names in found.items()}
    return {role: name for role, name in filled.items() if name}


def _spare(table: pd.DataFrame, roles: Mapping[str, str], placing: list[str]) -> dict[str, str]:
    """Columns without a role that have few values, and so may be conditions."""
    words = {name: re.sub(r"(?i)^(image[_ ])?metadata[_ ]", "", name) for name in table}
    free = [name for name, word in words.items() if name not in (*roles.values(), *placing) and not is_label(word)]
    free = [name for name in free if not is_place(words[name]) and 1 < table[name].nunique() <= MOST_CONDITIONS]
    return {UNUSED + name: name for name in free}


def _distinct(keys: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct rows of ``keys``, and give the first row of each. Cells mostly come in runs."""
    starts = np.zeros(len(keys), bool)
    starts[0] = True
    for _, column in keys.items():
        starts[1:] |= np.diff(column.cat.codes.to_numpy()) != 0
    heads = np.flatnonzero(starts)
    group = np.zeros(len(heads), np.int64)
    for _, column in keys.items():
        group = pd.factorize(group * len(column.cat.categories) + column.cat.codes.to_numpy()[heads])[0]
    return group[starts.cumsum() - 1], heads[np.unique(group, return_index=True)[1]]


def _place(
    about: pd.DataFrame,
    places: pd.DataFrame,
    layouts: list[pd.DataFrame],
    roles: list[dict[str, str]],
    named: Mapping[str, str],
    ledger: Ledger,
) -> pd.DataFrame:
    """Add each site's plate and well, and what the layout says. Sites that are in no well are dropped."""
    found = find_well_columns(places.columns, named)
    about["source"] = places.get(SOURCE, ONE_PLATE)
    given = places[found["well"][0]] if "well" in found else None
    if not layouts and not found.keys() >= {"row", "column"} and (given is None or not split_wells(given)[0].any()):
        if given is None:
            ledger.note("The input has no well column, so each treatment counts as one well; see columns.well.")
            given = about[[role for role in NAMING if role in about]].agg(" ".join, axis=1).reindex(about.index)
        plate = places[found["plate"][0]] if "plate" in found else about["source"]
        return about.assign(plate=plate, well=given.fillna("").astype(object).str.strip().replace("", "all"))
    if "plate" not in found and SOURCE in places:
        wells = places.drop(columns=SOURCE).assign(source=places[SOURCE]).drop_duplicates()
        if len(wells) > 1 and wells["source"].is_unique:
            ledger.note("Each file holds one well and names no plate, so they are taken to be one plate.")
            about["source"], places = ONE_PLATE, places.drop(columns=SOURCE)
    named = {role: name for role, name in named.items() if role in PLACING}
    if not layouts:
        return about.join(annotate(places, None, named, {}, ledger)[["plate", "well"]], how="inner")

    # The layout's join carries one label a well, so all that it says of a well travels as one.
    layout, found = layouts[0], find_well_columns(layouts[0].columns, named)
    placing = [name for role in PLACING for name in found.get(role, ())]
    placing += [name for name in layout if re.search("plate|barcode", plain(name)) or name == SOURCE]
    said = {
        role: name for role, name in roles[0].items() if role in DESCRIBING and not (role == "time" and role in about)
    }
    if not said.keys() & {*NAMING, "role"} and not about.columns.isin(NAMING).any():
        raise InputError(
            f"the layout has no treatment column (found: {some(layout.columns, 8)}); set columns.treatment"
        )
    label = "well of" + layout[list(said.values())].map(" [{}]".format).sum(axis=1).astype(object).replace(0, "")
    plan = layout[list(dict.fromkeys(placing))].assign(gene=label)
    own = about[about.columns.intersection(NAMING)].ne("").any(axis=1)  # then a layout may list controls alone
    scratch = Ledger()
    try:
        joined = annotate(
            places.assign(gene=np.where(own, "own", "")) if own.any() else places, plan, named, {}, scratch
        )
    except InputError as error:
        raise InputError(str(error).replace("two genes", "two treatments").replace("well of ", "")) from None
    for entry in scratch.left_out:
        entry.items = list(dict.fromkeys(entry.items))  # a well has many sites
    ledger.extend(scratch)
    about = about.join(joined[["plate", "well"]], how="inner")
    rows = layout.set_axis(label)[~label.duplicated().to_numpy()].reindex(joined["gene"]).set_axis(joined.index)
    for role, name in said.items():
        about[role] = rows[name].where(rows[name].fillna("") != "", about.get(role, ""))
    spare = _spare(layout, roles[0], placing)
    if len(spare) and len(split := layout.groupby(label)[list(spare.values())].nunique().max().loc[lambda x: x > 1]):
        ledger.note(POOLED.format(some(split.index)))
    return about


def _tell_plates_apart(about: pd.DataFrame, has_plates: bool, ledger: Ledger) -> pd.DataFrame:
    """Where a plate's wells recur under several replicates, times or files, each of those is a plate."""

    def recur(role: str, within: list[str]) -> bool:
        return role in about and about.groupby(within)[role].nunique().gt(1).mean() > 0.5

    def rename(names: pd.Series, why: str) -> None:
        about["plate"] = names
        ledger.note(f"Wells recur {why}, so each counts as a plate: {some(names.unique())}.")

    for role in about.columns.intersection(["time", "replicate", "dose"]):
        about[role] = map_distinct(about[role], plain_number)
    nameless = not has_plates and about["plate"].nunique() == 1
    if recur("replicate", ["plate", "well"]):
        rename(about["replicate"] if nameless else about["plate"] + " " + about["replicate"], "in each replicate")
    elif not has_plates and "replicate" in about:
        pairs = about[["plate", "replicate"]].drop_duplicates()
        if pairs["plate"].is_unique and pairs["replicate"].is_unique and pairs["replicate"].str.match(r"\D").all():
            about["plate"] = about["replicate"]
    if "time" in about and about.groupby("time")["well"].nunique().median() < about["well"].nunique() / 10 + 1:
        del about["time"]  # a clock
    if recur("time", ["plate", "well"]):
        rename(about["plate"] + " at " + about["time"], "at each time")
    if recur("source", ["plate", "well", "field"]):
        rename(about["plate"] + " (" + about["source"] + ")", "in several files")
    return about


def _one_row_a_well(about: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    keys = ["plate", "well"]
    clashes = about.drop_duplicates([*keys, "treatment"]).loc[lambda own: own.duplicated(keys, keep=False)]
    if len(clashes):
        plate, well = clashes[keys].iloc[0]
        treatments = clashes["treatment"][(clashes["plate"] == plate) & (clashes["well"] == well)]
        raise InputError(
            f"well {plate} {well} holds cells of several treatments ({some(map(repr, treatments))}); name the "
            "column that tells the plates apart with columns.plate, or the right one with columns.treatment"
        )
    wells = (
        about.drop_duplicates(keys)
        .sort_values(keys, key=lambda own: map_distinct(own, natural_key))
        .reset_index(drop=True)
    )
    number = pd.MultiIndex.from_frame(wells[keys]).get_indexer(pd.MultiIndex.from_frame(about[keys]))
    return wells.drop(columns=["field", "source"]), number


def _cell_names(cells: pd.DataFrame, labels: pd.DataFrame, column: str | None, ledger: Ledger) -> pd.Series:
    """The input's own, if they tell the cells of a field apart; else numbers from 1 in the input's order."""
    field = cells["well"].to_numpy(np.int64) * len(cells["field"].cat.categories) + cells["field"].cat.codes.to_numpy()
    if column:
        keys = field * len(labels[column].cat.categories) + labels[column].cat.codes.to_numpy()
        if np.diff(np.sort(keys[cells["well"].to_numpy() >= 0])).all():
            return labels[column]
        ledger.note(
            f"Values of {column} recur within a field, so cells were numbered afresh. If the input holds several "
            "plates or fields under one name, set columns.plate or columns.field."
        )
    number = pd.Series(field).groupby(field).cumcount().to_numpy()
    return pd.Series(pd.Categorical.from_codes(number, np.arange(1, number.max() + 2).astype(str)))

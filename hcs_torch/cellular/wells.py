"""Which well each cell lies in, and what the input and the layout say of that well."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from hcs_torch.cellular.treatments import DOSES, NAMING, POOLED, column_of_controls, name_treatments
from hcs_torch.errors import InputError, some
from hcs_torch.ledger import Ledger
from hcs_torch.tables.cell_table import BATCH_NAMES, CELL_NAMES, MECHANISM_NAMES, is_label, is_place, may_be_dose
from hcs_torch.tables.columns import OFF, SOURCE, candidates, find_well_columns, plain, require_named
from hcs_torch.tables.doses import dose_columns, unit_column
from hcs_torch.tables.identify import describe, identify
from hcs_torch.tables.layout import MOST_CONDITIONS, ONE_PLATE, UNUSED, annotate
from hcs_torch.tables.roles import role_labels
from hcs_torch.tables.values import as_text, map_distinct, natural_key, plain_number
from hcs_torch.tables.wells import positions, split_wells

PLACING = ("plate", "well", "row", "column", "library_plate")
DESCRIBING = (*NAMING, "role", *DOSES, "dose_unit", "condition", "time", "replicate", "mechanism", "batch")
PLACE = ["plate", "well"]
MOST_ABSENT = 0.5  # of a plate's wells in the layout; where more have no cell, they were not imaged


class Layout(NamedTuple):
    """A layout as text, and its column for each role."""

    table: pd.DataFrame
    roles: dict[str, str]


def find_wells(
    labels: pd.DataFrame,
    layout: pd.DataFrame | None,
    named: Mapping[str, str],
    control: tuple[str, ...],
    ledger: Ledger,
    *,
    every_dose: bool = False,
    empty_wells: bool = False,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The wells, in order, and the cells: each one's `well` (a row of the wells, or -1), `field` and `cell`.

    With ``every_dose``, a compound that has one dose is named with it too, if others have another. With
    ``empty_wells``, those that only the layout knows are among the wells.
    """
    require_named([*labels.columns, *([] if layout is None else layout.columns)], named, "the input or layout")
    tables = [labels] if layout is None else [labels, layout.apply(as_text)]
    roles = [_roles(table, named) for table in tables]
    column_of_controls(tables, roles, control, ledger)
    plan = None if layout is None else Layout(tables[1], roles[1])
    site, about, places = _sites(labels, roles[0], named)
    about, places = _place(about, places, plan, named, ledger)
    about = _tell_plates_apart(about, "plate" in find_well_columns(labels.columns, named), ledger)
    if empty_wells and plan:
        about = _with_empty_wells(about, places, plan, named, ledger)
    about = name_treatments(about, "treatment" in named, every_dose, ledger)
    wells, well = _one_row_a_well(about)
    number = np.full(max(len(places), about.index.max() + 1), -1, np.int32)
    number[about.index] = well
    field = _field_column(labels, roles[0])
    cells = pd.DataFrame({"well": number[site], "field": labels[field] if field else pd.Categorical([""])[site * 0]})
    return wells, cells.assign(cell=_cell_names(cells, labels, roles[0].get("cell"), ledger))


def _field_column(labels: pd.DataFrame, roles: Mapping[str, str]) -> str | None:
    return roles.get("field") or next(iter(candidates(labels.columns, ["imagenumber"])), None)


def _sites(
    labels: pd.DataFrame, roles: Mapping[str, str], named: Mapping[str, str]
) -> tuple[np.ndarray, pd.DataFrame, pd.DataFrame]:
    """Each cell's site, which is a field of a well; what the input says of each site; and the columns that place it."""
    found, field = find_well_columns(labels.columns, named), _field_column(labels, roles)
    placing = [name for role in PLACING for name in found.get(role, ())] + ([SOURCE] if SOURCE in labels else [])
    keys = [*placing, field, *(roles.get(role) for role in (*NAMING, "time", "replicate", "batch"))]
    site, first = _distinct(labels[[name for name in dict.fromkeys(keys) if name]])
    said = {role: name for role, name in roles.items() if role in DESCRIBING} | _spare(labels, roles, placing)

    def is_steady(name: str) -> bool:
        """A column that changes from cell to cell in a field, such as a classifier's Type, says nothing of the well."""
        codes = labels[name].cat.codes.to_numpy()
        return name in keys or bool((codes == codes[first][site]).all())

    sites = labels.iloc[first].reset_index(drop=True).astype(object)
    about = pd.DataFrame({role: sites[name] for role, name in said.items() if is_steady(name)}, sites.index)
    about["field"] = sites[field] if field else ""
    about["well_as_given"] = sites[found["well"][0]] if "well" in found else ""
    return site, about, sites[list(dict.fromkeys(placing))]


def _roles(table: pd.DataFrame, named: Mapping[str, str]) -> dict[str, str]:
    """The column of ``table`` that serves in each role."""
    found = find_well_columns(table.columns, named)
    found.pop("dose", None)
    found |= {role: [name] for role, name in zip(DOSES, _dose_columns(table, named.get("dose")), strict=False)}
    found["dose_unit"] = [*filter(None, [unit_column(table.columns)])]
    for role, usual in (("cell", CELL_NAMES), ("mechanism", MECHANISM_NAMES), ("batch", BATCH_NAMES)):
        found[role] = [] if named.get(role) == OFF else candidates(table.columns, usual, named.get(role))
    values = {name: pd.Series(table[name].unique(), dtype=object, name=name) for name in found.get("role", ())}
    found["role"] = [name for name in values if role_labels(values[name], "role" in named) is not None]
    filled = {role: next((name for name in names if (table[name] != "").any()), None) for role, names in found.items()}
    return {role: name for role, name in filled.items() if name}


def _dose_columns(table: pd.DataFrame, named: str | None) -> list[str]:
    """The columns that give doses, best first. One with a single dose comes last, as it may be the stock's."""
    usual = dose_columns(table.columns, named)
    names = dict.fromkeys([*usual, *filter(may_be_dose, table.columns if named is None else ())])
    doses = {name: set(table[name].unique()) - {""} for name in names}
    return sorted(filter(doses.get, names), key=lambda name: len(doses[name] - {"0"}) < 2)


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
    about: pd.DataFrame, places: pd.DataFrame, plan: Layout | None, named: Mapping[str, str], ledger: Ledger
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """``about`` with each site's plate and well and what the layout says, and the ``places`` by which it was joined.

    Sites that are in no well are dropped.
    """
    found = find_well_columns(places.columns, named)
    about["source"] = places.get(SOURCE, ONE_PLATE)
    if not plan and not found.keys() >= {"row", "column"} and not _are_on_a_plate(about["well_as_given"]):
        return _place_by_name(about, places, found, ledger), places
    if "plate" not in found and SOURCE in places:
        wells = places.drop_duplicates()
        if len(wells) > 1 and wells[SOURCE].is_unique:
            ledger.note("Each file holds one well and names no plate, so they are taken to be one plate.")
            about["source"], places = ONE_PLATE, places.drop(columns=SOURCE)
    if plan:
        return _join_layout(about, places, plan, named, ledger), places
    return about.join(annotate(places, None, _placing(named), {}, ledger)[PLACE], how="inner"), places


def _placing(named: Mapping[str, str]) -> dict[str, str]:
    return {role: name for role, name in named.items() if role in PLACING}


def _are_on_a_plate(wells: pd.Series) -> bool:
    """False where the names are none of a plate's, or only look so, as w1 to w900 do."""
    rows, columns = split_wells(pd.Series(wells.unique(), dtype=object))
    return bool((rows != "").any() and (positions(rows, columns)[0] > 0).sum() > (rows != "").sum() / 2)


def _place_by_name(
    about: pd.DataFrame, places: pd.DataFrame, found: Mapping[str, list[str]], ledger: Ledger
) -> pd.DataFrame:
    wells = about["well_as_given"]
    if "well" not in found:
        ledger.note("The input has no well column, so each treatment counts as one well; see columns.well.")
        wells = about[[role for role in NAMING if role in about]].agg(" ".join, axis=1).reindex(about.index)
    plate = places[found["plate"][0]] if "plate" in found else about["source"]
    return about.assign(plate=plate, well=wells.fillna("").astype(object).str.strip().replace("", "all"))


def _join_layout(
    about: pd.DataFrame, places: pd.DataFrame, plan: Layout, named: Mapping[str, str], ledger: Ledger
) -> pd.DataFrame:
    layout, found = plan.table, find_well_columns(plan.table.columns, _placing(named))
    placing = [name for role in PLACING for name in found.get(role, ())]
    placing += [name for name in layout if re.search("plate|barcode", plain(name)) or name == SOURCE]
    said = {role: name for role, name in plan.roles.items() if role in DESCRIBING}
    if "time" in about:
        said.pop("time", None)
    if not said.keys() & {*NAMING, "role"} and not about.columns.isin(NAMING).any():
        raise InputError(
            f"the layout has no treatment column (found: {some(layout.columns, 8)}); set columns.treatment"
        )

    # The join carries one label a well, so all that the layout says of a well travels as one.
    label = "well of" + layout[list(said.values())].map(" [{}]".format).sum(axis=1).astype(object).replace(0, "")
    is_named = about[about.columns.intersection(NAMING)].ne("").any(axis=1)  # then a layout may list controls alone
    sites = places.assign(gene=np.where(is_named, "named", "")) if is_named.any() else places
    joined = _annotate_once(sites, layout[list(dict.fromkeys(placing))].assign(gene=label), _placing(named), ledger)
    about = about.join(joined[PLACE], how="inner")
    rows = layout.set_axis(label)[~label.duplicated().to_numpy()].reindex(joined["gene"]).set_axis(joined.index)
    for role, name in said.items():
        about[role] = rows[name].where(rows[name].fillna("") != "", about.get(role, ""))
    values = layout.groupby(label)[list(_spare(layout, plan.roles, placing).values())].nunique().max()
    if (values > 1).any():
        ledger.note(POOLED.format(some(values.index[values > 1])))
    return about


def _annotate_once(sites: pd.DataFrame, labels: pd.DataFrame, named: Mapping[str, str], ledger: Ledger) -> pd.DataFrame:
    """The layout's join, in the words of treatments. It records a well once, however many sites that has."""
    scratch = Ledger()
    try:
        joined = annotate(sites, labels, named, {}, scratch)
    except InputError as error:
        raise InputError(str(error).replace("two genes", "two treatments").replace("well of ", "")) from None
    for entry in scratch.left_out:
        entry.items = list(dict.fromkeys(entry.items))
    ledger.extend(scratch)
    return joined


def _with_empty_wells(
    about: pd.DataFrame, places: pd.DataFrame, plan: Layout, named: Mapping[str, str], ledger: Ledger
) -> pd.DataFrame:
    """Add the wells that the layout gives a measured plate, but in which no cell was found: they may have died."""
    if not plan.roles.keys() & set(NAMING):
        return about
    plates = about.drop_duplicates("plate")
    wells = identify(plan.table, _placing(named), "layout", Ledger())["well"].unique()
    found = find_well_columns(places.columns, named)
    of_plates = places.drop(columns=[name for role in ("well", "row", "column") for name in found.get(role, ())])
    every = of_plates.loc[plates.index.repeat(len(wells))].assign(well=np.tile(wells, len(plates)))
    shared = plates[plates.columns.intersection(["source", "time", "replicate", "batch"])]
    planned = shared.loc[every.index].assign(measured_plate=plates["plate"]).reset_index(drop=True)
    by_name = {role: name for role, name in named.items() if role in ("plate", "library_plate")}
    by_name |= {role: name for role, name in _placing(named).items() if name in plan.table}
    planned = _join_layout(planned, every.reset_index(drop=True), plan, by_name, Ledger())
    planned["plate"] = planned.pop("measured_plate")
    absent = pd.Series(~_keys(planned).isin(_keys(about)), planned.index)
    imaged = absent.groupby(planned["plate"]).transform("mean") <= MOST_ABSENT
    empty = _with_plain_numbers(planned[absent & imaged].reindex(columns=about.columns, fill_value=""))
    if empty.empty:
        return about
    ledger.note(f"Wells of the layout without any cell count as having lost them all: {some(describe(empty[PLACE]))}.")
    return pd.concat([about, empty.set_axis(np.arange(len(empty)) + len(places))])


def _keys(sites: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(sites[PLACE])


def _with_plain_numbers(about: pd.DataFrame) -> pd.DataFrame:
    roles = about.columns.intersection(["time", "replicate", *DOSES])
    return about.assign(**{role: map_distinct(about[role], plain_number) for role in roles})


def _tell_plates_apart(about: pd.DataFrame, has_plates: bool, ledger: Ledger) -> pd.DataFrame:
    """Where a plate's wells recur under several batches, replicates, times or files, each of those is a plate."""

    def recur(role: str, within: list[str]) -> bool:
        return role in about and about[role].nunique() > 1 and about.groupby(within)[role].nunique().gt(1).mean() > 0.5

    def rename(names: pd.Series, why: str) -> None:
        about["plate"] = names
        ledger.note(f"Wells recur {why}, so each counts as a plate: {some(names.unique())}.")

    about = _with_plain_numbers(about)
    nameless = not has_plates and about["plate"].nunique() == 1
    if recur("batch", PLACE):
        rename(about["batch"] if nameless else about["batch"] + " " + about["plate"], "in each batch")
    if recur("replicate", PLACE):
        rename(about["replicate"] if nameless else about["plate"] + " " + about["replicate"], "in each replicate")
    elif not has_plates and _replicates_name_plates(about):
        about["plate"] = about["replicate"]
    if _time_is_a_clock(about):
        del about["time"]
    if recur("time", PLACE):
        rename(about["plate"] + " at " + about["time"], "at each time")
    if recur("source", ["plate", "well", "field"]):
        rename(about["plate"] + " (" + about["source"] + ")", "in several files")
    return about


def _replicates_name_plates(about: pd.DataFrame) -> bool:
    """Whether each plate has a replicate of its own, whose name is more than a number."""
    if "replicate" not in about:
        return False
    pairs = about[["plate", "replicate"]].drop_duplicates()
    return pairs["plate"].is_unique and pairs["replicate"].is_unique and pairs["replicate"].str.match(r"\D").all()


def _time_is_a_clock(about: pd.DataFrame) -> bool:
    """Whether the time says when each well was imaged, and so is shared by few."""
    return "time" in about and about.groupby("time")["well"].nunique().median() < about["well"].nunique() / 10 + 1


def _one_row_a_well(about: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """The wells in their natural order, with their `row` and `column` from 1 (0 if unknown), and each site's well."""
    plate, well = (_natural_codes(about[key]) for key in PLACE)
    _, first, number = np.unique(plate * (well.max() + 1) + well, return_index=True, return_inverse=True)
    treatment = about["treatment"].to_numpy()
    if len(clashes := np.flatnonzero(treatment != treatment[first][number])):
        sites = about[number == number[clashes[0]]]
        raise InputError(
            f"well {' '.join(sites[PLACE].iloc[0])} holds cells of several treatments "
            f"({some(map(repr, sites['treatment'].unique()))}); name the column that tells the plates apart with "
            "columns.plate, or the right one with columns.treatment"
        )
    wells = about.iloc[first].drop(columns=["field", "source"]).reset_index(drop=True)
    row, column = positions(*split_wells(wells["well"]))
    return wells.assign(row=row * row.all(), column=column * row.all()), number


def _natural_codes(names: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(names)
    return np.argsort([natural_key(name) for name in distinct], kind="stable").argsort()[codes]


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

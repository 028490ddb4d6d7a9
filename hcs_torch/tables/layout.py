"""Joining measured wells to a layout: which gene, reagent and role each well has."""

import re
from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import SOURCE, find_well_columns, is_bookkeeping, plain, require_named
from hcs_torch.tables.identify import describe, identify
from hcs_torch.tables.roles import EMPTY, SAMPLE, assign_roles, role_of
from hcs_torch.tables.values import as_text, map_distinct, plain_number

ABOUT = ("gene", "reagent", "role", "replicate", "library_plate", "time", "condition")  # what a layout says of a well
UNUSED = "layout: "  # prefix of the layout's other columns that have few values, and so may be conditions
MOST_CONDITIONS = 12  # values; a column with more names reagents or the like, as no screen has so many arms
ONE_PLATE = "plate"


def annotate(
    wells: pd.DataFrame,
    layout: pd.DataFrame | None,
    named: Mapping[str, str],
    controls: Mapping[str, Sequence[str]],
    ledger: Ledger,
    whole_layout: bool = False,
) -> pd.DataFrame:
    """Say what each row of ``wells`` is, leaving out, and recording, those that are empty or not in the ``layout``.

    The result is indexed by position in ``wells``. It has plate, well, row, column (0 in a table without wells),
    role and those of :data:`ABOUT` and ``field`` that either table gives. ``controls`` names genes by role.
    The layout's other columns follow under :data:`UNUSED`: those with few values, or the ``whole_layout``.
    """
    require_named([*wells.columns, *([] if layout is None else layout.columns)], named, "the input or layout")
    about = identify(wells, named, "input", ledger)
    aliases = _texts(wells, [*find_well_columns(wells.columns, named).get("plate", ()), SOURCE], about.index)
    nameless = "plate" not in about
    if nameless:
        about["plate"] = aliases[-1].to_numpy() if SOURCE in wells else ONE_PLATE
    if layout is not None:
        about = _join(about, aliases, nameless and about["plate"].nunique() == 1, layout, named, ledger, whole_layout)
    about["role"], labels = assign_roles(about, controls, ledger)
    if "gene" in about:  # a control without a gene goes by its label
        about["gene"] = about["gene"].where((about["gene"] != "") | (about["role"] == SAMPLE), labels)
    ledger.leave_out("well", "empty", describe(about[about["role"] == EMPTY]))
    return about[about["role"] != EMPTY]


def _texts(table: pd.DataFrame, names: Sequence[str], rows: pd.Index) -> list[pd.Series]:
    return [as_text(table[name]).iloc[rows].set_axis(rows) for name in dict.fromkeys(names) if name in table]


def _join(
    about: pd.DataFrame,
    aliases: list[pd.Series],
    lone: bool,
    layout: pd.DataFrame,
    named: Mapping[str, str],
    ledger: Ledger,
    whole_layout: bool,
) -> pd.DataFrame:
    """``aliases`` are the input's names for its plates; a ``lone`` plate has no name of its own."""
    plan = identify(layout, named, "layout", ledger)
    for table, what, seen in ((about, "input", ""), (plan, "layout", f" (found: {some(layout.columns, 8)})")):
        if not table["row"].any():
            raise InputError(f"the {what} has no well column{seen}, so wells cannot be matched; set columns.well")
    if "gene" not in plan and "gene" not in about:
        raise InputError(f"the layout has no gene column (found: {some(layout.columns, 8)}); set columns.gene")

    found = find_well_columns(layout.columns, named)
    others = [name for name in layout.columns if re.search("plate|barcode", plain(name))]
    # Failing a plate column, the layout may name its plates in any column about plates, or by its title.
    plates = _texts(layout, found["plate"] if "plate" in plan else [*others, SOURCE], plan.index)
    keys = _join_keys(about, plan, _match_plates(aliases, plates, ledger), lone, ledger)
    said = [name for name in ABOUT if name in plan and name not in keys and not (name == "time" and name in about)]
    distinct = _one_row_a_well(plan, keys, said)

    match = pd.MultiIndex.from_frame(distinct[keys]).get_indexer(pd.MultiIndex.from_frame(about[keys]))
    if (match < 0).all():
        raise InputError(
            f"the layout matches no well of the input (layout: {some(describe(plan), 3)}; input: "
            f"{some(describe(about), 3)}); give both the same plate names, or set columns.plate and columns.well"
        )
    if "gene" in plan:
        unmeasured = distinct[~np.isin(np.arange(len(distinct)), match) & (distinct["gene"] != "")]
        ledger.leave_out("well", "in the layout but not measured", describe(unmeasured))
    kept = (match >= 0) | ("gene" in about and (about["gene"] != "").to_numpy())  # a layout may list controls alone
    ledger.leave_out("well", "not in the layout", describe(about[~kept]))

    if whole_layout:
        spare = _texts(layout, [name for name in layout.columns if name not in {*others, SOURCE}], plan.index)
        added = {f"{UNUSED}{x.name}": _for_pools(x, plan, keys)[distinct.index] for x in spare}
    else:
        used = {name for names in found.values() for name in names}
        names = [name for name in layout.columns if name not in {*used, *others} and not is_bookkeeping(name)]
        spare = _texts(layout, names, distinct.index)
        added = {f"{UNUSED}{x.name}": x for x in spare if 1 < x.nunique() <= MOST_CONDITIONS}
    added |= {name: distinct[name] for name in said}
    about = about.assign(
        **{name: np.where(match >= 0, x.to_numpy()[match], about.get(name, "")) for name, x in added.items()}
    )
    return about[kept].drop(columns="on", errors="ignore")


def _join_keys(
    about: pd.DataFrame, plan: pd.DataFrame, pair: tuple[pd.Series, pd.Series] | None, lone: bool, ledger: Ledger
) -> list[str]:
    """The columns on which input and layout meet. ``pair`` holds their matching names for plates, if there are any."""
    if pair or ("plate" in plan and not (lone and plan["plate"].nunique() == 1)):
        about["on"], plan["on"] = pair or (about["plate"], plan["plate"])
        return ["well", "on"]
    if "library_plate" in plan and "library_plate" in about:
        return ["well", "library_plate"]
    if about["plate"].nunique() > 1 and "gene" in plan:
        about["library_plate"] = "all"
        ledger.note(f"The layout names no plate, so it holds for all, as replicates: {some(about['plate'].unique())}.")
    return ["well"]


def _for_pools(column: pd.Series, plan: pd.DataFrame, keys: list[str]) -> pd.Series:
    """``column``, with the values of a well's several rows joined, as the sequences of a pool are."""
    repeated = plan.duplicated(keys, keep=False)
    if not repeated.any():
        return column
    by_well = column[repeated].groupby([plan[key][repeated] for key in keys])
    return column.mask(repeated, by_well.transform(lambda values: ";".join(sorted(set(values)))))


def _one_row_a_well(plan: pd.DataFrame, keys: list[str], said: list[str]) -> pd.DataFrame:
    meant = plan
    if "role" in plan:
        meant = plan.assign(role=map_distinct(plan["role"], lambda label: role_of(label) or label))
    distinct = plan[~meant.duplicated([*keys, *said])]
    clashes = distinct[distinct.duplicated(keys, keep=False)]
    if len(clashes):
        first = clashes[(clashes[keys] == clashes[keys].iloc[0]).all(axis=1)]
        name = next(name for name in ("role", *said) if name in first and first[name].nunique() > 1)
        raise InputError(
            f"the layout gives well {describe(first.drop(columns='time', errors='ignore'))[0]} two {name}s "
            f"({some(map(repr, first[name].unique()))}); keep one row a well"
            + ("" if "on" in keys else ", or name the layout's plate column with columns.plate")
        )
    return distinct


def _match_plates(
    aliases: list[pd.Series], plates: list[pd.Series], ledger: Ledger
) -> tuple[pd.Series, pd.Series] | None:
    """Of the names that each table has for its plates, the most trusted two that have a plate in common."""
    for tried, (alias, plate) in enumerate(product(aliases, plates)):
        pair = (alias, plate)
        loose = [map_distinct(names, plate_key) for names in pair]
        if (loose[0].nunique(), loose[1].nunique()) == (alias.nunique(), plate.nunique()):
            pair = (loose[0], loose[1])
        if (set(pair[0].unique()) & set(pair[1].unique())) - {""}:
            if tried:
                ledger.note(f"Plates were matched by the input's {alias.name!r} and the layout's {plate.name!r}.")
            return pair
    return None


def plate_key(plate: str) -> str:
    """A plate's name without case, leading zeros or the word "plate" before a number."""
    return plain_number(re.sub(r"^plate[\W_]*(?=\d)", "", plate.casefold()))

"""Joining CellProfiler's compartments into a row a cell, by image and parent, never by the order of rows."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.ledger import Ledger
from hcs_torch.tables.cell_table import CellTable

IMAGE = "image of the export"  # the label that is the same for an image in all tables, and for no other image
NUMBER = "Number_Object_Number"
NUMBER_BITS = 25  # float32 holds whole numbers up to 2^24

Arrays = dict[str, np.ndarray]  # by compartment


def join_compartments(images: CellTable, objects: Mapping[str, CellTable], ledger: Ledger) -> CellTable:
    """A row for each cell (failing that, each nucleus) of the ``images``, with the columns of all related objects.

    The columns of ``objects`` have no prefix, and are used up. Several children of one cell are averaged.
    """
    known = pd.Index(images.labels[IMAGE].astype(object))
    if not known.is_unique:
        raise InputError(f"{some(known[known.duplicated()], 2)} is listed twice; keep exports in separate folders")
    parents = {f"Parent_{name}".casefold(): f"Parent_{name}" for name in objects}  # a file's name may differ in case
    for table in objects.values():
        table.numbers = {parents.get(name.casefold(), name): values for name, values in table.numbers.items()}
    image = {name: _lookup(known, table.labels[IMAGE]) for name, table in objects.items()}
    base = max(objects, key=lambda name: _merit(name, objects))
    unlisted = objects[base].labels[IMAGE][image[base] < 0]
    ledger.leave_out("image", "its cells are in no sound image table", unlisted.unique())
    rows, groups = _relate(objects, image, base, ledger)
    _record_losses(known, image, base, {name: at for name, at in rows.items() if name not in groups}, ledger)

    labels = images.labels.drop(columns=IMAGE).iloc[image[base][rows[base]]].reset_index(drop=True)
    numbers = {}
    for name, at in rows.items():
        for column in list(objects[name].numbers):
            values = objects[name].numbers.pop(column)
            if name in groups:
                values = pd.Series(values).groupby(groups[name]).mean().to_numpy(np.float32)
            numbers[f"{name}_{column}"] = _take(values, at, np.nan)
    labels["ObjectNumber"] = pd.Categorical(numbers[f"{base}_{NUMBER}"].astype(np.int64)).rename_categories(str)
    return CellTable(labels, numbers)


def _relate(objects: Mapping[str, CellTable], image: Arrays, base: str, ledger: Ledger) -> tuple[Arrays, Arrays]:
    """By compartment, each cell's row of it or -1; and where a cell has several objects, the group of each object."""

    def keys(name: str, column: str) -> np.ndarray:
        if column not in objects[name].numbers:
            raise InputError(f"the export's {name} have no numbers under {column}; export them again")
        values = objects[name].numbers[column]
        number = np.where((values > 0) & (values < 1 << NUMBER_BITS), values, 0).astype(np.int64)
        return np.where((image[name] >= 0) & (number > 0), (image[name] << NUMBER_BITS) + number, -1)

    rows, groups = {base: np.flatnonzero(keys(base, NUMBER) >= 0)}, Arrays()
    while link := _next_link(objects, [name for name in rows if name not in groups], set(rows)):
        joined, other, is_parent = link
        sought = _take(keys(joined, f"Parent_{other}" if is_parent else NUMBER), rows[joined], -1)
        group, offered = pd.factorize(keys(other, NUMBER if is_parent else f"Parent_{joined}"))
        found = np.where(sought < 0, -1, pd.Index(offered).get_indexer(sought))
        if (np.bincount(group)[offered >= 0] > 1).any():
            ledger.note(f"Cells have several {other} each, whose measurements were averaged.")
            rows[other], groups[other] = found, group
        else:
            rows[other] = _take(np.unique(group, return_index=True)[1], found, -1)
    if unrelated := [name for name in objects if name not in rows]:
        ledger.leave_out("compartment", f"no Parent column relates it to {base}", unrelated)
        ledger.note(f"No Parent column relates {some(unrelated)} to {base}, so their measurements were not used.")
    return rows, groups


def _record_losses(known: pd.Index, image: Arrays, base: str, rows: Arrays, ledger: Ledger) -> None:
    """Record the images without a cell, and the objects that are in none of the ``rows``."""
    ledger.leave_out("image", "holds no cell", known.delete(image[base][rows[base]]))
    for name in sorted(rows):
        spare = np.delete(image[name], rows[name][rows[name] >= 0])
        counts = np.bincount(spare[spare >= 0], minlength=len(known))
        items = (f"{known[at]}: {counts[at]}" for at in np.flatnonzero(counts))
        ledger.leave_out("image", f"{counts.sum():,} of their {name} belong to no cell", items)


def _merit(name: str, objects: Mapping[str, CellTable]) -> tuple[bool, ...]:
    word, related = name.casefold(), _next_link(objects, [name], {name}) is not None
    return word in ("cell", "cells"), related, "cell" in word, word.startswith("nucle"), "nucle" in word


def _next_link(objects: Mapping[str, CellTable], joined: list[str], done: set[str]) -> tuple[str, str, bool] | None:
    """A joined compartment, another one, and whether that is its parent rather than its child."""
    pairs = [(name, other) for name in joined for other in objects if other not in done]
    links = [(name, other, True) for name, other in pairs if f"Parent_{other}" in objects[name].numbers]
    links += [(name, other, False) for name, other in pairs if f"Parent_{name}" in objects[other].numbers]
    return next(iter(links), None)


def _lookup(known: pd.Index, column: pd.Series) -> np.ndarray:
    return known.get_indexer(column.cat.categories.astype(object))[column.cat.codes].astype(np.int64)


def _take(values: np.ndarray, rows: np.ndarray, missing: float) -> np.ndarray:
    taken = values.take(rows)
    taken[rows < 0] = missing
    return taken

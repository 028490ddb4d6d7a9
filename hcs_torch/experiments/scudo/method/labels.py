"""Which group each sample is in, from a table, a list in the samples' order, or column ranges."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some, suggest
from hcs_torch.experiments.scudo.options import ScudoOptions
from hcs_torch.tables.columns import OFF, candidates, plain, require_named, select
from hcs_torch.tables.values import as_text, cell_text, with_text_header

SAMPLE_NAMES = ("sample", "sampleid", "samplename", "samples", "id", "name", "geoaccession", "experiment", "contrast")
GROUP_NAMES = ("group", "groups", "class", "label", "labels", "phenotype", "diagnosis", "condition", "status")
BATCH_NAMES = ("batch", "batchid", "batchnumber", "site", "centre", "center", "lab", "study", "run")
PATIENT_NAMES = tuple(
    name + tail for name in ("patient", "donor", "subject", "individual", "mouse", "animal") for tail in ("", "id")
)
DESIGN_COLUMNS = ["batch", "patient"]  # of the training samples, where the labels have them
NO_LABEL = ("", "NA", "N/A", "n/a", "NaN", "nan", "#N/A", "<NA>", "?", "na", "unknown", "Unknown", "UNKNOWN")
TRUST = 1.25  # how much a column's name counts, for or against, beside the samples that it matches
_RANGE = re.compile(r"(\d+)(?:\s*(?:-|–|:|\.\.)\s*(\d+))?")


def tabulated(labels: Any, samples: pd.Index) -> Any:
    """Labels that name their samples, as a table. A dict that is left holds ranges, and anything else is in order."""
    if isinstance(labels, pd.DataFrame) and labels.shape[1] == 1 and isinstance(labels.index, pd.RangeIndex):
        return labels.iloc[:, 0]
    by_sample = isinstance(labels, Mapping) and not _holds_ranges(labels)
    if by_sample and any(cell_text(name) in samples for name in labels):
        return pd.DataFrame(list(labels.items()), columns=["sample", "group"], dtype=object)
    if isinstance(labels, pd.Series) and not labels.index.equals(pd.RangeIndex(len(labels))):
        return pd.DataFrame({"sample": labels.index.to_flat_index(), "group": labels.to_numpy()})
    return labels


def _holds_ranges(labels: Mapping[Any, Any]) -> bool:
    """Whether a dict gives each group its samples, rather than each sample its group."""
    spans = {one for one in labels.values() if isinstance(one, str) and (span := _RANGE.match(one)) and span[2]}
    return len(spans) == len(labels) or any(map(pd.api.types.is_list_like, labels.values()))


def describe(labels: Any, samples: pd.Index, options: ScudoOptions, key: str) -> pd.DataFrame:
    """A row for each of ``samples``, from :func:`tabulated` labels.

    ``group`` is empty where none is given; the other columns are the table's.
    """
    if isinstance(labels, Mapping):
        return _from_ranges(labels, samples, key)
    if isinstance(labels, pd.DataFrame):
        return _from_table(labels, samples, options, key)
    if np.ndim(labels) != 1:
        raise InputError(f"{key} must be a file, a table, a label for each sample, or column ranges")
    if len(labels) != len(samples):
        raise InputError(
            f"{key} has {len(labels):,} labels for {len(samples):,} samples; give one for each column, in order, "
            "or a table of sample and group"
        )
    return pd.DataFrame({"group": _group_names(pd.Series(list(labels), dtype=object)).to_numpy()})


def in_order(groups: Iterable[str]) -> list[str]:
    """The distinct groups, sorted without regard to case, as R does."""
    return sorted(set(groups) - {""}, key=lambda name: (name.casefold(), name))


def columns_of(ranges: Any, samples: pd.Index, key: str) -> np.ndarray:
    """Which ``samples`` are named by ``ranges``: numbers and ranges that count samples from 1, names and globs.

    >>> columns_of("[1-2, d]", pd.Index(list("abcd")), "test_samples")
    array([ True,  True, False,  True])
    """
    return _columns_of_each([ranges], samples, key)[0]


def _columns_of_each(lists: Iterable[Any], samples: pd.Index, key: str) -> np.ndarray:
    listed = [_items(ranges, samples) for ranges in lists]
    as_places = _numbers_are_places([item for items in listed for item in items if item.isdecimal()], samples, key)
    chosen = np.zeros((len(listed), len(samples)), bool)
    for taken, items in zip(chosen, listed, strict=True):
        for item in items:
            taken[_columns_named(item, samples, as_places, key)] = True
    return chosen


def _numbers_are_places(numbers: list[str], samples: pd.Index, key: str) -> bool:
    """Samples may be named by numbers. One reading then holds for all ``numbers``: names, or places."""
    as_names = all(item in samples for item in numbers)
    as_places = all(item[0] != "0" and int(item) <= len(samples) for item in numbers)
    if as_names and as_places and (unclear := [item for item in numbers if samples[int(item) - 1] != item]):
        item = unclear[0]
        raise InputError(
            f"{key} has {item}, which is one sample's name and another's place; "
            f"write {item}-{item} for the place, or name:{item} for the name"
        )
    return as_places


def _columns_named(item: str, samples: pd.Index, as_places: bool, key: str) -> np.ndarray | slice:
    """The columns that one name, glob, place or range means."""
    span = None if item in samples and not (as_places and item.isdecimal()) else _RANGE.fullmatch(item)
    if not span:
        return samples.isin(select(samples, [item if item in samples else item.removeprefix("name:")], key, "sample"))
    first, last = int(span[1]), int(span[2] or span[1])
    if not 1 <= first <= last <= len(samples):
        raise InputError(
            f"{key} has the range {item}, but the samples are 1-{len(samples)}; "
            "count from 1, without the columns of identifiers"
        )
    return slice(first - 1, last)


def _items(ranges: Any, samples: pd.Index) -> list[str]:
    entries = map(cell_text, ranges if pd.api.types.is_list_like(ranges) else [ranges])
    parts = ([entry] if entry in samples else re.split("[,;]", entry.strip("[]")) for entry in entries)
    return [item.strip() for items in parts for item in items]


def _from_ranges(ranges: Mapping[Any, Any], samples: pd.Index, key: str) -> pd.DataFrame:
    groups = np.full(len(samples), "", dtype=object)
    if not all(map(cell_text, ranges)):
        raise InputError(f"{key} has a range without a group; write '{key}={{control:[1-9,12],affected:13-20}}'")
    for name, chosen in zip(ranges, _columns_of_each(ranges.values(), samples, key), strict=True):
        if (twice := chosen & (groups != "")).any():
            raise InputError(f"{key} puts {some(samples[twice])} in {groups[twice][0]} and in {name}; mend the ranges")
        groups[chosen] = cell_text(name)
    return pd.DataFrame({"group": groups})


def _from_table(table: pd.DataFrame, samples: pd.Index, options: ScudoOptions, key: str) -> pd.DataFrame:
    if table.index.name is None and not pd.api.types.is_integer_dtype(table.index):
        table = table.rename_axis("row name")
    table = with_text_header(table, key).apply(as_text)
    named = {role: name for role, name in options.columns.items() if role != "gene" and key == "labels"}
    require_named(table, named, key)
    sample, place = _sample_column(table, samples, named.get("sample"))
    if place.max() < 0:
        return pd.DataFrame({"group": [""] * len(samples)})
    source = _group_column(table, sample, options, key)
    groups = _group_names(table[source])
    table = (table if source == options.fold_by else table.drop(columns=source)).assign(group=groups)  # it is no batch
    table = table.set_axis(place)[place >= 0]
    table = table[(table["group"] != "") | ~table.index.isin(table.index[table["group"] != ""])]
    if (rivals := table["group"].groupby(level=0).nunique() > 1).any():
        at = rivals.idxmax()
        raise InputError(f"{key} puts {samples[at]} in {some(table['group'].loc[at].unique())}; give it one group")
    return table[~table.index.duplicated()].reindex(range(len(samples)), fill_value="")


def _sample_column(table: pd.DataFrame, samples: pd.Index, named: str | None) -> tuple[str, np.ndarray]:
    """The column that names the most ``samples``, and the sample that each of its rows means."""
    usual = candidates(table, SAMPLE_NAMES, named)
    places = {name: _match(table[name], samples) for name in usual}

    def merit(name: str) -> float:
        """Where samples are named by numbers, the row numbers that R and pandas write match them too."""
        unnamed = plain(name) in ("column1", "unnamed0", "index", "x")
        return len(set(places[name]) - {-1}) * TRUST ** ((name in usual) - unnamed)

    if named is None and max(map(merit, places), default=0) < len(samples):  # else no other could do better
        places |= {name: _match(table[name], samples) for name in table if name not in places}
    best = max(places, key=merit)
    return best, places[best]


def _group_column(table: pd.DataFrame, sample: str, options: ScudoOptions, key: str) -> str:
    """The column that ``columns.group`` names, or one with a usual name, or else the only one that is left."""
    others = [name for name in table if name != sample]
    found = candidates(others, (), options.columns["group"]) if "group" in options.columns else []
    found = found or candidates(others, GROUP_NAMES)
    in_design = (options.fold_by, *map(options.columns.get, DESIGN_COLUMNS))
    found = found or [name for name in others if name not in in_design and not name.startswith("column ")]
    if not found or (len(found) > 1 and plain(found[0]) not in GROUP_NAMES):
        raise InputError(f"{key} has no column called group (found: {some(table, 8)}); set columns.group=NAME")
    return found[0]


def _match(names: pd.Series, samples: pd.Index) -> np.ndarray:
    """The sample that each name means, or -1. Names may have lost zeros to a spreadsheet, or been mended by R."""
    place = samples.get_indexer(names)
    free = np.setdiff1d(np.arange(len(samples)), place)
    if len(free) and (place < 0).any():
        keys = pd.Series(free, [loosely(name) for name in samples[free]])
        keys = keys[~keys.index.duplicated(keep=False)]
        # A table that lists both 01 and 1 means two samples.
        spellings = pd.Series({name: loosely(name) for name in set(names) - {""}}, dtype=object)
        meant = spellings[~spellings.duplicated(keep=False)].map(keys)
        place = np.where(place < 0, names.map(meant).fillna(-1), place).astype(int)
    return place


def loosely(name: str) -> str:
    """What is left of a sample's name after R or a spreadsheet has had it."""
    return re.sub(r"^x?0*(?=\d)", "", re.sub(r"[\W_]", ".", name.casefold()))


def _group_names(column: pd.Series) -> pd.Series:
    """Labels as text. Those that differ only in letter case or spacing are one, under its commonest spelling."""
    names = as_text(column)
    names = names.mask(names.isin(NO_LABEL), "")
    spellings: dict[str, str] = {}
    return names.map({name: spellings.setdefault(_group_key(name), name) for name in names.value_counts().index})


def respelt(labels: pd.Series, groups: list[str]) -> pd.Series:
    """``labels`` in the spelling of ``groups``, where they differ only in letter case or spacing."""
    spellings = {_group_key(name): name for name in groups}
    return labels.map(lambda name: name if name in groups else spellings.get(_group_key(name), name))


def _group_key(name: str) -> str:
    """Short codes may differ by case alone on purpose: AA, Aa and aa."""
    return " ".join(name.casefold().split()) if len(name) > 2 else name


def design_columns(described: pd.DataFrame, options: ScudoOptions) -> dict[str, np.ndarray]:
    """Each sample's batch and patient, from columns that ``options`` name or that have a usual name, if they vary."""
    columns = {}
    for role, usual in zip(DESIGN_COLUMNS, (BATCH_NAMES, PATIENT_NAMES), strict=True):
        named = options.columns.get(role)
        found = [] if named == OFF else candidates(described, usual, named)
        if found and described[found[0]].nunique() > 1:
            columns[role] = described[found[0]].mask(described[found[0]].isin(NO_LABEL), "").to_numpy()
    return columns | ({"batch": _folded_by(described, options.fold_by)} if options.fold_by else {})


def _folded_by(described: pd.DataFrame, name: str) -> np.ndarray:
    found = candidates(described, (), name)
    if not found:
        raise InputError(f"fold_by={name}: the labels have no such column; {suggest(name, described)}")
    values = described[found[0]].to_numpy()
    if (values == "").any():
        raise InputError(f"fold_by={name} is empty for {(values == '').sum():,} training samples; fill it in")
    if len(set(values)) < 2:
        raise InputError(f"fold_by={name} is {values[0]} for every training sample; name a column that varies")
    return values

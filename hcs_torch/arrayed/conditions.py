"""Doses, time points and other conditions: each is kept apart, whatever its column is called."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hcs_torch.errors import some
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import OFF, WELL_COLUMNS, candidates, plain
from hcs_torch.tables.doses import dose_columns, is_dose_step, parse_doses, unit_column
from hcs_torch.tables.features import is_annotation
from hcs_torch.tables.identify import describe
from hcs_torch.tables.roles import SAMPLE
from hcs_torch.tables.values import as_text, map_distinct, natural_key, plain_number

MOST_LEVELS = 24  # of a condition or a series of doses
FEWEST_COVERED = 0.6  # of all pairs of a reagent and a value; a batch or a clock time covers half at most
FEWEST_RECURRING = (
    0.2  # of reagents, under a second value with replicates of its own: a condition for part of a library
)
FEWEST_BALANCED = 0.75  # of reagents, with each value equally often: a design does that, and a measurement does not
FEWEST_DOSES, LEAST_DOSE_RANGE = 3, 8  # numbers under an unknown name are doses if there are as many, as far apart
UNEVEN_STEPS = 1.4  # the largest step of a dilution series over its smallest, in logarithms; 1, 2, 5, 10 has 1.32
_CLOCK = r".*\d:\d\d|\d{1,4}[-/.]\d\d?[-/.]\d{2,4}"
_REPEAT_NAME = re.compile(
    r".*(replica|repeat|duplicate|barcode|batch|operator|measurement|evaluation|object|catalog).*"
    r"|.*((?<!tem)plate(?!d)|(?<!candi)date|(?<!pro)file|path(?![ow])|link(?!er)).*"
    r"|(bio|tech)?(rep|run|copy|set|exp|experiment|trial|round|lot|user|reader|instrument|n|vendor|oligo|duplex|vial|tube)"
    r"(id|no|nr|number|name)?|(si|sh|sg|g)rna(no|nr|number|index)"
)
_CONDITION_NAME = re.compile(r".*(line|cell|donor|patient|strain|genotype|background|medium|stim|cond|cohort|moi).*")
_REPEAT_VALUE = re.compile(r"(?i)(r|rep|replicate|run|copy|batch|exp|set|#)?[\W_]*(\d|[a-f])")


@dataclass
class Design:
    """What the spare columns of a screen turned out to say."""

    wells: pd.DataFrame  # with condition, dose, dose_unit and dose_label
    conditions: pd.DataFrame  # a row a condition, in order and indexed by its label; a column for each that varies
    used: list[str]  # the spare columns that hold doses or conditions
    dose_column: str | None


def settle_design(wells: pd.DataFrame, spare: pd.DataFrame, named: Mapping[str, str], ledger: Ledger) -> Design:
    """Find each well's dose and condition. ``spare`` has the other columns of the input and layout, by well."""
    samples = wells[(wells["role"] == SAMPLE) & (wells["gene"] != "")]
    reagent = samples.groupby(["gene", "reagent"]).ngroup()
    unit = reagent.groupby([reagent, samples["replicate"]]).ngroup()
    dose_column = next(iter(dose_columns(spare.columns, named.get("dose"))), None)
    parts = _named_conditions(wells, samples, unit, spare, named, ledger)

    used = [] if dose_column is None else [dose_column]
    for name in _few_valued(spare, samples.index, reagent) if named.get("condition") != OFF else ():
        known = [part[samples.index] for part in (*parts.values(), *(spare[other] for other in used))]
        if not _parts_wells(spare[name][samples.index], reagent, unit, known, ledger):
            continue
        used.append(name)
        if dose_column is None and named.get("dose") != OFF and _is_series(spare[name][samples.index]):
            ledger.note(f"{name!r} looks like a series of doses and was taken as one; see columns.dose.")
            dose_column = name
        else:
            parts[name] = _levels(spare[name], samples.index)

    wells = wells.assign(**_doses(spare, dose_column), condition="")
    for values in parts.values():
        wells["condition"] = (wells["condition"] + " " + values).str.strip()
    labels = in_time_order(wells["condition"][samples.index].unique())
    screened = wells["condition"].isin(labels)
    ledger.leave_out("well", "no sample shares its time and condition", describe(wells[~screened]))
    if set(parts) - {"time"}:
        ledger.note(f"Each condition is scored by itself: {some(labels)}.")
    conditions = pd.DataFrame(parts, wells.index).groupby(wells["condition"]).first().reindex(labels)
    return Design(wells[screened], conditions, used, dose_column)


def in_time_order(times: Iterable[str]) -> list[str]:
    """Sort ``times`` by the number that they start with, and the others by name.

    >>> in_time_order(["day 10", "0.5 h", "day 9", "0,25 h", "-1 h"])
    ['-1 h', '0,25 h', '0.5 h', 'day 9', 'day 10']
    """

    def key(time: str) -> tuple[float, str, str]:
        number = re.match(r"-?\d+([.,]\d+)?", time)
        return float(number[0].replace(",", ".")) if number else math.inf, natural_key(time), time

    return sorted(times, key=key)


def _named_conditions(
    wells: pd.DataFrame,
    samples: pd.DataFrame,
    unit: pd.Series,
    spare: pd.DataFrame,
    named: Mapping[str, str],
    ledger: Ledger,
) -> dict[str, pd.Series]:
    """The condition and time, by their columns' names, if the library was screened again under them."""
    lines = candidates(spare.columns, WELL_COLUMNS["condition"], named.get("condition"))
    headers = {"condition": next(iter(lines), "condition"), "time": "time"}
    by_place = unit.groupby([unit, samples["well"].where(samples["reagent"] == "", "")]).ngroup()
    parts = {}
    for role in wells.columns.intersection(["condition", "time"]).sort_values():
        values = samples[role]
        reread = samples.duplicated(["plate", "well"]).sum() > samples.duplicated(["plate", "well", role]).sum()
        crossed = _crosses(by_place if role == "time" else unit, values) and not values.str.match(_CLOCK).any()
        if values.nunique() < 2:
            continue
        if role in named or reread or crossed or (role == "condition" and lines):
            parts[headers[role]] = wells[role]
        elif role == "time":
            ledger.note(f"The times {some(values.unique(), 3)} look like batches and were ignored; see columns.time.")
    return parts


def _few_valued(spare: pd.DataFrame, samples: pd.Index, reagent: pd.Series) -> list[str]:
    """The columns that could be a design: few values, or else a series for each treatment."""
    if not reagent.duplicated().any():
        return []
    some_rows = spare.loc[reagent.sort_values(kind="stable").index[: 50 * MOST_LEVELS]]
    most = max(MOST_LEVELS, len(some_rows) // 8)
    few = [name for name in spare if some_rows[name].nunique() <= most]
    # Words under an identifier's name, such as MCF7 under cell_id, may still be conditions.
    few = [
        name for name in few if not is_annotation(name) or pd.to_numeric(some_rows[name], errors="coerce").isna().all()
    ]
    return [name for name in few if plain(name) not in WELL_COLUMNS["time"] and spare[name][samples].nunique() > 1]


def _parts_wells(
    column: pd.Series, reagent: pd.Series, unit: pd.Series, known: list[pd.Series], ledger: Ledger
) -> bool:
    """Whether a column of the samples holds doses or conditions beyond those already ``known``."""
    name, values = str(column.name), map_distinct(as_text(column), plain_number)
    finer = unit.groupby([unit, *known], dropna=False).ngroup()
    replicated = bool(reagent.groupby([reagent, *known, values], dropna=False).size().median() > 1)
    if dose_columns([name]) or not (_is_diluted(column, reagent) or _is_design(column, values, finer, replicated)):
        return False
    if _counts_repeats(name, values.unique(), replicated):
        ledger.note(f"Wells that differ in {name!r} count as replicates; columns.condition={name} parts them.")
        return False
    return True


def _levels(column: pd.Series, samples: pd.Index) -> pd.Series:
    """Each well's condition in words. Samples with a blank, as beside TNF under stimulus, have "no stimulus"."""
    values = map_distinct(as_text(column), plain_number)
    return values.mask(values == "", f"no {column.name}") if (values[samples] == "").any() else values


def _crosses(unit: pd.Series, values: pd.Series) -> bool:
    pairs = len(pd.DataFrame({"unit": unit, "value": values}).drop_duplicates())
    expected = unit.nunique() * values.nunique()
    return pairs > unit.nunique() and pairs >= FEWEST_COVERED * expected


def _is_design(column: pd.Series, values: pd.Series, unit: pd.Series, replicated: bool) -> bool:
    """Whether the same reagents recur under the values of a column, as they do under conditions.

    ``replicated`` says that a reagent has several wells under one value, which it would not under a batch's name.
    """
    if values.nunique() > MOST_LEVELS or values.str.match(_CLOCK).any():
        return False
    crossed = _crosses(unit, values)
    if pd.to_numeric(column, errors="coerce").isna().all() and (values != "").all():
        return crossed or (replicated and (values.groupby(unit).nunique() > 1).mean() >= FEWEST_RECURRING)
    if not crossed:
        return False
    # Numbers may be a measurement, and words among blanks may be remarks.
    counts = values.groupby([unit, values]).size().unstack(fill_value=0)
    balanced = (counts.min(axis=1) == counts.max(axis=1)).mean() >= FEWEST_BALANCED
    return bool(balanced) and unit.nunique() > 1


def _counts_repeats(name: str, values: Iterable[str], replicated: bool) -> bool:
    """Whether a column only numbers repeats: by its name, or as rep1, rep2 do.

    Under an unknown name, 1, 2, 3 or A, B, C do so unless the wells are ``replicated`` without them.
    """
    if _REPEAT_NAME.fullmatch(plain(name)):
        return True
    matches = [_REPEAT_VALUE.fullmatch(value) for value in values]
    counters = sorted(int(match[2].lower().translate(str.maketrans("abcdef", "123456"))) for match in matches if match)
    if counters != list(range(1, len(matches) + 1)):
        return False
    return all(match and match[1] for match in matches) or not (replicated or _CONDITION_NAME.fullmatch(plain(name)))


def _is_diluted(column: pd.Series, reagent: pd.Series) -> bool:
    """Whether most reagents have a series of even dilutions in a column, each perhaps from its own top dose."""
    amounts = pd.to_numeric(column, errors="coerce")
    levels = pd.DataFrame({"reagent": reagent, "log": np.log(amounts.where(amounts > 0).astype(float))})
    levels = levels.dropna().drop_duplicates().sort_values("log")
    steps = levels.groupby("reagent")["log"].diff().groupby(levels["reagent"]).agg(["min", "max", "count"])
    even = (steps["count"] >= FEWEST_DOSES) & (steps["max"] < UNEVEN_STEPS * steps["min"])
    return bool(even.sum() >= FEWEST_BALANCED * reagent.nunique())


def _is_series(column: pd.Series) -> bool:
    amounts = np.unique(parse_doses(column).amounts)
    positive = amounts[amounts > 0]
    return (
        bool((amounts >= 0).all()) and len(positive) >= FEWEST_DOSES and positive[-1] >= LEAST_DOSE_RANGE * positive[0]
    )


def _doses(spare: pd.DataFrame, name: str | None) -> dict[str, object]:
    """Each well's dose as a number, its unit, and as a label: text that is no dose stays as it was written."""
    if name is None:
        return {"dose": np.nan, "dose_unit": "", "dose_label": ""}
    units = unit_column(spare.columns)
    doses = parse_doses(spare[name], None if units is None else spare[units], strict=True)
    amounts = map_distinct(pd.Series(doses.amounts, spare.index).fillna(-np.inf), lambda amount: f"{amount:.6g}")
    labels = (("step " if is_dose_step(name) else "") + amounts + " " + doses.units).str.strip()
    labels = labels.where(np.isfinite(doses.amounts), as_text(spare[name]).where(doses.stray, ""))
    return {"dose": doses.amounts, "dose_unit": doses.units, "dose_label": labels}

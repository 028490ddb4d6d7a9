"""Time points and conditions: each gets its own columns, and is never averaged with another."""

import math
import re
from collections.abc import Iterable, Mapping

import pandas as pd

from hcs_torch.errors import some
from hcs_torch.ledger import Ledger
from hcs_torch.tables.identify import describe
from hcs_torch.tables.layout import UNUSED
from hcs_torch.tables.roles import SAMPLE
from hcs_torch.tables.values import natural_key

FEWEST_COVERED = 0.6  # of all pairs of a reagent and a value; a batch or a clock time covers half at most
_CLOCK = r".*\d:\d\d|\d{4}-\d\d-\d\d"


def settle_times(wells: pd.DataFrame, named: Mapping[str, str], ledger: Ledger) -> pd.DataFrame:
    """Put in ``time`` each well's condition and time, of those under which the library was screened again."""
    samples = wells[(wells["role"] == SAMPLE) & (wells["gene"] != "")]
    reagent = samples["reagent"].where(samples["reagent"] != "", samples["well"])
    unit = samples.groupby([samples["gene"], reagent, samples["replicate"]]).ngroup()

    def repeats_library(values: pd.Series) -> bool:
        pairs = len(pd.DataFrame({"unit": unit, "value": values}).drop_duplicates())
        return values.nunique() > 1 and pairs >= FEWEST_COVERED * unit.nunique() * values.nunique()

    axes = []
    for name in wells.columns.intersection(["condition", "time"]).sort_values():
        values = samples[name]
        reread = samples.duplicated(["plate", "well"]).sum() > samples.duplicated(["plate", "well", name]).sum()
        if name in named or reread or (repeats_library(values) and not values.str.match(_CLOCK).any()):
            axes.append(name)
        elif name == "time" and values.nunique() > 1:
            ledger.note(f"The times {some(values.unique(), 3)} look like batches and were ignored; see columns.time.")
    if "condition" in axes:
        ledger.note(f"Each condition is scored by itself: {some(samples['condition'].unique())}.")

    time = pd.Series("", index=wells.index, dtype=object)
    for name in axes:
        time = (time + " " + wells[name]).str.strip()
    for name in wells.columns[wells.columns.str.startswith(UNUSED)]:
        if samples[name].groupby([unit, time[samples.index]]).nunique().gt(1).mean() > FEWEST_COVERED:
            column = name.removeprefix(UNUSED)
            ledger.note(f"Wells that differ in {column!r} count as replicates; columns.condition={column} parts them.")
    screened = time.isin(time[samples.index].unique())
    ledger.leave_out("well", "no sample shares its time and condition", describe(wells[~screened]))
    return wells.assign(time=time)[screened]


def in_time_order(times: Iterable[str]) -> list[str]:
    """Sort ``times`` by the number that they start with, and the others by name.

    >>> in_time_order(["day 10", "0.5 h", "day 9", "0,25 h", "-1 h"])
    ['-1 h', '0,25 h', '0.5 h', 'day 9', 'day 10']
    """

    def key(time: str) -> tuple[float, str, str]:
        number = re.match(r"-?\d+([.,]\d+)?", time)
        return float(number[0].replace(",", ".")) if number else math.inf, natural_key(time), time

    return sorted(times, key=key)

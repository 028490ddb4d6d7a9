"""Controls that differ from all other wells, for lying in columns of their own or lacking the solvent.

Every treatment then looks active. Different compounds have no reason to act in one way and to one degree, so where
that is all they show, the treated wells give the centre and the controls only the noise. Solvent that was not
topped up follows the dose, so the same goes for the wells of each dose.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from hcs_torch.errors import some
from hcs_torch.experiments.profiles.method.activity import FEWEST_TREATMENTS
from hcs_torch.experiments.profiles.method.wells import WellTable
from hcs_torch.ledger import Ledger

CHECK, DOSE_CHECK = "Offset controls", "Offset doses"
# The upper quartile of the treatments' p-values is 0.75 if all are inert, and 0.5 if half are.
QUARTILE = 0.75
SUSPECT = 0.4  # under it, too few treatments look inert
LEAST_RISE = 0.2  # of it, if an offset was the cause
SMALL_P, MOST_LEFT = 0.05, 0.75  # of the p-values under that; an offset that makes few of them can stay
LIKE_CONTROLS = 0.1  # of the treatments. If so many lie with the controls, it is the others that have moved


def suspect_plates(table: WellTable, activity: pd.DataFrame) -> np.ndarray:
    """Which plates (plates,) hold controls and many compounds, of which hardly any look inert."""
    wells = pd.DataFrame({"p": table.wells["treatment"].map(activity.set_index("treatment")["p"])})
    wells = wells.assign(compound=table.wells["compound"].mask(table.is_control), control=table.is_control)
    plates = wells.groupby(table.plate_codes)
    varied = plates["control"].any() & (plates["compound"].nunique() >= FEWEST_TREATMENTS)
    return (varied & (plates["p"].quantile(QUARTILE) < SUSPECT)).to_numpy()


def explains(table: WellTable, plates: np.ndarray, before: pd.DataFrame, after: pd.DataFrame, ledger: Ledger) -> bool:
    """Whether centring these ``plates`` on their treated wells leaves most treatments inert, and makes few active."""
    wells = table.wells[plates[table.plate_codes]]
    before, after = (activity[activity["treatment"].isin(wells["treatment"])] for activity in (before, after))
    if not _was_offset(before, after):
        return False
    ledger.check(
        CHECK,
        "warn",
        f"On {some(wells['plate'].unique(), 3)}, most compounds differ from the controls in the same way and by as "
        "much, as if the controls had another solvent or their place mattered. Each was therefore measured against "
        f"the typical treated well, which leaves {after['active'].sum():,} active in place of "
        f"{before['active'].sum():,}. If they truly all act alike, set position=false.",
    )
    return True


def _was_offset(before: pd.DataFrame, after: pd.DataFrame) -> bool:
    mostly_inert = after["p"].quantile(QUARTILE) > max(SUSPECT, before["p"].quantile(QUARTILE) + LEAST_RISE)
    fewer = (after["p"] < SMALL_P).sum() < MOST_LEFT * (before["p"] < SMALL_P).sum()
    return bool(mostly_inert and fewer and (after["active"] & ~before["active"]).mean() <= LIKE_CONTROLS)


def dose_levels(activity: pd.DataFrame) -> Iterator[pd.Series]:
    """The ways in which treatments may share an amount of solvent, as a name for each; NaN without a dose.

    From stocks of one strength it goes by the dose, and from others by the step in a compound's own series.
    """
    dose = activity["dose"].mask(activity["dose"] == "")
    if dose.nunique() < 2:
        return
    yield "dose " + dose
    amount = pd.to_numeric(dose.str.partition(" ")[0], errors="coerce")  # without its unit
    step = amount.groupby(activity["compound"]).rank(method="dense", ascending=False)
    if (dose.groupby(step).nunique() > 1).any():
        yield step.map("step {:.0f} from the top".format, na_action="ignore")


def suspect_levels(level: pd.Series, activity: pd.DataFrame) -> pd.Series:
    """``level`` where it has many compounds, of which hardly any look inert; NaN elsewhere."""
    groups = activity.groupby(level)
    suspect = (groups["compound"].nunique() >= FEWEST_TREATMENTS) & (groups["p"].quantile(QUARTILE) < SUSPECT)
    return level.where(level.isin(suspect.index[suspect]))


def offset_levels(level: pd.Series, before: pd.DataFrame, after: pd.DataFrame) -> pd.Series:
    """``level`` where centring it on its own wells leaves most treatments inert, and makes few active."""
    offset = [name for name, rows in before.groupby(level) if _was_offset(rows, after.loc[rows.index])]
    return level.where(level.isin(offset))


def at_levels(table: WellTable, level: pd.Series) -> np.ndarray:
    """The code (wells,) of the ``level`` of each well's treatment, or -1."""
    return np.where(table.is_control, -1, pd.factorize(level)[0][table.treatment_codes])


def check_doses(levels: list[str], before: pd.DataFrame, after: pd.DataFrame, ledger: Ledger) -> None:
    """Say that an offset was taken off these ``levels``."""
    ledger.check(
        DOSE_CHECK,
        "warn",
        f"At {some(levels, 3)}, most compounds differ from the controls in the same way and by as much, as if the "
        "solvent had not been topped up. Each was therefore also measured against the typical well of its dose, which "
        f"leaves {after['active'].sum():,} active in place of {before['active'].sum():,}. If they truly all act alike, "
        "set position=false.",
    )

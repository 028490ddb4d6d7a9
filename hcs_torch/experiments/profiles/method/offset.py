"""Controls that differ from all other wells, for lying in columns of their own or lacking the solvent.

Every treatment then looks active. Different compounds have no reason to act in one way and to one degree, so where
that is all they show, the treated wells give the centre and the controls only the noise.
"""

import numpy as np
import pandas as pd

from hcs_torch.errors import some
from hcs_torch.experiments.profiles.method.activity import FEWEST_TREATMENTS
from hcs_torch.experiments.profiles.method.wells import WellTable
from hcs_torch.ledger import Ledger

CHECK = "Offset controls"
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
    mostly_inert = after["p"].quantile(QUARTILE) > max(SUSPECT, before["p"].quantile(QUARTILE) + LEAST_RISE)
    fewer = (after["p"] < SMALL_P).sum() < MOST_LEFT * (before["p"] < SMALL_P).sum()
    if not (mostly_inert and fewer and (after["active"] & ~before["active"]).mean() <= LIKE_CONTROLS):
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

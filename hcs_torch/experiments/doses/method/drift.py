"""A slight trend that the inert curves share, as a gradient along the doses, an edge or the solvent causes."""

import numpy as np
import pandas as pd
from scipy.special import bdtr, stdtr

from hcs_torch.experiments.doses.method.titrations import PERCENT, Z_SCORE, Titrations
from hcs_torch.ops.sort import MAD_TO_SD
from hcs_torch.tables.wells import MOST_COLUMNS

SLIGHT = {PERCENT: 25.0, Z_SCORE: 4.0}  # effects; position and solvent rarely do more
FEWEST_SLIGHT = 10  # curves, to tell whether they share a trend
FALSE_ALARM = 0.01  # the chance that any feature of a screen without such a trend is found to have one


def discount_trends(fits: pd.DataFrame, titrations: Titrations) -> tuple[pd.DataFrame, np.ndarray]:
    """The trends of each feature, overall and by lane, and each curve's p-value of being no more than an artefact."""
    groups = [fits["feature"]]
    if titrations.plates is not None:
        lane = _lanes(titrations.plates.wells, titrations)[fits["titration"]]
        groups.append(fits["feature"] * (lane.max() + 1) + lane)
    trends = [_shared_trends(fits, group, titrations.scales) for group in groups]
    p = [_p_beyond_trend(fits, group, found) for group, found in zip(groups, trends, strict=True)]
    return pd.concat(trends, ignore_index=True), np.maximum.reduce(p)


def _lanes(wells: pd.DataFrame, titrations: Titrations) -> np.ndarray:
    """A number that titrations share if they start and end in the same columns or, running downwards, rows."""
    dosed = wells[["row", "column"]].assign(titration=titrations.titration, dose=titrations.dose)
    by_titration = dosed[dosed["titration"] >= 0].sort_values("dose", kind="stable").groupby("titration")
    first, last = by_titration.first(), by_titration.last()
    across = first["column"] * (MOST_COLUMNS + 1) + last["column"]
    down = -(first["row"] * (MOST_COLUMNS + 1) + last["row"])
    lane = across.where(first["column"] != last["column"], down.where(first["row"] != last["row"], 0))
    return pd.factorize(lane.reindex(range(len(titrations.labels)), fill_value=0))[0]


def _shared_trends(fits: pd.DataFrame, group: pd.Series, scales: pd.Series) -> pd.DataFrame:
    """A row for each ``group`` whose slight curves lean one way: ``feature``, median ``effect``, ``spread``, ``count``.

    Where they are most of the curves, the trend ``is_artefact``. Among mostly active ones, it may be weak activity.
    """
    is_slight = fits["effect"].abs() < scales.map(SLIGHT).to_numpy(float)[fits["feature"]]
    effect, member = fits["effect"][is_slight], group[is_slight]
    by_group = effect.groupby(member)
    deviation = (effect - by_group.transform("median")).abs()
    trends = pd.DataFrame(
        {
            "feature": fits["feature"][is_slight].groupby(member).first(),
            "effect": by_group.median(),
            "spread": MAD_TO_SD * deviation.groupby(member).median(),
            "count": by_group.size(),
        }
    )
    rising, falling = ((np.sign(effect) == sign).groupby(member).sum() for sign in (1, -1))
    sign_test = 2 * bdtr(np.minimum(rising, falling), rising + falling, 0.5)
    tested = trends["count"] >= FEWEST_SLIGHT
    trends = trends[tested & (sign_test * tested.sum() < FALSE_ALARM)]
    return trends.assign(is_artefact=2 * trends["count"] > group.value_counts()[trends.index])


def _p_beyond_trend(fits: pd.DataFrame, group: pd.Series, trends: pd.DataFrame) -> np.ndarray:
    """The p-value that each curve's effect is only its group's artefact; 0 where the group has none."""
    artefacts = trends[trends["is_artefact"]]
    if artefacts.empty:
        return np.zeros(len(fits))
    effect, spread, count = artefacts[["effect", "spread", "count"]].reindex(group).to_numpy().T
    distance = np.abs(fits["effect"].to_numpy() - effect) / np.maximum(spread, 1e-12)
    return np.nan_to_num(2 * stdtr(count - 1, -distance))

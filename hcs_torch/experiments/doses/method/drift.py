"""A slight trend that the inert curves share, as a gradient along the doses or the solvent causes."""

import numpy as np
import pandas as pd
from scipy.special import bdtr, stdtr

from hcs_torch.experiments.doses.method.titrations import PERCENT, Z_SCORE
from hcs_torch.ops.sort import MAD_TO_SD

SLIGHT = {PERCENT: 25.0, Z_SCORE: 4.0}  # effects; position and solvent rarely do more
FEWEST_SLIGHT = 10  # curves, to tell whether they share a trend
FALSE_ALARM = 0.01  # the chance that any feature of a screen without such a trend is found to have one


def shared_trends(fits: pd.DataFrame, scales: pd.Series) -> pd.DataFrame:
    """A row for each feature whose slight curves lean one way: their median ``effect``, its ``spread`` and ``count``.

    Where they are most of the curves, the trend ``is_artefact``. Among mostly active ones, it may be weak activity.
    """
    limit = scales.map(SLIGHT).to_numpy(float)[fits["feature"]]
    slight = fits.loc[fits["effect"].abs() < limit, ["feature", "effect"]]
    by_feature = slight.groupby("feature")["effect"]
    deviation = (slight["effect"] - by_feature.transform("median")).abs()
    trends = pd.DataFrame(
        {
            "effect": by_feature.median(),
            "spread": MAD_TO_SD * deviation.groupby(slight["feature"]).median(),
            "count": by_feature.size(),
        }
    )
    rising, falling = ((np.sign(slight["effect"]) == sign).groupby(slight["feature"]).sum() for sign in (1, -1))
    sign_test = 2 * bdtr(np.minimum(rising, falling), rising + falling, 0.5)
    trends = trends[(trends["count"] >= FEWEST_SLIGHT) & (sign_test < FALSE_ALARM / len(scales))]
    return trends.assign(is_artefact=2 * trends["count"] > fits["feature"].value_counts()[trends.index])


def p_beyond_trend(fits: pd.DataFrame, trends: pd.DataFrame) -> np.ndarray:
    """The p-value that each curve's effect is only its feature's artefact; 0 where the feature has none."""
    artefacts = trends[trends["is_artefact"]]
    if artefacts.empty:
        return np.zeros(len(fits))
    effect, spread, count = artefacts[["effect", "spread", "count"]].reindex(fits["feature"]).to_numpy().T
    distance = np.abs(fits["effect"].to_numpy() - effect) / np.maximum(spread, 1e-12)
    return np.nan_to_num(2 * stdtr(count - 1, -distance))

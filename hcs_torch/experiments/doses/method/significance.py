"""Each curve's test against a flat line, allowing for spoilt wells and for errors that replicates share."""

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtri

from hcs_torch.ops.curves.fit import PARAMETERS, trend_p
from hcs_torch.ops.plates.hits import SPOILT_SHARE

# A flat curve spends only part of its midpoint and slope, so by chance alone its misfit is this much larger.
FLAT_MISFIT = 1.15
LEAST_RATIO = 1.2  # of misfit to replicate variance; heavy tails alone give a little over 1
FALSE_ALARM = 0.01  # the chance that a feature with independent replicates is found to have a shared error


def p_of_trend(fits: pd.DataFrame) -> np.ndarray:
    """The p-value of the F test, with the noise that the screen's replicates share added to each curve's own."""
    return _p(fits["rss"] + fits["hidden_rss"], fits["flat_rss"] + fits["hidden_rss"], fits["wells"])


def p_without_one(fits: pd.DataFrame) -> np.ndarray:
    """The same without the well that does most for the curve."""
    unexplained = (1 - fits["r2_without_one"]) * fits["flat_rss"]
    return _p(unexplained + fits["hidden_rss"], fits["flat_rss"] + fits["hidden_rss"], fits["wells"] - 1)


def p_despite_a_spoilt_well(p: np.ndarray, without_one: np.ndarray) -> np.ndarray:
    """A p-value that holds even if some of the curves have one spoilt well, however extreme."""
    return np.maximum(p, SPOILT_SHARE * without_one)


def shared_variance(fits: pd.DataFrame) -> pd.Series:
    """By feature, how far the mean square of doses about their curves exceeds that of replicates, if it clearly does.

    Replicates that come from one dilution plate, or lie in one place, agree better than they are right.
    """
    spare, repeats = fits["doses"] - PARAMETERS, fits["wells"] - fits["doses"]
    telling = fits[(spare > 0) & (repeats > 0) & (fits["rss"] > 0)]
    spare, repeats = spare[telling.index].astype(int), repeats[telling.index].astype(int)
    misfit, pure = (telling["rss"] - telling["pure_rss"]) / spare / FLAT_MISFIT, telling["pure_rss"] / repeats
    # Each is scaled so that its median is the variance. Medians and a sign test let no outlier decide.
    misfit, pure = misfit / _median_of_mean_square(spare), pure / _median_of_mean_square(repeats)
    by_feature = pd.DataFrame({"misfit": misfit, "pure": pure, "more": misfit > pure}).groupby(telling["feature"])
    z = (2 * by_feature["more"].mean() - 1) * np.sqrt(by_feature.size())
    misfit, pure = by_feature["misfit"].median(), by_feature["pure"].median()
    return (misfit - pure)[(z > -ndtri(FALSE_ALARM)) & (misfit > LEAST_RATIO * pure)]


def with_shared_noise(fits: pd.DataFrame, variance: pd.Series) -> pd.DataFrame:
    """``fits`` with ``hidden_rss``, which the agreement of replicates hides, and with intervals that allow for it."""
    if variance.empty:
        return fits.assign(hidden_rss=0.0)
    hidden = (fits["wells"] - fits["doses"]) * fits["feature"].map(variance).fillna(0)
    wider = np.sqrt(1 + hidden / fits["rss"]).fillna(1)
    with np.errstate(all="ignore"):
        limits = {name: fits["ec50"] * (fits[name] / fits["ec50"]) ** wider for name in ("ec50_low", "ec50_high")}
    return fits.assign(hidden_rss=hidden, **limits)


def _median_of_mean_square(freedom: pd.Series) -> pd.Series:
    """Wilson and Hilferty's median of chi-squared over its degrees of ``freedom``."""
    return (1 - 2 / (9 * freedom)) ** 3


def _p(rss: pd.Series, flat_rss: pd.Series, wells: pd.Series) -> np.ndarray:
    return trend_p(*(torch.tensor(column.to_numpy()) for column in (rss, flat_rss, wells))).numpy()

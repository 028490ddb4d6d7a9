"""What follows from a curve's parameters: its test, effect, absolute IC50, area and flags."""

import numpy as np
import pandas as pd
from scipy.special import expit

from hcs_torch.errors import some
from hcs_torch.experiments.doses.method.significance import p_despite_a_spoilt_well, p_of_trend, p_without_one
from hcs_torch.experiments.doses.method.titrations import AS_GIVEN, PERCENT
from hcs_torch.experiments.doses.options import DosesOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.curves.fit import PARAMETERS

BELL_ERRORS = 3.5  # standard errors that the response must come back by; noise does that in about one curve in 1,000
BELL_SHARE = 0.2  # and the share of the curve's effect
FEWEST_REPEATS = 3  # wells beyond the first of each dose, from which their spread tells the noise
TREND_P = 0.05  # a trend that passes this with all wells and not without one of them rests on that well
KEPT_R2 = 0.7  # if the other wells keep less than this share of its R²
FEWEST_CURVES = 5  # of a feature, for their median to be its noise
LEAST_NOISE = 0.02  # of a curve's own spread; rounding in faultless data makes no stray well
STRAY_SDS, STRAY_SHARE = 6.0, 0.4  # a well this far from its curve, with this share of the residuals, steers the fit
NEAR = 0.3  # untreated responses within this share of 1 or 100 are taken as relative to a control


def response_at(fits: pd.DataFrame, dose: np.ndarray) -> np.ndarray:
    """The fitted responses at ``dose`` (curves,) or (points, curves)."""
    top, bottom, hill, ec50 = (fits[name].to_numpy() for name in ("top", "bottom", "hill", "ec50"))
    with np.errstate(divide="ignore"):
        return bottom + (top - bottom) * expit(hill * np.log(ec50 / dose))


def measures(fits: pd.DataFrame, scales: pd.Series, options: DosesOptions, ledger: Ledger) -> dict[str, np.ndarray]:
    """The further columns of ``fits``, whose features have these ``scales``."""
    start, end = (response_at(fits, fits[name].to_numpy()) for name in ("lowest_dose", "highest_dose"))
    p, without_one = p_of_trend(fits), p_without_one(fits)
    return {
        "start": start,
        "effect": end - start,
        "p": p_despite_a_spoilt_well(p, without_one),
        "ic50": _ic50(fits, *_levels(fits, start, end, scales, options, ledger)),
        "auc": _mean_response(fits),
        "beyond_doses": ~fits["ec50"].between(fits["lowest_dose"], fits["highest_dose"]).to_numpy(),
        "one_well": _rests_on_one_well(fits, p, without_one),
    }


def _typical(values: pd.Series, fits: pd.DataFrame) -> pd.Series:
    """For each curve, the median over the curves of its feature."""
    return values.groupby(fits["feature"]).transform("median")


def _levels(
    fits: pd.DataFrame, start: np.ndarray, end: np.ndarray, scales: pd.Series, options: DosesOptions, ledger: Ledger
) -> tuple[np.ndarray, np.ndarray]:
    """For each curve, the response without treatment and the one at which the IC50 is read."""
    feature = fits["feature"].to_numpy()
    untreated = pd.Series(start).groupby(feature).median().reindex(range(len(scales))).to_numpy()
    if options.ic50_at is not None:
        return untreated[feature], np.full(len(fits), options.ic50_at)
    strongest = pd.Series(end).groupby(feature).max().reindex(range(len(scales))).to_numpy()
    as_given = (scales == AS_GIVEN).to_numpy()
    is_percent = (scales == PERCENT).to_numpy() | (as_given & (np.abs(untreated / 100 - 1) < NEAR))
    is_inhibition = as_given & (np.abs(untreated) < 50 * NEAR) & (np.abs(strongest / 100 - 1) < NEAR)
    is_fraction = as_given & (np.abs(untreated - 1) < NEAR) & ~is_inhibition
    half = np.select([is_percent, is_fraction, is_inhibition], [50, 0.5, 50], np.nan)
    for level in np.unique(half[as_given]):
        names = scales.index[as_given & (np.isnan(half) if np.isnan(level) else half == level)]
        where = "half of each curve's response at its lowest dose" if np.isnan(level) else f"a response of {level:g}"
        ledger.note(f"For {some(names, 3)}, the IC50 is read at {where}; ic50_at sets another.")
    control = np.select([is_percent, is_fraction, is_inhibition], [100, 1, 0], np.nan)[feature]
    control = np.where(np.isnan(control) & as_given[feature], start, control)
    return control, np.where(np.isnan(half[feature]) & (control > 0), control / 2, half[feature])


def _ic50(fits: pd.DataFrame, control: np.ndarray, level: np.ndarray) -> np.ndarray:
    """The dose at which a curve passes ``level``: infinite if no tested dose does, and 0 if it starts beyond it."""
    top, bottom, highest = (fits[name].to_numpy() for name in ("top", "bottom", "highest_dose"))
    with np.errstate(all="ignore"):
        crossing = fits["ec50"].to_numpy() * ((top - level) / (level - bottom)) ** (1 / fits["hill"].to_numpy())
    is_reached = (response_at(fits, highest) - level) * (control - level) <= 0
    crosses = (top - level) * (level - bottom) > 0
    return np.where(is_reached, np.where(crosses & (crossing <= highest), crossing, 0), np.inf)


def _mean_response(fits: pd.DataFrame) -> np.ndarray:
    """The area under each curve over the logarithms of its doses, divided by their range."""
    low, high = (fits["hill"] * np.log(fits[name] / fits["ec50"]) for name in ("lowest_dose", "highest_dose"))
    share_of_span = (np.logaddexp(0, high) - np.logaddexp(0, low)) / (high - low)
    return (fits["top"] + (fits["bottom"] - fits["top"]) * share_of_span).to_numpy()


def _noise(fits: pd.DataFrame) -> pd.Series:
    return np.sqrt(fits["rss"] / (fits["wells"] - PARAMETERS))


def least_bell(fits: pd.DataFrame) -> pd.Series:
    """The reversal from which each curve is a bell.

    A bell fits badly, so its own residuals overstate the noise: replicates tell it, or else the other curves.
    """
    start, end = (response_at(fits, fits[name].to_numpy()) for name in ("lowest_dose", "highest_dose"))
    repeats = fits["wells"] - fits["doses"]
    among_replicates = np.sqrt(fits["pure_rss"] / repeats.where(repeats >= FEWEST_REPEATS))
    spread = np.maximum(among_replicates, _typical(among_replicates, fits)).fillna(_typical(_noise(fits), fits))
    error = spread * np.sqrt(2 * fits["doses"] / fits["wells"])
    return np.maximum(BELL_ERRORS * error, BELL_SHARE * np.abs(end - start))


def _rests_on_one_well(fits: pd.DataFrame, p: np.ndarray, without_one: np.ndarray) -> np.ndarray:
    """Whether one well makes the trend, or strays so far that it bends the curve."""
    # A weak trend fails the test without any one well; only a well that explains much more than its share decides.
    decides = fits["r2_without_one"] < KEPT_R2 * (1 - fits["rss"] / fits["flat_rss"])
    makes_trend = (p < TREND_P) & (without_one > TREND_P) & decides.to_numpy()
    farthest = fits["largest_residual"]
    # The other curves tell the noise. Failing them, the other wells do: without a duplicate, twice its square goes.
    other_wells = np.sqrt((fits["rss"] - 2 * farthest**2).clip(lower=0) / (fits["wells"] - PARAMETERS))
    has_peers = fits.groupby("feature")["rss"].transform("size") >= FEWEST_CURVES
    usual = _typical(_noise(fits), fits).where(has_peers, other_wells)
    usual = np.maximum(usual, LEAST_NOISE * np.sqrt(fits["flat_rss"] / fits["wells"]))
    strays = (farthest > STRAY_SDS * usual) & (farthest**2 > STRAY_SHARE * fits["rss"])
    return makes_trend | strays.to_numpy()

"""Fitting every titration in every feature, and testing each curve for a trend."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from hcs_torch import progress
from hcs_torch.errors import InputError, some
from hcs_torch.experiments.doses.method.checks import check_curves
from hcs_torch.experiments.doses.method.drift import discount_trends
from hcs_torch.experiments.doses.method.measures import least_bell, measures
from hcs_torch.experiments.doses.method.significance import shared_variance, with_shared_noise
from hcs_torch.experiments.doses.method.titrations import WELLS_AT_ONCE, Titrations
from hcs_torch.experiments.doses.options import DosesOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.curves.fit import FEWEST_DOSES, PARAMETERS, CurveFit, fit_curves
from hcs_torch.ops.device import choose_device
from hcs_torch.ops.multiple_testing import adjust
from hcs_torch.ops.segments import take
from hcs_torch.run.result import Result, empty_table

FLAGS = ["beyond_doses", "bell_shape", "one_well"]
NUMBERS = [
    *("ec50", "ec50_low", "ec50_high", "unit", "hill", "top", "bottom", "ic50", "auc", "effect", "rss", "p", "fdr"),
    *("active", *FLAGS, "doses", "wells", "lowest_dose", "highest_dose", "scale"),
]
WIDEST = 100.0  # an interval of more than this many fold spans half of a usual dilution series
MOST_CUT = 2  # top doses that a bell may lose; a compound precipitates, or turns toxic, within so many
SECOND_TRY = 10  # times the p-value of a curve that lost doses, since choosing them gives noise another chance
TOO_FEW = f"under {FEWEST_DOSES} doses or {PARAMETERS + 1} wells with a value"


@dataclass(repr=False, kw_only=True)
class DosesResult(Result):
    """The curves, the most potent of the active ones first."""

    curves: pd.DataFrame
    plates: pd.DataFrame = empty_table()  # each plate's verdict, unless normalize is none
    wells: pd.DataFrame = empty_table()  # each well's z-scores, likewise
    titrations: Titrations
    origin: np.ndarray  # (curves, 2) the number of each curve's feature and titration
    drifting: list[str]  # the features in which a curve must also stand out from a shared trend
    sharing: list[str]  # those in which replicates share a part of their error
    ledger: Ledger


def fit_screen(titrations: Titrations, options: DosesOptions, ledger: Ledger) -> DosesResult:
    """Fit, test, flag and check all curves."""
    titrations = _with_free_names(titrations)
    device = choose_device(options.device)
    with ledger.stage("fit"):
        fits = _without_unfitted(_fit(titrations, device), titrations, ledger)
        fits = _up_to_the_turn(fits, titrations, device, ledger)
    with ledger.stage("test"):
        shared = shared_variance(fits)
        if sharing := titrations.scales.index[shared.index].tolist():
            ledger.note(
                f"In {some(sharing, 3)}, replicates share a part of their error; tests and intervals allow for it."
            )
        fits = with_shared_noise(fits, shared)
        fits = fits.assign(**measures(fits, titrations.scales, options, ledger))
        trends, p_of_artefact = discount_trends(fits, titrations)
        p = (
            np.maximum(fits["p"] * np.where(fits["is_cut"], SECOND_TRY, 1), p_of_artefact)
            .clip(upper=1)
            .to_numpy(copy=True)
        )
        fdr = adjust(torch.from_numpy(p)).numpy()
        fits = fits.assign(p=p, fdr=fdr, active=fdr <= options.fdr)
        check_curves(fits, trends, titrations, ledger)
        fits = _best_first(fits)
    staged = titrations.plates
    return DosesResult(
        curves=_labelled(fits, titrations),
        plates=pd.DataFrame() if staged is None else staged.quality.runs,
        wells=pd.DataFrame() if staged is None else staged.table(),
        titrations=titrations,
        origin=fits[["feature", "titration"]].to_numpy(),
        drifting=titrations.scales.index[trends["feature"][trends["is_artefact"]].unique()].tolist(),
        sharing=sharing,
        ledger=ledger,
    )


def _with_free_names(titrations: Titrations) -> Titrations:
    """A condition may be called as a column of the curves is: a long table has one called feature."""
    taken = {"treatment", "feature", *NUMBERS}
    conditions = [f"{name} (condition)" if name in taken else name for name in titrations.conditions]
    return replace(titrations, labels=titrations.labels.set_axis(["treatment", *conditions, "unit"], axis=1))


def _fit(titrations: Titrations, device: torch.device) -> pd.DataFrame:
    """A row for each feature and titration, with their numbers and the fields of a :class:`CurveFit`."""
    features, count = len(titrations.scales), len(titrations.labels)
    fields = np.full((len(CurveFit._fields), features, count), np.nan)
    step = max(WELLS_AT_ONCE // len(titrations.dose), 1)
    batches = list(titrations.batches())
    with progress.task("Fitting", features * count) as advance:
        for start in range(0, features, step):
            block = slice(start, start + step)
            responses = titrations.responses(block, device)
            for members, wells in batches:
                dose = torch.as_tensor(np.where(wells < 0, np.nan, titrations.dose[wells]), device=device)
                response = take(responses, torch.as_tensor(wells, device=device).clamp(min=0)).flatten(0, 1)
                fit = torch.stack(fit_curves(dose.repeat(len(responses), 1), response, advance))
                fields[:, block, members] = fit.unflatten(1, (len(responses), -1)).cpu().numpy()
    fits = pd.DataFrame(dict(zip(CurveFit._fields, fields.reshape(len(fields), -1), strict=True)), copy=False)
    return fits.assign(feature=np.arange(features).repeat(count), titration=np.tile(np.arange(count), features))


def _up_to_the_turn(fits: pd.DataFrame, titrations: Titrations, device: torch.device, ledger: Ledger) -> pd.DataFrame:
    """``fits`` with ``bell_shape``. One that turns back only at its top doses ``is_cut``, and fitted without them."""
    least = least_bell(fits)
    fits = fits.assign(bell_shape=fits["reversal"] > least, is_cut=False)
    for count in range(1, MOST_CUT + 1):
        bells = fits[fits["bell_shape"] & ~fits["is_cut"]]
        if bells.empty:
            break
        features, feature = np.unique(bells["feature"], return_inverse=True)
        members, titration = np.unique(bells["titration"], return_inverse=True)
        refits = _fit(titrations.without_top(count, features, members), device)
        refits = refits.iloc[feature * len(members) + titration].set_axis(bells.index)
        refits = refits.loc[refits["reversal"] <= least[bells.index], list(CurveFit._fields)]
        fits.loc[refits.index, [*refits, "is_cut"]] = refits.assign(is_cut=True)
    cut = fits[fits["is_cut"]]
    names = map("{}, {}".format, titrations.names(cut["titration"].to_numpy()), titrations.scales.index[cut["feature"]])
    ledger.leave_out("top end of a curve", "the response turns back there", names)
    return fits


def _without_unfitted(fits: pd.DataFrame, titrations: Titrations, ledger: Ledger) -> pd.DataFrame:
    unfitted = fits["rss"].isna().to_numpy().reshape(len(titrations.scales), -1)
    if unfitted.all():
        most = int(np.nan_to_num(fits["doses"].max()))
        raise InputError(
            f"no treatment has the {FEWEST_DOSES} doses and {PARAMETERS + 1} wells that a curve needs (the most doses "
            f"is {most}); check columns.dose and columns.treatment, or score single doses with experiment=plates"
        )
    features, lost_feature, lost = titrations.scales.index, unfitted.all(1), unfitted.all(0)
    ledger.leave_out("feature", "too few values for any curve", features[lost_feature])
    ledger.leave_out("treatment", TOO_FEW, titrations.names(np.flatnonzero(lost & ~titrations.is_control)))
    feature, titration = np.nonzero(unfitted & ~lost & ~lost_feature[:, None])
    ledger.leave_out("curve", TOO_FEW, map("{}, {}".format, titrations.names(titration), features[feature]))
    return fits[~unfitted.ravel()].reset_index(drop=True) if unfitted.any() else fits


def is_determined(curves: pd.DataFrame) -> pd.Series:
    """Whether each curve's EC50 can be quoted."""
    return (curves["ec50_high"] / WIDEST < curves["ec50_low"]) & ~curves[FLAGS].any(axis=1)


def _best_first(fits: pd.DataFrame) -> pd.DataFrame:
    """Active curves by their EC50, those in doubt after the others; then the inactive ones by their p."""
    standing = np.where(fits["active"], ~is_determined(fits), 2)
    order = np.lexsort([np.where(fits["active"], fits["ec50"], fits["p"]), standing])
    return fits.take(order).reset_index(drop=True)


def _labelled(fits: pd.DataFrame, titrations: Titrations) -> pd.DataFrame:
    labels = titrations.labels.astype("str").take(fits["titration"]).reset_index(drop=True)
    features = titrations.scales.rename_axis("feature").reset_index(name="scale").astype("str")
    features = features.take(fits["feature"]).reset_index(drop=True)
    table = pd.concat([labels, features, fits[fits.columns.intersection(NUMBERS)]], axis=1)
    # A limit that the wells do not set is left empty.
    limits = {name: table[name].where(table[name].between(1e-300, 1e300)) for name in ("ec50_low", "ec50_high")}
    table = table.assign(**limits).astype({"doses": int, "wells": int})
    return table[["treatment", "feature", *titrations.conditions, *NUMBERS]]

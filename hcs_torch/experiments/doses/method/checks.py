"""Whether a screen's doses, noise and layout can carry its curves."""

import numpy as np
import pandas as pd

from hcs_torch.arrayed.checks import NOTABLE_POSITION
from hcs_torch.errors import counted, some
from hcs_torch.experiments.doses.method.titrations import PERCENT, Titrations
from hcs_torch.ledger import Ledger, grade, worst

# The limits at which a check warns and fails.
DOSES = {"warn": 6, "fail": 4.5}  # both plateaus and the slope need two doses each
SPARE_WELLS = {"warn": 6, "fail": 2}  # beyond the four parameters; with 8 single wells, a clear effect is often missed
FOLD_RANGE = {"warn": 10, "fail": 100}  # of a typical active curve's interval
BEYOND = {"warn": 0.25, "fail": 0.6}  # the share of active curves whose EC50 lies outside their doses
ODD = {"warn": 0.15, "fail": 0.4}  # the share that are bells or rest on one well
STRONG_POSITION = 0.5  # the SD of position effects over the noise's, from which they change what a curve looks like
BASELINE = {"warn": 15, "fail": 35}  # percent by which the lowest doses differ from the controls
WORST_FEATURES = 0.75  # the quantile that is judged: the worst of a few readouts, but not the oddest of hundreds


def check_curves(fits: pd.DataFrame, trends: pd.DataFrame, titrations: Titrations, ledger: Ledger) -> None:
    """Record the checks of all curves. ``trends`` are those that the slight ones share."""
    _check_design(fits, ledger)
    active = fits[fits["active"]]
    _check_potencies(active, ledger)
    if len(active):
        _check_shapes(active, ledger)
    plates = titrations.plates
    if plates is None:
        return
    in_percent = fits[(titrations.scales == PERCENT).to_numpy()[fits["feature"]]]
    if len(in_percent):
        _check_baseline(in_percent, titrations, ledger)
    _check_shared_trend(trends, titrations.scales, ledger)


def check_position(features: pd.DataFrame, ledger: Ledger) -> None:
    """Record how strong the position effects were."""
    name, strong = "Position effects", features[features["position"] > NOTABLE_POSITION]
    if strong.empty:
        ledger.check(name, "pass", "The controls and inactive doses show no notable edge, row or column effect.")
        return
    strong = strong.sort_values("position", ascending=False)
    largest = strong["position"].iloc[0]
    detail = f"In {some(strong['name'], 3)}, effects of edges, rows or columns reach {largest:.1f} times the noise"
    detail += ", and were removed."
    if largest > STRONG_POSITION:
        detail += " A slight effect that most compounds share goes with them; position=false keeps it."
    ledger.check(name, "warn" if largest > STRONG_POSITION else "pass", detail)


def _check_design(fits: pd.DataFrame, ledger: Ledger) -> None:
    doses, wells = fits["doses"].median(), fits["wells"].median()
    status = worst([grade(doses, **DOSES), grade(wells - 4, **SPARE_WELLS)])
    detail = f"A typical curve has {wells:.0f} wells at {doses:.0f} doses; 8 to 12 doses in duplicate are usual."
    if status != "pass":
        detail += " With so few, only large effects are called active, and intervals are wide."
    ledger.check("Doses and replicates", status, detail)


def _check_potencies(active: pd.DataFrame, ledger: Ledger) -> None:
    if active.empty:
        detail = (
            "No curve is active, so no EC50 means anything. A known active compound would show that the assay works."
        )
        ledger.check("Potencies", "warn", detail)
        return
    beyond = active["beyond_doses"].mean()
    with np.errstate(all="ignore"):
        folds = (active["ec50_high"] / active["ec50_low"]).clip(upper=1e6).fillna(1e6)
    fold = folds.median()
    status = worst([grade(beyond, **BEYOND), grade(fold, **FOLD_RANGE)])
    width = f"a {fold:.3g}-fold range" if fold < 1000 else "more than a 1000-fold range"
    detail = (
        f"A typical EC50 is known within {width}, and {beyond:.0%} lie beyond the doses; "
        f"under {FOLD_RANGE['warn']}-fold and {BEYOND['warn']:.0%} are usual."
    )
    if status != "pass":
        detail += " Compare curves by IC50 or mean response, or widen the doses."
    ledger.check("Potencies", status, detail)


def _check_shapes(active: pd.DataFrame, ledger: Ledger) -> None:
    bells, lone = active["bell_shape"], active["one_well"]
    ledger.check(
        "Curve shapes",
        grade((bells | lone).mean(), **ODD),
        f"Of {counted(len(active), 'active curve')}, a bell shape shows in {bells.sum():,} and one well decides "
        f"{lone.sum():,}; under {ODD['warn']:.0%} in all is usual. Any such curve is flagged: look at its wells.",
    )


def _check_baseline(fits: pd.DataFrame, titrations: Titrations, ledger: Ledger) -> None:
    starts = fits.groupby("feature")["start"].median()
    off = (starts - 100).abs().sort_values()
    feature = off.index[int(WORST_FEATURES * len(off))]
    status = grade(abs(starts[feature] - 100), **BASELINE)
    detail = (
        f"At its lowest dose, a typical curve of {titrations.scales.index[feature]} is at {starts[feature]:.0f}% of "
        f"the controls; within {BASELINE['warn']}% of 100 is usual."
    )
    if status != "pass":
        detail += (
            " The doses start too high, or the controls are off, as at an edge. That shifts the IC50, not the EC50."
        )
    ledger.check("Lowest doses", status, detail)


def _check_shared_trend(trends: pd.DataFrame, scales: pd.Series, ledger: Ledger) -> None:
    if trends.empty:
        ledger.check("Shared trend", "pass", "The curves with slight effects do not lean one way, which is as usual.")
        return
    largest = trends["effect"].abs().idxmax()
    features = scales.index[trends["feature"].unique()]
    detail = (
        f"In {some(features, 3)}, the curves with slight effects lean one way, by up to "
        f"{trends['effect'][largest]:+.2g} ({scales.iloc[trends['feature'][largest]]}); usually they are flat. "
        "A gradient along the doses, an edge or the solvent can do that."
    )
    if trends["is_artefact"].any():
        detail += " Where they are most of the curves, one is active only if it stands out from them."
    if not trends["is_artefact"].all():
        detail += " Where most curves are active, it may be real, and was left: distrust effects of that size."
    ledger.check("Shared trend", "warn", detail)

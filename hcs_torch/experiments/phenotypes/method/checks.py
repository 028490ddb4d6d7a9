"""Whether the cells can carry an answer: the controls, missing values, replicates and positive controls."""

import numpy as np
import pandas as pd

from hcs_torch.cellular.treatments import CONTROL
from hcs_torch.errors import counted, some
from hcs_torch.experiments.phenotypes.method.hits import uneven_gaps
from hcs_torch.experiments.phenotypes.method.null import FEWEST_IN_BULK, Null
from hcs_torch.experiments.phenotypes.method.replicates import TECHNICAL
from hcs_torch.experiments.phenotypes.options import PhenotypesOptions
from hcs_torch.ledger import Ledger, Status
from hcs_torch.tables.roles import POSITIVE

CONTROL_WELLS, CONTROL_CELLS = "Control wells", "Control cells"
USUAL_WELLS, FEW_WELLS = 8, 6  # controls
PAPERS_CELLS, FEW_CELLS = 8000, 1000  # controls; calibration keeps penetrance right with far fewer than the paper's
NOISY_WELLS = 0.7  # SD of the logit of penetrance between controls: one well in six then has twice the usual odds
MANY_GAPS, CLEAR_GAP = 0.05, 0.05  # shares of cells that lack a value: in any treatment, and beside the controls
AGREEMENT = 0.7  # correlation of penetrance between replicates


def check_control_cells(wells: pd.DataFrame, features: int, obstacle: str, ledger: Ledger) -> None:
    """Whether the control cells are enough to learn what is normal. ``obstacle`` says why no hit can be called."""
    if obstacle:
        ledger.check(CONTROL_CELLS, "fail", f"No hit was called: {obstacle}.")
        return
    count = int(wells["cells"][wells["in_model"]].sum())
    detail = (
        f"What is normal was learnt from {counted(count, 'control cell')} in {counted(features, 'feature')}. "
        f"{PAPERS_CELLS:,} are ample; with under {FEW_CELLS:,}, subtle phenotypes are missed."
    )
    ledger.check(CONTROL_CELLS, "pass" if count >= FEW_CELLS else "warn", detail)


def check_control_wells(wells: pd.DataFrame, null: Null | None, ledger: Ledger) -> None:
    """Whether the control wells show how much wells vary by chance."""
    controls = wells[(wells["role"] == CONTROL) & (wells["cells"] > 0)]
    count = f"{counted(len(controls), 'control well')} on {counted(wells['plate'].nunique(), 'plate')}"
    if null is None or null.source == "bulk":
        done = (
            "The bulk of the treatments served instead, which is right only if most of them do nothing."
            if null
            else f"Nor are there {FEWEST_IN_BULK} treatments to serve instead, so no hit was called. Add control wells."
        )
        detail = f"{count} cannot show how much wells vary by chance; {USUAL_WELLS} or more a plate are usual. {done}"
        ledger.check(CONTROL_WELLS, "warn" if null else "fail", detail)
        return
    low, high = wells["penetrance"][null.reference].quantile([0, 1])
    sentences = [f"Treatments were tested against {count}, whose penetrance runs from {low:.0%} to {high:.0%}."]
    status: Status = "pass"
    if len(controls) < FEW_WELLS or null.variance > NOISY_WELLS**2:
        status = "warn"
        cause = "So few wells" if len(controls) < FEW_WELLS else "Wells that differ so much"
        sentences.append(f"{cause} let only strong phenotypes through.")
    sentences.append(f"{USUAL_WELLS} or more wells that lie within a few points of each other are usual.")
    if null.spoilt.any():
        names = some((wells["plate"] + " " + wells["well"])[null.spoilt], 3)
        several = null.spoilt.sum() > 1
        status = "warn" if several else status
        allowed = "The test allows for treated wells that fail as often" if several else "It was set aside"
        sentences.append(f"Far outside that range: {names}. {allowed}.")
    ledger.check(CONTROL_WELLS, status, " ".join(sentences))


def check_gaps(wells: pd.DataFrame, lacking: np.ndarray, fdr: float, ledger: Ledger) -> None:
    """Whether the share of cells ``lacking`` (wells,) a value differs between treatments."""
    sums = wells.assign(lacking=lacking).groupby("treatment")[["lacking", "cells_read"]].sum()
    shares, overall = sums["lacking"] / sums["cells_read"], lacking.sum() / wells["cells_read"].sum()
    if not shares.max() > MANY_GAPS:
        ledger.check("Missing values", "pass", f"{overall:.1%} of the cells lack a value; under 5% is usual.")
        return
    is_control = (wells["role"] == CONTROL).to_numpy()
    usual = lacking[is_control].sum() / wells["cells_read"][is_control].sum() if is_control.any() else overall
    tested = uneven_gaps(wells, lacking, fdr)
    uneven = shares[(shares - usual).abs() > CLEAR_GAP]
    uneven = uneven if tested is None else uneven[uneven.index.isin(tested.index[tested])]
    detail = f"{overall:.0%} of the cells lack a value, where under 5% is usual; those cells or features were left out."
    if uneven.empty:
        detail += " The share does not differ between treatments beyond chance, so it is unlikely to hide a phenotype."
    else:
        furthest = uneven[(uneven - usual).abs().sort_values(ascending=False).index]
        detail += (
            f" The share differs between treatments: {some(f'{name} {share:.0%}' for name, share in furthest.items())}"
            f", against {usual:.0%} in the controls. What is missing may be the phenotype; if it means 0, write 0."
        )
    ledger.check("Missing values", "pass" if uneven.empty else "warn", detail)


def check_replicates(agreement: pd.DataFrame, hit: pd.Series, ledger: Ledger) -> None:
    """Whether replicates give the same penetrance. That says little if all or none are a ``hit``."""
    rows = agreement[agreement["measure"] == "penetrance"].dropna()
    biological = rows[rows["comparison"] != TECHNICAL]
    if rows.empty or hit.nunique() < 2:
        return
    r, kind = (biological if len(biological) else rows)["r"].median(), "copies of the plates"
    kind = kind if len(biological) else "the two halves of each well"
    status: Status = "pass" if r >= AGREEMENT else "warn"
    detail = f"Penetrance correlates at {r:.2f} between {kind}; above {AGREEMENT} is usual with clear hits."
    if status != "pass":
        detail += " It is lower where hits are few or weak, so look at each hit's own wells."
    ledger.check("Replicate agreement", status, detail)


def check_positives(treatments: pd.DataFrame, plates: pd.DataFrame, options: PhenotypesOptions, ledger: Ledger) -> None:
    """Whether the positive controls, if there are any, are found."""
    positives = treatments[(treatments["role"] == POSITIVE) & (treatments["hit"].notna() | treatments["cell_loss"])]
    if positives.empty:
        return
    missed = positives["treatment"][~(positives["hit"].fillna(False) | positives["cell_loss"])]
    detail = f"{len(positives) - len(missed):,} of {counted(len(positives), 'positive control')} stand out; all should."
    if "z_prime" in plates and plates["z_prime"].notna().any():
        detail += f" The median Z' of penetrance is {plates['z_prime'].median():.2f}."
    if len(missed):
        detail += (
            f" {some(missed)} did not reach the FDR and {options.min_penetrance:.0%} penetrance, so like treatments "
            "would be missed."
        )
    status: Status = "pass" if missed.empty else "fail" if len(missed) == len(positives) else "warn"
    ledger.check("Positive controls", status, detail)

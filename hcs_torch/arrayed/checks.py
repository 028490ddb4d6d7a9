"""The checks of the plate stage."""

import pandas as pd

from hcs_torch.arrayed.normalise import Normaliser
from hcs_torch.arrayed.quality import FAILED, USED, Quality
from hcs_torch.errors import counted, some
from hcs_torch.ledger import Ledger, Status, grade
from hcs_torch.ops.plates.position import FEWEST_TREATMENTS

MOST_FAILED = 0.3  # the share of plates beyond which the rest are in doubt too
SSMD_WARN, SSMD_FAIL = 2.0, 1.0  # Zhang's bounds for a moderate and a weak control
AGREEMENT_WARN, AGREEMENT_FAIL = 0.1, -0.1  # a screen of few hits has little for replicates to agree on
NOTABLE_POSITION = 0.25  # the SD of position effects over the noise's, from which they would have made hits


def check_plates(quality: Quality, ledger: Ledger) -> None:
    """Record whether any plate failed, the controls separate and the replicates agree."""
    runs = quality.runs
    used = runs[runs["status"] == USED]
    ledger.check("Plates", *_failures(quality))
    if quality.best:
        z_prime, ssmd = used["z_prime"].median(), abs(used["ssmd"].median())
        ledger.check(
            "Control separation",
            grade(ssmd, warn=SSMD_WARN, fail=SSMD_FAIL),
            f"The positive controls stand out best in {quality.best}: a typical plate has an SSMD of {ssmd:.1f} and a "
            f"Z' of {z_prime:.2f}. A working assay has an SSMD above {SSMD_WARN:g}; a Z' above 0.5 is excellent. "
            "Each plate was judged against the others.",
        )
    if used["replicate_r"].notna().any():
        r = used["replicate_r"].median()
        ledger.check(
            "Replicate agreement",
            grade(r, warn=AGREEMENT_WARN, fail=AGREEMENT_FAIL),
            f"A typical plate correlates {r:.2f} with its replicates, in the features that repeat best. Screens with "
            "real effects reach 0.3 to 0.9; near 0, wells hold little but noise. Disagreement counts against a hit.",
        )


def _failures(quality: Quality) -> tuple[Status, str]:
    runs = quality.runs
    doubted = runs[runs["reason"] != ""]
    failed, plates = runs["plate"][runs["status"] == FAILED].nunique(), runs["plate"].nunique()
    reasons = some((f"{plate} ({why})" for plate, why in zip(doubted["plate"], doubted["reason"], strict=True)), 3)
    if quality.undecided:
        return "fail", (
            f"Some of {some(quality.undecided)} are turned, shifted or swapped, and nothing tells which. All were "
            "kept, so their hits will be missed; name the wrong ones with drop_plates."
        )
    if len(doubted):
        return "fail" if failed > MOST_FAILED * plates else "warn", (
            f"{failed:,} of {counted(plates, 'plate')} failed and {'was' if failed == 1 else 'were'} left out: "
            f"{reasons}. A good screen loses few or none. keep_plates keeps one."
        )
    evidence = [
        name for name, column in (("controls", "ssmd"), ("replicates", "replicate_r")) if runs[column].notna().any()
    ]
    if plates == 1 or not evidence:
        return "pass", f"{counted(plates, 'plate')} used. With no controls or replicates to compare, none can fail."
    return "pass", f"All {plates:,} plates were used: by their {' and '.join(evidence)}, none failed or was turned."


def check_position(features: pd.DataFrame, normaliser: Normaliser, ledger: Ledger) -> None:
    """Record how strong the position effects were, or why they could not be measured."""
    name, strong = "Position effects", features[features["position"] > NOTABLE_POSITION]
    if not normaliser.removes_position:
        cause = f"No plate has {FEWEST_TREATMENTS} treatments"
        cause = "Doses run along rows or columns" if normaliser.doses_in_the_way else cause
        ledger.check(name, "warn", f"{cause}, so position and treatment cannot be told apart. Nothing was corrected.")
    elif strong.empty:
        ledger.check(name, "pass", "No feature has a notable edge, row or column effect; slight ones were removed.")
    else:
        strong = strong.sort_values("position", ascending=False)
        share = f"{len(strong):,} of {counted(len(features), 'feature')}"
        ledger.note(f"Edge, row or column effects of position were removed from {share}.")
        ledger.check(
            name,
            "pass",
            f"Edge, row or column effects were found in {share}, at most {strong['position'].iloc[0]:.1f} times the "
            f"spread of the samples ({strong['name'].iloc[0]}). Most screens have some. They were removed before "
            "scoring.",
        )


def check_neighbours(patched: pd.DataFrame, features: pd.DataFrame, ledger: Ledger) -> None:
    """Warn of the wells that were left out as bad patches, and of the features in which wells spill over."""
    found = []
    if len(patched):
        found.append(
            f"{counted(len(patched), 'well')} on {some(patched['plate'].unique(), 3)} lie in patches that stand out "
            "together, as where cells dried or washed off, and were left out. If related treatments lie there, name "
            "the plates with keep_plates."
        )
    if len(spilt := features[features["spill"] > 0]):
        found.append(
            f"In {some(spilt['name'], 3)}, up to {spilt['spill'].max():.0%} of a well's effect shows in its "
            "neighbour, as from carry-over or stray light. It was subtracted."
        )
    if found:
        ledger.check("Neighbouring wells", "warn", " ".join(found))

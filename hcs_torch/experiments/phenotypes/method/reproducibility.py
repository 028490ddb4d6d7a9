"""Joint QC: remove the features and the control wells on which the control wells disagree."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from hcs_torch import progress
from hcs_torch.experiments.phenotypes.method.cells import Cells, Scale, some_rows
from hcs_torch.experiments.phenotypes.options import PhenotypesOptions
from hcs_torch.ops.density.ks import ks_distances
from hcs_torch.tables.identify import describe

KS_CRITICAL = 1.358  # of the two-sample test at 5%
FEWEST_WELLS, FEWEST_FEATURES = 3, 2
PANEL_WELLS = 40  # a well is compared with at most so many others, from all plates, so the cost stays linear
WELL_CELLS = 2000  # of a well; with more, sampling is small beside the margin
TIED_SHARE, TIE_CELLS = 0.03, 2000  # a feature is tied if one value holds this share of a sample of so many cells
BLUR = 0.3  # SDs; well above the error of a plate's mean, and about half the step of a small count


class Selection(NamedTuple):
    """What QC keeps, and how it got there."""

    features: np.ndarray  # kept or not
    wells: np.ndarray  # kept or not, for all wells
    path: pd.DataFrame  # step, kind, removed, its agreement, and the score, features and wells after it


def select_reproducible(
    cells: Cells, rows: np.ndarray, features: list[str], scale: Scale, options: PhenotypesOptions
) -> Selection:
    """Compare the wells of the control cells ``rows``, and remove a feature or a well at a time."""
    wells, kept_wells = np.flatnonzero(cells.count(rows)), cells.count(rows) > 0
    if not options.feature_qc or len(wells) < FEWEST_WELLS:
        if options.feature_qc:
            cells.ledger.note(f"Feature and well QC was skipped: it needs {FEWEST_WELLS} control wells.")
        return Selection(np.ones(len(features), bool), kept_wells, pd.DataFrame())
    by_well = np.split(rows, cells.count(rows)[wells].cumsum()[:-1])
    panels, agreements = -(-len(wells) // PANEL_WELLS), []
    with progress.task("Comparing control wells", panels) as advance:
        for panel in range(panels):
            members = [some_rows(own, WELL_CELLS, options.seed) for own in by_well[panel::panels]]
            sizes = torch.tensor([len(own) for own in members], device=cells.device)
            well = torch.arange(len(members), device=cells.device).repeat_interleave(sizes)
            distances = ks_distances(_comparable(cells, np.concatenate(members), features, scale, options), well)
            tolerated = options.ks_margin + KS_CRITICAL * (1 / sizes + 1 / sizes[:, None]).sqrt()
            agreements.append((distances <= tolerated).cpu().numpy() & ~np.eye(len(members), dtype=bool))
            advance(1)
    kept, staying, path, settled = eliminate(agreements, options.ks_agreement)
    kept_wells[wells] = staying
    names = {"": [""], "feature": features, "well": describe(cells.wells.iloc[wells][["plate", "well"]])}
    path["removed"] = [names[kind][at] for kind, at in zip(path["kind"], path["removed"], strict=True)]
    for kind in ("feature", "well"):
        removed = path["removed"][path["kind"] == kind]
        cells.ledger.leave_out(kind.replace("well", "control well"), "the control wells disagree", removed)
    if not settled:
        cells.ledger.note(
            f"QC stopped at its floor of {staying.sum()} control wells or {kept.sum()} features, and they still agree "
            f"in only {path['score'].iloc[-1]:.0%} of comparisons: well effects may pass for phenotypes."
        )
    return Selection(kept, kept_wells, path)


def _comparable(
    cells: Cells, rows: np.ndarray, features: list[str], scale: Scale, options: PhenotypesOptions
) -> torch.Tensor:
    """The z-scores (features, cells), with those of tied features blurred if they come from several scales.

    Each plate's scale puts a count's values in slightly other places, and KS would take the whole of a tie for a gap.
    """
    z = cells.z(rows, features, scale).T.contiguous()
    if options.scale == "plate" and np.ptp(cells.plate_of_well[cells.well[rows]]):
        ordered = np.sort(cells.raw(some_rows(rows, TIE_CELLS, options.seed), features), axis=0)
        run = int(TIED_SHARE * len(ordered)) + 1
        tied = torch.tensor(np.flatnonzero((ordered[run:] == ordered[:-run]).any(0)), device=z.device)
        noise = np.random.default_rng(options.seed).standard_normal((len(tied), len(rows)), np.float32)
        z[tied] += BLUR * torch.tensor(noise, device=z.device)
    return z


def eliminate(agreements: list[np.ndarray], least: float) -> tuple[np.ndarray, np.ndarray, pd.DataFrame, bool]:
    """Remove whichever feature or well agrees least, until all reach ``least`` or too few are left.

    ``agreements`` holds a (features, wells, wells) array for each panel, and well w is in panel w % panels. Returns
    the kept features, the kept wells, the path, and whether all that are kept reach ``least``.
    """
    panels, count = len(agreements), sum(agree.shape[1] for agree in agreements)
    votes, panel = np.zeros((len(agreements[0]), count), np.int64), np.arange(count) % panels
    for at, agree in enumerate(agreements):
        votes[:, at::panels] = agree.sum(2)
    features, wells, steps = np.ones(len(votes), bool), np.ones(count, bool), list[tuple]()
    step: tuple[str, int, float] = ("", 0, np.nan)
    while True:
        partners = (np.bincount(panel[wells], minlength=panels)[panel] - 1) * wells
        by_feature = np.where(features, votes.sum(1) / max(partners.sum(), 1), np.inf)
        by_well = np.where(partners > 0, votes.sum(0) / (partners.clip(1) * features.sum()), np.inf)
        steps.append((len(steps), *step, by_feature[features].mean(), features.sum(), wells.sum()))
        feature, well = by_feature.argmin(), by_well.argmin()
        low_feature = by_feature[feature] if features.sum() > FEWEST_FEATURES else np.inf
        low_well = by_well[well] if wells.sum() > max(FEWEST_WELLS, -(-count // 2)) else np.inf
        if min(low_feature, low_well) >= least:
            break
        if low_feature <= low_well:
            step, features[feature], votes[feature] = ("feature", int(feature), low_feature), False, 0
        else:
            step, wells[well] = ("well", int(well), low_well), False
            own = slice(panel[well], None, panels)
            votes[:, own] -= agreements[panel[well]][:, well // panels] & features[:, None] & wells[own]
            votes[:, well] = 0
    path = pd.DataFrame(steps, columns=["step", "kind", "removed", "agreement", "score", "features", "wells"])
    return features, wells, path, bool(min(by_feature[feature], by_well[well]) >= least)

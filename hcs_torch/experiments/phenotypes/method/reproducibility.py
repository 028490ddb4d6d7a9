"""Joint QC: remove the features and the control wells on which the control wells disagree."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from hcs_torch import progress
from hcs_torch.experiments.phenotypes.method.cells import Cells, Scale, some_rows
from hcs_torch.experiments.phenotypes.options import PhenotypesOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.density.ks import ks_distances
from hcs_torch.ops.sort import median, quantile
from hcs_torch.tables.identify import describe

KS_CRITICAL = 1.358  # of the two-sample test at 5%
FEWEST_WELLS, FEWEST_FEATURES = 3, 2
PANEL_WELLS = 40  # a well is compared with at most so many others, from all plates, so the cost stays linear
WELL_CELLS = 2000  # of a well; with more, sampling is small beside the margin
TIED_SHARE, TIE_CELLS = 0.03, 2000  # a feature is tied if one value holds this share of a sample of so many cells
# Where even the soundest features differ between wells, that is the screen's noise, which the test of hits allows
# for. A pair then agrees up to so many times the median distance in the feature at this quantile.
GENERAL_NOISE, SOUND_FEATURES = 3.0, 0.25
CDF_FEATURES, CDF_CELLS, CDF_POINTS = 6, 400, 25  # of the curves that the report draws for each control well
BLUR = 0.3  # SDs; well above the error of a plate's mean, and about half the step of a small count


class Selection(NamedTuple):
    """What QC keeps, and how it got there."""

    features: np.ndarray  # kept or not
    wells: np.ndarray  # kept or not, for all wells
    path: pd.DataFrame  # step, kind, removed, its agreement, and the score, features and wells after it
    cdfs: pd.DataFrame  # of some features in some control wells


def select_reproducible(
    cells: Cells, rows: np.ndarray, features: list[str], scale: Scale, options: PhenotypesOptions
) -> Selection:
    """Compare the wells of the control cells ``rows``, and remove a feature or a well at a time."""
    wells, kept_wells = np.flatnonzero(cells.count(rows)), cells.count(rows) > 0
    by_well = np.split(rows, cells.count(rows)[wells].cumsum()[:-1])
    kept, staying, path = np.ones(len(features), bool), np.ones(len(wells), bool), pd.DataFrame()
    well_names = np.array(describe(cells.wells.iloc[wells][["plate", "well"]]), object)
    if options.feature_qc and len(wells) < FEWEST_WELLS:
        cells.ledger.note(f"Feature and well QC was skipped: it needs {FEWEST_WELLS} control wells.")
    elif options.feature_qc:
        agreements = _agreements(cells, by_well, features, scale, options)
        kept, staying, path, settled = eliminate(agreements, options.ks_agreement)
        names = {"": [""], "feature": features, "well": well_names.tolist()}
        path["removed"] = [names[kind][at] for kind, at in zip(path["kind"], path["removed"], strict=True)]
        _record(path, settled, cells.ledger)
    kept_wells[wells] = staying
    shown = np.concatenate([np.flatnonzero(~kept)[: CDF_FEATURES // 2], np.flatnonzero(kept)])[:CDF_FEATURES]
    drawn = np.argsort(staying, kind="stable")[:PANEL_WELLS]
    z = cells.z(np.concatenate([some_rows(by_well[at], CDF_CELLS, options.seed) for at in drawn]), features, scale)
    sizes = [min(len(by_well[at]), CDF_CELLS) for at in drawn]
    titles = [features[at] + ("" if kept[at] else " (removed)") for at in shown]
    cdfs = _cdfs(z.cpu().numpy()[:, shown], sizes, well_names[drawn], staying[drawn], titles)
    return Selection(features=kept, wells=kept_wells, path=path, cdfs=cdfs)


def _agreements(
    cells: Cells, by_well: list[np.ndarray], features: list[str], scale: Scale, options: PhenotypesOptions
) -> list[np.ndarray]:
    """For each panel of wells, whether each pair agrees on each feature (features, wells, wells)."""
    panels, agreements = -(-len(by_well) // PANEL_WELLS), []
    with progress.task("Comparing control wells", panels) as advance:
        for panel in range(panels):
            members = [some_rows(rows, WELL_CELLS, options.seed) for rows in by_well[panel::panels]]
            sizes = torch.tensor([len(rows) for rows in members], device=cells.device)
            well = torch.arange(len(members), device=cells.device).repeat_interleave(sizes)
            distances = ks_distances(_comparable(cells, np.concatenate(members), features, scale, options), well)
            pairs = torch.triu_indices(len(members), len(members), 1, device=cells.device)
            usual = median(distances[:, pairs[0], pairs[1]])
            general = GENERAL_NOISE * quantile(usual.where(usual > 0, torch.nan), SOUND_FEATURES).nan_to_num()
            tolerated = options.ks_margin + KS_CRITICAL * (1 / sizes + 1 / sizes[:, None]).sqrt()
            agree = distances <= tolerated.clamp(min=general)
            agreements.append(agree.cpu().numpy() & ~np.eye(len(members), dtype=bool))
            advance(1)
    return agreements


def _record(path: pd.DataFrame, settled: bool, ledger: Ledger) -> None:
    for kind, name in (("feature", "feature"), ("well", "control well")):
        ledger.leave_out(name, "the control wells disagree", path["removed"][path["kind"] == kind])
    if not settled:
        last = path.iloc[-1]
        ledger.note(
            f"QC stopped at its floor of {last['wells']} control wells or {last['features']} features, and they still "
            f"agree in only {last['score']:.0%} of comparisons."
        )


def _cdfs(z: np.ndarray, sizes: list[int], wells: np.ndarray, kept: np.ndarray, features: list[str]) -> pd.DataFrame:
    """Each well's quantiles of each feature. ``z`` (cells, features) holds so many cells of each well in turn."""
    shares = np.linspace(0.01, 0.99, CDF_POINTS)
    quantiles = np.stack([np.quantile(part, shares, axis=0).T for part in np.split(z, np.cumsum(sizes)[:-1])])
    index = pd.MultiIndex.from_product([wells, features, shares], names=["control_well", "feature", "share_below"])
    verdict = np.where(kept, "kept", "removed").repeat(len(features) * CDF_POINTS)
    return index.to_frame(index=False).assign(z=quantiles.ravel(), verdict=verdict)


def _comparable(
    cells: Cells, rows: np.ndarray, features: list[str], scale: Scale, options: PhenotypesOptions
) -> torch.Tensor:
    """The z-scores (features, cells), with those of tied features blurred if they come from several scales.

    Each plate's scale, and each well's correction for position, puts a count's values in slightly other places, and
    KS would take the whole of a tie for a gap.
    """
    z = cells.z(rows, features, scale).T.contiguous()
    if cells.offsets or (options.scale == "plate" and np.ptp(cells.plate_of_well[cells.well[rows]])):
        sample = some_rows(rows, TIE_CELLS, options.seed)
        ordered = np.sort([cells.numbers[name][sample] for name in features])
        run = int(TIED_SHARE * len(sample)) + 1
        tied = torch.tensor(np.flatnonzero((ordered[:, run:] == ordered[:, :-run]).any(1)), device=z.device)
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
            peers = slice(panel[well], None, panels)
            votes[:, peers] -= agreements[panel[well]][:, well // panels] & features[:, None] & wells[peers]
            votes[:, well] = 0
    path = pd.DataFrame(steps, columns=["step", "kind", "removed", "agreement", "score", "features", "wells"])
    return features, wells, path, bool(min(by_feature[feature], by_well[well]) >= least)

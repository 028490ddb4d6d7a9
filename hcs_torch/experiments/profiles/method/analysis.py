"""Well profiling from end to end."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from hcs_torch.experiments.profiles.method import checks, faults, offset, similar
from hcs_torch.experiments.profiles.method.activity import activity_table, calls
from hcs_torch.experiments.profiles.method.preparation import Preparation
from hcs_torch.experiments.profiles.method.result import ProfilesResult
from hcs_torch.experiments.profiles.method.wells import WellTable, well_table
from hcs_torch.experiments.profiles.options import ProfilesOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.device import choose_device
from hcs_torch.ops.profiles.similarity import group_means, unit_length
from hcs_torch.tables.cell_table import CellTable

LISTED_FEATURES = 6  # of each treatment


class _Tested(NamedTuple):
    """The wells as one preparation leaves them, and the treatments' activity in them."""

    preparation: Preparation
    profiles: torch.Tensor
    activity: pd.DataFrame
    precision: np.ndarray

    @classmethod
    def of(cls, preparation: Preparation) -> "_Tested":
        profiles, tested = preparation.profiles()
        return cls(preparation, profiles, *activity_table(profiles, tested, preparation, preparation.options))


def analyse(rows: CellTable, layout: pd.DataFrame | None, options: ProfilesOptions, ledger: Ledger) -> ProfilesResult:
    """Prepare the wells' profiles, test each treatment's activity, and compare the treatments."""
    with ledger.stage("arrange"):
        table = well_table(rows, layout, options, choose_device(options.device), ledger)
        checks.check_not_whitened(table, ledger)
    with ledger.stage("prepare"):
        preparation = Preparation.of(table, options, ledger)
        preparation = preparation.without(faults.stray_controls(preparation, ledger))
        profiles, tested = preparation.profiles()
        if options.normalize != "none" and (failed := faults.failed_plates(preparation.table, tested, ledger)).any():
            preparation = preparation.without(failed)
            profiles, tested = preparation.profiles()
    with ledger.stage("activity"):
        found = _Tested(preparation, profiles, *activity_table(profiles, tested, preparation, options))
        del profiles, tested
        if preparation.corrects_position:
            found = _without_plate_offsets(found, ledger)
            found = _without_dose_offsets(found, ledger)
        preparation, profiles, activity, precision = found
        table = preparation.table
    with ledger.stage("neighbours"):
        means = unit_length(group_means(profiles, table.treatment, len(activity)))
        neighbours = similar.neighbour_table(means, activity, options.neighbours)
    with ledger.stage("mechanisms"):
        mechanisms = similar.mechanism_table(means, activity, options.seed, ledger)
    with ledger.stage("describe"):
        checks.check_controls(table, activity, ledger)
        checks.check_replicates(activity, ledger)
        checks.check_batches(table, profiles, means, activity, ledger)
        share, corrected = preparation.position_share, preparation.corrects_position
        if not corrected:
            share = checks.position_share(preparation.positions, profiles)
        preparation.positions.check(share, corrected, activity["active"].mean(), ledger)

        ranked = activity.sort_values(["p", "similarity"], ascending=[True, False], kind="stable")
        return ProfilesResult(
            ledger=ledger,
            profiles=_profile_table(table, profiles),
            wells=_well_table(preparation, profiles, precision),
            activity=_without_blanks(ranked.assign(rank=np.arange(1, len(ranked) + 1))).reset_index(drop=True),
            neighbours=similar.with_names(neighbours, activity),
            edges=similar.edge_table(neighbours, activity),
            treatment_features=_feature_table(preparation),
            mechanisms=mechanisms,
            features=table.features,
            means=means.cpu().numpy()[ranked.index],
        )


def _without_plate_offsets(found: _Tested, ledger: Ledger) -> _Tested:
    """``found``, or the same with the controls moved onto the treated wells where that explains their activity."""
    table = found.preparation.table
    if not (plates := offset.suspect_plates(table, found.activity)).any():
        return found
    moved = _Tested.of(found.preparation.centred_on_treated(plates))
    return moved if offset.explains(table, plates, found.activity, moved.activity, ledger) else found


def _without_dose_offsets(found: _Tested, ledger: Ledger) -> _Tested:
    """``found``, or the same without what all compounds of a dose share where that explains their activity."""
    before, mended = found.activity, []

    def centred(level: pd.Series) -> _Tested:
        return _Tested.of(found.preparation.without_offsets(offset.at_levels(found.preparation.table, level)))

    for level in offset.dose_levels(before):
        suspect = offset.suspect_levels(level, found.activity)
        if suspect.isna().all():
            continue
        moved = centred(suspect)
        explained = offset.offset_levels(suspect, found.activity, moved.activity)
        if explained.isna().all():
            continue
        moved = moved if explained.count() == suspect.count() else centred(explained)
        # A treatment that lay with the controls had no such offset, and must not become active for losing it.
        p = moved.activity["p"].where(explained.isna(), np.maximum(moved.activity["p"], found.activity["p"]))
        found = moved._replace(activity=moved.activity.assign(**calls(p.to_numpy(), found.preparation.options.fdr)))
        mended += sorted(explained.dropna().unique())
    if mended:
        offset.check_doses(mended, before, found.activity, ledger)
    return found


def _well_names(wells: pd.DataFrame) -> pd.DataFrame:
    """The plate, the well as the input wrote it, and the treatment."""
    given = wells["well_as_given"]
    return wells[["plate", "well", "treatment"]].assign(well=given.where(given != "", wells["well"]))


def _profile_table(table: WellTable, profiles: torch.Tensor) -> pd.DataFrame:
    names = _well_names(table.wells)
    header = [f"{name} (feature)" if name in names else name for name in table.features]
    return pd.concat([names, pd.DataFrame(profiles.T.contiguous().cpu().numpy().T, columns=header, copy=False)], axis=1)


def _well_table(preparation: Preparation, profiles: torch.Tensor, precision: np.ndarray) -> pd.DataFrame:
    table, lengths = preparation.table, torch.linalg.vector_norm(profiles, dim=1).cpu().numpy()
    usual = np.median(lengths[table.is_control] if table.is_control.any() else lengths)
    wells = _well_names(table.wells).join(table.wells[["role", "batch", "rows"]])
    if preparation.position_shift is not None:
        wells["position_shift"] = preparation.position_shift.cpu().numpy()
    return _without_blanks(wells.assign(strength=lengths / (usual or 1), average_precision=precision))


def _feature_table(preparation: Preparation) -> pd.DataFrame:
    """The features in which each treatment lies furthest from the controls."""
    table, scores = preparation.table, preparation.treatment_scores()
    count = min(LISTED_FEATURES, scores.shape[1])
    furthest = scores.abs().topk(count).indices
    return pd.DataFrame(
        {
            "treatment": table.treatments.repeat(count),
            "feature": pd.Index(table.features).take(furthest.flatten().cpu().numpy()),
            "rank": np.tile(np.arange(1, count + 1), len(scores)),
            "z_score": scores.gather(1, furthest).flatten().cpu().numpy(),
        }
    )


def _without_blanks(table: pd.DataFrame) -> pd.DataFrame:
    """``table`` without the columns that the input had nothing for."""
    optional = table.columns.intersection(["dose", "gene", "mechanism", "batch"])
    return table.drop(columns=[name for name in optional if (table[name] == "").all()])

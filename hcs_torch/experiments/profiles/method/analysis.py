"""Well profiling from end to end."""

import numpy as np
import pandas as pd
import torch

from hcs_torch.experiments.profiles.method import checks, faults, offset, similar
from hcs_torch.experiments.profiles.method.activity import activity_table
from hcs_torch.experiments.profiles.method.preparation import Preparation
from hcs_torch.experiments.profiles.method.result import ProfilesResult
from hcs_torch.experiments.profiles.method.wells import WellTable, well_table
from hcs_torch.experiments.profiles.options import ProfilesOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.device import choose_device
from hcs_torch.ops.profiles.similarity import group_means, unit_length
from hcs_torch.tables.cell_table import CellTable

LISTED_FEATURES = 6  # of each treatment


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
        table = preparation.table
    with ledger.stage("activity"):
        activity, precision = activity_table(profiles, tested, preparation, options)
        del tested
        if preparation.corrects_position and (plates := offset.suspect_plates(table, activity)).any():
            moved = preparation.centred_on_treated(plates)
            moved_profiles, tested = moved.profiles()
            again = activity_table(moved_profiles, tested, moved, options)
            if offset.explains(table, plates, activity, again[0], ledger):
                preparation, table, profiles, (activity, precision) = moved, moved.table, moved_profiles, again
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

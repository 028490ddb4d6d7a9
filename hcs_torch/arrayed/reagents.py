"""Grouping wells into reagents, and reagents into the genes or treatments that are scored."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.arrayed.screen import has_doses
from hcs_torch.arrayed.stage import Plates
from hcs_torch.errors import InputError, some
from hcs_torch.ledger import Ledger
from hcs_torch.ops.blocks import budget, split
from hcs_torch.ops.segments import Segments, take, take_padded
from hcs_torch.tables.identify import describe
from hcs_torch.tables.roles import SAMPLE

BYTES_PER_VALUE = 32


@dataclass
class Library:
    """Replicate wells of a library reagent are one reagent. Every control well is its own, in a group for its plate."""

    unit: np.ndarray  # each well's row of `reagents`, or -1 if it has no gene or no values
    reagents: pd.DataFrame  # gene, dose, role, plate, reagent, sequence, and `group`: its row of `groups`
    groups: pd.DataFrame  # gene, dose, role, plate (empty where a group spans plates); library genes first
    columns: pd.DataFrame  # name, feature, condition and `at`, the feature's number, for each one that is scored


def group_reagents(plates: Plates, by_plate: bool, ledger: Ledger) -> Library:
    """List the reagents and their groups, and name the reagents in ``plates.wells`` that had no name."""
    wells = plates.wells
    sample, named = wells["role"] == SAMPLE, wells["gene"] != ""
    ledger.leave_out("well", "a sample without a gene", describe(wells[~named]))
    wells["reagent"] = wells["reagent"].where(wells["reagent"] != "", _places(wells))

    keys = pd.DataFrame({"control": ~sample, "role": wells["role"], "gene": wells["gene"]})
    keys["amount"], keys["dose"] = 0.0, ""
    if has_doses(wells):
        keys["amount"], keys["dose"] = wells["dose"].where(sample).fillna(0), wells["dose_label"].where(sample, "")
    keys["plate"] = _plate_series(wells).where(~sample | by_plate, "")
    by_group = list(keys.columns)
    keys["reagent"] = wells["reagent"].where(sample, wells["well"])
    measured = torch.stack([~rows.isnan().all(0) for rows in plates.z.split(64)]).any(0).numpy()
    kept = pd.Series(measured).groupby([keys[name] for name in by_group]).transform("any")
    blank = keys[named & ~kept].drop_duplicates(by_group)
    ledger.leave_out("gene", "no values", (blank["gene"] + " " + blank["plate"]).str.strip())
    keys = keys[named & kept]
    if keys["control"].all():
        raise InputError("no sample well has both a gene and a value; check the layout, or set columns.gene")
    keys["unit"] = keys.groupby(list(keys.columns)).ngroup()
    keys["group"] = keys.groupby(by_group).ngroup()

    reagents = keys.assign(sequence=wells["sequence"]).drop_duplicates("unit").sort_values("unit")
    groups = reagents.drop_duplicates("group")[["gene", "dose", "role", "plate"]].reset_index(drop=True)
    genes = pd.Index(groups["gene"][groups["role"] == SAMPLE].unique())
    if len(twins := genes[genes.str.casefold().duplicated(keep=False)]):
        ledger.note(f"Genes that differ only in letter case were kept apart: {some(twins, 6)}.")
    return Library(
        unit=keys["unit"].reindex(wells.index, fill_value=-1).to_numpy(),
        reagents=reagents[["gene", "dose", "role", "plate", "reagent", "sequence", "group"]].reset_index(drop=True),
        groups=groups,
        columns=_columns(plates),
    )


def reagent_means(plates: Plates, library: Library, device: torch.device) -> Tensor:
    """The mean z (columns, reagents) of each reagent's wells, for the ``library``'s columns."""
    conditions, reagents = plates.conditions.index, len(library.reagents)
    wells = np.flatnonzero(library.unit >= 0)
    place = conditions.get_indexer(plates.wells["condition"].iloc[wells]) * reagents + library.unit[wells]
    filled, replicate = torch.tensor(place, device=device).unique(return_inverse=True)
    mean_of = filled.new_full((len(conditions) * reagents,), len(filled))
    mean_of[filled] = torch.arange(len(filled), device=device)
    replicates, chosen = Segments.of(replicate), torch.tensor(wells, device=device)

    means = torch.empty((len(plates.z), len(mean_of)), device=device)
    for block in split(len(plates.z), len(plates.wells) * BYTES_PER_VALUE, budget(device)):
        z = take(plates.z[block].to(device), chosen).double()
        means[block] = take_padded(replicates.mean(z).float(), mean_of)
    means = means.view(-1, reagents)
    rows = library.columns["at"] * len(conditions) + conditions.get_indexer(library.columns["condition"])
    return means if len(rows) == len(means) else means[rows.tolist()]


def _columns(plates: Plates) -> pd.DataFrame:
    """A column for each feature and condition that has values."""
    conditions, run_condition = plates.conditions.index, plates.wells.drop_duplicates("run")["condition"].to_numpy()
    scaled = plates.scale.isfinite().numpy() & plates.features["usable"].to_numpy()[:, None]
    at, condition = np.stack([scaled[:, run_condition == label].any(1) for label in conditions], 1).nonzero()
    columns = pd.DataFrame({"feature": plates.features["name"].to_numpy()[at], "condition": conditions[condition]})
    return columns.assign(name=columns["feature"] + ("@" + columns["condition"] if len(conditions) > 1 else ""), at=at)


def _plate_series(wells: pd.DataFrame) -> pd.Series:
    """Each well's plate. Where every time point has its own plates, the n-th of one continues the n-th of the first."""
    runs = wells.drop_duplicates("run")
    if runs["condition"].nunique() == 1 or not runs["plate"].is_unique:
        return wells["plate"]
    nth = runs.groupby(["condition", "replicate", "library_plate"]).cumcount()
    first = runs.groupby(["replicate", "library_plate", nth])["plate"].transform("first")
    return wells["run"].map(first.set_axis(runs["run"]))


def _places(wells: pd.DataFrame) -> pd.Series:
    """Names for reagents that have none: wells are replicates if they lie in the same place on copies of a plate."""
    nth = wells.groupby(["gene", "well", "condition", "replicate"]).cumcount().add(1).astype(str)
    copy_of = wells["library_plate"].where(wells["library_plate"] != "", nth)
    return wells["well"] + (" #" + copy_of).where(~copy_of.isin(["1", "all"]), "")

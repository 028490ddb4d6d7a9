"""Whether a treatment's replicates find each other among the controls, more than sham treatments do."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.experiments.profiles.method.preparation import Preparation
from hcs_torch.experiments.profiles.method.wells import WellTable
from hcs_torch.experiments.profiles.options import ProfilesOptions
from hcs_torch.ops.multiple_testing import adjust
from hcs_torch.ops.profiles import prepare
from hcs_torch.ops.profiles.precision import replicate_precision
from hcs_torch.ops.profiles.shams import either, sham_nulls, views
from hcs_torch.ops.profiles.similarity import group_means, mean_cosine, replicate_residuals, unit_length

DESCRIBING = ["compound", "dose", "gene", "mechanism", "batch", "plate"]
FEWEST_TREATMENTS = 12  # on a plate without controls, whose ordinary wells are to stand for them
AS_CLOSE = 1.25  # times the controls' distance from their centre: the wells of a plate that is mostly inert lie within


def activity_table(
    profiles: Tensor, tested: Tensor, preparation: Preparation, options: ProfilesOptions
) -> tuple[pd.DataFrame, np.ndarray]:
    """A row for each treatment, in the order of their codes, and each well's average precision in ``profiles``."""
    table = preparation.table
    count, size = len(table.treatments), torch.bincount(table.treatment + 1)[1:]
    similarity, sharp_similarity = (
        mean_cosine(group_means(view, table.treatment, count), size).clamp_(-1, 1).double().cpu().numpy()
        for view in views(tested)
    )
    precision = torch.full((len(tested),), torch.nan, dtype=torch.float64, device=tested.device)
    p, sham_similarity = np.full((2, count), np.nan)
    if table.is_control.any() and not np.isnan(similarity).all():
        precision = replicate_precision(unit_length(profiles), table.treatment, table.control)
        place = (table.plate_codes, pd.factorize(table.wells["well"])[0])
        borrowing, noise = _may_borrow_controls(preparation), _treated_noise(tested, table)
        nulls = sham_nulls(
            preparation.hidden_profiles, *place, table.treatment_codes, tested.device, options.seed, borrowing, noise
        )
        if nulls:
            p = either(nulls[0].p_values(similarity), nulls[1].p_values(sharp_similarity))
            sham_similarity = nulls[0].similarity()
    found = {
        "treatment": table.treatments,
        "map": group_means(precision[:, None], table.treatment, count)[:, 0].cpu().numpy(),
        **calls(p, options.fdr),
        "similarity": similarity,
        "sham_similarity": sham_similarity,
        "wells": size.cpu().numpy(),
    }
    first = table.wells[~table.is_control].drop_duplicates("treatment")[DESCRIBING].reset_index(drop=True)
    mechanism = table.wells["mechanism"].mask(lambda names: names == "").groupby(table.wells["compound"]).first()
    first["mechanism"] = first["mechanism"].mask(first["mechanism"] == "", first["compound"].map(mechanism).fillna(""))
    return pd.DataFrame(found).join(first.rename(columns={"plate": "first_plate"})), precision.cpu().numpy()


def calls(p: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """The columns `p`, `fdr` and `active`."""
    fdr = adjust(torch.tensor(p, device="cpu")).numpy()
    return {"p": p, "fdr": fdr, "active": fdr < level}


def _treated_noise(tested: Tensor, table: WellTable) -> Tensor:
    """How one well of each replicated treatment differs from their mean."""
    codes = pd.Series(table.treatment_codes)[~table.is_control]
    rows = codes[codes.duplicated()].drop_duplicates().index.to_numpy()
    return replicate_residuals(tested, table.treatment, torch.tensor(rows, device=tested.device))


def _may_borrow_controls(preparation: Preparation) -> np.ndarray:
    """The plates without controls on which most wells lie as close together as controls do, and so give a centre."""
    table = preparation.table
    bare = np.bincount(table.plate_codes, table.is_control) == 0
    if not bare.any() or preparation.usual is None:
        return np.zeros_like(bare)
    scores = prepare.normalise(table.values, table.plate, table.control, preparation.usual)
    lengths = pd.Series(torch.linalg.vector_norm(scores, dim=1).cpu().numpy())
    close = lengths.groupby(table.plate_codes).median() <= AS_CLOSE * lengths[table.is_control].median()
    varied = table.wells.groupby(table.plate_codes)["compound"].nunique() >= FEWEST_TREATMENTS
    return bare & (close & varied).to_numpy()

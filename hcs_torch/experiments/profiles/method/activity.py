"""Whether a treatment's replicates find each other among the controls, more than sham treatments do."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.experiments.profiles.method.preparation import Preparation
from hcs_torch.experiments.profiles.options import ProfilesOptions
from hcs_torch.ops.multiple_testing import adjust
from hcs_torch.ops.profiles.precision import replicate_precision
from hcs_torch.ops.profiles.shams import either, sham_nulls, views
from hcs_torch.ops.profiles.similarity import group_means, mean_cosine

DESCRIBING = ["compound", "dose", "gene", "mechanism", "batch", "plate"]


def activity_table(
    profiles: Tensor, preparation: Preparation, options: ProfilesOptions
) -> tuple[pd.DataFrame, np.ndarray]:
    """A row for each treatment, in the order of their codes, and each well's average precision."""
    table, (unit, sharpened) = preparation.table, views(profiles)
    count, size = len(table.treatments), torch.bincount(table.treatment + 1)[1:]
    similarity, sharp_similarity = (
        mean_cosine(group_means(view, table.treatment, count), size).clamp_(-1, 1).double().cpu().numpy()
        for view in (unit, sharpened)
    )
    precision = torch.full((len(unit),), torch.nan, dtype=torch.float64, device=unit.device)
    p, sham_similarity = np.full((2, count), np.nan)
    if table.is_control.any() and not np.isnan(similarity).all():
        precision = replicate_precision(unit, table.treatment, table.control)
        position = pd.factorize(table.wells["well"])[0]
        nulls = sham_nulls(
            preparation.hidden_profiles, table.plate_codes, position, table.treatment_codes, unit.device, options.seed
        )
        if nulls:
            p = either(nulls[0].p_values(similarity), nulls[1].p_values(sharp_similarity))
            sham_similarity = nulls[0].similarity()
    fdr = adjust(torch.tensor(p, device="cpu")).numpy()
    found = {
        "treatment": table.treatments,
        "map": group_means(precision[:, None], table.treatment, count)[:, 0].cpu().numpy(),
        "p": p,
        "fdr": fdr,
        "active": fdr < options.fdr,
        "similarity": similarity,
        "sham_similarity": sham_similarity,
        "wells": size.cpu().numpy(),
    }
    first = table.wells[~table.is_control].drop_duplicates("treatment")[DESCRIBING].reset_index(drop=True)
    mechanism = table.wells["mechanism"].mask(lambda names: names == "").groupby(table.wells["compound"]).first()
    first["mechanism"] = first["mechanism"].mask(first["mechanism"] == "", first["compound"].map(mechanism).fillna(""))
    return pd.DataFrame(found).join(first.rename(columns={"plate": "first_plate"})), precision.cpu().numpy()

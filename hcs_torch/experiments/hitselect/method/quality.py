"""The quality of each sample: its depth, its evenness, and its likeness to its replicates."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.errors import some
from hcs_torch.experiments.hitselect.method.design import Contrast
from hcs_torch.ledger import Ledger
from hcs_torch.ops.sort import sort

MOSTLY_EMPTY = 0.5  # share of guides without a read, beyond which the median guide says nothing of depth


def sample_quality(
    counts: Tensor, samples: list[str], contrasts: Sequence[Contrast], ledger: Ledger
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row a sample of ``counts`` (samples, guides), and the samples' correlations.

    The Gini index and the correlations are of ln(count + 1), as MAGeCK's are.
    """
    logs, present = counts.log1p(), counts.isfinite().sum(1)
    rising = sort(logs).nan_to_num_()
    place = torch.arange(1, counts.shape[1] + 1, dtype=logs.dtype, device=logs.device)
    gini = (2 * (rising @ place) / rising.sum(1) - 1) / present - 1
    centred = (logs - logs.nanmean(1, keepdim=True)).nan_to_num_()
    products = centred @ centred.T
    correlations = (products / (products.diag()[:, None] * products.diag()).sqrt()).cpu().numpy()

    number = {name: at for at, name in enumerate(samples)}
    together = np.zeros_like(correlations, bool)
    for group in (side for contrast in contrasts for side in (contrast.control, contrast.treated)):
        members = [number[name] for name in group]
        together[np.ix_(members, members)] = True
    np.fill_diagonal(together, False)
    measures = {
        "reads": counts.nansum(1),
        "guides": present,
        "zero_share": (counts == 0).sum(1) / present,
        "gini": gini,
    }
    table = pd.DataFrame({"sample": samples, **{key: part.cpu().numpy() for key, part in measures.items()}})
    table["replicate_r"] = pd.DataFrame(correlations).where(together).mean(axis=1)
    if len(empty := table.loc[table["zero_share"] > MOSTLY_EMPTY, "sample"]):
        ledger.note(f"Most guides have no read in {some(empty)}, so depletion there says little.")
    return table, pd.DataFrame(correlations, samples, samples).reset_index(names=free_name("sample", samples))


def free_name(name: str, taken: Sequence[str]) -> str:
    """``name``, with as many underscores after it as set it apart from ``taken``."""
    return free_name(f"{name}_", taken) if name in taken else name

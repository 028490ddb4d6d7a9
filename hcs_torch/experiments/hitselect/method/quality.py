"""The quality of each sample: its depth, its evenness, and its correlation with its replicates."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.errors import some
from hcs_torch.experiments.hitselect.method.contrasts import Contrast
from hcs_torch.ledger import Ledger
from hcs_torch.ops.blocks import budget, split
from hcs_torch.ops.reads.evenness import gini

MANY_COUNTS = 1 << 24  # beyond which single precision saves time that shows
MOSTLY_EMPTY = 0.5  # share of guides without a read, beyond which the median guide says nothing of depth


def sample_quality(
    counts: Tensor, samples: list[str], contrasts: Sequence[Contrast], ledger: Ledger
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row a sample of ``counts`` (samples, guides), and the samples' correlations.

    The Gini index and the correlations are of ln(count + 1), as MAGeCK's are.
    """
    precision = torch.float32 if counts.numel() > MANY_COUNTS else torch.float64
    centred, parts = torch.empty_like(counts, dtype=precision), []
    for block in split(len(counts), 32 * counts.shape[1], budget(counts.device)):
        logs, present = counts[block].log1p(), counts[block].isfinite().sum(1)
        parts.append((counts[block].nansum(1), present, (logs == 0).sum(1) / present, gini(counts[block])))
        centred[block] = torch.nn.functional.normalize((logs - logs.nanmean(1, keepdim=True)).nan_to_num_())
    correlations = (centred @ centred.T).clamp_(-1, 1).cpu().numpy()
    np.fill_diagonal(correlations, 1)
    measures = zip(("reads", "guides", "zero_share", "gini"), map(torch.cat, zip(*parts, strict=True)), strict=True)

    number = {name: at for at, name in enumerate(samples)}
    together = np.zeros_like(correlations, bool)
    for group in (side for contrast in contrasts for side in contrast.groups):
        members = [number[name] for name in group]
        together[np.ix_(members, members)] = True
    np.fill_diagonal(together, False)
    table = pd.DataFrame({"sample": samples, **{key: part.cpu().numpy() for key, part in measures}})
    table["replicate_r"] = pd.DataFrame(correlations).where(together).mean(axis=1)
    if len(empty := table.loc[table["zero_share"] > MOSTLY_EMPTY, "sample"]):
        ledger.note(f"Most guides have no read in {some(empty)}, so depletion there says little.")
    return table, pd.DataFrame(correlations, samples, samples).reset_index(names=free_name("sample", samples))


def free_name(name: str, taken: Sequence[str]) -> str:
    """``name``, with as many underscores after it as set it apart from ``taken``."""
    return free_name(f"{name}_", taken) if name in taken else name

"""Groups whose samples differ in noise, as archived and fresh tissue do.

Noise draws a sample's high and low genes towards the middle, and makes it less like every other sample. A test of
means, or a classifier, would take either for a difference between the groups.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.experiments.scudo.method.depth import PROBED_GENES, groups_differ
from hcs_torch.ops.segments import take
from hcs_torch.ops.signatures.markers import COMMON_PROFILE, STEPS_PER_SD, as_correlation


def is_uneven(covariance: Tensor, labels: np.ndarray, unit: np.ndarray) -> bool:
    """Whether some group is clearly noisier, by each sample's 1 - r to the nearest of another ``unit``."""
    r = as_correlation(covariance).cpu().numpy().max(1, where=unit[:, None] != unit, initial=-1)
    return pd.Series(r).groupby(labels).median().min() > COMMON_PROFILE and groups_differ(1 - r, labels)


def beyond_level(scores: Tensor, genes: Tensor) -> tuple[Tensor, Tensor]:
    """The ``scores`` of ``genes`` less each sample's cubic trend in the genes' mean level, and its noise (samples, 1).

    Both are on the CPU.
    """
    probed = scores[:, :: max(scores.shape[1] // PROBED_GENES, 1)].cpu().double()
    chosen = take(scores, genes).cpu().double()
    probed_powers, powers = (torch.linalg.vander(part.mean(0) / STEPS_PER_SD, N=4) for part in (probed, chosen))
    trends = probed @ torch.linalg.pinv(probed_powers).T
    spread = (probed - trends @ probed_powers.T).std(1, keepdim=True) + 1
    return chosen - trends @ powers.T, spread / spread.mean()

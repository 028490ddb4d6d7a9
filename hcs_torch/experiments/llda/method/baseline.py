"""The paper's baseline: hierarchical clustering by average linkage on the correlation distance."""

import numpy as np
import pandas as pd
from torch import Tensor

from hcs_torch.ops.topics.profiles import correlation_distances


def cluster(profiles: Tensor, names: pd.Index, key: str, clusters: int) -> dict[str, pd.DataFrame]:
    """The rows of ``profiles`` in at most ``clusters`` clusters, and the tree as SciPy's linkage matrix."""
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    if len(names) < 2:
        return {}
    tree = hierarchy.linkage(squareform(correlation_distances(profiles).cpu().numpy(), checks=False), "average")
    leaves = {
        key: names,
        "cluster": hierarchy.fcluster(tree, clusters, "maxclust").astype(np.int64),
        "leaf": hierarchy.leaves_list(tree).argsort() + 1,
    }
    merges = pd.DataFrame(tree, columns=["left", "right", "distance", "size"])
    merges = merges.astype(dict.fromkeys(["left", "right", "size"], np.int64))
    return {f"{key}_clusters": pd.DataFrame(leaves), f"{key}_tree": merges}

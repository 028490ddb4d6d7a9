"""The demo of ``llda``: a table of genes by experiments, and the genes' functions."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from hcs_torch.experiments.llda.method.analysis import LldaResult
from hcs_torch.experiments.llda.simulate import Compendium, compendium
from hcs_torch.io.write import write_table
from hcs_torch.run.config import RunConfig
from hcs_torch.run.demo import Demo, changed_settings


def write(folder: Path, config: RunConfig) -> Demo:
    """Simulate a compendium of drug screens, and save it in ``folder``."""
    screens = compendium(seed=config.seed)
    pairs = [(gene, function) for function, genes in screens.annotations.items() for gene in genes]
    write_table(screens.scores.reset_index(), folder / "scores.csv")
    write_table(pd.DataFrame(sorted(pairs), columns=["gene", "function"]), folder / "functions.csv")
    functions = {} if "model" in changed_settings(config) else {"annotations": "functions.csv"}  # a model has its own
    return Demo(files={"input": "scores.csv", **functions}, found=partial(_found, screens))


def _found(truth: Compendium, result: LldaResult, out: Path) -> list[str]:
    if result.placed or result.topics.empty:
        return []
    targets, leading = truth.effects.idxmax(), result.model.genes[result.model.beta.argmax(0)]
    topic = result.experiments.set_index("experiment")["topic"].reindex(truth.mechanism.index).fillna(0)
    right = np.append("", leading)[topic.to_numpy(int)] == targets[truth.mechanism].to_numpy()
    odd = result.replicates.loc[result.replicates["disagrees"], "experiment"].tolist()
    return [
        f"Planted truth found: {targets.isin(leading).sum()} of {len(targets)} mechanisms have a topic led by their "
        f"target, {right.sum()} of {len(right)} experiments lie in such a topic of their own mechanism, "
        f"{result.pleiotropic['gene'].isin(truth.pleiotropic).sum()} of {len(truth.pleiotropic)} pleiotropic genes are "
        f"listed, and the swapped replicate is {'' if truth.swapped in odd else 'not '}flagged."
    ]

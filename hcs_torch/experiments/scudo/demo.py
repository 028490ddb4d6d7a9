"""The demo of ``scudo``: two expression matrices, the samples' groups, and the genes that each disease moves."""

from functools import partial
from pathlib import Path

import pandas as pd

from hcs_torch.errors import counted
from hcs_torch.experiments.scudo.method.result import ScudoResult
from hcs_torch.experiments.scudo.simulate import Patients, patients
from hcs_torch.io.write import write_table
from hcs_torch.run.config import RunConfig
from hcs_torch.run.demo import Demo

FILES = {"input": "train.csv", "labels": "groups.csv", "test": "new.csv", "disease_genes": "disease_genes.gmt"}


def write(folder: Path, config: RunConfig) -> Demo:
    """Simulate a training set and a new batch of patients, and save them in ``folder``."""
    cohort = patients(seed=config.seed)
    write_table(cohort.train.reset_index(), folder / FILES["input"])
    write_table(cohort.test.reset_index(), folder / FILES["test"])
    write_table(cohort.labels, folder / FILES["labels"])
    sets = ("\t".join([name, "simulated", *genes]) + "\n" for name, genes in cohort.planted.items())
    (folder / FILES["disease_genes"]).write_text("".join(sets), "utf-8")
    return Demo(files=FILES, found=partial(_found, cohort))


def _found(cohort: Patients, result: ScudoResult, out: Path) -> list[str]:
    planted = pd.Index({gene for genes in cohort.planted.values() for gene in genes})
    truth = result.predictions["sample"].map(cohort.labels.set_index("sample")["group"])
    right = result.predictions["predicted"] == truth
    return [
        f"Planted truth found: {planted.isin(result.features['gene']).sum()} of {len(planted)} disease genes are among "
        f"the {counted(len(result.features), 'gene')} selected, and {right.sum()} of {len(right)} patients of a new "
        "batch get their group."
    ]

"""The files and variables that the examples of docs/scudo.md name, made small in the current folder."""

import numpy as np

from hcs_torch.experiments.scudo.simulate import patients
from tests.docs.saving import save


def make():
    cohort = patients(genes=600, train=60, test=6, groups=2)
    train, new, labels = cohort.train, cohort.test, cohort.labels
    by_group = labels[:60].sort_values("group")["sample"].to_numpy()
    for name, table in {"train.tsv": train, "new.tsv": new, "patient.tsv": new.iloc[:, :1]}.items():
        save(table.reset_index(), name)
    save(train.reset_index(), "screen/effects.csv")
    save(train[by_group[np.r_[:20, 40:60, 20:40]]].reset_index(), "all.tsv")
    save(labels, "groups.tsv")
    return {"train": train, "new": new, "labels": labels}

"""The files and variables that the examples of the guide and the reference name, made small in the current folder."""

import numpy as np
import pandas as pd

import hcs_torch
from hcs_torch.experiments.hitselect.simulate import pooled_screen
from hcs_torch.experiments.llda.simulate import compendium
from tests.docs.saving import save, save_sets


def make():
    screens = compendium(mechanisms=3, drugs=2, replicates=2, genes=400)
    scores, functions = screens.scores.rename_axis("gene"), screens.annotations
    save(scores.reset_index(), "scores.tsv")
    save(scores.iloc[:, :1].reset_index(), "new_compound.tsv")
    save(pd.Series(functions, name="gene").explode().rename_axis("function").reset_index(), "functions.tsv")
    vehicle = pd.DataFrame(np.random.default_rng(0).normal(size=(len(scores), 6)), scores.index).add_prefix("DMSO")
    save((1000 * 1.1 ** -scores.join(vehicle)).reset_index(), "intensities.csv")
    many = pooled_screen(genes=400, contrasts=6, enriched=0, effect=3)
    hcs_torch.hitselect(many.counts, design=many.design, out="hitselect_results", report=False)
    save_sets({drug: many.hits("depleted", drug) for drug in many.effects}, "reactome.gmt")
    return {"scores": scores, "functions": functions, "new_scores": scores.iloc[:, :2]}

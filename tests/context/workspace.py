"""The files and variables that the examples of the guide and the reference name, made small in the current folder."""

from pathlib import Path

import numpy as np
import pandas as pd

import hcs_torch
from hcs_torch.experiments.context.simulate import ranked_screen
from tests.docs.saving import save, save_list, save_sets
from tests.hitselect.workspace import make as pooled
from tests.mram.workspace import KNOWN
from tests.mram.workspace import make as arrayed
from tests.phenotypes.workspace import make as single_cells


def knowledge():
    pooled()
    hcs_torch.hitselect("counts.txt", control="T0", treated="T18*", out="results/screen", report=False)
    ranked = ranked_screen(genes=400, sets=20)
    edges = pd.concat(ranked.networks.values())
    save_sets(ranked.gene_sets, "reactome.gmt")
    save(edges, "interactions.tsv")
    save_list(ranked.genes["gene"][:40], "hits.txt")
    save_list(ranked.genes["gene"], "library.txt")


def string_files(genes):
    """A chain of ``genes``, as STRING's downloads and its site give it, and as a table of kinases."""
    ids = [f"9606.ENSP{at:011}" for at in range(len(genes))]
    scores = dict.fromkeys(["neighborhood", "fusion", "cooccurence", "coexpression", "database", "textmining"], 0)
    links = pd.DataFrame({"protein1": ids[:-1], "protein2": ids[1:], **scores, "experimental": 900})
    links["combined_score"] = 900
    links.to_csv("9606.protein.links.detailed.txt.gz", sep=" ", index=False)
    save(pd.DataFrame({"#string_protein_id": ids, "preferred_name": genes}), "9606.protein.info.txt.gz")
    save(pd.DataFrame({"kinase": "ATM", "substrate": genes[1::2]}), "kinases.csv")
    save(pd.DataFrame({"#node1": genes[:-1], "node2": genes[1:], "combined_score": 0.9}), "string_interactions.tsv")


def motif_files(genes):
    Path("motifs").mkdir()
    residues, rng = list("ACDEFGHIKLMNPQRSTVWY"), np.random.default_rng(0)
    pd.DataFrame(rng.normal(size=(3, 20)), [-2, -1, 1], residues).to_csv("motifs/ATM.tsv", sep="\t")
    Path("human.fasta").write_text("".join(f">{gene}\n{''.join(rng.choice(residues, 300))}\n" for gene in genes))


def make():
    screen, cells = arrayed(), single_cells()
    hcs_torch.mram(screen["wells"], screen["layout"], KNOWN, out="results/mram", report=False)
    hcs_torch.phenotypes(
        cells["cells"],
        cells["layout"].replace(r"_\d$", "", regex=True),
        control="DMSO",
        out="results/phenotypes",
        report=False,
    )
    string_files([*KNOWN, *(f"GENE{at:02}" for at in range(1, 81))])
    motif_files(KNOWN)
    knowledge()

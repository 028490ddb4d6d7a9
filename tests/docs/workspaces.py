"""For each docs page, the files that its examples name, made small in the current folder, and their variables."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

import hcs_torch
from hcs_torch.experiments.context.simulate import ranked_screen
from hcs_torch.experiments.hitselect.simulate import pooled_screen
from hcs_torch.experiments.images.simulate import imaged_plate
from hcs_torch.experiments.llda.simulate import compendium
from hcs_torch.experiments.mram.simulate import arrayed_screen
from hcs_torch.experiments.phenotypes.simulate import cell_screen
from hcs_torch.experiments.scudo.simulate import patients

KNOWN = ["ATM", "H2AFX", "MDC1", "NBN", "CHEK2", "RNF8"]


def save(table, name):
    Path(name).parent.mkdir(exist_ok=True)
    table.to_csv(name, sep="," if name.endswith(".csv") else "\t", index=False)


def save_sets(sets, name):
    Path(name).write_text("".join("\t".join([title, "", *genes]) + "\n" for title, genes in sets.items()))


def save_list(genes, name):
    Path(name).write_text("\n".join(genes))


def arrayed():
    screen = arrayed_screen(genes=80, features=8, times=1, known=len(KNOWN), plate_size=96)
    layout = screen.layout.replace({"gene": dict(zip(screen.training["pathway"], KNOWN, strict=True))})
    wells = screen.wells.rename(columns={"gH2AX feature 1": "gH2AX Intensity", "DNA feature 1": "Area"})
    for name in ("exports/wells.csv", "plates/wells.csv"):
        save(wells, name)
    save(layout, "layout.csv")
    save_list(KNOWN, "known_genes.txt")
    for name in ("known_genes.gmt", "reactome.gmt"):
        save_sets({"damage response": KNOWN, "other": screen.training["unrelated"]}, name)
    return {"wells": wells, "layout": layout}


def pooled():
    screen = pooled_screen(genes=400, hits=0.1)
    counts = screen.counts.set_axis(["guide", "gene", "T0", "plasmid", "T18A", "T18B"], axis=1)
    save(counts, "counts.txt")
    save(pd.DataFrame({"contrast": ["a", "b"], "control": "T0", "treated": ["T18A", "T18B"]}), "contrasts.csv")
    for column, sample in zip(counts.columns[2:], ("PBS1", "PBS2", "TRAIL1", "TRAIL2"), strict=True):
        save(counts[["guide", "gene", column]].rename(columns={column: "count"}), f"samples/{sample}.txt")
    save(counts.drop(columns="plasmid").rename(columns={"T0": "day0"}), "focused.csv")
    save_list(screen.effects.index[screen.effects["drug1"] == 0][:100], "neutral.txt")
    return {"counts": counts}


def expression():
    cohort = patients(genes=600, train=60, test=6, groups=2)
    train, new, labels = cohort.train, cohort.test, cohort.labels
    by_group = labels[:60].sort_values("group")["sample"].to_numpy()
    for name, table in {"train.tsv": train, "new.tsv": new, "patient.tsv": new.iloc[:, :1]}.items():
        save(table.reset_index(), name)
    save(train.reset_index(), "screen/effects.csv")
    save(train[by_group[np.r_[:20, 40:60, 20:40]]].reset_index(), "all.tsv")
    save(labels, "groups.tsv")
    return {"train": train, "new": new, "labels": labels}


def drug_screens():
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


def single_cells():
    screen = cell_screen(treatments=12, wells=2, control_wells=8, cells=300, features=8, phenotypes=3)
    cells, layout = screen.cells()[0], screen.layout[["plate", "well", "treatment"]].replace("mock", "DMSO")
    save(cells.merge(layout), "cells.csv")
    screen.cells(run=1)[0].merge(layout).to_parquet("later.parquet")
    save(layout.replace("DMSO", "WT"), "platemap.csv")
    cells["ImageNumber"] = cells.groupby(["plate", "well"]).ngroup() + 1
    fields = cells[["ImageNumber", "plate", "well"]].drop_duplicates()
    objects = cells[screen.features].add_prefix("Cells_").assign(ImageNumber=cells["ImageNumber"])
    with closing(sqlite3.connect("plate.sqlite")) as database:
        fields.set_axis(["ImageNumber", "Metadata_Plate", "Metadata_Well"], axis=1).to_sql(
            "Image", database, index=False
        )
        objects.assign(ObjectNumber=cells.groupby("ImageNumber").cumcount() + 1).to_sql("Cells", database, index=False)
    return {"cells": cells.drop(columns="ImageNumber"), "layout": layout}


def imaged(folder="plate1", layout="layout.csv"):
    plate = imaged_plate(Path(folder), side=200)
    save(plate.layout, layout)
    known = [gene for gene, phenotype in plate.genes.items() if phenotype == "fragmented"]
    save_list(known, "known.txt")
    save_sets({"fragmented": known}, "known.gmt")
    return {"layout": plate.layout}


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


def context():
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
    knowledge()


def python():
    knowledge()
    imaged(layout="platemap.csv")
    screen = arrayed()
    save_sets(ranked_screen(genes=400, sets=20).gene_sets, "reactome.gmt")
    return screen | {"layout": screen["layout"].rename(columns={"gene": "Symbol"})}


WORKSPACES = {
    "README": arrayed,
    "clusters": lambda: imaged("screen/plate1"),
    "command": arrayed,
    "context": context,
    "hitselect": pooled,
    "images": imaged,
    "llda": drug_screens,
    "mram": arrayed,
    "phenotypes": single_cells,
    "python": python,
    "scudo": expression,
}

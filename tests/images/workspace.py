"""The files and variables that the examples of docs/images.md name, made small in the current folder."""

from pathlib import Path

from hcs_torch.experiments.images.simulate import imaged_plate
from tests.docs.saving import save, save_list, save_sets


def make(folder="plate1", layout="layout.csv"):
    plate = imaged_plate(Path(folder), side=160)
    save(plate.layout, layout)
    known = [gene for gene, phenotype in plate.genes.items() if phenotype == "fragmented"]
    save_list(known, "known.txt")
    save_sets({"fragmented": known}, "known.gmt")
    return {"layout": plate.layout}

"""The files and variables that the examples of docs/mram.md name, made small in the current folder."""

from hcs_torch.experiments.mram.simulate import arrayed_screen
from tests.docs.saving import save, save_list, save_sets

KNOWN = ["ATM", "H2AFX", "MDC1", "NBN", "CHEK2", "RNF8"]


def make():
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

"""The files and variables that the examples of docs/plates.md name, made small in the current folder."""

from pathlib import Path

from hcs_torch.experiments.plates.simulate import plate_screen
from tests.docs.saving import save


def make():
    wells = plate_screen(genes=56, plate_size=96, hits=3).wells
    save(wells[["plate", "well", "viability", "reporter"]], "exports/wells.csv")
    save(wells.drop(columns=["viability", "reporter"]), "layout.csv")
    save(wells, "screen.csv")
    Path("utrs.fasta").write_text(">one\n" + "ACGGTCATTGACC" * 9 + "\n>two\n" + "TTGACGATCCAGT" * 9 + "\n")
    return {}

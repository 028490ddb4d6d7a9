"""The files and variables that the examples of docs/doses.md name, made small in the current folder."""

from hcs_torch.experiments.doses.simulate import compound_screen
from tests.docs.saving import save


def make():
    wells = compound_screen().wells.query("cell_line == 'parental'")
    save(wells[["plate", "well", "viability"]], "plates/wells.csv")
    save(wells[["plate", "well", "compound", "dose"]], "layout.csv")
    table = wells.query("compound != 'DMSO'").rename(columns={"compound": "treatment", "viability": "response"})
    save(table[["treatment", "dose", "response"]], "responses.csv")
    return {"table": table[["treatment", "dose", "response"]]}

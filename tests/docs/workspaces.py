"""For each docs page, the files that its examples name, made small in the current folder, and their variables."""

from importlib import import_module

import pandas as pd

from hcs_torch.experiments.context.simulate import ranked_screen
from tests.context.workspace import knowledge
from tests.docs.saving import save_sets
from tests.images.workspace import make as imaged
from tests.mram.workspace import make as arrayed


def python():
    knowledge()
    imaged(layout="platemap.csv")
    screen = arrayed()
    save_sets(ranked_screen(genes=400, sets=20).gene_sets, "reactome.gmt")
    return screen | {"layout": screen["layout"].rename(columns={"gene": "Symbol"})}


def three_paths():
    for experiment in ("count", "doses", "plates"):
        make_workspace(experiment)
    imaged(layout="platemap.csv")
    genes = pd.read_csv("library.csv")["gene"].unique()
    save_sets({"first": genes[:6], "second": genes[6:]}, "reactome.gmt")


GENERAL_PAGES = {
    "README": three_paths,
    "clusters": lambda: imaged("screen/plate1"),
    "command": arrayed,
    "functional": dict,
    "python": python,
}


def make_workspace(page):
    """An experiment's page has its own, in ``tests/NAME/workspace.py``."""
    make = GENERAL_PAGES.get(page) or import_module(f"tests.{page}.workspace").make
    return make() or {}

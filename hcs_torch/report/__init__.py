"""The report: one offline page, built from components that every experiment shares."""

from hcs_torch.report.glossary import Column
from hcs_torch.report.parts import (
    Cards,
    Choice,
    Figure,
    Gallery,
    Menu,
    Network,
    Part,
    PlateMap,
    Report,
    Section,
    Table,
    label,
)
from hcs_torch.report.plots import Bars, Lines, Plot, Points, volcano

__all__ = [
    "Bars",
    "Cards",
    "Choice",
    "Column",
    "Figure",
    "Gallery",
    "Lines",
    "Menu",
    "Network",
    "Part",
    "PlateMap",
    "Plot",
    "Points",
    "Report",
    "Section",
    "Table",
    "label",
    "volcano",
]

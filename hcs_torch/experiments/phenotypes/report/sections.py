"""The sections and the look-up cards of the report on single-cell phenotypes."""

import pandas as pd

from hcs_torch.experiments.phenotypes.method.result import PhenotypesResult
from hcs_torch.experiments.phenotypes.options import PhenotypesOptions
from hcs_torch.experiments.phenotypes.report import clusters, controls, hits, network
from hcs_torch.experiments.phenotypes.report.hits import Pictures
from hcs_torch.experiments.phenotypes.report.words import COLUMNS, TERMS, methods
from hcs_torch.report import Bars, Cards, Gallery, Part, Plot, Report, Section, Table

WELL_COLUMNS = ["treatment", "plate", "well", "cells", "penetrance", "low", "high", "hit", "replicate_distance"]


def sections(result: PhenotypesResult, options: PhenotypesOptions, pictures: Pictures) -> Report:
    """The hits and what they look like, then what they rest on."""
    examples = hits.pictured(result.example_cells, pictures)
    clustered = bool(len(result.clusters))
    found = [
        Section("Hits" if result.model else "Cell counts", hits.hit_parts(result, options)),
        Section("What the hits look like", hits.portrait_parts(result, examples)),
        Section("Phenotypes", clusters.cluster_parts(result, pictures) if clustered else []),
        Section("Network", network.network_parts(result, options) if clustered else []),
        Section("Plates", controls.plate_parts(result)),
        Section("Replicates", controls.replicate_parts(result)),
        Section("Controls", controls.control_parts(result, options)),
        Section("Cell quality", controls.quality_parts(result, pictures)),
    ]
    return Report(found, methods(result, options), cards=_cards(result, examples), columns=COLUMNS, terms=TERMS)


def _cards(result: PhenotypesResult, examples: pd.DataFrame) -> list[Cards]:
    treatments, evidence = hits.shown_treatments(result), list[Part]()
    if len(examples):
        evidence.append(Gallery("Its cells", examples))
    if len(result.treatment_features):
        bars = Bars(result.treatment_features, "mean_z", "feature")
        evidence.append(Plot("Features that differ most", [bars], wide=True, x_lines={0: ""}))
    wells = result.wells[[name for name in WELL_COLUMNS if name in result.wells]]
    evidence.append(Table("Its wells", wells, wide=True, file="wells.csv"))
    cards = [Cards("treatment", treatments, [*evidence, *network.card_parts(result)], file="treatments.csv")]
    if len(result.genes):
        reagents = Table("Its reagents", treatments, wide=True)
        cards.append(Cards("gene", result.genes, [reagents], hit="validated", file="genes.csv"))
    return cards

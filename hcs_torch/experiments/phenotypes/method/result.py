"""What ``phenotypes`` finds."""

from dataclasses import dataclass, field

import pandas as pd

from hcs_torch.experiments.phenotypes.method.model import PhenotypeModel
from hcs_torch.experiments.phenotypes.method.network import EDGE_COLUMNS
from hcs_torch.experiments.phenotypes.method.portraits import Projection
from hcs_torch.ledger import Ledger
from hcs_torch.run.offers import NetworkOffer, Offer
from hcs_torch.run.result import Result, empty_table


@dataclass(repr=False)
class PhenotypesResult(Result):
    """The tables of a run, named as their files are. One that could not be computed is empty: see ``stopped``."""

    ledger: Ledger
    model: PhenotypeModel | None = None
    stopped: str = ""  # what could not be computed, and why
    features: list[str] = field(default_factory=list)  # those in use
    null_source: str = ""  # what hits were tested against: "controls", "bulk", or nothing
    fitted: bool = True  # false where a saved model scored the cells
    projection: Projection | None = None
    cells: pd.DataFrame = empty_table()
    wells: pd.DataFrame = empty_table()
    treatments: pd.DataFrame = empty_table()
    treatment_features: pd.DataFrame = empty_table()
    example_cells: pd.DataFrame = empty_table()  # of the controls and the first hits
    genes: pd.DataFrame = empty_table()
    plates: pd.DataFrame = empty_table()
    quality: pd.DataFrame = empty_table()
    quality_curve: pd.DataFrame = empty_table()
    quality_sheet: pd.DataFrame = empty_table()
    qc_path: pd.DataFrame = empty_table()
    control_cdfs: pd.DataFrame = empty_table()
    control_curve: pd.DataFrame = empty_table()
    bic: pd.DataFrame = empty_table()
    components: pd.DataFrame = empty_table()
    clusters: pd.DataFrame = empty_table()
    cluster_features: pd.DataFrame = empty_table()
    importance: pd.DataFrame = empty_table()
    dendrogram: pd.DataFrame = empty_table()
    typical_cells: pd.DataFrame = empty_table()
    cell_map: pd.DataFrame = empty_table()  # the first components of some clustered cells
    signatures: pd.DataFrame = empty_table("plate", "well", "treatment", "cluster", "cells", "share")
    treatment_signatures: pd.DataFrame = empty_table()
    distances: pd.DataFrame = empty_table("treatment")
    floors: pd.DataFrame = empty_table()
    nodes: pd.DataFrame = empty_table()
    edges: pd.DataFrame = empty_table(*EDGE_COLUMNS[:6])
    unconfirmed_edges: pd.DataFrame = empty_table()
    replicate_pairs: pd.DataFrame = empty_table()  # the points behind `agreement`
    agreement: pd.DataFrame = empty_table()

    @property
    def hits(self) -> pd.Series:
        """The treatments that are hits, the most penetrant first."""
        return self.treatments["treatment"][self.treatments["hit"].fillna(False)]

    def offers(self) -> list[Offer]:
        """The network of treatments that look alike."""
        return [NetworkOffer(table="edges", screened="treatments")]

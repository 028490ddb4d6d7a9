"""What ``profiles`` finds."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from hcs_torch.ledger import Ledger
from hcs_torch.run.offers import MatrixOffer, NetworkOffer, Offer, RankingOffer
from hcs_torch.run.result import Result, empty_table


@dataclass(repr=False, kw_only=True)
class ProfilesResult(Result):
    """The tables of a run, named as their files are."""

    ledger: Ledger
    profiles: pd.DataFrame
    wells: pd.DataFrame
    activity: pd.DataFrame
    neighbours: pd.DataFrame
    edges: pd.DataFrame
    treatment_features: pd.DataFrame
    mechanisms: pd.DataFrame = empty_table()
    features: list[str] = field(default_factory=list)  # those in use
    means: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))  # of each row of `activity`, at length 1

    def offers(self) -> list[Offer]:
        """The ranking by activity, the active treatments that look alike, and the wells' profiles."""
        item = "gene" if "gene" in self.activity else "treatment"
        ranking = RankingOffer(table="activity", item=item, score="similarity", fdr="fdr", hit="active")
        return [
            *([ranking] if self.activity["p"].notna().any() else []),
            NetworkOffer(table="edges", screened="activity"),
            MatrixOffer(table="profiles", rows="samples", names=("plate", "well"), group="treatment"),
        ]

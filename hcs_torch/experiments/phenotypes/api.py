"""The experiment ``phenotypes``: single cells to penetrance, clusters and a phenotypic network."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Unpack

from hcs_torch.experiments.phenotypes.options import PhenotypesOptions
from hcs_torch.io.files import MODEL_SUFFIXES, TABLE_SUFFIXES
from hcs_torch.options import option
from hcs_torch.run.config import RunConfig
from hcs_torch.run.keys import NameList, Paths, RunKeys, TableSource
from hcs_torch.run.runner import result_of, with_settings

if TYPE_CHECKING:
    from anndata import AnnData

    from hcs_torch.experiments.phenotypes.method.result import PhenotypesResult
    from hcs_torch.run.result import Result


@dataclass(frozen=True, kw_only=True)
class PhenotypesConfig(PhenotypesOptions, RunConfig):
    """Phenotypes: find the cells that differ from the controls, cluster them, and link treatments that look alike."""

    NAME: ClassVar[str] = "phenotypes"
    TITLE: ClassVar[str] = "Phenotypes"

    input: Any = option(
        None,
        "a row a cell: tables, AnnData, CellProfiler's exports or an images run (default: simulated)",
        files=(*TABLE_SUFFIXES, ".sqlite", ".sqlite3", ".db", ".h5ad"),
    )
    layout: Any = option(None, "each well's treatment, if the input does not say: tables or grids", files=True)
    quality_labels: Any = option(None, "cells marked good or bad, as in an earlier run's quality_sheet.csv", files=True)
    model: Any = option(None, "an earlier run's folder, whose model scores the input", files=MODEL_SUFFIXES)


class PhenotypesKeys(RunKeys, total=False):
    """The further keys of :func:`phenotypes`."""

    quality_labels: "TableSource | None"
    model: "Paths | PhenotypesResult | None"
    control: NameList
    positive_controls: NameList
    features: NameList
    exclude_features: NameList
    scale: Literal["plate", "pooled"]
    position: bool
    quality_features: NameList
    good_labels: NameList
    feature_qc: bool
    ks_margin: float
    ks_agreement: float
    nu: float
    boundary: Literal["calibrated", "paper"]
    control_cells: int
    fdr: float
    min_penetrance: float
    min_cells: int
    min_reagents: int
    signature_cells: Literal["outside", "all"]
    variance: float
    max_components: int
    clusters: int | None
    max_clusters: int
    starts: int
    cluster_cells: int
    min_cluster_cells: int
    replicate_distance: float
    edge_distance: float
    max_neighbours: int
    max_distances: int


@with_settings(PhenotypesConfig)
def phenotypes(
    input: "TableSource | AnnData | Result | None" = None,
    layout: "TableSource | None" = None,
    **settings: Unpack[PhenotypesKeys],
) -> "PhenotypesResult":
    """Find single-cell phenotypes (Hussain et al. 2017), as ``hcs-torch experiment=phenotypes`` does.

    ``input`` is a path, a DataFrame with a row a cell, or AnnData. ``layout`` and ``quality_labels`` are paths or
    DataFrames, and ``model`` is a path or an earlier result. Nothing is written unless ``out`` is given. Without
    ``input``, a simulated screen is analysed.

    >>> result = phenotypes(clusters=9, starts=1)
    >>> int(result.genes["validated"].sum()), len(result.genes)
    (9, 12)
    """
    return result_of(PhenotypesConfig, {"input": input, "layout": layout, **settings})

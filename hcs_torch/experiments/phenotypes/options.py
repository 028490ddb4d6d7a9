"""The settings of single-cell phenotyping."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from hcs_torch.options import Names, Options, option


@dataclass(frozen=True, kw_only=True)
class PhenotypesOptions(Options):
    """How to clean the cells, bound the controls, cluster the rest and link the treatments."""

    COLUMNS: ClassVar[Names] = (
        *("plate", "well", "row", "column", "field", "cell", "replicate", "library_plate"),
        *("treatment", "gene", "reagent", "role", "dose", "condition", "time"),
    )
    # What a saved model has settled.
    FITTED: ClassVar[Names] = (
        *("features", "exclude_features", "feature_qc", "ks_margin", "ks_agreement", "nu", "boundary"),
        *("control_cells", "signature_cells", "variance", "max_components", "clusters", "max_clusters", "starts"),
        *("cluster_cells", "min_cluster_cells"),
    )

    control: Names = option((), "the control treatment, by name or glob (default: untreated, mock, DMSO and the like)")
    positive_controls: Names = option((), "treatments to take as positive controls, for Z'")
    features: Names = option((), "feature columns, by name or glob (default: every measurement)")
    exclude_features: Names = option((), "feature columns to leave out, by name or glob")
    scale: Literal["plate", "pooled"] = option("plate", "z-score by each plate's controls, or by all controls together")
    position: bool = option(True, "subtract edge, row, column and regional effects of the plates")
    quality_features: Names = option((), "the features that tell a cell's quality (default: the nuclear ones)")
    good_labels: Names = option((), "the labels that mean a good cell (default: good, yes, 1, WS and the like)")
    feature_qc: bool = option(True, "remove features and control wells on which the control wells disagree")
    ks_margin: float = option(
        0.1, "least KS distance between control wells that is tolerated beyond sampling", least=0, most=1
    )
    ks_agreement: float = option(0.8, "share of comparisons in which a feature or well must agree", least=0, most=1)
    nu: float = option(0.05, "share of control cells outside the boundary", least=0.001, most=0.5)
    boundary: Literal["calibrated", "paper"] = option(
        "calibrated", "cut where left-out control wells say, or at the SVM's own boundary"
    )
    control_cells: int = option(20_000, "most control cells that the boundary is fitted to", least=20)
    fdr: float = option(0.05, "false discovery rate of hits, and of losses of cells", least=0, most=1)
    min_penetrance: float = option(0.1, "share of cells outside that a hit needs, besides the FDR", least=0, most=1)
    min_cells: int = option(40, "fewest cells for which a hit is called", least=1)
    min_reagents: int = option(2, "hit reagents that validate a gene", least=1)
    signature_cells: Literal["outside", "all"] = option(
        "outside", "cluster the outside cells of hit wells, or all cells of all treated wells"
    )
    variance: float = option(0.95, "share of the variance that the principal components keep", least=0.01, most=1)
    max_components: int = option(50, "most principal components", least=1)
    clusters: int | None = option(None, "the number of mixture components (default: chosen by BIC)", least=1)
    max_clusters: int = option(20, "most mixture components that are tried", least=1)
    starts: int = option(5, "k-means starts for each number of components", least=1)
    cluster_cells: int = option(25_000, "most cells that the mixtures are fitted to; all are assigned", least=100)
    min_cluster_cells: int = option(100, "smaller clusters are dropped", least=1)
    replicate_distance: float = option(0.3, "largest Hellinger distance from a well to its replicates", least=0, most=1)
    edge_distance: float = option(0.2, "treatments closer than this Hellinger distance are linked", least=0, most=1)
    max_neighbours: int = option(20, "a treatment is linked to at most so many of its nearest", least=1)
    max_distances: int = option(1000, "most treatments in distances.csv, which grows as their square", least=0)

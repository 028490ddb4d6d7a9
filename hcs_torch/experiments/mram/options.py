"""M-RAM's settings."""

from dataclasses import dataclass
from typing import Any, Literal

from hcs_torch.arrayed.options import PlateOptions
from hcs_torch.errors import InputError
from hcs_torch.options import Names, option

FEWEST_GENES = 4  # one is left out, one more in the inner fold, and a fit needs two


@dataclass(frozen=True, kw_only=True)
class MramOptions(PlateOptions):
    """How to score and train."""

    training: Any = option(None, "known genes: a GMT or a gene list (default: stop at the scores)", files=True)
    readouts: Any = option(
        None, "a table or {GLOB:READOUT,...} that maps features to readouts (default: their channel)", files=True
    )
    group: Literal["gene", "plate"] = option("gene", "score a gene once, or once a plate as the paper does")
    weighting: Literal["rank", "unit", "score", "smooth"] = option("rank", "weights of dRIGER's running sum")
    draws: int = option(10_000, "random groups behind each normalised score", least=100)
    training_set: Names = option((), "gene sets of `training` to use, by name or glob (default: all)")
    min_genes: int = option(FEWEST_GENES, "skip gene sets with fewer screened genes", least=FEWEST_GENES)
    negatives: Literal["library", "controls"] = option(
        "library", "train against all other library genes, or against the negative controls as the paper does"
    )
    class_weight: Literal["none", "double", "balanced"] = option("none", "weight of the training genes in a fit")
    folds: int = option(10, "folds of the cross-validation that chooses the penalty", least=2)
    lambdas: tuple[float, ...] = option(
        (), "penalties to try (default: 100, from the largest useful one to 1e-4 of it)"
    )
    patience: int | None = option(
        20, "end a path this many penalties after its least error; null: follow it to the end", least=1
    )
    rank_with: Literal["discriminant", "optimal", "selective"] = option(
        "discriminant", "rank by a discriminant of all features, or by one of the paper's two Lasso models"
    )
    evaluate: bool = option(True, "compare the left-out AUCs of all methods, which takes most of the time")
    hits: int = option(20, "new genes to list at each end of a ranking", least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(penalty <= 0 for penalty in self.lambdas):
            raise InputError("lambdas holds a penalty of 0 or less; give positive numbers")

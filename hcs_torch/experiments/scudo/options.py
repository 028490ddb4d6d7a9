"""SCUDO's settings."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from hcs_torch.errors import InputError
from hcs_torch.options import Names, Options, option

# What is searched with rScudo's selection, the paper's choice for mRNA first: it wins a tie.
ALPHAS = (0.01, 0.1, 0.001)
SIZES = (250, 100, 50, 25, 10)


@dataclass(frozen=True, kw_only=True)
class ScudoOptions(Options):
    """How to select genes, make signatures and maps, and classify."""

    COLUMNS: ClassVar[Names] = ("gene", "sample", "group", "batch", "patient")
    # A saved model keeps both kinds. Those of the second may be changed when it is applied.
    FITTING: ClassVar[Names] = ("adjust", "parametric", "centre", "grouped_centre", "level_groups")
    CLASSIFYING: ClassVar[Names] = ("edge_fraction", "mode", "weighted", "depth", "beta")
    # Any of these asks for rScudo's selection of genes, in place of the panels of markers.
    SELECTING: ClassVar[Names] = ("alpha", "n_up", "n_down", *FITTING)

    test_samples: Names = option(
        (), "the test samples, by column range (41-60), name or glob; of `test`, or of `input`"
    )
    alpha: tuple[float, ...] = option(
        (), "select genes as rScudo does, with p up to this; a list is searched (default: panels of markers)"
    )
    n_up: tuple[int, ...] = option(
        (), "highest genes in a signature; a list is searched (default: 10 to 250 with alpha)", least=1
    )
    n_down: tuple[int, ...] = option((), "lowest genes in a signature; a list is searched (default: as n_up)", least=1)
    parametric: bool = option(False, "select genes by Welch's t or ANOVA, not by Wilcoxon's or Kruskal-Wallis's test")
    adjust: Literal["none", "bonferroni", "holm", "hochberg", "hommel", "bh", "fdr", "by"] = option(
        "none", "adjust the p-values before they meet alpha"
    )
    centre: Literal["none", "train", "own"] | None = option(
        None, "set each gene against nothing (the paper), its training mean, or its mean in each set (rScudo)"
    )
    grouped_centre: bool = option(False, "take the mean of the group means as a gene's training mean")
    scale: Literal["auto", "log", "linear"] = option(
        "auto", "centring subtracts from log values and divides linear ones"
    )
    edge_fraction: float = option(0.25, "the share of all pairs of samples that a map joins")
    mode: Literal["auto", "learned", "similarity", "complete", "network"] = option(
        "auto",
        "classify by learned weights, by the mean similarity to each group, or by one of rScudo's two rules "
        "(auto: learned, but similarity with alpha, n_up, n_down or centre)",
    )
    level_groups: bool | None = option(
        None, "mode=similarity: take away a tight group's advantage (default: if cross-validation shows a clear gain)"
    )
    weighted: bool = option(True, "mode=network: weigh edges by their similarity, rather than count them")
    depth: int = option(1, "mode=network: 2 also counts the edges of a sample's neighbours", least=1)
    beta: float = option(1.0, "mode=network: the weight of those edges", least=0)
    folds: int = option(5, "folds of the cross-validation", least=2)
    fold_by: str | None = option(None, "a column of the labels, such as batch, whose values are left out whole")
    cv_samples: int | None = option(500, "cross-validate on at most about this many samples; null: on all", least=10)
    evaluate: bool = option(True, "measure the cross-validated accuracy")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(0 < alpha <= 1 for alpha in self.alpha):
            raise InputError("alpha is a p-value; give one above 0 and up to 1, where 1 keeps every gene")
        if not 0 < self.edge_fraction <= 1:
            raise InputError(
                f"edge_fraction={self.edge_fraction:g} is not a share; give one above 0 and up to 1 (0.25 for 25%)"
            )
        if self.depth > 2:
            raise InputError(f"depth={self.depth} would depend on the order of the samples; give 1 or 2")
        selecting = [key for key in self.changed(self.SELECTING) if (key, self.centre) != ("centre", "none")]
        if self.mode == "learned" and selecting:
            raise InputError(f"mode=learned selects its own genes; drop {selecting[0]}, or drop mode")

    @property
    def rule(self) -> str:
        """The ``mode`` by which samples are classified, with auto resolved."""
        if self.mode != "auto":
            return self.mode
        return "similarity" if self.changed(self.SELECTING) else "learned"

    @property
    def centring(self) -> str:
        """``centre``, which is none unless it is set."""
        return self.centre or "none"

    @property
    def rejects(self) -> bool:
        """Whether a sample unlike the training set gets no group. rScudo's rules and its centring always give one."""
        return self.rule in ("learned", "similarity") and self.centre != "own"

    @property
    def may_level(self) -> bool:
        """Whether the groups may be levelled, which takes a cross-validation."""
        return self.rule == "similarity" and self.level_groups is not False

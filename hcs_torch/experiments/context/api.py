"""The experiment ``context``: any hit list in pathways and networks, from the user's own files."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias, Unpack

from hcs_torch.errors import InputError
from hcs_torch.experiments.context.options import ContextOptions
from hcs_torch.io.files import TABLE_SUFFIXES, names_files
from hcs_torch.options import option
from hcs_torch.run.config import RunConfig, in_memory
from hcs_torch.run.keys import GeneSource, NameList, Paths, RunKeys, TableSource
from hcs_torch.run.runner import result_of, with_settings

if TYPE_CHECKING:
    import pandas as pd

    from hcs_torch.experiments.context.method.analysis import ContextResult
    from hcs_torch.run.result import Result

Tables: TypeAlias = "TableSource | Iterable[pd.DataFrame] | Mapping[str, pd.DataFrame]"


@dataclass(frozen=True, kw_only=True)
class ContextConfig(ContextOptions, RunConfig):
    """Context: put the hits of any screen into pathways and networks, offline."""

    NAME: ClassVar[str] = "context"
    TITLE: ClassVar[str] = "Context"
    USES_GPU: ClassVar[bool] = False

    input: Any = option(
        None,
        "a finished run, a ranked table or a gene list (default: a simulated screen)",
        files=(*TABLE_SUFFIXES, ".rnk"),
    )
    gene_sets: Any = option(None, "GMT or GMX files", files=True)
    networks: Any = option(
        None, "edge lists, SIF, or downloads of STRING, BioGRID or GeneMANIA", files=(*TABLE_SUFFIXES, ".sif")
    )
    aliases: Any = option(None, "tables that map old symbols or identifiers to current symbols", files=True)
    expression: Any = option(None, "a table of fold changes and p-values, joined as annotation", files=True)
    background: Any = option(None, "the screened genes, where input holds only the hits", files=True)
    seed_genes: Any = option(None, "genes that every tree must hold: names, or a file of genes or of edges")

    motifs: Any = option(None, "a folder of position-specific matrices, a file a kinase", files=True)
    proteins: Any = option(None, "a FASTA of the proteins to search for the motifs", files=(".fasta", ".fa", ".faa"))

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.motifs is None) != (self.proteins is None):
            raise InputError("motifs and proteins go together; set both a folder of matrices and a FASTA")
        if self.motifs is not None and (in_memory(self.motifs) or in_memory(self.proteins)):
            raise InputError("motifs and proteins must be paths")


class ContextKeys(RunKeys, total=False):
    """The further keys of :func:`context`."""

    aliases: "Tables | Mapping[str, str] | None"
    expression: "Tables | None"
    background: "GeneSource | None"
    seed_genes: "GeneSource | None"
    motifs: Paths | None
    proteins: Paths | None
    ranking: NameList
    best: Literal["auto", "high", "low", "both"]
    top: int | None
    hit_fdr: float | None
    training_genes: bool | None
    min_set: int
    max_set: int
    permutations: int
    allow_for_bias: bool
    fdr: float
    kappa: float
    evidence: NameList
    min_confidence: float
    seed_distance: int | None
    prize_scale: float
    hub_penalty: float
    stability_runs: int
    noise: float
    motif_percentile: float
    motif_residues: Literal["st", "y", "sty"]


@with_settings(ContextConfig)
def context(
    input: "Tables | GeneSource | pd.Series | Mapping[str, float] | Result | None" = None,
    gene_sets: "GeneSource | None" = None,
    networks: "Tables | None" = None,
    **settings: Unpack[ContextKeys],
) -> "ContextResult":
    """Put hits into pathways and networks, as ``hcs-torch experiment=context`` does.

    ``input`` is a path, the result of another experiment, a DataFrame, a Series of scores, a list of genes, or
    a dict of the last three. ``gene_sets`` is a path or a dict of gene lists; ``networks`` a path or DataFrame, or
    several. Nothing is written unless ``out`` is given. Without ``input``, a simulated screen is analysed.

    >>> result = context(["TP53", "ATM", "CHEK2"], {"checkpoint": ["ATM", "CHEK2", "ATR"], "other": list("ABCDE")})
    >>> result.enrichment.loc[0, ["gene_set", "overlap", "genes"]].tolist()
    ['checkpoint', np.int64(2), 'ATM; CHEK2']
    """
    given: dict[str, Any] = {"input": input, "gene_sets": gene_sets, "networks": networks, **settings}
    for key in ("input", "networks", "expression", "aliases", "background"):
        if given.get(key) is None or in_memory(given[key]) or isinstance(given[key], str | os.PathLike):
            continue
        items = given[key] = list(given[key])
        if items and all(hasattr(item, "columns") for item in items):
            given[key] = {f"{key} {number}": item for number, item in enumerate(items, 1)}
        elif key in ("input", "background") and items and not names_files(items):
            given[key] = {key: items} if key == "input" else dict.fromkeys(items)
    return result_of(ContextConfig, given)

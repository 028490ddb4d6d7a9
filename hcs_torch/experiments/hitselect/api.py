"""The experiment ``hitselect``: a pooled screen from guide counts to ranked genes with an FDR."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Unpack

from hcs_torch.arrayed.options import FASTA_SUFFIXES
from hcs_torch.experiments.hitselect.options import HitselectOptions, refuse_reads
from hcs_torch.io.files import TABLE_SUFFIXES, ending, names_files
from hcs_torch.options import option
from hcs_torch.run.config import RunConfig, in_memory, listed
from hcs_torch.run.keys import GeneSource, NameList, Paths, RunKeys, TableSource
from hcs_torch.run.runner import result_of, with_settings

if TYPE_CHECKING:
    import pandas as pd

    from hcs_torch.experiments.hitselect.method.analysis import HitselectResult
    from hcs_torch.run.result import Result

LISTS = ("control_genes", "control_guides", "true_genes", "false_genes")


@dataclass(frozen=True, kw_only=True)
class HitselectConfig(HitselectOptions, RunConfig):
    """HiTSelect: rank the genes of a pooled CRISPR or shRNA screen, with an FDR."""

    NAME: ClassVar[str] = "hitselect"
    TITLE: ClassVar[str] = "HiTSelect"

    design: Any = option(None, "a table of contrasts: contrast, control, treated; or sample, condition", files=True)
    control_genes: Any = option(None, "genes that do nothing: names, globs or a gene list's file", files=True)
    control_guides: Any = option(None, "guides that do nothing: ids, globs or a file of ids", files=True)
    positions: Any = option(None, "a table of gene or guide, chromosome and position, to correct amplicons", files=True)
    copy_number: Any = option(
        None, "a table of gene, then its copies in each contrast, to correct for them", files=True
    )
    transcripts: Any = option(None, "a FASTA file, to find the off-targets of hairpins' seeds", files=FASTA_SUFFIXES)
    true_genes: Any = option(None, "known hits, to validate the rankings by: names or a file", files=True)
    false_genes: Any = option(None, "genes known not to be hits (default: all but true_genes)", files=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in LISTS:
            object.__setattr__(self, key, _names_or_files(getattr(self, key)))
        for folder in filter(os.path.isdir, map(str, [] if in_memory(self.input) else listed(self.input))):
            if not any(ending(path) in TABLE_SUFFIXES for path in Path(folder).rglob("*")):
                refuse_reads(Path(folder).rglob("*"))


def _names_or_files(value: Any) -> Any:
    """Paths stay as they are, for the runner to find; names become a set, as a file of them would."""
    if hasattr(value, "columns"):
        return value
    if isinstance(value, Mapping):
        return value or None
    items = listed(value)
    if names_files(items):
        return items
    return {"names": items} if items else None


class HitselectKeys(RunKeys, total=False):
    """The further keys of :func:`hitselect`."""

    initial: NameList
    design: "TableSource | None"
    split_by: NameList
    separate: bool
    control_genes: "GeneSource | None"
    control_guides: "GeneSource | None"
    positions: "TableSource | None"
    copy_number: "TableSource | None"
    transcripts: "Paths | Mapping[str, str] | None"
    strand: Literal["guide", "passenger"]
    share: bool
    subpools: Literal["auto", "declared"]
    repeated_names: Literal["replicates", "sum", "error"]
    variant: Literal["robust", "paper", "program"]
    ranking: Literal["stochastic", "deterministic"]
    normalize: Literal["auto", "median", "depth", "controls"]
    null_from: Literal["auto", "all", "controls"]
    missing: Literal["error", "zero", "skip"]
    gene_pattern: str | None
    draws: int
    fdr: float
    baselines: bool
    top: float
    true_genes: "GeneSource | None"
    false_genes: "GeneSource | None"


@with_settings(HitselectConfig)
def hitselect(
    input: "TableSource | Mapping[str, pd.DataFrame] | Result | None" = None,
    control: NameList = (),
    treated: NameList = (),
    **settings: Unpack[HitselectKeys],
) -> "HitselectResult":
    """Run HiTSelect (Diaz et al. 2015) on a pooled screen, as ``hcs-torch experiment=hitselect`` does.

    ``input`` is a count table, as a DataFrame or a path, or several: paths, or a dict of DataFrames by sample. It
    may also be the result of ``count``, or its folder. ``control`` and ``treated`` name samples; ``design``, a
    DataFrame or a path, lists many contrasts instead. Nothing is written unless ``out`` is given. Without ``input``,
    a simulated screen is analysed.

    >>> genes = hitselect().genes
    >>> genes.query("rank == 1 and fdr < 0.01")["direction"].tolist()
    ['enriched', 'depleted']
    """
    return result_of(HitselectConfig, {"input": input, "control": control, "treated": treated, **settings})

"""The experiment ``hitselect``: a pooled screen from guide counts to ranked genes with an FDR."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar

from hcs_torch.experiments.hitselect.options import HitselectOptions
from hcs_torch.io.files import TABLE_SUFFIXES
from hcs_torch.ledger import Ledger
from hcs_torch.options import option
from hcs_torch.run.config import Files, Outcome, RunConfig, listed, table_files
from hcs_torch.run.runner import result_of, with_settings

if TYPE_CHECKING:
    from hcs_torch.experiments.hitselect.method.analysis import HitselectResult
    from hcs_torch.experiments.hitselect.method.columns import CountTable

LISTS = ("control_genes", "control_guides", "true_genes", "false_genes")


@dataclass(frozen=True, kw_only=True)
class HitselectConfig(HitselectOptions, RunConfig):
    """HiTSelect: rank the genes of a pooled CRISPR or shRNA screen, with an FDR."""

    NAME: ClassVar[str] = "hitselect"
    TITLE: ClassVar[str] = "HiTSelect"

    design: Any = option(None, "a table of contrasts: contrast, control, treated; or sample, condition", files=True)
    control_genes: Any = option(None, "genes that do nothing: names, globs or a gene list's file", files=True)
    control_guides: Any = option(None, "guides that do nothing: ids, globs or a file of ids", files=True)
    true_genes: Any = option(None, "known hits, to validate the rankings by: names or a file", files=True)
    false_genes: Any = option(None, "genes known not to be hits (default: all but true_genes)", files=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in LISTS:
            object.__setattr__(self, key, _names_or_files(getattr(self, key)))

    def analyse(self, files: Files, ledger: Ledger) -> Outcome:
        """Read the counts, or simulate some, and run HiTSelect on them."""
        with ledger.stage("import"):
            from hcs_torch.experiments.hitselect.method.analysis import analyse
            from hcs_torch.experiments.hitselect.read.counts import read_design
            from hcs_torch.experiments.hitselect.report.sections import sections
            from hcs_torch.experiments.hitselect.report.summary import headline, summarise
            from hcs_torch.experiments.hitselect.simulate import pooled_screen
            from hcs_torch.run.inputs import gene_sets_of, table_of
        with ledger.stage("read"):
            sets = {key: gene_sets_of(key, getattr(self, key), files, ledger) or {} for key in LISTS}
            lists = {key: [*chain(*own.values())] for key, own in sets.items()}
            design = table_of("design", self.design, files, lambda paths: read_design(paths, ledger))
            truth = pooled_screen(seed=self.seed) if self.input is None else None
            if truth:
                lists["true_genes"] = lists["true_genes"] or truth.hits("depleted")
                if design is None and not (self.control or self.treated or self.separate):
                    design = truth.design
            tables = self._counts(truth.counts if truth else self.input, files, ledger)
        result = analyse(tables, design, lists, self, ledger)
        summary, report = summarise(result, self, truth), partial(sections, result, self)
        return Outcome(result, table_files(result.tables()), summary, report, headline(result, self))

    def _counts(self, given: Any, files: Files, ledger: Ledger) -> list["CountTable"]:
        from hcs_torch.experiments.hitselect.method.columns import CountTable
        from hcs_torch.experiments.hitselect.read.counts import read_counts
        from hcs_torch.tables.values import with_text_header

        if "input" in files:
            return read_counts(files["input"], self.columns, ledger, self.decimal)
        frames = given if isinstance(given, Mapping) and given else {"input": given}
        return [
            CountTable(str(key), str(key), with_text_header(_with_ids(one), "input")) for key, one in frames.items()
        ]


def _with_ids(table: Any) -> Any:
    """Name an index of ids that has no name, so that it becomes a column."""
    unnamed = hasattr(table, "columns") and table.index.names == [None] and table.index.inferred_type == "string"
    return table.rename_axis("index") if unnamed else table


def _names_or_files(value: Any) -> Any:
    """Paths stay as they are, for the runner to find; names become a set, as a file of them would."""
    if hasattr(value, "columns"):
        return value
    if isinstance(value, Mapping):
        return value or None
    items = listed(value)
    if any(map(_is_path, items)):
        return items
    return {"names": items} if items else None


def _is_path(item: Any) -> bool:
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    return item.lower().endswith((*TABLE_SUFFIXES, ".gz")) or os.path.isfile(item)  # noqa: PTH113 (never raises)


@with_settings(HitselectConfig)
def hitselect(input: Any = None, control: Any = (), treated: Any = (), **settings: Any) -> "HitselectResult":
    """Run HiTSelect (Diaz et al. 2015) on a pooled screen, as ``hcs-torch experiment=hitselect`` does.

    ``input`` is a count table, as a DataFrame or a path, or several: paths, or a dict of DataFrames by sample.
    ``control`` and ``treated`` name samples; ``design``, a DataFrame or a path, lists many contrasts instead.
    Nothing is written unless ``out`` is given. Without ``input``, a simulated screen is analysed.

    >>> genes = hitselect().genes
    >>> genes.query("rank == 1 and fdr < 0.01")["direction"].tolist()
    ['enriched', 'depleted']
    """
    return result_of(HitselectConfig, {"input": input, "control": control, "treated": treated, **settings})

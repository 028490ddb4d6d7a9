"""The inputs of ``context``, from files or from a caller's data: its rankings, and what they are set against."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.context.method.analysis import Knowledge
from hcs_torch.experiments.context.method.motifs import Motifs
from hcs_torch.experiments.context.method.rankings import Ranking
from hcs_torch.experiments.context.options import ContextOptions
from hcs_torch.experiments.context.read.aliases import alias_map, read_aliases
from hcs_torch.experiments.context.read.columns import FDR_NAMES, FOLD_CHANGE_NAMES, P_NAMES, numbers_in
from hcs_torch.experiments.context.read.edges import edge_lists
from hcs_torch.experiments.context.read.gene_tables import read_gene_tables
from hcs_torch.experiments.context.read.motifs import read_matrices, read_proteins
from hcs_torch.experiments.context.read.names import short_names
from hcs_torch.experiments.context.read.networks import read_genes, read_networks
from hcs_torch.experiments.context.read.offers import offered_rankings, run_table, table_rankings, text_columns
from hcs_torch.io.files import TABLE_SUFFIXES, find_files, names_files
from hcs_torch.io.gene_sets import read_gene_sets
from hcs_torch.io.records import RECORD, job_statuses, read_record
from hcs_torch.io.walk import files_below, matching_paths
from hcs_torch.ledger import Ledger
from hcs_torch.run.config import Files, listed
from hcs_torch.run.inputs import gene_sets_of, genes_of
from hcs_torch.run.offers import Offer, offers_of
from hcs_torch.tables.columns import require_named
from hcs_torch.tables.dates import keep_apart
from hcs_torch.tables.genes import column_for, gene_column
from hcs_torch.tables.values import with_text_header


class Inputs:
    """Reads what the keys name or hold. ``given`` has each key's value, and ``files`` the paths that were found."""

    def __init__(self, given: Mapping[str, Any], files: Files, options: ContextOptions, ledger: Ledger) -> None:
        self.given, self.files, self.options, self.ledger = given, files, options, ledger
        self.headers: list[str] = []  # of all tables so far, which ``columns`` may name

    def rankings(self) -> list[Ranking]:
        """The rankings of the input."""
        given = self.given["input"]
        if "input" in self.files:
            sources = self._from_files(given)
        elif hasattr(given, "offers"):
            sources = {"input": self._of_run("input", given.offers(), given.tables().__getitem__)}
        else:
            sources = {name: self._of_table(name, table, []) for name, table in _tables(given, "input").items()}
        return [
            replace(ranking, parts=(name, *ranking.parts)) if len(sources) > 1 and ranking.parts[0] != name else ranking
            for name, rankings in sources.items()
            for ranking in rankings
        ]

    def knowledge(self) -> Knowledge:
        """What the hits are set against. Read the rankings first."""
        given, files, options, ledger = self.given, self.files, self.options, self.ledger
        formats = {"named": options.columns, "decimal": given["decimal"]}
        networks = self._tables_of("networks", partial(read_networks, **formats))
        expression = self._tables_of("expression", partial(read_gene_tables, **formats))
        require_named(self.headers, options.columns, "the input, networks or expression")
        if "gene_sets" in files:
            sets = {str(path): read_gene_sets([path], ledger) for path in files["gene_sets"]}
        else:
            callers = gene_sets_of("gene_sets", given["gene_sets"], files, ledger)
            sets = {"gene_sets": callers} if callers else {}
        motifs = None
        if "motifs" in files:
            matrices = read_matrices(files["motifs"], ledger)
            motifs = Motifs(matrices=matrices, proteins=read_proteins(files["proteins"], ledger))
        edges, evidence = edge_lists(networks, motifs is not None, options, ledger)
        background = read_genes(files["background"], ledger) if "background" in files else given["background"]
        return Knowledge(
            gene_sets=sets,
            networks=edges,
            evidence=evidence,
            motifs=motifs,
            aliases=alias_map(self._tables_of("aliases", read_aliases), ledger),
            expression={name: self._fold_changes(table, name) for name, table in expression.items()},
            seed_genes=self._seed_genes(),
            background=genes_of(background),
        )

    def _from_files(self, given: Any) -> dict[str, list[Ranking]]:
        runs, ledger = _runs(given, self.files["input"]), self.ledger

        def outside(path: str | Path) -> bool:
            return not any(folder in Path(path).parents for folder in runs)

        for entry in ledger.left_out:  # a run's other files are not meant as input
            entry.items = [*filter(outside, entry.items)] if entry.kind == "file" else entry.items
        ledger.left_out[:] = [entry for entry in ledger.left_out if entry.items]
        sources = {}
        for name, folder in zip(short_names(runs), runs, strict=True):
            offers = offers_of(read_record(folder))
            sources[name] = self._of_run(name, offers, partial(run_table, folder, offers, ledger))
        loose = [*filter(outside, self.files["input"])]
        beside = [offer for path in loose for offer in offers_of(read_record(path.parent))]
        tables = read_gene_tables(loose, self.options.columns, self.given["decimal"], ledger, text_columns(beside))
        for name, table in tables.items():
            sources.setdefault(name, []).extend(self._of_table(name, table, beside))
        return sources

    def _of_run(self, name: str, offers: list[Offer], table_of: Callable[[str], pd.DataFrame]) -> list[Ranking]:
        return offered_rankings(offers, lambda table: self._seen(table_of(table)), name, self.options, self.ledger)

    def _of_table(self, name: str, table: pd.DataFrame, offers: list[Offer]) -> list[Ranking]:
        return table_rankings(self._seen(table), offers, name, self.options, self.ledger)

    def _seen(self, table: pd.DataFrame) -> pd.DataFrame:
        self.headers += list(table.columns)
        return table

    def _tables_of(self, key: str, read: Callable[..., dict[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
        tables = read(self.files[key], ledger=self.ledger) if key in self.files else _tables(self.given[key], key)
        return {name: self._seen(table) for name, table in tables.items()}

    def _seed_genes(self) -> list[str]:
        seeds = self.given["seed_genes"]
        if names_files(seeds):
            return genes_of(read_genes(find_files(seeds, "seed_genes", (*TABLE_SUFFIXES, ".sif"))[0], self.ledger))
        return genes_of(seeds.split(",") if isinstance(seeds, str) else seeds)

    def _fold_changes(self, table: pd.DataFrame, name: str) -> pd.DataFrame:
        named = self.options.columns
        columns = {
            "fold_change": column_for(table, FOLD_CHANGE_NAMES, named.get("fold_change")),
            "expression_p": column_for(table, P_NAMES, named.get("expression_p")),
            "expression_fdr": column_for(table, FDR_NAMES),
        }
        if not columns["fold_change"]:
            raise InputError(f"{name} has no fold change (found: {some(table.columns)}); set columns.fold_change")
        genes = keep_apart(gene_column(table, name, named.get("expression_gene"), "expression_gene"), name, self.ledger)
        numbers = {key: numbers_in(table, column, name) for key, column in columns.items() if column}
        return pd.DataFrame(numbers, index=genes)[genes != ""]


def _runs(source: Any, found: list[Path]) -> list[Path]:
    """The finished runs that ``source`` names, or that lie in its folders and had files ``found``, as in a sweep."""
    entries = [os.path.expanduser(str(entry)) for entry in listed(source)]  # noqa: PTH111
    named = [path for entry in entries for path in ([Path(entry)] if os.path.lexists(entry) else matching_paths(entry))]
    holding = {folder for path in found for folder in path.parents}
    runs = [[folder] if read_record(folder) else _runs_below(folder, holding) for folder in filter(Path.is_dir, named)]
    return list(dict.fromkeys(chain(*runs)))


def _runs_below(folder: Path, holding: set[Path]) -> list[Path]:
    """Of a sweep, only the jobs among ``holding`` are current."""
    records = {path.parent: read_record(path.parent) for path in files_below(folder) if path.name == RECORD}
    usable = [run for run, record in records.items() if record and record["experiment"] != "context"]
    return [run for run in usable if run in holding or not job_statuses(run.parent)]


def _tables(value: Any, key: str) -> dict[str, Any]:
    """A caller's data as tables by name: one table, Series of scores or list of genes, or a dict of them."""

    if value is None:
        return {}
    if isinstance(value, Mapping) and all(map(pd.api.types.is_scalar, value.values())):
        value = pd.DataFrame(list(value.items()), columns=["old", "new"] if key == "aliases" else ["gene", "score"])
    given = value if isinstance(value, Mapping) else {key: value}
    return {str(name): with_text_header(_as_table(table, key), key) for name, table in given.items()}


def _as_table(given: Any, key: str) -> Any:
    if isinstance(given, pd.DataFrame):
        named_rows = given.index.names == [None] and given.index.inferred_type == "string"
        return given.rename_axis("id") if named_rows else given
    if isinstance(given, pd.Series) and not isinstance(given.index, pd.RangeIndex) and given.dtype.kind in "fiub":
        return given.rename_axis("gene").to_frame("hit" if given.dtype.kind == "b" else given.name or "score")
    return pd.DataFrame({"gene": genes_of(given)}) if key == "input" else given

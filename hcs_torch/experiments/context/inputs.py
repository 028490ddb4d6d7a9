"""The inputs of ``context``, from files or from a caller's data: its rankings, and what they are set against."""

import glob
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from hcs_torch.errors import InputError
from hcs_torch.experiments.context.method.analysis import Knowledge
from hcs_torch.experiments.context.method.rankings import Ranking, phenotypic_network, rankings_in
from hcs_torch.experiments.context.read.names import short_names
from hcs_torch.experiments.context.read.networks import read_aliases, read_genes, read_networks
from hcs_torch.experiments.context.read.rankings import read_gene_tables, read_run
from hcs_torch.io.files import TABLE_SUFFIXES, find_files, names_files
from hcs_torch.io.gene_sets import read_gene_sets
from hcs_torch.io.records import RECORD, read_record
from hcs_torch.ledger import Ledger
from hcs_torch.run.config import Files, listed
from hcs_torch.run.inputs import gene_sets_of, genes_of
from hcs_torch.tables.columns import require_named
from hcs_torch.tables.values import with_text_header

if TYPE_CHECKING:
    from hcs_torch.experiments.context.api import ContextConfig


def read_rankings(config: "ContextConfig", files: Files, ledger: Ledger) -> tuple[list[Ranking], list[str]]:
    """The rankings of the input, and the column names of its tables."""
    given = config.input
    finished = int(hasattr(given, "tables"))  # how many of the sources, from the first on, are our own results
    if "input" in files:
        runs = _runs(given)
        finished = len(runs)

        def outside(path: str | Path) -> bool:
            return not any(folder in Path(path).parents for folder in runs)

        for entry in ledger.left_out:  # a run's other files are not meant as input
            entry.items = [*filter(outside, entry.items)]
        ledger.left_out[:] = [entry for entry in ledger.left_out if entry.items]
        loose = read_gene_tables([*filter(outside, files["input"])], config.columns, config.decimal, ledger)
        sources = [(name, *read_run(folder, ledger)) for name, folder in zip(short_names(runs), runs, strict=True)]
        sources += [(name, table, None) for name, table in loose.items()]
    elif finished:
        own = given.tables()
        phenotypic = {"edges", "wells"} <= own.keys()  # such a result may have a table of genes too
        if "genes" not in own and not phenotypic:
            raise InputError("input is a result without ranked genes; give one of mram, hitselect or phenotypes")
        sources = [("input", own["edges"], own["wells"]) if phenotypic else ("input", own["genes"], None)]
    else:
        sources = [(name, table, None) for name, table in _tables(given, "input").items()]
    rankings = []
    for at, (name, table, wells) in enumerate(sources):
        if {"source", "target", "distance"} <= set(table.columns):
            rankings.append(phenotypic_network(table, wells, name))
            continue
        for ranking in rankings_in(table, name, config, ledger):
            if ranking.parts[0] != name and len(sources) > 1:
                ranking.parts = (name, *ranking.parts)
            ranking.whole_screen = at < finished
            rankings.append(ranking)
    return rankings, [column for _, table, _ in sources for column in table.columns]


def read_knowledge(config: "ContextConfig", files: Files, headers: list[str], ledger: Ledger) -> Knowledge:
    """What the hits are set against. ``headers`` are the input's column names, which ``columns`` may also name."""
    readers: dict[str, Any] = {
        "networks": partial(read_networks, named=config.columns, decimal=config.decimal),
        "expression": partial(read_gene_tables, named=config.columns, decimal=config.decimal),
        "aliases": read_aliases,
    }
    tables: dict[str, Any] = {
        key: read(files[key], ledger=ledger) if key in files else _tables(getattr(config, key), key)
        for key, read in readers.items()
    }
    others = [name for key in ("networks", "expression") for table in tables[key].values() for name in table]
    require_named(headers + others, config.columns, "the input, networks or expression")
    if "gene_sets" in files:
        sets = {str(path): read_gene_sets([path], ledger) for path in files["gene_sets"]}
    else:
        own = gene_sets_of("gene_sets", config.gene_sets, files, ledger)
        sets = {"gene_sets": own} if own else {}
    seeds = config.seed_genes
    if names_files(seeds):
        seeds = read_genes(find_files(seeds, "seed_genes", (*TABLE_SUFFIXES, ".sif"))[0], ledger)
    elif isinstance(seeds, str):
        seeds = seeds.split(",")
    background = read_genes(files["background"], ledger) if "background" in files else config.background
    return Knowledge(sets, **tables, seed_genes=genes_of(seeds), background=genes_of(background))


def _runs(source: Any) -> list[Path]:
    """The finished runs among the folders that ``source`` names; a sweep's folder holds several."""
    entries = [os.path.expanduser(str(entry)) for entry in listed(source)]  # noqa: PTH111
    matches = [[entry] if Path(entry).exists() else sorted(glob.glob(entry)) for entry in entries]  # noqa: PTH207
    named = [Path(path) for found in matches for path in found]
    records = [[path / RECORD] if read_record(path) else sorted(path.rglob(RECORD)) for path in named if path.is_dir()]
    runs = {record.parent: read_record(record.parent) for found in records for record in found}
    return [
        folder for folder, record in runs.items() if record and (folder in named or record["experiment"] != "context")
    ]


def _tables(value: Any, key: str) -> dict[str, Any]:
    """A caller's data as tables by name: one table, Series of scores or list of genes, or a dict of them."""

    if value is None:
        return {}
    if isinstance(value, Mapping) and all(map(pd.api.types.is_scalar, value.values())):
        value = pd.DataFrame(list(value.items()), columns=["old", "new"] if key == "aliases" else ["gene", "score"])
    tables = {}
    for name, table in value.items() if isinstance(value, Mapping) else [(key, value)]:
        if isinstance(table, pd.Series) and not isinstance(table.index, pd.RangeIndex) and table.dtype.kind in "fiub":
            table = table.rename_axis("gene").to_frame("hit" if table.dtype.kind == "b" else table.name or "score")
        elif not isinstance(table, pd.DataFrame) and key == "input":
            table = pd.DataFrame({"gene": genes_of(table)})
        elif isinstance(table, pd.DataFrame) and table.index.names == [None] and table.index.inferred_type == "string":
            table = table.rename_axis("id")
        tables[str(name)] = with_text_header(table, key)
    return tables

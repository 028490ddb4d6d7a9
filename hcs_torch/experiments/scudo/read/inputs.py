"""All that a run is given, from files or from the caller, in the one form that the method takes."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from hcs_torch.errors import InputError
from hcs_torch.experiments.scudo.method.cohorts import Inputs
from hcs_torch.experiments.scudo.options import ScudoOptions
from hcs_torch.experiments.scudo.read.expression import Expression, as_expression
from hcs_torch.experiments.scudo.read.labels import read_disease_genes, read_labels, with_directions
from hcs_torch.experiments.scudo.read.runs import expression_of_result, read_matrices
from hcs_torch.ledger import Ledger
from hcs_torch.run.config import Files
from hcs_torch.run.result import Result
from hcs_torch.tables.dates import unclear_dates

LABEL_KEYS = ("labels", "test_labels", "known")


def read_inputs(given: Mapping[str, Any], files: Files, options: ScudoOptions, ledger: Ledger) -> Inputs:
    """Read each key's ``files``, or else take what is ``given`` for it."""
    matrices = [_matrix(key, given, files, options, ledger) for key in ("input", "test") if given[key] is not None]
    pa.default_memory_pool().release_unused()
    samples = {name for matrix in matrices for name in matrix.values.columns}
    labels = {key: read_labels(files[key], samples, ledger) if key in files else given[key] for key in LABEL_KEYS}
    if labels["labels"] is None and "group" in options.columns:
        labels["labels"] = _annotations(matrices)
    elif labels["labels"] is None and matrices[0].group and given["model"] is None:
        labels["labels"] = _offered_groups(matrices, ledger)
    genes = _disease_genes(given["disease_genes"], files, ledger)
    return Inputs(
        input=matrices[0].values,
        test=matrices[1].values if len(matrices) > 1 else None,
        **labels,
        disease_genes=genes,
        aliases=_aliases(matrices) if genes else {},
    )


def _matrix(key: str, given: Mapping[str, Any], files: Files, options: ScudoOptions, ledger: Ledger) -> Expression:
    gene = options.columns.get("gene")
    if key in files:
        return read_matrices(files[key], ledger, gene, given["decimal"], given["layer"])
    if isinstance(given[key], Result):
        return expression_of_result(given[key], key, ledger, gene)
    return as_expression(given[key], key, ledger, gene, given["layer"])


def _annotations(matrices: Sequence[Expression]) -> pd.DataFrame:
    """What the matrices' own files say about the samples, as a table of labels."""
    if not matrices[0].samples.shape[1]:
        raise InputError("columns.group is set, but the input says nothing about its samples; set labels")
    about = pd.concat([matrix.samples for matrix in matrices])
    return about[~about.index.duplicated()].rename_axis(None).reset_index(names="sample name in the file")


def _offered_groups(matrices: Sequence[Expression], ledger: Ledger) -> pd.DataFrame | None:
    """The groups that another experiment gave its samples. One of a single sample cannot be learnt."""
    column = matrices[0].group
    sizes = matrices[0].samples[column].value_counts().drop("", errors="ignore")
    learnable = sizes.index[sizes > 1]
    if len(learnable) < 2:
        return None
    ledger.note(f"The samples are grouped by their {column}; set labels for other groups.")
    about = _annotations(matrices)
    return about.assign(group=about[column].where(about[column].isin(learnable), ""))


def _disease_genes(given: Any, files: Files, ledger: Ledger) -> dict[str, dict[str, int]]:
    if "disease_genes" in files:
        sets = read_disease_genes(files["disease_genes"], ledger)
    elif isinstance(given, Mapping | None):
        sets = with_directions(given or {})
    else:
        raise InputError("disease_genes must be a file, a list of genes or a dict of such lists")
    unsure = unclear_dates((gene for genes in sets.values() for gene in genes), "disease_genes", ledger)
    return {name: {gene: side for gene, side in genes.items() if gene not in unsure} for name, genes in sets.items()}


def _aliases(matrices: Sequence[Expression]) -> dict[str, list[str]]:
    """The genes' identifiers, by each symbol that stands beside them."""
    aliases: dict[str, list[str]] = {}
    for matrix in matrices:
        for _, column in matrix.genes.items():
            for gene, symbol in column.items():
                aliases.setdefault(str(symbol), []).append(gene)
    return aliases

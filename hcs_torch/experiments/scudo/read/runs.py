"""Another experiment's result or finished folder as input: the matrix that it offers."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError
from hcs_torch.experiments.scudo.read.expression import Expression, as_expression, joined, read_expression
from hcs_torch.io.matrix import matrix_sheet
from hcs_torch.io.reader.table import read_table
from hcs_torch.io.records import read_record
from hcs_torch.ledger import Ledger
from hcs_torch.run.offers import MatrixOffer, Offer, offers_of
from hcs_torch.run.result import Result
from hcs_torch.tables.values import as_text


def expression_of_result(result: Result, key: str, ledger: Ledger, gene: str | None) -> Expression:
    """The matrix that ``result`` offers."""
    offer = _matrix_offer(result.offers())
    if offer is None:
        raise InputError(
            f"{key} is a {type(result).__name__}, which has no matrix to map; give a table of genes x samples"
        )
    table = result.tables()[offer.table]
    if offer.rows == "samples":
        return _transposed(table, offer, key, ledger)
    return as_expression(table.set_index(offer.names[0]), key, ledger, gene)


def read_matrices(
    paths: Sequence[Path], ledger: Ledger, gene: str | None, decimal: str, layer: str | None
) -> Expression:
    """The samples of all ``paths`` side by side. Of the tables of a finished run, only the offered matrix is read."""
    offered, passed_over = _of_finished_runs(paths)
    paths = [path for path in paths if path not in passed_over]
    parts = []
    for path in paths:
        offer = offered.get(path)
        if offer and offer.rows == "samples":
            texts = {*offer.names, offer.group}
            table = read_table(matrix_sheet(path, ledger), ledger, is_text=texts.__contains__, decimal=decimal).frame
            parts.append(_transposed(table, offer, str(path), ledger))
        else:
            parts.append(read_expression([path], ledger, gene, decimal, layer))
    return joined(parts, paths)


def _of_finished_runs(paths: Sequence[Path]) -> tuple[dict[Path, MatrixOffer], set[Path]]:
    """The matrices that runs offer among ``paths``, and the other tables of those runs."""
    offered: dict[Path, MatrixOffer] = {}
    passed_over: set[Path] = set()
    for folder in dict.fromkeys(path.parent for path in paths):
        record = read_record(folder)
        outputs = {folder / name for name in record.get("outputs", ())}.intersection(paths)
        offer = _matrix_offer(offers_of(record)) if outputs else None
        matrices = {path: offer for path in outputs if offer and path.stem == offer.table}
        if not matrices and len(outputs) > 1:
            raise InputError(
                f"{folder} is a run of {record['experiment']}, which has no matrix to map; name one table of genes x "
                "samples" + (", or give the folder as model" if record["experiment"] == "scudo" else "")
            )
        offered |= matrices
        passed_over |= outputs - matrices.keys() if matrices else set()
    return offered, passed_over


def _matrix_offer(offers: Iterable[Offer]) -> MatrixOffer | None:
    return next((offer for offer in offers if isinstance(offer, MatrixOffer)), None)


def _transposed(table: pd.DataFrame, offer: MatrixOffer, where: str, ledger: Ledger) -> Expression:
    """A table with a row a sample. Samples are called by their names' columns, joined: P1:A01."""
    texts = list(dict.fromkeys([*offer.names, *filter(None, [offer.group])]))
    about = table[texts].apply(as_text)
    samples = pd.Index([":".join(names) for names in about[list(offer.names)].to_numpy()], dtype=object)
    numbers = table.drop(columns=texts).select_dtypes("number")
    matrix = pd.DataFrame(numbers.to_numpy(np.float64).T, numbers.columns.rename("gene"), samples)
    return as_expression(matrix, where, ledger)._replace(samples=about.set_axis(samples), group=offer.group)

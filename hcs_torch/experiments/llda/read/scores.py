"""Labeled LDA's files: scores, annotations and replicates."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Literal

import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.llda.method.names import (
    CATEGORY_COLUMNS,
    EXPERIMENT_COLUMNS,
    GENE_COLUMNS,
    TREATMENT_COLUMNS,
)
from hcs_torch.io.files import ending
from hcs_torch.io.gene_sets import SET_ENDINGS, read_gene_sets
from hcs_torch.io.matrix import Matrix, join_samples, read_matrix
from hcs_torch.io.reader.dialect import mentions, sniff
from hcs_torch.io.reader.sheets import Sheet, read_sheets
from hcs_torch.io.reader.table import read_table
from hcs_torch.io.records import read_record
from hcs_torch.ledger import Ledger
from hcs_torch.run.offers import MatrixOffer, Offer, offers_of
from hcs_torch.tables.columns import candidates, plain, require_named
from hcs_torch.tables.doses import dose_columns
from hcs_torch.tables.values import as_text


def read_scores(
    paths: Sequence[Path], gene: str | None, decimal: str, ledger: Ledger
) -> tuple[Matrix, Literal["low", "high"] | None]:
    """The experiments of all files side by side, and their sensitive end if the runs that wrote them tell.

    Of the folder of a finished run, only the matrix that it offers is read.
    """
    offers: dict[Path, MatrixOffer | None] = dict.fromkeys(paths)
    for folder in dict.fromkeys(path.parent for path in paths):
        offers |= _offered(folder, [path for path in paths if path.parent == folder])
    offers = {path: offer for path, offer in offers.items() if offer is None or path.stem == offer.table}
    parts = [read_matrix(path, ledger, gene, decimal) for path in offers]
    ends = {offer.sensitive if offer else None for offer in offers.values()}
    return _side_by_side(parts, list(offers)), ends.pop() if len(ends) == 1 else None


def _offered(folder: Path, paths: Sequence[Path]) -> dict[Path, MatrixOffer]:
    """The matrix that the run in ``folder`` offers, if any, for each of ``paths`` that the run wrote."""
    record = read_record(folder)
    outputs = [path for path in paths if path.name in record.get("outputs", ())]
    offer = matrix_offer(offers_of(record))
    if offer is None or not outputs:
        return {}
    if not any(path.stem == offer.table for path in outputs):
        raise InputError(
            f"input names a table of the {record['experiment']} run in {folder}, but not its {offer.table}.csv; "
            "name that file"
        )
    return dict.fromkeys(outputs, offer)


def matrix_offer(offers: Sequence[Offer]) -> MatrixOffer | None:
    """The first of ``offers`` that has a row a gene."""
    return next((offer for offer in offers if isinstance(offer, MatrixOffer) and offer.rows == "genes"), None)


def _side_by_side(parts: Sequence[Matrix], paths: Sequence[Path]) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    values = join_samples([part.values for part in parts], paths)
    texts = pd.concat([part.annotations for part in parts])
    return Matrix(values, texts[~texts.index.duplicated()].reindex(values.index).fillna(""))


def read_annotations(
    paths: Sequence[Path], ledger: Ledger, genes: Collection[str] = ()
) -> list[pd.DataFrame | dict[str, list[str]]]:
    """Genes by function from a GMT, whatever its name, and any other file as tables of text.

    A table whose first row holds one of the screen's ``genes`` has no header.
    """
    screened = {gene.casefold() for gene in genes}
    known = GENE_COLUMNS + CATEGORY_COLUMNS
    sources: list[pd.DataFrame | dict[str, list[str]]] = []
    for path in paths:
        sheets = [] if ending(path) in SET_ENDINGS else read_sheets(path, ledger)
        if all(_lists_sets(sheet, known) for sheet in sheets):
            sources.append(read_gene_sets([path], ledger))
            continue
        for sheet in sheets:
            dialect = sniff(sheet, known, is_value=lambda cell: cell.casefold() in screened)
            names = None if dialect.has_header else [""] * max(map(len, sheet.head))
            sources.append(read_table(sheet, ledger, known=known, names=names).frame)
    return sources


def _lists_sets(sheet: Sheet, known: Sequence[str]) -> bool:
    """Whether a sheet has no header, and rows as long and as uneven as a GMT's."""
    headed = mentions(sheet, lambda row: any(plain(cell) in known for cell in row[:2]))
    widths = {sum(map(bool, row)) for row in sheet.head if any(row[2:])}
    return not headed and len(widths) > 1 and max(widths) > 4


def read_replicates(
    source: Sequence[Path] | pd.DataFrame, columns: Mapping[str, str], ledger: Ledger
) -> dict[str, str]:
    """Each experiment's treatment, from files or a table. Replicates share the treatment and, if given, the dose."""
    known = EXPERIMENT_COLUMNS + TREATMENT_COLUMNS
    if isinstance(source, pd.DataFrame):
        tables = [source.apply(as_text)]
    else:
        tables = [
            read_table(sheet, ledger, known=known).frame for path in source for sheet in read_sheets(path, ledger)
        ]
    named = {role: name for role, name in columns.items() if role in ("experiment", "treatment")}
    groups: dict[str, str] = {}
    for table in tables:
        require_named(table.columns, named, "replicates")
        experiment = candidates(table.columns, EXPERIMENT_COLUMNS, named.get("experiment"))[:1]
        treatment = candidates(table.columns.drop(experiment), TREATMENT_COLUMNS, named.get("treatment"))[:1]
        if not experiment or not treatment:
            raise InputError(
                f"replicates has the columns {some(table.columns)}; it needs experiment and treatment, "
                "or set columns.experiment and columns.treatment"
            )
        dose = [] if "treatment" in named else dose_columns(table.columns)[:1]
        for name, *parts in table[experiment + treatment + dose].to_numpy():
            groups[name] = " ".join(parts).strip() if parts[0] else ""
    return groups

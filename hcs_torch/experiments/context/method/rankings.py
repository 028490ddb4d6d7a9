"""The rankings that a table of genes holds, best gene first."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.context.method.columns import MAY_SPLIT, SPLITTING, TOTALS, numbers_in
from hcs_torch.experiments.context.method.ends import ends_of
from hcs_torch.experiments.context.options import ContextOptions
from hcs_torch.ledger import Ledger
from hcs_torch.tables.columns import OFF, candidates
from hcs_torch.tables.dates import keep_apart
from hcs_torch.tables.genes import column_for, gene_column
from hcs_torch.tables.values import as_text
from hcs_torch.tables.vocabulary import YES

MOST_REPEATED = 0.1  # of the rows; with more, the table is one of guides or of several conditions


@dataclass
class Ranking:
    """Genes, and what orders them."""

    parts: tuple[str, ...]  # of its name, such as a contrast and a direction
    # gene, and of these what is known: key (lower is better), score, prize, fdr, hit, trained; and for one of two
    # ends, middle: the key at which the other end begins, or NaN for the median
    table: pd.DataFrame
    edges: pd.DataFrame | None = None  # a phenotypic network: source, target, distance
    whole_screen: bool = False  # known to hold every screened gene, and not the hits alone

    @property
    def name(self) -> str:
        """What the output tables call it."""
        return ": ".join(self.parts)


def rankings_in(table: pd.DataFrame, name: str, options: ContextOptions, ledger: Ledger) -> list[Ranking]:
    """Split ``table`` by contrast, direction and the like, and find what orders each part."""
    if {"training_set", "gene", "in_training_set", "rank", "end"} <= set(table):
        table = _as_lists(table, name)
    genes = gene_column(table, name, options.columns.get("gene"), "gene")
    named = ~genes.isin([spelled for word in ("", *TOTALS) for spelled in (word, word.title(), word.upper())])
    ledger.leave_out("row", "names no gene", (f"{name} row {row}" for row in table.index[~named]))
    table, genes = table[named].reset_index(drop=True), genes[named].reset_index(drop=True)
    if genes.empty:
        raise InputError(f"{name} names no genes; give a table with a gene column, or a list with a gene a line")
    table, about = table.drop(columns=genes.name), {}
    if trained := column_for(table, ("intrainingset",)):
        about["trained"] = as_text(table[trained]).str.casefold().isin(YES)
        if options.training_genes is None and {"training_set", "rank", "score", "left_out_rank"} <= set(table):
            table, moved = _as_left_out(table, name, ledger)
            about["trained"] &= ~moved
    ends = dict(ends_of(table, name, options, ledger))
    ordered = any(ends.values())
    labels = _splitting(table, genes, options.columns.get("ranking"), ordered)
    repeated = labels.assign(_gene=genes).duplicated()
    by_plate = {"plate", "training_set"} <= set(table)  # M-RAM may score a gene once a plate
    if ordered and not by_plate and repeated.sum() > max(MOST_REPEATED * len(genes), 1):
        raise InputError(
            f"{name} has several rows for {some(genes[repeated].unique(), 3)}; "
            "give a row a gene, or set columns.ranking to the column that tells its rankings apart"
        )
    groups = labels.groupby(list(labels), sort=False).indices if labels.shape[1] else {name: np.arange(len(genes))}
    frames = {end: pd.DataFrame({"gene": genes} | about | columns) for end, columns in ends.items()}
    rankings = []
    for key, rows in sorted(groups.items(), key=lambda group: group[1][0]):
        own = keep_apart(genes.iloc[rows], name, ledger).to_numpy()
        for end, frame in frames.items():
            parts = tuple(filter(None, (*(key if isinstance(key, tuple) else [key]), end)))
            rankings.append(Ranking(parts or (name,), frame.iloc[rows].assign(gene=own)))
    return rankings


def _as_lists(hits: pd.DataFrame, name: str) -> pd.DataFrame:
    """M-RAM's table of hits is a ranking without its middle. So each end is a list, from the outside in."""
    rank, lists = numbers_in(hits, "rank", name), as_text(hits["training_set"]) + ": " + as_text(hits["end"])
    order = np.lexsort([np.where(hits["end"] == "top", rank, -rank), pd.factorize(lists)[0]])
    return hits[["gene", "in_training_set"]].assign(ranking=lists).iloc[order]


def _as_left_out(table: pd.DataFrame, name: str, ledger: Ledger) -> tuple[pd.DataFrame, np.ndarray]:
    """M-RAM's ranking with each training gene where a model fitted without it puts it; and which rows moved.

    A model lifts its own training genes even in pure noise, and their terms would then look enriched.
    """
    rank, score, left_out = (numbers_in(table, column, name).copy() for column in ("rank", "score", "left_out_rank"))
    moved = ~np.isnan(left_out)
    for rows in table.groupby("training_set").indices.values():
        own, order = rows[moved[rows]], rows[np.argsort(rank[rows])]
        score[own] = np.interp(left_out[own], rank[order], score[order])
    if moved.any():
        ledger.note("Each gene that M-RAM was trained on has the rank that a model fitted without it gave it.")
    return table.assign(rank=np.where(moved, left_out, rank), score=score), moved


def _splitting(table: pd.DataFrame, genes: pd.Series, named: str | None, ordered: bool) -> pd.DataFrame:
    """The columns whose values name the rankings."""
    chosen = candidates(table.columns, (), named) if named else []
    chosen += [column for column in candidates(table.columns, SPLITTING) if column not in chosen and named != OFF]
    labels = pd.DataFrame({column: as_text(table[column]) for column in chosen}, index=genes.index)
    for column in candidates(table.columns, MAY_SPLIT) if named != OFF else ():
        wider = labels.assign(**{column: as_text(table[column])})
        unit = table[rank] if (rank := column_for(table, ("rank",))) else genes
        repeats = [part.assign(_gene=unit).duplicated().sum() for part in (labels, wider)]
        if not ordered or repeats[1] < repeats[0] / 2 or (chosen and wider[column].nunique() == 1):
            labels = wider
    return labels


def phenotypic_network(edges: pd.DataFrame, wells: pd.DataFrame | None, name: str) -> Ranking:
    """A ``phenotypes`` run as a list: the genes that have an edge, among all that were screened."""

    def gene_or(table: pd.DataFrame, gene: str, treatment: str) -> pd.Series:
        treatments = as_text(table[treatment])
        return as_text(table[gene]).mask(lambda own: own == "", treatments) if gene in table else treatments

    ends = {end: gene_or(edges, f"{end}_gene", end) for end in ("source", "target")}
    edges = pd.DataFrame(ends | {"distance": numbers_in(edges, "distance", name)})
    screened = pd.Series([], dtype=object)
    if wells is not None:
        screened = gene_or(wells[wells["role"] != "control"] if "role" in wells else wells, "gene", "treatment")
    linked = pd.concat([edges["source"], edges["target"]])
    genes = pd.concat([linked, screened[screened != ""]]).drop_duplicates().reset_index(drop=True)
    return Ranking((name,), pd.DataFrame({"gene": genes, "hit": genes.isin(linked)}), edges, wells is not None)

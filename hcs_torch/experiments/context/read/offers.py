"""The rankings of this package's own results and of their tables, read as their offers say."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError
from hcs_torch.experiments.context.method.hits import ONLY_HITS_FDR
from hcs_torch.experiments.context.method.rankings import Ranking
from hcs_torch.experiments.context.options import ContextOptions
from hcs_torch.experiments.context.read.columns import End, both_ends, fdr_of, numbers_in, with_traits
from hcs_torch.experiments.context.read.ends import ends_of, hit_marks
from hcs_torch.experiments.context.read.rankings import rankings_in, split_rankings, with_genes
from hcs_torch.io.reader.sheets import read_sheets
from hcs_torch.io.reader.table import read_table
from hcs_torch.ledger import Ledger
from hcs_torch.run.offers import RELEASED, NetworkOffer, Offer, RankingOffer
from hcs_torch.tables.columns import OFF
from hcs_torch.tables.genes import column_for
from hcs_torch.tables.values import as_text

EDGE_COLUMNS = {"source", "target", "distance"}  # of every offered network
NETWORK_TEXT = {"source", "target", "source_gene", "target_gene", "gene", "treatment", "role"}
CONTROL_ROLES = ("control", "negative", "positive", "empty")


def text_columns(offers: Sequence[Offer]) -> set[str]:
    """The columns of offered tables that hold names, which must stay as they are written."""
    ranked = [offer for offer in offers if isinstance(offer, RankingOffer)]
    names = {name for offer in ranked for name in (offer.item, *offer.by, offer.hit, offer.trained, offer.end)}
    return NETWORK_TEXT | set(filter(None, names))


def run_table(folder: Path, offers: Sequence[Offer], ledger: Ledger, name: str) -> pd.DataFrame:
    """The table ``name`` of the finished run in ``folder``."""
    if not (path := folder / f"{name}.csv").is_file():
        raise InputError(f"the run in {folder} has no {path.name}; run it again")
    (sheet,) = read_sheets(path)
    if not any(map(any, sheet.head[1:])):
        return pd.DataFrame(columns=sheet.head[0] if sheet.head else [], dtype=object)
    return read_table(sheet, ledger, is_text=text_columns(offers).__contains__, decimal="point").frame


def offered_rankings(
    offers: Sequence[Offer], table_of: Callable[[str], pd.DataFrame], name: str, options: ContextOptions, ledger: Ledger
) -> list[Ranking]:
    """The rankings and the phenotypic networks of a whole run or result."""
    usable = [offer for offer in offers if isinstance(offer, RankingOffer | NetworkOffer)]
    if not usable:
        raise InputError(
            f"{name} is a result without ranked genes; give one of hitselect, plates, profiles, phenotypes, "
            "or of mram with a training set, or one table"
        )
    rankings: list[Ranking] = []
    for offer in usable:
        table = table_of(offer.table)
        if isinstance(offer, NetworkOffer):
            found = [_phenotypic_network(table, table_of(offer.screened), name)]
        else:
            found = [replace(each, whole_screen=True) for each in _as_offered(table, offer, name, options, ledger)]
        rankings += [replace(each, parts=(*each.parts, offer.table)) if usable[1:] else each for each in found]
    return rankings


def table_rankings(
    table: pd.DataFrame, offers: Sequence[Offer], name: str, options: ContextOptions, ledger: Ledger
) -> list[Ranking]:
    """The rankings of one table. A run's own is known by its columns: from ``offers``, or wherever it was moved."""
    if set(table) >= EDGE_COLUMNS:
        return [_phenotypic_network(table, None, name)]
    for offer in (*offers, *(offer for released in RELEASED.values() for offer in released)):
        if isinstance(offer, RankingOffer) and {*table, None} >= {
            offer.item,
            offer.rank,
            offer.score,
            offer.fdr,
            *offer.by,
        }:
            return _as_offered(table, offer, name, options, ledger)
    return rankings_in(table, name, options, ledger)


def _ends_as_lists(
    genes: pd.Series,
    rank: np.ndarray,
    labels: pd.DataFrame,
    known: dict[str, np.ndarray | None],
    name: str,
    ledger: Ledger,
) -> list[Ranking]:
    """A ranking without its middle: each end, the last of the ``labels``, is a list from the outside in."""
    lists = labels.groupby([*labels], sort=False).ngroup()
    order = np.lexsort([np.where(labels.iloc[:, -1] == "top", rank, -rank), lists])
    ends = [End((), {key: values[order] for key, values in known.items() if values is not None})]
    return split_rankings(genes.iloc[order], labels.iloc[order], ends, name, ledger)


def _as_offered(
    table: pd.DataFrame, offer: RankingOffer, name: str, options: ContextOptions, ledger: Ledger
) -> list[Ranking]:
    named = options.columns
    item = column_for(table, (), named.get("gene")) or offer.item
    if missing := [column for column in (item, offer.rank, *offer.by) if column not in table]:
        raise InputError(f"the table {offer.table} of {name} has lost its column {missing[0]!r}; run it again")
    table, genes = with_genes(table, as_text(table[item]), name, ledger)
    by = () if named.get("ranking") == OFF else filter(None, (column_for(table, (), named.get("ranking")), *offer.by))
    labels = pd.DataFrame({column: as_text(table[column]) for column in by}, index=genes.index)
    if offer.end in table:
        rank = numbers_in(table, offer.rank, name)
        known = {"trained": hit_marks(table, offer.trained), "fdr": fdr_of(table, name)}
        return _ends_as_lists(genes, rank, labels.assign(end=as_text(table[offer.end])), known, name, ledger)
    ends = _offered_ends(table, offer, labels, name, options, ledger)
    if offer.side in labels and len(ends) == 1 and "key" in ends[0].columns and not _only_hits(ends[0]):
        ends = _each_side(ends[0], labels.pop(offer.side).to_numpy())
    return split_rankings(genes, labels, with_traits(ends, table), name, ledger)


def _only_hits(end: End) -> bool:
    fdr = end.columns.get("fdr")
    return fdr is not None and bool((fdr <= ONLY_HITS_FDR).all())


def _each_side(end: End, sides: np.ndarray) -> list[End]:
    """A ranking of all genes for each side: the genes on it, then those of the other side from the weakest on.

    With the former alone, a pathway that lies wholly on one side would be compared with half of the screen.
    """
    place, fdr = pd.Series(end.columns["key"]).rank().to_numpy(), end.columns.get("fdr")
    middle = len(sides) + 0.5
    ends = []
    for side in filter(None, dict.fromkeys(sides)):
        key = np.where(sides == side, place, 2 * middle - place)
        columns = {"key": key, "fdr": None if fdr is None else np.where(sides == side, fdr, 1)}
        ends.append(End((side,), end.columns | columns, middle=middle))
    return ends


def _offered_ends(
    table: pd.DataFrame, offer: RankingOffer, labels: pd.DataFrame, name: str, options: ContextOptions, ledger: Ledger
) -> list[End]:
    def numbers(column: str | None) -> np.ndarray | None:
        return numbers_in(table, str(column), name) if column in table else None

    trained, left_out = hit_marks(table, offer.trained), numbers(offer.left_out_rank)
    if any(column_for(table, (), options.columns.get(key)) for key in ("rank", "score")):  # the user's own order
        ends = ends_of(table, name, replace(options, best="both") if offer.two_ended else options, ledger)
        return [replace(end, columns=end.columns | {"trained": trained}) for end in ends]
    rank, score = numbers_in(table, offer.rank, name), numbers(offer.score)
    if trained is not None and left_out is not None and options.training_genes is None:
        rank, score = _as_left_out(rank, score, left_out, labels, ledger)
        trained = trained & np.isnan(left_out)
    known = {"score": score, "fdr": numbers(offer.fdr), "trained": trained}
    marks = None if options.top or options.hit_fdr is not None else hit_marks(table, offer.hit)
    if offer.two_ended or options.best == "both":
        return both_ends(rank, np.nan, known | {"hit": marks if offer.two_ended else None})
    return [End((), {"key": rank, "hit": marks, **known})]


def _as_left_out(
    rank: np.ndarray, score: np.ndarray | None, left_out: np.ndarray, labels: pd.DataFrame, ledger: Ledger
) -> tuple[np.ndarray, np.ndarray | None]:
    """Ranks and scores with each training gene where a model fitted without it puts it.

    A model lifts its own training genes even in pure noise, and their terms would then look enriched.
    """
    moved = ~np.isnan(left_out)
    if moved.any():
        ledger.note("Each gene that the ranking was trained on has the rank that a model fitted without it gave it.")
    if score is not None:
        score = score.copy()
        for rows in labels.assign(_all=0).groupby([*labels, "_all"]).indices.values():
            training, order = rows[moved[rows]], rows[np.argsort(rank[rows])]
            score[training] = np.interp(left_out[training], rank[order], score[order])
    return np.where(moved, left_out, rank), score


def _phenotypic_network(edges: pd.DataFrame, treatments: pd.DataFrame | None, name: str) -> Ranking:
    """A network as a list: the genes that have an edge, among all that were screened."""

    def gene_or(table: pd.DataFrame, gene: str, treatment: str) -> pd.Series:
        names = as_text(table[treatment])
        return as_text(table[gene]).mask(lambda genes: genes == "", names) if gene in table else names

    ends = {end: gene_or(edges, f"{end}_gene", end) for end in ("source", "target")}
    edges = pd.DataFrame(ends | {"distance": numbers_in(edges, "distance", name)})
    screened = pd.Series([], dtype=object)
    if treatments is not None:
        samples = treatments[~treatments["role"].isin(CONTROL_ROLES)] if "role" in treatments else treatments
        screened = gene_or(samples, "gene", "treatment")
    linked = pd.concat([edges["source"], edges["target"]])
    genes = pd.concat([linked, screened[screened != ""]]).drop_duplicates().reset_index(drop=True)
    table = pd.DataFrame({"gene": genes, "hit": genes.isin(linked)})
    return Ranking(parts=(name,), table=table, edges=edges, whole_screen=treatments is not None)

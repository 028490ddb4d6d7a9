"""Context from end to end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.context.method.columns import FDR_NAMES, FOLD_CHANGE_NAMES, P_NAMES, numbers_in
from hcs_torch.experiments.context.method.genes import Genes, alias_map
from hcs_torch.experiments.context.method.hits import HitList, hit_lists, pick
from hcs_torch.experiments.context.method.networks import Network, combine, near_seeds
from hcs_torch.experiments.context.method.rankings import Ranking
from hcs_torch.experiments.context.method.terms import Collections, compare, enrich, memberships, term_clusters
from hcs_torch.experiments.context.options import ContextOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.device import choose_device
from hcs_torch.run.result import Result, empty_table
from hcs_torch.tables.dates import keep_apart
from hcs_torch.tables.genes import column_for, gene_column


@dataclass
class Knowledge:
    """What the hits are set against. Tables are by the name of their file."""

    gene_sets: Collections = field(default_factory=dict)
    networks: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    aliases: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    expression: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    seed_genes: Sequence[str] = ()
    background: Sequence[str] = ()


@dataclass(repr=False)
class ContextResult(Result):
    """The tables of a run, named as their files are. Each has a ``ranking`` column."""

    rankings: pd.DataFrame  # genes, hits and background of each
    hits: pd.DataFrame
    ledger: Ledger
    unmatched: pd.DataFrame = empty_table()
    enrichment: pd.DataFrame = empty_table()
    term_clusters: pd.DataFrame = empty_table()
    centrality: pd.DataFrame = empty_table()
    hit_edges: pd.DataFrame = empty_table()
    trees: pd.DataFrame = empty_table()
    steiner_nodes: pd.DataFrame = empty_table()
    steiner_edges: pd.DataFrame = empty_table()
    overlay: pd.DataFrame = empty_table()
    comparison: pd.DataFrame = empty_table()

    def of(self, ranking: str) -> dict[str, pd.DataFrame]:
        """The rows of each table that belong to one ranking."""
        return {
            name: table[table["ranking"] == ranking].drop(columns="ranking") for name, table in self.tables().items()
        }


def analyse(rankings: Sequence[Ranking], known: Knowledge, options: ContextOptions, ledger: Ledger) -> ContextResult:
    """Cut each ranking's hits, test the gene sets on them, and join them in the networks."""
    device, rankings = choose_device(options.device), pick(rankings, options.ranking)
    _check(rankings, known, options)
    with ledger.stage("match"):
        genes = Genes(alias_map(known.aliases, ledger))
        lists = hit_lists(rankings, known.background, genes, options, ledger)
        hits = np.concatenate([own.hits for own in lists])
        sets = memberships(known.gene_sets, genes, hits, ledger) if known.gene_sets else None
        network = combine(known.networks, genes, hits, options, ledger) if known.networks else None
        seeds = np.unique(genes.number(known.seed_genes))
        expression = _expression(known.expression, genes, hits, options, ledger) if known.expression else None
        result = ContextResult(_rankings(lists), _hits(lists, genes), ledger)
        sources = {} if sets is None else {"gene sets": sets[1]["gene"].to_numpy()}
        sources |= {} if network is None else {"networks": np.concatenate(list(network.known.values()))}
        sources |= {} if expression is None else {"expression": expression.index.to_numpy()}
        if sources:
            result.unmatched = _unmatched(lists, sources, genes, ledger)
    if sets is not None:
        with ledger.stage("enrichment"):
            result.enrichment = enrich(lists, *sets, genes, options, device, ledger)
            result.term_clusters = term_clusters(result.enrichment)
    if network is not None:
        vars(result).update(_in_network(lists, network, seeds, genes, options, ledger))
    if len(lists) > 1:
        result.comparison = compare(lists, len(genes), device)
    if expression is not None:
        by_name = expression.set_axis(genes.names[expression.index])
        for name in result.tables().keys() & {"hits", "centrality", "steiner_nodes"}:
            setattr(result, name, getattr(result, name).join(by_name, on="gene"))
    return result


def _check(rankings: Sequence[Ranking], known: Knowledge, options: ContextOptions) -> None:
    if not known.gene_sets and not known.networks and not known.expression and len(rankings) < 2:
        raise InputError("there is nothing to set the hits against; set gene_sets to a GMT file, networks, or both")
    if options.seed_distance and not len(known.seed_genes):
        raise InputError("seed_distance is set but seed_genes is not; name the seed genes")
    for key, used in (("seed_genes", len(known.seed_genes)), ("evidence", options.evidence)):
        if used and not known.networks:
            raise InputError(f"{key} is set but networks is not; set networks to a file of edges")


def _rankings(lists: Sequence[HitList]) -> pd.DataFrame:
    rows = [
        (own.name, len(own.genes), len(own.hits), None if own.background is None else len(own.background))
        for own in lists
    ]
    return pd.DataFrame(rows, columns=["ranking", "genes", "hits", "background"]).astype({"background": "Int64"})


def _hits(lists: Sequence[HitList], genes: Genes) -> pd.DataFrame:
    names, numbers = genes.names, np.concatenate([own.hits for own in lists])
    tables = [pd.DataFrame({"ranking": own.name, "gene": names[own.hits], **own.table}) for own in lists]
    table = pd.concat(tables, ignore_index=True)
    others = np.bincount(numbers)[numbers] - 1
    return table.assign(other_rankings=others, particular=others == 0) if len(lists) > 1 else table


def _unmatched(
    lists: Sequence[HitList], sources: Mapping[str, np.ndarray], genes: Genes, ledger: Ledger
) -> pd.DataFrame:
    """The hits that a source does not know. The ledger also gets the other screened genes."""
    names, parts = genes.names, []
    hit, screened = (np.unique(np.concatenate([getattr(own, part) for own in lists])) for part in ("hits", "genes"))
    for source, theirs in sources.items():
        absent = np.bincount(theirs, minlength=len(genes)) == 0
        ledger.leave_out("hit", f"not in the {source}", names[hit[absent[hit]]])
        if source == "gene sets":
            others = np.setdiff1d(screened[absent[screened]], hit)
            ledger.leave_out("other gene", "in no gene set; still background", names[others])
        for own in lists:
            parts.append(
                pd.DataFrame({"ranking": own.name, "gene": names[own.hits[absent[own.hits]]], "not_in": source})
            )
    return pd.concat(parts, ignore_index=True)


def _expression(
    tables: Mapping[str, pd.DataFrame], genes: Genes, hits: np.ndarray, options: ContextOptions, ledger: Ledger
) -> pd.DataFrame:
    """Fold changes and p-values by gene number. With several files, each column says which it came from."""
    parts = []
    for name, table in tables.items():
        columns = {
            "fold_change": column_for(table, FOLD_CHANGE_NAMES, options.columns.get("fold_change")),
            "expression_p": column_for(table, P_NAMES, options.columns.get("expression_p")),
            "expression_fdr": column_for(table, FDR_NAMES),
        }
        if not columns["fold_change"]:
            raise InputError(f"{name} has no fold change (found: {some(table.columns)}); set columns.fold_change")
        own = gene_column(table, name, options.columns.get("expression_gene"), "expression_gene")
        part = pd.DataFrame({key: numbers_in(table, column, name) for key, column in columns.items() if column})
        part = part.set_axis(genes.number(keep_apart(own, name, ledger), rename=True))[own.to_numpy() != ""]
        genes.require_shared(part.index.to_numpy(), hits, f"expression {name}")
        part = part.sort_values(list(part.columns[1:]), kind="stable")
        again = part.index.duplicated()
        ledger.leave_out("row of expression", "repeats a gene, whose least p counts", genes.names[part.index[again]])
        parts.append(part[~again].add_suffix(f" ({name})" if len(tables) > 1 else ""))
    return pd.concat(parts, axis=1)


def _in_network(
    lists: Sequence[HitList],
    network: Network,
    seeds: np.ndarray,
    genes: Genes,
    options: ContextOptions,
    ledger: Ledger,
) -> dict[str, pd.DataFrame]:
    with ledger.stage("import"):
        from hcs_torch.experiments.context.method import graphs

    linked = np.isin(seeds, np.flatnonzero(network.degrees))
    if len(seeds) and not linked.any():
        raise InputError(f"no seed gene ({some(genes.names[seeds])}) has an edge in the networks; check their names")
    ledger.leave_out("seed gene", "has no edge in the networks", genes.names[seeds[~linked]])
    if options.seed_distance:
        network = near_seeds(network, seeds[linked], options.seed_distance, len(genes), ledger)
    with ledger.stage("centrality"):
        parts = [graphs.centrality(own, network, genes, ledger) for own in lists]
        parts += [graphs.overlay(own, network, genes, ledger) for own in lists if own.edges is not None]
    with ledger.stage("steiner"):
        parts += graphs.trees(lists, network, seeds[linked], genes, options, ledger)
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: pd.concat([part[name] for part in parts if name in part], ignore_index=True) for name in names}

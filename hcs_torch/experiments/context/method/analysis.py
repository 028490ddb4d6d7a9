"""Context from end to end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.context.method import checks, graphs
from hcs_torch.experiments.context.method.bias import Bias
from hcs_torch.experiments.context.method.genes import Genes
from hcs_torch.experiments.context.method.hits import HitList, hit_lists, pick, with_effects
from hcs_torch.experiments.context.method.motifs import Motifs, as_edge_list, motif_edges
from hcs_torch.experiments.context.method.networks import MOTIF, EdgeList, Network, combine, near_seeds
from hcs_torch.experiments.context.method.rankings import Ranking
from hcs_torch.experiments.context.method.terms import Collections, compare, enrich, memberships, term_clusters
from hcs_torch.experiments.context.options import ContextOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.device import choose_device
from hcs_torch.run.result import Result, empty_table


@dataclass(kw_only=True)
class Knowledge:
    """What the hits are set against."""

    gene_sets: Collections
    networks: Sequence[EdgeList]
    evidence: Sequence[str]  # the kinds of edge that are wanted
    motifs: Motifs | None
    aliases: Mapping[str, str]  # current symbols, by old name in lower case
    expression: Mapping[str, pd.DataFrame]  # by file: fold_change, and expression_p and expression_fdr, by gene
    seed_genes: Sequence[str]
    background: Sequence[str]


@dataclass(kw_only=True)
class Matched:
    """The inputs in one numbering of genes."""

    genes: Genes
    lists: list[HitList]
    sets: tuple[np.ndarray, pd.DataFrame] | None  # their names, and a row for each set and gene
    network: Network | None
    biases: dict[str, Bias] = field(default_factory=dict)  # what was allowed for, by ranking


@dataclass(repr=False)
class ContextResult(Result):
    """The tables of a run, named as their files are. Each but ``motif_edges`` has a ``ranking`` column."""

    rankings: pd.DataFrame  # genes, hits and background of each
    hits: pd.DataFrame
    ledger: Ledger
    matched: Matched  # for the report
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
    motif_edges: pd.DataFrame = empty_table()

    def of(self, ranking: str) -> dict[str, pd.DataFrame]:
        """The rows of each table that belong to one ranking."""
        tables = {name: table for name, table in self.tables().items() if "ranking" in table}
        return {name: table[table["ranking"] == ranking].drop(columns="ranking") for name, table in tables.items()}


def analyse(rankings: Sequence[Ranking], known: Knowledge, options: ContextOptions, ledger: Ledger) -> ContextResult:
    """Cut each ranking's hits, test the gene sets on them, and join them in the networks."""
    device, rankings = choose_device(options.device), pick(with_effects(rankings), options.ranking)
    _require_inputs(rankings, known, options)
    edge_lists, sites = list(known.networks), pd.DataFrame()
    if known.motifs:
        with ledger.stage("motifs"):
            sites = motif_edges(known.motifs, options, device, ledger)
            edge_lists += [as_edge_list(sites, known.motifs)] if MOTIF in known.evidence else []
    with ledger.stage("match"):
        genes = Genes(known.aliases)
        lists = hit_lists(rankings, known.background, genes, options, ledger)
        screened = np.arange(len(genes))
        sets = memberships(known.gene_sets, genes, screened, ledger) if known.gene_sets else None
        network = combine(edge_lists, genes, screened, options, ledger) if edge_lists else None
        seeds = np.unique(genes.number(known.seed_genes))
        expression = _expression(known.expression, genes, screened, ledger) if known.expression else None
        matched = Matched(genes=genes, lists=lists, sets=sets, network=network)
        result = ContextResult(
            rankings=_rankings(lists), hits=_hits(lists, genes), ledger=ledger, matched=matched, motif_edges=sites
        )
        sources = _known_genes(matched, expression)
        result.unmatched = _unmatched(lists, sources, genes, ledger) if sources else pd.DataFrame()
        checks.check_hits(lists, ledger)
        checks.check_names(screened, _each_network_apart(sources, network), ledger)
    if sets is not None:
        with ledger.stage("enrichment"):
            result.enrichment, matched.biases = enrich(lists, *sets, genes, options, device, ledger)
            result.term_clusters = term_clusters(result.enrichment)
            checks.check_background(lists, ledger)
            if options.allow_for_bias:
                checks.check_bias(matched.biases, ledger)
    if network is not None:
        vars(result).update(_in_network(lists, network, seeds, genes, options, ledger))
        checks.check_connections(lists, network, len(genes), options.seed, ledger)
    if len(lists) > 1:
        result.comparison = compare(lists, len(genes), device)
    if expression is not None:
        by_name = expression.set_axis(genes.names[expression.index])
        for name in result.tables().keys() & {"hits", "centrality", "steiner_nodes"}:
            setattr(result, name, getattr(result, name).join(by_name, on="gene"))
    return result


def _known_genes(matched: Matched, expression: pd.DataFrame | None) -> dict[str, np.ndarray]:
    sources = {} if matched.sets is None else {"gene sets": matched.sets[1]["gene"].to_numpy()}
    sources |= {} if matched.network is None else {"networks": np.concatenate(list(matched.network.known.values()))}
    return sources | ({} if expression is None else {"expression": expression.index.to_numpy()})


def _each_network_apart(sources: Mapping[str, np.ndarray], network: Network | None) -> Mapping[str, np.ndarray]:
    """``sources`` with an entry for each network, so that a good one cannot hide one with other names."""
    if network is None or len(network.known) < 2:
        return sources
    others = {name: members for name, members in sources.items() if name != "networks"}
    return others | {f"network {name}": members for name, members in network.known.items()}


def _require_inputs(rankings: Sequence[Ranking], known: Knowledge, options: ContextOptions) -> None:
    if not known.gene_sets and not known.networks and not known.motifs and not known.expression and len(rankings) < 2:
        raise InputError("there is nothing to set the hits against; set gene_sets to a GMT file, networks, or both")
    if options.seed_distance and not len(known.seed_genes):
        raise InputError("seed_distance is set but seed_genes is not; name the seed genes")
    for key, used in (("seed_genes", len(known.seed_genes)), ("evidence", options.evidence)):
        if used and not known.networks and not known.motifs:
            raise InputError(f"{key} is set but networks is not; set networks to a file of edges")


def _rankings(lists: Sequence[HitList]) -> pd.DataFrame:
    rows = [
        (
            hit_list.name,
            len(hit_list.genes),
            len(hit_list.hits),
            None if hit_list.background is None else len(hit_list.background),
        )
        for hit_list in lists
    ]
    return pd.DataFrame(rows, columns=["ranking", "genes", "hits", "background"]).astype({"background": "Int64"})


def _hits(lists: Sequence[HitList], genes: Genes) -> pd.DataFrame:
    names, numbers = genes.names, np.concatenate([hit_list.hits for hit_list in lists])
    tables = [
        pd.DataFrame({"ranking": hit_list.name, "gene": names[hit_list.hits], **hit_list.table}) for hit_list in lists
    ]
    table = pd.concat(tables, ignore_index=True)
    others = np.bincount(numbers)[numbers] - 1
    return table.assign(other_rankings=others, particular=others == 0) if len(lists) > 1 else table


def _unmatched(
    lists: Sequence[HitList], sources: Mapping[str, np.ndarray], genes: Genes, ledger: Ledger
) -> pd.DataFrame:
    """The hits that a source does not know. The ledger also gets the other screened genes."""
    names, parts = genes.names, []
    hit, screened = (
        np.unique(np.concatenate([getattr(hit_list, part) for hit_list in lists])) for part in ("hits", "genes")
    )
    for source, theirs in sources.items():
        absent = np.bincount(theirs, minlength=len(genes)) == 0
        ledger.leave_out("hit", f"not in the {source}", names[hit[absent[hit]]])
        if source == "gene sets":
            others = np.setdiff1d(screened[absent[screened]], hit)
            ledger.leave_out("other gene", "in no gene set; still background", names[others])
        for hit_list in lists:
            parts.append(
                pd.DataFrame(
                    {"ranking": hit_list.name, "gene": names[hit_list.hits[absent[hit_list.hits]]], "not_in": source}
                )
            )
    return pd.concat(parts, ignore_index=True)


def _expression(tables: Mapping[str, pd.DataFrame], genes: Genes, screened: np.ndarray, ledger: Ledger) -> pd.DataFrame:
    """Fold changes and p-values by gene number. With several files, each column says which it came from."""
    parts = []
    for name, table in tables.items():
        part = table.set_axis(genes.number(table.index, rename=True))
        genes.require_shared(part.index.to_numpy(), screened, f"expression {name}")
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
    linked = np.isin(seeds, np.flatnonzero(network.degrees))
    if len(seeds) and not linked.any():
        raise InputError(f"no seed gene ({some(genes.names[seeds])}) has an edge in the networks; check their names")
    ledger.leave_out("seed gene", "has no edge in the networks", genes.names[seeds[~linked]])
    if options.seed_distance:
        network = near_seeds(network, seeds[linked], options.seed_distance, len(genes), ledger)
    with ledger.stage("centrality"):
        parts = [graphs.centrality(hit_list, network, genes, ledger) for hit_list in lists]
        parts += [graphs.overlay(hit_list, network, genes, ledger) for hit_list in lists if hit_list.edges is not None]
    with ledger.stage("steiner"):
        parts += graphs.trees(lists, network, seeds[linked], genes, options, ledger)
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: pd.concat([part[name] for part in parts if name in part], ignore_index=True) for name in names}

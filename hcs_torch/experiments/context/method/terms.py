"""Gene sets among the hits: two tests of each, and clusters of the terms that say the same."""

from collections.abc import Mapping, Sequence
from itertools import chain, compress, groupby

import numpy as np
import pandas as pd
import torch

from hcs_torch.errors import InputError, counted
from hcs_torch.experiments.context.method.bias import Annotation, Bias, bias_of
from hcs_torch.experiments.context.method.genes import Genes
from hcs_torch.experiments.context.method.hits import HitList, marks
from hcs_torch.experiments.context.options import ContextOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.multiple_testing import adjust
from hcs_torch.ops.ranking.enrichment import count_members, hypergeometric_tail, kappa
from hcs_torch.ops.ranking.gsea import RankTest, rank_test
from hcs_torch.tables.dates import two_genes

MOST_CLUSTERED = 4000  # terms of a ranking; their kappa takes 128 MB

Collections = Mapping[str, Mapping[str, Sequence[str]]]  # sets by name, by file


def memberships(
    collections: Collections, genes: Genes, screened: np.ndarray, ledger: Ledger
) -> tuple[np.ndarray, pd.DataFrame]:
    """The sets' names, and a row for each set and gene, set by set. A name in two files is told apart by its file."""
    sets: dict[str, Sequence[str]] = {}
    parts = []
    for source, listed in collections.items():
        codes, distinct = pd.factorize(np.array([*chain(*listed.values())], dtype=object))
        numbers, unclear = genes.number(distinct, rename=True), two_genes(distinct, source, ledger)
        genes.require_shared(numbers, screened, source)
        fresh = np.array([sets.get(name) != members for name, members in listed.items()])
        owner = np.repeat(np.arange(len(listed)), [len(members) for members in listed.values()])
        pairs = pd.DataFrame({"set": (fresh.cumsum() - 1 + len(sets))[owner], "gene": numbers[codes]})
        parts.append(pairs[fresh[owner] & ~unclear[codes]])
        sets |= {f"{name} ({source})" if name in sets else name: listed[name] for name in compress(listed, fresh)}
    return np.array(list(sets), dtype=object), pd.concat(parts).drop_duplicates()


def enrich(
    lists: Sequence[HitList],
    names: np.ndarray,
    pairs: pd.DataFrame,
    genes: Genes,
    options: ContextOptions,
    device: torch.device,
    ledger: Ledger,
) -> tuple[pd.DataFrame, dict[str, Bias]]:
    """A row a ranking and tested set, most significant first; and what was allowed for, by ranking."""
    annotated = pairs["gene"].unique()
    members = torch.tensor(pairs["gene"].to_numpy(), device=device)
    sizes = torch.tensor(np.bincount(pairs["set"], minlength=len(names)), device=device)
    backgrounds = [
        np.union1d(annotated, hit_list.hits) if hit_list.background is None else hit_list.background
        for hit_list in lists
    ]
    screened, hit = (
        marks(backgrounds, len(genes), device),
        marks([hit_list.hits for hit_list in lists], len(genes), device),
    )
    size, overlap = count_members(screened, members, sizes), count_members(hit, members, sizes)
    total, drawn = screened.sum(1, keepdim=True), hit.sum(1, keepdim=True)
    tested = (size >= options.min_set) & (size <= options.max_set)
    _account(names, size.cpu().numpy(), tested.cpu().numpy(), options, ledger)

    biases = _biases(lists, backgrounds, pairs, tested.cpu().numpy(), len(genes)) if options.allow_for_bias else {}

    def overlap_log_p(background: torch.Tensor) -> torch.Tensor:
        return hypergeometric_tail(overlap * tested, size, drawn, background).masked_fill_(~tested, torch.nan)

    fair_total = _effective_backgrounds(total.expand_as(size), size, drawn, biases, pairs)
    log_p = overlap_log_p(fair_total)
    walked = _rank_tests(lists, members, sizes, tested, len(genes), options)
    fair_p = _fair_p(walked, biases, members, sizes, len(genes), options)
    expected = size.double() * drawn / fair_total
    columns = {
        "size": size,
        "overlap": overlap,
        "expected": expected,
        "fold": overlap / expected,
        "p": log_p.exp(),
        "fdr": adjust(log_p.exp()),
        "log10_p": log_p / np.log(10),
        "es": walked.score,
        "nes": walked.normalised,
        "rank_p": walked.p,
        "fair_rank_p": fair_p,
        "rank_fdr": adjust(fair_p.masked_fill(walked.score <= 0, 1)),  # a set at the far end is no finding here
    }
    if any(bias.traits for bias in biases.values()):
        plain = adjust(overlap_log_p(total).exp()), adjust(walked.p.masked_fill(walked.score <= 0, 1))
        found = torch.stack([*plain, columns["fdr"], columns["rank_fdr"]]) <= options.fdr
        _count_findings(biases, *found.cpu().numpy())
    row, term = tested.cpu().numpy().nonzero()
    table = pd.DataFrame({key: values.cpu().numpy()[row, term] for key, values in columns.items()})
    order = np.lexsort([table["fair_rank_p"].fillna(1), table["log10_p"].round(9), row])
    table, row, term = table.iloc[order].reset_index(drop=True), row[order], term[order]
    table.insert(0, "gene_set", names[term])
    table.insert(0, "ranking", np.array([hit_list.name for hit_list in lists], dtype=object)[row])

    significant = (table["fdr"] <= options.fdr).to_numpy() & (table["overlap"] > 0).to_numpy()
    cluster, listed = _clustered(lists, pairs, row, term, significant, [*map(len, backgrounds)], genes, options.kappa)
    table["cluster"] = pd.Series(cluster, dtype="Int64").mask(cluster == 0)
    if len(lists) > 1:
        table["particular"] = significant & (np.bincount(term, significant)[term] == 1)
    return table.assign(genes=listed), {lists[at].name: bias for at, bias in biases.items()}


def _biases(
    lists: Sequence[HitList], backgrounds: Sequence[np.ndarray], pairs: pd.DataFrame, tested: np.ndarray, genes: int
) -> dict[int, Bias]:
    """Of the lists that have one, by their place."""
    owner = pairs["set"].to_numpy()
    biases: dict[int, Bias] = {}
    for _, alike in groupby(range(len(lists)), lambda at: tested[at].tobytes()):
        places = list(alike)
        annotation = Annotation(pairs[tested[places[0], owner]], genes)
        biases |= {at: bias for at in places if (bias := bias_of(lists[at], backgrounds[at], annotation))}
    return biases


def _count_findings(
    biases: Mapping[int, Bias], overlap: np.ndarray, rank: np.ndarray, fair_overlap: np.ndarray, fair_rank: np.ndarray
) -> None:
    """Tell each bias what its traits cost, from what each test finds (rankings, sets) without and with them."""
    for at, bias in biases.items():
        plain = overlap[at] if bias.is_lopsided else overlap[at] | rank[at]  # the far end accounts for the rest
        bias.plain_findings = int(plain.sum())
        bias.lost_findings = int((plain & ~fair_overlap[at] & ~fair_rank[at]).sum())


def _effective_backgrounds(
    total: torch.Tensor, size: torch.Tensor, drawn: torch.Tensor, biases: Mapping[int, Bias], pairs: pd.DataFrame
) -> torch.Tensor:
    """The background (rankings, sets), cut to the size at which a set expects as many hits as genes of its traits."""
    expected = np.zeros(total.shape)
    for at, bias in biases.items():
        expected[at] = np.bincount(pairs["set"], bias.chances[pairs["gene"]], total.shape[1])
    fitting = (size * drawn / torch.from_numpy(expected).to(total.device)).nan_to_num_(torch.inf)
    return fitting.minimum(total).round_().long().maximum(size.maximum(drawn))


def _rank_tests(
    lists: Sequence[HitList],
    members: torch.Tensor,
    sizes: torch.Tensor,
    tested: torch.Tensor,
    genes: int,
    options: ContextOptions,
) -> RankTest:
    """GSEA of every ranking. One that is the ranking before it, reversed, takes that one's answer."""
    ranks = _ranks([hit_list.genes if hit_list.is_walked else hit_list.genes[:0] for hit_list in lists], genes)
    scores = np.zeros(ranks.shape)
    for row, hit_list in enumerate(lists):
        scores[row, hit_list.genes] = hit_list.weights
    backwards = np.where(ranks > 0, ranks.max(1, keepdims=True) + 1 - ranks, 0)
    mirrored = np.r_[False, (ranks[1:] == backwards[:-1]).all(1) & np.isclose(scores[1:], scores[:-1], 1e-9, 0).all(1)]
    mirrored[1:] &= ~mirrored[:-1]
    walked, source, sign = (
        torch.from_numpy(part).to(members.device)
        for part in (np.flatnonzero(~mirrored), (~mirrored).cumsum() - 1, 1 - 2.0 * mirrored[:, None])
    )
    ranked, scored = (torch.from_numpy(part[~mirrored]).to(members.device) for part in (ranks, scores))
    found = rank_test(
        ranked, members, sizes, tested[walked], scored, permutations=options.permutations, seed=options.seed
    )
    return RankTest(score=sign * found.score[source], normalised=sign * found.normalised[source], p=found.p[source])


def _fair_p(
    walked: RankTest,
    biases: Mapping[int, Bias],
    members: torch.Tensor,
    sizes: torch.Tensor,
    genes: int,
    options: ContextOptions,
) -> torch.Tensor:
    """The p of each set that leans to the top: GSEA's, or that in the order which a bias leaves if it is larger."""
    at_top, rows = walked.score > 0, list(biases)
    p = walked.p.where(at_top, torch.nan)
    if rows:
        ranks = torch.from_numpy(_ranks([bias.order for bias in biases.values()], genes)).to(members.device)
        again = rank_test(ranks, members, sizes, at_top[rows], permutations=options.permutations, seed=options.seed)
        p[rows] = p[rows].maximum(again.p.where(again.score > 0, 1.0))
    return p


def _ranks(orders: Sequence[np.ndarray], genes: int) -> np.ndarray:
    """Each gene's rank (orders, genes) from 1, or 0 if an order lacks it."""
    ranks = np.zeros((len(orders), genes), np.int32)
    for row, order in zip(ranks, orders, strict=True):
        row[order] = np.arange(1, len(order) + 1)
    return ranks


def _clustered(
    lists: Sequence[HitList],
    pairs: pd.DataFrame,
    row: np.ndarray,
    term: np.ndarray,
    significant: np.ndarray,
    backgrounds: Sequence[int],
    genes: Genes,
    least_kappa: float,
) -> tuple[np.ndarray, np.ndarray]:
    """For each test, of a ``term`` in the list ``row``: its cluster, or 0; and its hits as text."""
    cluster, listed = np.zeros(len(row), int), np.full(len(row), "", dtype=object)
    spelled, owner, member = genes.names, pairs["set"].to_numpy(), pairs["gene"].to_numpy()
    for at, hit_list in enumerate(lists):
        rows = np.arange(*row.searchsorted([at, at + 1]))
        place = np.full(len(genes), -1)
        place[hit_list.hits] = np.arange(len(hit_list.hits))
        found = np.flatnonzero(place[member] >= 0)
        found = found[np.lexsort([place[member[found]], owner[found]])]
        ends, texts = owner[found].searchsorted(np.arange(term.max() + 2)).tolist(), spelled[member[found]].tolist()
        listed[rows] = ["; ".join(texts[ends[number] : ends[number + 1]]) for number in term[rows].tolist()]
        if len(rows := rows[significant[rows]][:MOST_CLUSTERED]):
            held = [place[member[found[ends[number] : ends[number + 1]]]] for number in term[rows]]
            alike = kappa(marks(held, len(hit_list.hits), torch.device("cpu")), backgrounds[at])
            cluster[rows] = _clusters(alike.numpy() >= least_kappa - 1e-12)
    return cluster, listed


def _account(names: np.ndarray, size: np.ndarray, tested: np.ndarray, options: ContextOptions, ledger: Ledger) -> None:
    if not tested.any():
        raise InputError(
            f"no gene set has {options.min_set} to {options.max_set} screened genes (they have {size.min()} to "
            f"{size.max()}); change min_set or max_set, or map the names with aliases"
        )
    small, large = (size < options.min_set).any(0), (size > options.max_set).any(0)
    ledger.leave_out("gene set", f"fewer than {counted(options.min_set, 'screened gene')}", names[small])
    ledger.leave_out("gene set", f"more than {counted(options.max_set, 'screened gene')}", names[large])


def _clusters(alike: np.ndarray) -> np.ndarray:
    """Cluster numbers from 1: the best term that is left takes all that are ``alike`` to it."""
    cluster = np.zeros(len(alike), int)
    while not cluster.all():
        cluster[alike[cluster.argmin()] & (cluster == 0)] = cluster.max() + 1
    return cluster


def term_clusters(enrichment: pd.DataFrame) -> pd.DataFrame:
    """A row a cluster, named by its best term. Its score is DAVID's: the mean of -log10 p."""
    groups = enrichment.dropna(subset="cluster").groupby(["ranking", "cluster"], sort=False)
    genes = groups["genes"].agg(lambda lists: "; ".join(dict.fromkeys("; ".join(lists).split("; ")))).astype(object)
    table = groups.agg(name=("gene_set", "first"), terms=("gene_set", "size"), fdr=("fdr", "first"))
    hits = [len(listed.split("; ")) for listed in genes]
    return table.assign(score=-groups["log10_p"].mean(), hits=hits, genes=genes).reset_index()


def compare(lists: Sequence[HitList], genes: int, device: torch.device) -> pd.DataFrame:
    """A row for each ranking and each other one. The test counts only genes that both screened."""
    hit = marks([hit_list.hits for hit_list in lists], genes, device).double()
    known = torch.tensor([hit_list.background is not None for hit_list in lists], device=device)
    screened = marks(
        [hit_list.genes if hit_list.background is None else hit_list.background for hit_list in lists], genes, device
    ).double()
    screened[~known] = 1  # a plain list may have come from any gene
    shared, eligible, total, count = hit @ hit.T, hit @ screened.T, screened @ screened.T, hit.sum(1, keepdim=True)
    unknown = ~known[:, None] & ~known
    columns = {
        "shared": shared.long(),
        "only_here": (count - shared).long(),
        "only_there": (count.T - shared).long(),
        "jaccard": shared / (count + count.T - shared),
        "expected": (eligible * eligible.T / total).masked_fill_(unknown, torch.nan),
        "p": hypergeometric_tail(shared, eligible, eligible.T, total).exp().masked_fill_(unknown, torch.nan),
    }
    names, (here, there) = (
        np.array([hit_list.name for hit_list in lists], dtype=object),
        np.nonzero(1 - np.eye(len(lists))),
    )
    values = {key: column.cpu().numpy()[here, there] for key, column in columns.items()}
    return pd.DataFrame({"ranking": names[here], "other": names[there], **values})

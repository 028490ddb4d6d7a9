"""Gene sets among the hits: two tests of each, and clusters of the terms that say the same."""

from collections.abc import Mapping, Sequence
from itertools import chain, compress

import numpy as np
import pandas as pd
import torch

from hcs_torch.errors import InputError, counted, some
from hcs_torch.experiments.context.method.genes import Genes
from hcs_torch.experiments.context.method.hits import HitList, marks
from hcs_torch.experiments.context.options import ContextOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.multiple_testing import adjust
from hcs_torch.ops.ranking.enrichment import count_members, hypergeometric_tail, kappa, rank_test
from hcs_torch.tables.dates import two_genes

MOST_CLUSTERED = 4000  # terms of a ranking; their kappa takes 128 MB

Collections = Mapping[str, Mapping[str, Sequence[str]]]  # sets by name, by file


def memberships(
    collections: Collections, genes: Genes, hits: np.ndarray, ledger: Ledger
) -> tuple[np.ndarray, pd.DataFrame]:
    """The sets' names, and a row for each set and gene, set by set. A name in two files is told apart by its file."""
    sets: dict[str, Sequence[str]] = {}
    parts = []
    for source, own in collections.items():
        codes, distinct = pd.factorize(np.array([*chain(*own.values())], dtype=object))
        numbers, unclear = genes.number(distinct, rename=True), two_genes(distinct, source, ledger)
        genes.require_shared(numbers, hits, source)
        fresh = np.array([sets.get(name) != members for name, members in own.items()])
        owner = np.repeat(np.arange(len(own)), [len(members) for members in own.values()])
        pairs = pd.DataFrame({"set": (fresh.cumsum() - 1 + len(sets))[owner], "gene": numbers[codes]})
        parts.append(pairs[fresh[owner] & ~unclear[codes]])
        sets |= {f"{name} ({source})" if name in sets else name: own[name] for name in compress(own, fresh)}
    return np.array(list(sets), dtype=object), pd.concat(parts).drop_duplicates()


def enrich(
    lists: Sequence[HitList],
    names: np.ndarray,
    pairs: pd.DataFrame,
    genes: Genes,
    options: ContextOptions,
    device: torch.device,
    ledger: Ledger,
) -> pd.DataFrame:
    """A row a ranking and tested set, most significant first."""
    annotated = pairs["gene"].unique()
    if unknown := [own.name for own in lists if own.background is None]:
        ledger.note(
            f"The screened genes of {some(unknown)} are unknown, so all genes of the gene sets are the background. "
            "That overstates enrichment for a focused library; set background to the screened genes."
        )
    members = torch.tensor(pairs["gene"].to_numpy(), device=device)
    sizes = torch.tensor(np.bincount(pairs["set"], minlength=len(names)), device=device)
    backgrounds = [np.union1d(annotated, own.hits) if own.background is None else own.background for own in lists]
    screened, hit = marks(backgrounds, len(genes), device), marks([own.hits for own in lists], len(genes), device)
    size, overlap = count_members(screened, members, sizes), count_members(hit, members, sizes)
    total, drawn = screened.sum(1, keepdim=True), hit.sum(1, keepdim=True)
    tested = (size >= options.min_set) & (size <= options.max_set)
    _account(names, size.cpu().numpy(), tested.cpu().numpy(), options, ledger)

    log_p = hypergeometric_tail(overlap * tested, size, drawn, total).masked_fill_(~tested, torch.nan)
    ranks = np.zeros(hit.shape, np.int32)
    for row, own in zip(ranks, lists, strict=True):
        # A table of hits alone has no top at which a set could gather.
        row[own.genes] = np.arange(1, len(own.genes) + 1) * (own.ordered and len(own.hits) < len(own.genes))
    walked = rank_test(
        torch.from_numpy(ranks).to(device), members, sizes, tested, permutations=options.permutations, seed=options.seed
    )
    expected = size.double() * drawn / total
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
        "rank_fdr": adjust(walked.p),
    }
    row, term = tested.cpu().numpy().nonzero()
    table = pd.DataFrame({key: values.cpu().numpy()[row, term] for key, values in columns.items()})
    order = np.lexsort([table["rank_p"], table["log10_p"].round(9), row])
    table, row, term = table.iloc[order].reset_index(drop=True), row[order], term[order]
    table.insert(0, "gene_set", names[term])
    table.insert(0, "ranking", np.array([own.name for own in lists], dtype=object)[row])

    significant = (table["fdr"] <= options.fdr).to_numpy() & (table["overlap"] > 0).to_numpy()
    cluster, listed = np.zeros(len(table), int), np.full(len(table), "", dtype=object)
    spelled, owner, member = genes.names, pairs["set"].to_numpy(), pairs["gene"].to_numpy()
    for at, own in enumerate(lists):
        rows = np.arange(*row.searchsorted([at, at + 1]))
        place = np.full(len(genes), -1)
        place[own.hits] = np.arange(len(own.hits))
        found = np.flatnonzero(place[member] >= 0)
        found = found[np.lexsort([place[member[found]], owner[found]])]
        ends, texts = owner[found].searchsorted(np.arange(len(names) + 1)).tolist(), spelled[member[found]].tolist()
        listed[rows] = ["; ".join(texts[ends[number] : ends[number + 1]]) for number in term[rows].tolist()]
        if len(rows := rows[significant[rows]][:MOST_CLUSTERED]):
            held = [place[member[found[ends[number] : ends[number + 1]]]] for number in term[rows]]
            alike = kappa(marks(held, len(own.hits), torch.device("cpu")), len(backgrounds[at]))
            cluster[rows] = _clusters(alike.numpy() >= options.kappa - 1e-12)
    table["cluster"] = pd.Series(cluster, dtype="Int64").mask(cluster == 0)
    if len(lists) > 1:
        table["particular"] = significant & (np.bincount(term, significant)[term] == 1)
    return table.assign(genes=listed)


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
    hit = marks([own.hits for own in lists], genes, device).double()
    known = torch.tensor([own.background is not None for own in lists], device=device)
    screened = marks([own.genes if own.background is None else own.background for own in lists], genes, device).double()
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
    names, (here, there) = np.array([own.name for own in lists], dtype=object), np.nonzero(1 - np.eye(len(lists)))
    values = {key: column.cpu().numpy()[here, there] for key, column in columns.items()}
    return pd.DataFrame({"ranking": names[here], "other": names[there], **values})

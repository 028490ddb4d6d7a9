"""A look-up card for every gene and every pathway."""

import numpy as np
import pandas as pd

from hcs_torch.experiments.context.method.analysis import ContextResult, Matched
from hcs_torch.experiments.context.method.networks import Network
from hcs_torch.experiments.context.options import ContextOptions
from hcs_torch.report import Cards, Table

MOST_ROWS = 150_000  # of genes in rankings; beyond that, the rankings with the best terms stay whole
MOST_NEIGHBOURS, MOST_TERMS, MOST_MEMBERS = 25, 15, 15  # on a card
TERM_COLUMNS = ["gene_set", "ranking", "size", "overlap", "fold", "fdr", "nes", "rank_fdr"]


def cards(result: ContextResult, rankings: list[str], options: ContextOptions) -> list[Cards]:
    """``rankings`` are the names of all, the clearest first."""
    matched = result.matched
    ranked, names = _ranked_genes(matched, rankings), matched.genes.names
    tree = result.steiner_nodes.reindex(columns=["gene", "ranking", "role", "degree", "network_degree", "stability"])
    unscreened = ~np.isin(matched.genes.number(tree["gene"]), ranked["number"])
    linkers = tree.loc[unscreened, ["gene", "ranking"]].assign(hit=False)
    genes = pd.concat([ranked.drop(columns="number"), linkers], ignore_index=True)
    about_gene, pathways = [Table("In the tree", tree, wide=True)] if len(tree) else [], []
    if matched.network is not None:
        hit = np.isin(np.arange(len(names)), ranked["number"][ranked["hit"]])
        neighbours = _neighbours(matched.network, names, hit, hit | pd.Index(names).isin(tree["gene"]))
        caption = f"At most {MOST_NEIGHBOURS}, hits first. Of a gene outside the hits and the tree, only those in them."
        about_gene.append(Table("Neighbours", neighbours, caption, wide=True))
    if matched.sets is not None:
        terms = result.enrichment[TERM_COLUMNS].sort_values(["fdr", "rank_fdr"], kind="stable")
        set_names, pairs = matched.sets
        members = pd.DataFrame({"gene_set": pd.Categorical.from_codes(pairs["set"], set_names)})
        members["number"] = pairs["gene"].to_numpy()
        caption = f"Its best {MOST_TERMS}, each in the ranking where it is clearest."
        about_gene.append(Table("Pathways", _terms_of_genes(terms, members, names), caption, wide=True))
        found = (terms[["fdr", "rank_fdr"]] <= options.fdr).any(axis=1)
        caption = f"Its hits and, where GSEA finds it, its {MOST_MEMBERS} best-ranked genes."
        listed = Table("Its genes", _members(terms[found], members, ranked), caption, wide=True)
        pathways = [Cards("pathway", terms, [listed], hit=found, file="enrichment.csv")]
    if len(result.motif_edges):
        about_gene.append(Table("Kinases that may act on it", motif_sites(result), wide=True, key="target"))
    return [Cards("gene", genes, about_gene), *pathways]


def motif_sites(result: ContextResult) -> pd.DataFrame:
    """The predicted sites on hits and on the tree's genes, the best first."""
    genes = pd.concat([result.hits["gene"], result.steiner_nodes.get("gene")]).drop_duplicates()
    numbering, sites = result.matched.genes, result.motif_edges
    codes, targets = pd.factorize(sites["target"])
    spelled = numbering.known_as(targets)
    sites = sites.assign(target=spelled[codes])[pd.Index(spelled).isin(genes)[codes]]
    return sites.sort_values("percentile", kind="stable").rename(columns={"score": "site_score"})


def _ranked_genes(matched: Matched, rankings: list[str]) -> pd.DataFrame:
    parts, room = [], MOST_ROWS
    for hit_list in sorted(matched.lists, key=lambda hit_list: rankings.index(hit_list.name)):
        part = pd.DataFrame({"number": hit_list.genes, "ranking": hit_list.name})
        part["rank"] = part.index + 1.0 if hit_list.ordered else np.nan
        part["score"] = np.nan if hit_list.scores is None else hit_list.scores
        part["fdr"] = hit_list.table["fdr"].set_axis(hit_list.hits).reindex(hit_list.genes).to_numpy()
        part["hit"] = np.isin(hit_list.genes, hit_list.hits)
        parts.append(part if len(part) <= room else part[part["hit"]])
        room -= len(part)
    ranked = pd.concat(parts, ignore_index=True).sort_values(["hit", "rank"], ascending=[False, True], kind="stable")
    ranked.insert(0, "gene", matched.genes.names[ranked["number"]])
    return ranked


def _neighbours(network: Network, names: np.ndarray, hit: np.ndarray, shown: np.ndarray) -> pd.DataFrame:
    edges = network.edges[shown[network.edges["low"]] | shown[network.edges["high"]]]
    gene, other = np.r_[edges["low"], edges["high"]], np.r_[edges["high"], edges["low"]]
    order = np.lexsort([np.tile(edges["cost"], 2), ~hit[other]])
    order = order[pd.Series(order).groupby(gene[order]).cumcount() < MOST_NEIGHBOURS]
    about = edges[["confidence", "evidence"]].iloc[order % max(len(edges), 1)].reset_index(drop=True)
    ends = {"gene": names[gene[order]], "neighbour": names[other[order]], "neighbour_is_hit": hit[other[order]]}
    return pd.DataFrame(ends).join(about)


def _terms_of_genes(terms: pd.DataFrame, members: pd.DataFrame, names: np.ndarray) -> pd.DataFrame:
    best = terms.drop_duplicates("gene_set")[["gene_set", "ranking", "fdr", "rank_fdr"]]
    best = best.astype({"gene_set": members["gene_set"].dtype, "ranking": "category"})
    rows = best.merge(members).groupby("number").head(MOST_TERMS)
    return rows.assign(gene=pd.Categorical.from_codes(rows.pop("number"), names))


def _members(found: pd.DataFrame, members: pd.DataFrame, ranked: pd.DataFrame) -> pd.DataFrame:
    tests = found[["gene_set", "ranking"]].astype({"gene_set": members["gene_set"].dtype})
    leading = tests.merge(members).merge(ranked).sort_values("rank").groupby(["gene_set", "ranking"], observed=True)
    rows = pd.concat([ranked[ranked["hit"]].merge(members), leading.head(MOST_MEMBERS).query("not hit")])
    return rows[["gene_set", "gene", "ranking", "rank", "score", "fdr", "hit"]]

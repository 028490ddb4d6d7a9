"""The methods paragraph: what this run did. The page adds the files of its databases."""

from hcs_torch.errors import some
from hcs_torch.experiments.context.method.analysis import ContextResult
from hcs_torch.experiments.context.method.checks import allowances
from hcs_torch.experiments.context.method.hits import HitList
from hcs_torch.experiments.context.options import ContextOptions

RESIDUE_NAMES = {"st": "serine and threonine", "y": "tyrosine", "sty": "serine, threonine and tyrosine"}


def methods(result: ContextResult, options: ContextOptions) -> str:
    """Only the steps that ran."""
    matched = result.matched
    sentences = [f"Hits were {'; or '.join(dict.fromkeys(hit_list.rule for hit_list in matched.lists))}."]
    if matched.sets is not None:
        sentences += _pathways(result, options)
    if "motif_edges" in result.tables():
        sentences.append(
            f"Every {RESIDUE_NAMES[options.motif_residues]} was scored against each kinase's position-specific matrix, "
            f"and the best {options.motif_percentile:g}% of its sites were taken as predicted substrates."
        )
    if matched.network is not None and len(result.hits):
        sentences += _network(len(matched.network.edges), options)
    return " ".join(sentences)


def _background(hit_list: HitList) -> str:
    return "all genes of the gene sets" if hit_list.background is None else "the screened genes"


def _pathways(result: ContextResult, options: ContextOptions) -> list[str]:
    lists, terms = result.matched.lists, result.enrichment
    sentences = [
        f"The {terms['gene_set'].nunique():,} gene sets with {options.min_set} to {options.max_set:,} genes in the "
        f"background ({' or '.join(dict.fromkeys(map(_background, lists)))}) were tested for overlap with the hits by "
        "the one-sided hypergeometric test."
    ]
    walked = set(terms["ranking"][terms["rank_p"].notna()])
    weights = [
        "their scores" if hit_list.weighted_by_scores else "their ranks' normal scores"
        for hit_list in lists
        if hit_list.name in walked
    ]
    if weights:
        sentences.append(
            "They were also tested over all ranked genes by preranked GSEA (Subramanian et al. 2005), with genes "
            f"weighted by {' or '.join(dict.fromkeys(weights))}, {options.permutations:,} random sets (seed "
            f"{options.seed}), and importance sampling for smaller p-values."
        )
    sentences += allowances(result.matched.biases)
    sentences.append("P-values were adjusted within each ranking by Benjamini and Hochberg's method.")
    if len(result.term_clusters):
        sentences.append(
            f"Sets with an overlap FDR of at most {100 * options.fdr:g}% were clustered at a Cohen's kappa of "
            f"{options.kappa:g}."
        )
    return sentences


def _network(edges: int, options: ContextOptions) -> list[str]:
    limits = [
        *([f"evidence {some(options.evidence, 20)}"] if options.evidence else []),
        *(
            [f"a confidence of at least {options.min_confidence:g} where one is given"]
            if options.min_confidence
            else []
        ),
        *([f"at most {options.seed_distance} steps from a seed gene"] if options.seed_distance else []),
    ]
    sentences = [
        f"Edges were limited to {' and '.join(limits)}." if limits else f"The network had {edges:,} edges.",
        "Joint spectral centrality (Diaz et al. 2015) was computed on the edges between hits.",
        "A prize-collecting Steiner tree (as in Rameseder et al. 2015) was found by local search, at a prize scale of "
        f"{options.prize_scale:g} and a hub penalty of {options.hub_penalty:g}.",
    ]
    if options.stability_runs:
        sentences.append(
            f"A gene's stability is the share of {options.stability_runs} trees that held it, with "
            f"{options.noise:.0%} noise in prizes and costs."
        )
    return sentences

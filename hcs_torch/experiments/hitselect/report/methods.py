"""The methods paragraph: what this run did, in words for a paper."""

from hcs_torch.experiments.hitselect.method.analysis import HitselectResult
from hcs_torch.experiments.hitselect.options import HitselectOptions
from hcs_torch.ops.pooled.sharing import LIKELY_REAL
from hcs_torch.tables.values import span

SCALES = {"median": "their median guide", "depth": "their total reads", "controls": "their median control guide"}


def methods(result: HitselectResult, options: HitselectOptions) -> str:
    """Every step that ran, and no other."""
    robust = options.variant == "robust"
    steps = _robust(result, options) if robust else _published(result, options)
    sentences = [
        f"Guide counts were analysed with the {options.variant!r} variant of HiTSelect (Diaz et al. 2015, Nucleic "
        "Acids Research 43:e16).",
        *(["Each sub-pool was normalised by itself."] if result.library.pool.any() else []),
        *steps,
        f"Hits are the genes at a Benjamini-Hochberg FDR of {100 * options.fdr:g}% or less, within each contrast and "
        f"direction{', if Simes’s test of both directions together passed at that level' * robust}.",
    ]
    if len(result.pairs):
        sentences.append(
            "A pair's interaction was the mean effect of its constructs, in either order, less that expected from a "
            "robust fit of all pairs against the sum of their genes' effects beside a neutral partner; it was tested "
            "on both sides against the scatter of the pairs, at the same FDR."
        )
    if len(result.offtargets):
        sentences.append(
            "Transcripts were tested for matches to the seeds of the most enriched and depleted hairpins by GESS "
            "(Sigoillot et al. 2012), counting each seed once."
        )
    if result.shared:
        sentences.append(
            "In the effect matrix alone, departures from the contrasts' common profile were shrunk by empirical Bayes, "
            f"but for those at an FDR of {LIKELY_REAL:.0%}."
        )
    return " ".join(sentences)


def _robust(result: HitselectResult, options: HitselectOptions) -> list[str]:
    scores, contrasts, checks = result.source.scores, result.contrasts, {one.name: one for one in result.ledger.checks}
    by_controls = scores.null_from_controls
    siblings = "the guides of genes that looked neutral by their other guides"
    null = "the control guides" if by_controls.any() else siblings
    null += f" or, where those differed from most genes by the cost of cutting, {siblings}" * bool(
        by_controls.any() & ~by_controls.all()
    )
    by_position = "Gene positions" in checks and "Nothing was corrected" not in checks["Gene positions"].detail
    pseudo_count = span(scores.pseudo_count.flatten().numpy(), ".1f")
    pseudo_count = f"up to {float(scores.pseudo_count.max()):.1f}" if result.library.pool.any() else pseudo_count
    steps = {
        "Samples that repeated another were left out, and lanes of one culture were added up.": (
            "Repeated samples" in checks
        ),
        "Counts that stood in the wrong rows were left out.": "Row order" in checks,
        "Counts that reads from another sample could have raised were left out.": "Cross-contamination" in checks,
        "Samples were scaled by their median guide.": True,
        "Replicates were averaged with weights inverse to their noise variance, and an effect that one replicate alone "
        "showed was left out.": any(len(group) > 1 for one in contrasts for group in one.groups),
        f"{', '.join(result.weights.query('weight == 0')['sample'].unique())} was left out as swapped or noisy.": (
            result.weights["weight"].eq(0).any()
        ),
        "A guide's effect was the natural logarithm of the ratio of its treated to its control count, after a "
        f"pseudo-count of {pseudo_count} (the largest of 1, one read and one cell, in normalised counts).": True,
        "A piecewise-linear trend with the guides' GC content, fitted within genes, was subtracted.": (
            scores.gc_bias.any()
        ),
        "For the design matrix, the groups' log counts were combined by least squares.": any(
            one.further for one in contrasts
        ),
        "To allow for slower growth, the controls' change from the initial samples was scaled by a robustly fitted "
        "factor before it was subtracted from the treated samples'.": any(one.initial for one in contrasts),
        "A robust piecewise-linear fit of gene effects on log2 relative copy number was subtracted.": (
            "Copy number" in checks
        ),
        "A running median of the effects of neighbouring genes was subtracted, to correct for amplicons.": by_position,
        f"Effects were standardised, among guides of similar abundance, against {null}.": True,
        f"Reported effects were scaled by {SCALES.get(options.normalize)}.": options.normalize != "auto",
        "A gene's p-value was the larger of two: for the sum of a rising function of its guides' normal scores, and "
        "for its mean effect against the drift of neutral genes.": True,
        "Its effect was pooled by a DerSimonian-Laird model, and genes were ranked by p-value and then by their "
        f"{options.ranking} Pareto score in effect and in active guides (those beyond two standard deviations).": True,
    }
    return [sentence for sentence, ran in steps.items() if ran]


def _published(result: HitselectResult, options: HitselectOptions) -> list[str]:
    library = result.library
    null = "all guides but those of clear hits and of likely hits in the other direction"
    null = "guides ranked as the controls are" if library.null_from_controls else null
    return [
        f"Samples were scaled by {SCALES[library.normalize]}. A guide's effect was the log odds of its median counts "
        "after a pseudo-count of 1; it was active if that was positive and its count exceeded the counts' median "
        "absolute deviation.",
        f"A DerSimonian-Laird model pooled each gene's {'active ' * (options.variant == 'program')}guides, and genes "
        f"were ranked by their {options.ranking} Pareto score in effect and in active guides.",
        f"P-values came from {options.draws:,} pseudo-genes for each number of guides, drawn from {null}, and made as "
        f"alike as a neutral gene's guides (seed {options.seed}).",
    ]

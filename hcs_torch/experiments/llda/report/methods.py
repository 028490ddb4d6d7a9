"""The methods paragraph of a run of Labeled LDA."""

from hcs_torch.errors import counted
from hcs_torch.experiments.llda.method.analysis import LldaResult
from hcs_torch.experiments.llda.method.judging import DEFECT_Z
from hcs_torch.experiments.llda.method.recipe import Recipe
from hcs_torch.experiments.llda.method.tree import CLEAR, UNRELATED
from hcs_torch.experiments.llda.options import LldaOptions
from hcs_torch.ops.topics.noise import HIT_Z, TAIL_Z
from hcs_torch.ops.topics.sharing import OWN_MARGIN

SCALES = {
    "defect": "square roots of the fitness defects (z-scores clipped at 0 were taken as they are)",
    "signed": "scores",
    "ratio": "logarithms of the ratios",
    "log_p": "normal quantiles of the p-values",
}
SCALINGS = {"total": "scaled to a total of 1,000", "paper": "scaled to 0-100 and rounded", "none": "not scaled apart"}


def methods(result: LldaResult, options: LldaOptions) -> str:
    """How hits, neighbours and topics were found."""
    sentences = [
        "Fitness defects were computed from the intensities against the untreated controls." if options.control else "",
        _hits(result.recipe),
        _background(result),
        f"Each experiment's weights were {SCALINGS[result.recipe.scale]}.",
        _neighbours(result, options.seed),
        _topics(result, options),
    ]
    return " ".join(filter(None, sentences))


def _hits(recipe: Recipe) -> str:
    if recipe.takes_scores_as_weights:
        return f"Scores above {recipe.cutoff or 0:g} were taken as hits, and as their weights."
    if recipe.cutoff is not None:
        return (
            f"Scores {'above' if recipe.sensitive == 'high' else 'below'} {recipe.cutoff:g} were taken as hits. The "
            f"{SCALES[recipe.scores]} were turned into z-scores with the median of the other genes at 0 and the cutoff "
            f"at {HIT_Z:g}, and hits were weighted by z²."
        )
    plain = recipe.plain_defects and recipe.scores == "defect"
    bar, weight = (DEFECT_Z, "their height above the median") if plain else (HIT_Z, "z²")
    return (
        f"In each experiment, the {SCALES[recipe.scores]} were turned into robust z-scores by the median and spread of "
        f"the unaffected genes (in it or, where those did not show, in the quieter experiments), with "
        f"{recipe.sensitive} scores as sensitive. Genes above z = "
        f"{bar:g} were hits, weighted by {weight}, "
        "unless the experiment had no more and no stronger ones than noise gives."
    )


def _background(result: LldaResult) -> str:
    if result.background.empty:
        return ""
    return (
        "The median profile of each batch or of all experiments, where that was no mechanism, was subtracted, and "
        "wild scores and erratic strains that replicates did not bear out were dropped; this set "
        f"{counted(len(result.background), 'hit')} aside."
    )


def _neighbours(result: LldaResult, seed: int) -> str:
    if result.model.library is None:
        return "Neighbours were ranked by the Bhattacharyya similarity of topic shares."
    if not result.shuffles:
        return ""
    plain = result.recipe.takes_scores_as_weights
    profile = "the square roots of their weights" if plain else f"max(z − {TAIL_Z:g}, 0)"
    decoy = f", and {OWN_MARGIN:g} times its best similarity to the noise of the others"
    table = "" if result.placed else " The table as a whole had to pass a like test."
    return (
        f"Experiments were compared by the cosine of {profile}. One shared a mechanism if its best similarity passed "
        f"the 99th percentile of {result.shuffles} gene permutations (seed {seed}){decoy}.{table}"
    )


def _topics(result: LldaResult, options: LldaOptions) -> str:
    model = "Labeled LDA (Flaherty et al. 2005, Bioinformatics)"
    if not len(result.topics):
        return "No cluster of experiments shared a mechanism, so there were no topics."
    if result.placed:
        return f"Topic shares were inferred in a saved model of {model}, with its topics held fixed."
    if not options.topics:
        count = (
            f"one for each cluster of two or more sharing experiments (average linkage on 1 − r, cut at {UNRELATED:g} "
            f"and again within clusters that divided with a mean silhouette above {CLEAR:g})"
        )
    elif len(result.mdl) > 1:
        count = (
            f"chosen by minimum description length from {result.mdl['topics'].min()} to {result.mdl['topics'].max()}"
        )
    else:
        count = "as specified"
    labels = f"function labels at weight {options.label_weight:g}" if len(result.model.functions) else "no labels"
    start = (
        "clusters of the experiments by average linkage"
        if options.start == "tree"
        else f"the best of {counted(options.restarts, f'{options.start} start')}"
    )
    return (
        f"{model} with {labels} was fitted by variational EM from {start}. "
        f"It had {counted(len(result.topics), 'topic')}, {count}."
    )

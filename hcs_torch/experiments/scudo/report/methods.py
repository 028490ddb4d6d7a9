"""The methods paragraph, which says what this run did."""

from hcs_torch.errors import some
from hcs_torch.experiments.scudo.method import novelty
from hcs_torch.experiments.scudo.method.calls import SURE_CONFIDENCE
from hcs_torch.experiments.scudo.method.maps import LANDMARKS
from hcs_torch.experiments.scudo.method.model import ScudoModel
from hcs_torch.experiments.scudo.method.panels import LONGEST_END, end_sizes
from hcs_torch.experiments.scudo.method.result import ScudoResult
from hcs_torch.experiments.scudo.options import ScudoOptions

TESTS = ("Wilcoxon's rank-sum test", "the Kruskal-Wallis test", "Welch's t-test", "one-way ANOVA")
CENTRED = {"none": "as given", "train": "against their training means", "own": "against their means in each set"}


def methods(result: ScudoResult, options: ScudoOptions) -> str:
    """A paragraph for a paper."""
    model = result.model
    sentences = ["Samples were compared by rank-based signatures (SCUDO; Lauria et al. 2015, Nucleic Acids Research)."]
    sentences += _corrections(result)
    sentences += [_selection(result, model, options)] if model else []
    sentences.append(_map(result, options))
    if model:
        sentences += [_classification(model, options), _cross_validation(result, options), _confidence(result, options)]
    return " ".join(filter(None, sentences))


def _corrections(result: ScudoResult) -> list[str]:
    model, sentences = result.model, []
    if result.is_thinned:
        sentences.append(
            "The reads of the deeper training groups were thinned at random to the shallowest one's depth."
        )
    if result.is_confounded and model and model.panels:
        sentences.append("Training samples were weighted so that the groups of each batch counted equally.")
    if result.is_noise_uneven and model and model.panels:
        sentences.append("As one group varied more over all genes, the regression below passed through the origin.")
    return sentences


def _selection(result: ScudoResult, model: ScudoModel, options: ScudoOptions) -> str:
    where = f"{len(model.group):,} training samples" + ("" if result.train else " of a saved model")
    if model.panels:
        return (
            f"In the {where}, each sample's ranks were turned into normal scores, and each group in turn contributed "
            "the gene in which it differed most from the other samples, relative to the pooled standard deviation "
            "and less any bias shared by genes of like level."
        )
    test = TESTS[2 * options.parametric + (len(model.groups) > 2)]
    adjusted = f" after {options.adjust} adjustment" if options.adjust != "none" else ""
    tuned = f" This and the signature's size were the most accurate of {len(result.tuning)} cross-validated settings."
    text = f"Genes were selected in the {where} by {test}, at p ≤ {model.setting.alpha:g}{adjusted}."
    return text + (tuned if len(result.tuning) > 1 else "")


def _map(result: ScudoResult, options: ScudoOptions) -> str:
    text = (
        f"In each sample, {len(result.features):,} genes were ranked {CENTRED[options.centring]}; the highest "
        f"{result.setting.n_up} and the lowest {result.setting.n_down} formed its signature. The distance of two "
        "samples was 1 minus the mean enrichment of each one's signature in the other's ranking."
    )
    largest = max(len(part.samples) for part in result.maps().values())
    if largest > 1:
        text += f" Maps joined the closest {100 * options.edge_fraction:g}% of pairs; clusters were Louvain communities"
        text += f" of {LANDMARKS} random samples, to which the rest were assigned." if largest > LANDMARKS else "."
    return text


def _classification(model: ScudoModel, options: ScudoOptions) -> str:
    if options.rule == "learned" and model.panels:
        landmarks = len(model.panels.landmarks)
        approximated = f", approximated on {landmarks} of the samples" if landmarks < len(model.group) else ""
        sizes, ends = model.panels.sizes, " and ".join(map(str, end_sizes(model.panels.sizes[0])))
        averaged = f"the best {some(sizes, 9)} genes, with a quarter and an eighth (at most {LONGEST_END}) at each end"
        if len(sizes) == 1:
            averaged = f"signatures with {ends} genes at each end of a panel of {sizes[0]:,}"
        return (
            f"Similarities (1 − distance) were averaged over {averaged}. "
            "Group membership was regressed on them by kernel ridge regression "
            f"(groups weighted equally{approximated}), and a sample was given the group with the highest score."
        )
    measure = "the mean similarity"
    if options.rule == "network":
        measure = f"the {'weight' if options.weighted else 'number'} of its edges"
        measure += f", plus {options.beta:g} times that of its neighbours'," if options.depth == 2 else ""
    text = f"A sample was given the group to which {measure} was highest."
    if options.rule == "similarity" and model.lifts.any():
        text += " Each group first gained half of what its internal similarity fell short of the tightest group's."
    return text


def _cross_validation(result: ScudoResult, options: ScudoOptions) -> str:
    table = result.cross_validation
    if table.empty:
        return ""
    kept = f"each {options.fold_by} was left out whole" if options.fold_by else "folds were stratified"
    chosen = result.model and result.model.panels and len(result.tuning) > 1
    steps = f"every step but the choice among {len(result.tuning)} panel widths" if chosen else "every step"
    return (
        f"Accuracy was estimated on {len(table):,} samples by {table['fold'].max()}-fold cross-validation, with "
        f"{steps} repeated in each fold (seed {options.seed}); {kept}, and no sample was predicted from a "
        "near-duplicate, from a sample labelled as the same patient's, or from one of its group with which its partial "
        "correlation stood out."
    )


def _confidence(result: ScudoResult, options: ScudoOptions) -> str:
    reference = result.model and result.model.reference
    if not reference or (len(result.predictions) and result.predictions["confidence"].isna().any()):
        return ""
    text = (
        "Confidence was a softmax of the scores, with its temperature fitted on left-out samples and raised for new "
        "samples that lay further from the training set over all genes. A call was sure at a "
        f"confidence of {SURE_CONFIDENCE} or more if the sample's distance (1 − r) to the nearest group's mean in the "
        f"marker genes was at most {novelty.USUAL_SDS} SD above the mean of left-out samples, and no genes lay far "
        "outside the training range."
    )
    if len(result.predictions) and options.rejects:
        text += (
            f" A new sample got no call if that distance, allowing for its distance over all genes, exceeded "
            f"{novelty.MARKER_MARGIN} times that limit, if it correlated with no training sample at "
            f"r ≥ {reference.limits.least_r:.2f}, or if its identifiers appeared shifted by a row."
        )
    return text

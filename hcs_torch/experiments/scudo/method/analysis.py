"""SCUDO from end to end."""

import math
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.errors import some
from hcs_torch.experiments.scudo.method import checks
from hcs_torch.experiments.scudo.method.calls import Calls, call, call_table, doubted_at_chance, evaluate
from hcs_torch.experiments.scudo.method.clusters import DiseaseGenes
from hcs_torch.experiments.scudo.method.cohorts import Cohort
from hcs_torch.experiments.scudo.method.labels import respelt
from hcs_torch.experiments.scudo.method.maps import SignatureMap, draw_map, list_signatures
from hcs_torch.experiments.scudo.method.model import ScudoModel, profiles_for, score_groups
from hcs_torch.experiments.scudo.method.novelty import novelty_of
from hcs_torch.experiments.scudo.method.panels import panel_scores
from hcs_torch.experiments.scudo.method.result import ScudoResult
from hcs_torch.experiments.scudo.method.training import fit
from hcs_torch.experiments.scudo.options import ScudoOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.signatures.beliefs import levelled, mean_similarity
from hcs_torch.ops.signatures.distance import distances
from hcs_torch.ops.signatures.extract import Signatures, membership, mid_ranks, rank_samples


def analyse(
    train: Cohort | None,
    test: Cohort | None,
    model: ScudoModel | None,
    disease_genes: DiseaseGenes,
    options: ScudoOptions,
    ledger: Ledger,
) -> ScudoResult:
    """Fit a model on ``train``, or take the saved one; map both sets, and classify ``test``. It empties ``train``."""
    training = train and fit(train, options, ledger)
    model = training.model if training else model
    assert model is not None
    result = ScudoResult(setting=model.setting, ledger=ledger, model=model if model.groups else None)
    result.features, within = pd.DataFrame({"gene": model.genes}), None
    checks.check_accuracy(model, ledger)
    if train and training:
        result.features, result.tuning = training.features, training.tuning
        result.cross_validation, result.is_thinned = training.cross_validation, training.is_thinned
        result.is_noise_uneven = training.is_noise_uneven
        result.is_confounded = bool(training.design and training.design.is_confounded)
        checks.check_training(training, train, ledger)
        checks.check_batches(training.design, train, ledger)
        train.values = train.values.new_empty(0)  # a cohort's values and its distances take a gigabyte each
        with ledger.stage("distances"):
            within = distances(model.ranked)[0]
    figures = [{"on": "cross-validation", **model.evaluation}] if model.evaluation else []
    if test is not None:  # first, as it needs the training distances before they are shifted
        figures += _apply(model, within, test, disease_genes, options, result)
    if train and training and within is not None:
        with ledger.stage("map"):
            drawn = draw_map(within, train.samples, train.disease_values, disease_genes, options)
            listed = list_signatures(training.ranks, model.ranked, model.genes, drawn["samples"])
            result.train = SignatureMap(**drawn, **listed)
    result.evaluation = pd.DataFrame(figures)
    checks.check_maps(result, ledger)
    _count_absent(disease_genes, (train, test), ledger)
    return result


def _count_absent(disease_genes: DiseaseGenes, cohorts: tuple[Cohort | None, ...], ledger: Ledger) -> None:
    wanted = dict.fromkeys(gene for genes in disease_genes.values() for gene in genes)
    found = {gene for cohort in cohorts if cohort for gene in cohort.disease_values.index}
    ledger.leave_out("disease gene", "not in the matrix", (gene for gene in wanted if gene not in found))


def _apply(
    model: ScudoModel,
    within: Tensor | None,
    test: Cohort,
    disease_genes: DiseaseGenes,
    options: ScudoOptions,
    result: ScudoResult,
) -> list[dict[str, Any]]:
    """Put the test set's predictions and map into ``result``, and give its figures if it has labels."""
    ledger, figures = result.ledger, []
    test.samples["group"] = respelt(test.samples["group"], model.groups)
    with ledger.stage("classify"):
        usable, values = profiles_for(model, test, ledger)
        checks.check_genes(model, test, ledger)
        kept = usable.cpu().numpy()
        samples = test.samples[kept].reset_index(drop=True)
        ranked = rank_samples(values, model.setting.n_up, model.setting.n_down)
        among = distances(ranked)[0]
        if model.groups:
            scores = values.new_zeros((len(kept), len(model.groups)))
            scores[usable] = _scores(model, values, ranked, within, among, options)
            called, batch_factor = _call(model, scores, test, options)
            result.predictions = call_table(test.samples, called, model.groups)
            samples["predicted"] = result.predictions["predicted"].to_numpy()[kept]
            figures = _against_labels(called, test, model.groups, ledger)
            checks.check_predictions(result.predictions, batch_factor, ledger)
    with ledger.stage("map"):
        drawn = draw_map(among, samples, test.disease_values.loc[:, kept], disease_genes, options)
        ranks = mid_ranks(values, torch.arange(len(model.genes), device=values.device), None)
        listed = list_signatures(ranks, ranked, model.genes, drawn["samples"])
        result.test = SignatureMap(**drawn, **listed)
    return figures


def _scores(
    model: ScudoModel, values: Tensor, ranked: Signatures, within: Tensor | None, among: Tensor, options: ScudoOptions
) -> Tensor:
    """Each new sample's score for each group, by the rule of ``options``."""
    if options.rule == "learned" and model.panels:
        return panel_scores(model.panels, model.ranked, values)
    belongs = membership(model.group, len(model.groups))
    across = distances(ranked, model.ranked)[0]
    if options.rule == "similarity":
        return levelled(mean_similarity(across, belongs), model.lifts)
    return score_groups(across, distances(model.ranked)[0] if within is None else within, belongs, among, options)


def _call(model: ScudoModel, scores: Tensor, test: Cohort, options: ScudoOptions) -> tuple[Calls, float]:
    """The calls, and the median batch factor. Confidence holds only for the rule that was cross-validated."""
    deciding = options.CLASSIFYING if options.rule == "network" else ()
    as_trained = options.rule == model.options["mode"] and all(
        getattr(options, key) == model.options[key] for key in deciding
    )
    reasons, batch_factor = None, np.ones(len(scores))
    if model.reference:
        novelty, limits = novelty_of(test, model.reference), model.reference.limits
        reasons, batch_factor = novelty.reasons(limits), novelty.batch_factor(limits)
    sharpness = scores.new_tensor(model.sharpness_at(batch_factor[:, None])) if as_trained else math.nan
    called = call(scores, options.rule == "learned", sharpness, reasons, options.rejects)
    return doubted_at_chance(called, model.lead), float(np.median(batch_factor))


def _against_labels(called: Calls, test: Cohort, groups: list[str], ledger: Ledger) -> list[dict[str, Any]]:
    truth = test.codes(groups).cpu().numpy()
    strange = test.samples[(truth < 0) & (test.samples["group"] != "")]
    reason = f"not a group of the model ({some(groups)}), so the prediction is not scored"
    ledger.leave_out("test label", reason, strange["sample"] + ": " + strange["group"])
    scored = np.flatnonzero(truth >= 0)
    return [{"on": "test", **evaluate(called.of(scored), truth[scored])}] if len(scored) else []

"""SCUDO from end to end."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.scudo.method.clusters import DiseaseGenes
from hcs_torch.experiments.scudo.method.cohorts import Cohort
from hcs_torch.experiments.scudo.method.labels import in_order, respelt
from hcs_torch.experiments.scudo.method.maps import SignatureMap, draw_map, list_signatures
from hcs_torch.experiments.scudo.method.model import (
    ScudoModel,
    Setting,
    membership,
    profiles_for,
    score_groups,
    training_centre,
)
from hcs_torch.experiments.scudo.method.tuning import candidates, search
from hcs_torch.experiments.scudo.options import ScudoOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.multiple_testing import adjust
from hcs_torch.ops.signatures.beliefs import METRICS, beliefs, levelled, levelling, mean_similarity, quality
from hcs_torch.ops.signatures.distance import distances
from hcs_torch.ops.signatures.extract import Signatures, mid_ranks, rank_samples
from hcs_torch.ops.signatures.group_tests import group_p_values
from hcs_torch.run.result import Result, empty_table


@dataclass(repr=False)
class ScudoResult(Result):
    """The tables of a run, named as their files are. Those of the input's map are attributes too: ``distances`` ..."""

    setting: Setting
    ledger: Ledger
    train: SignatureMap | None = None  # None if a saved model was applied
    test: SignatureMap | None = None
    model: ScudoModel | None = None  # None without labels
    features: pd.DataFrame = empty_table()  # the selected genes
    predictions: pd.DataFrame = empty_table()  # of the test samples
    evaluation: pd.DataFrame = empty_table()
    cross_validation: pd.DataFrame = empty_table()  # the left-out predictions
    tuning: pd.DataFrame = empty_table()

    def maps(self) -> dict[str, SignatureMap]:
        """The maps by the prefix of their files: none for the input's, ``test_`` for a second one."""
        return dict(zip(("", "test_"), (part for part in (self.train, self.test) if part), strict=False))

    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables that this run made, by name."""
        maps = self.maps().items()
        return super().tables() | {
            prefix + name: table for prefix, part in maps for name, table in part.tables().items()
        }

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name.removeprefix("test_") in SignatureMap.__annotations__.keys() - {"backbone"}:
            return self.tables().get(name, pd.DataFrame())
        raise AttributeError(f"this result has no {name!r}")


def analyse(
    train: Cohort | None,
    test: Cohort | None,
    model: ScudoModel | None,
    disease_genes: DiseaseGenes,
    options: ScudoOptions,
    ledger: Ledger,
) -> ScudoResult:
    """Fit a model on ``train``, or take the saved one; map both sets, and classify ``test``. It empties ``train``."""
    within = None
    if train is None:
        assert model is not None
        result = ScudoResult(model.setting, ledger, features=pd.DataFrame({"gene": model.genes}))
    else:
        result, model, ranks = _fit(train, options, ledger)
        train.values = train.values.new_empty(0)  # a cohort's values and its distances take a gigabyte each
        with ledger.stage("distances"):
            within = distances(model.ranked)[0]
    result.model = model if model.groups else None
    figures = [{"on": "cross-validation", **model.evaluation}] if model.evaluation else []
    if test is not None:  # first, as it needs the training distances before they are shifted
        figures += _apply(model, within, test, disease_genes, options, result)
    if train is not None and within is not None:
        with ledger.stage("map"):
            drawn = draw_map(within, train.samples, train.markers, disease_genes, options)
            listed = list_signatures(ranks, model.ranked, model.genes, drawn["samples"], ledger)
            result.train = SignatureMap(**drawn, **listed)
    result.evaluation = pd.DataFrame(figures)
    wanted = dict.fromkeys(gene for genes in disease_genes.values() for gene in genes)
    found = {gene for cohort in (train, test) if cohort for gene in cohort.markers.index}
    ledger.leave_out("disease gene", "not in the matrix", (gene for gene in wanted if gene not in found))
    return result


def _fit(train: Cohort, options: ScudoOptions, ledger: Ledger) -> tuple[ScudoResult, ScudoModel, Tensor]:
    """Select genes, choose the setting and rank the training samples. Also gives their mid-ranks."""
    groups, values = in_order(train.samples["group"]), train.values
    group, everyone = train.codes(groups), torch.arange(len(values), device=values.device)[None]
    p = adjusted = None
    with ledger.stage("select"):
        if groups:
            p = group_p_values(values, group, everyone, options.parametric)[0]
            adjusted = adjust(p, options.adjust)
        elif needless := [key for key in options.changed(("alpha", "fold_by")) if options.alpha != (1,)]:
            raise InputError(
                f"{needless[0]} is set but labels is not; set labels, or drop {needless[0]} for a map alone"
            )
        settings = candidates(adjusted, len(train.genes), options, ledger)
    result, figures = ScudoResult(next(iter(settings)), ledger), {}
    lifts, tried = values.new_zeros(len(groups)), np.arange(len(values))
    if groups and (options.evaluate or len(settings) > 1 or options.may_level):
        with ledger.stage("cross-validate"):
            found = search(train, group, settings, options, ledger)
        result.setting, result.tuning, lifts, tried = found.best, found.surface, found.lifts, found.samples
        if found.scores is not None:
            rows = train.samples.iloc[found.samples].drop(columns="known").assign(fold=found.fold + 1)
            result.cross_validation = _predictions(rows, found.scores, groups)
            figures = _figures(found.scores, group[found.samples.tolist()])

    with ledger.stage("signatures"):
        columns = torch.arange(len(train.genes), device=values.device)
        columns = columns if adjusted is None else columns[adjusted <= result.setting.alpha]
        genes = train.genes[columns.cpu().numpy()]
        tests = {"p": p, "adjusted_p": adjusted if options.adjust != "none" else None}
        result.features = pd.DataFrame(
            {"gene": genes} | {name: part[columns].cpu().numpy() for name, part in tests.items() if part is not None}
        )
        centre = training_centre(values, group, everyone >= 0, train.log, options)
        ranked = rank_samples(values, *result.setting[1:], genes=columns[None], centre=centre)
        ranks = mid_ranks(values, columns, centre)
        if len(tried) < len(values) and lifts.any():  # all samples select more genes, which changes every similarity
            lifts = _levelling_of(ranked, group, torch.tensor(tried, device=group.device))
    kept = {key: getattr(options, key) for key in options.FITTING + options.CLASSIFYING}
    own_centre = centre and centre._replace(means=centre.means[:, columns])
    return result, ScudoModel(genes, ranked, groups, group, lifts, own_centre, result.setting, kept, figures), ranks


def _levelling_of(ranked: Signatures, group: Tensor, chosen: Tensor) -> Tensor:
    """The groups' lifts, from the similarities among the ``chosen`` training samples."""
    belongs = membership(group[chosen], int(group.max()) + 1)
    positions, up, down = (part[:, chosen] for part in ranked[:3])
    alike = 2 - distances(Signatures(positions, up, down, ranked.lengths))[0]
    return levelling(alike.fill_diagonal_(0) @ belongs / (belongs.sum(0) - belongs), group[chosen])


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
        kept = usable.cpu().numpy()
        samples = test.samples[kept].reset_index(drop=True)
        ranked = rank_samples(values, *model.setting[1:])
        among = distances(ranked)[0]
        if model.groups:
            belongs = membership(model.group, len(model.groups))
            across = distances(ranked, model.ranked)[0]
            scores = belongs.new_zeros((len(kept), len(model.groups)))
            if options.mode == "similarity":
                scores[usable] = levelled(mean_similarity(across, belongs), model.lifts)
            else:
                within = distances(model.ranked)[0] if within is None else within
                scores[usable] = score_groups(across, within, belongs, among, options)
            result.predictions = _predictions(test.samples.drop(columns="known"), scores, model.groups)
            samples["predicted"] = result.predictions["predicted"].to_numpy()[kept]
            truth = test.codes(model.groups)
            strange = test.samples[(truth < 0).cpu().numpy() & (test.samples["group"] != "")]
            reason = f"not a group of the model ({some(model.groups)}), so the prediction is not scored"
            ledger.leave_out("test label", reason, strange["sample"] + ": " + strange["group"])
            if (truth >= 0).any():
                figures.append({"on": "test", **_figures(scores[truth >= 0], truth[truth >= 0])})
    with ledger.stage("map"):
        drawn = draw_map(among, samples, test.markers.loc[:, kept], disease_genes, options)
        ranks = mid_ranks(values, torch.arange(len(model.genes), device=values.device), None)
        listed = list_signatures(ranks, ranked, model.genes, drawn["samples"], ledger)
        result.test = SignatureMap(**drawn, **listed)
    return figures


def _predictions(samples: pd.DataFrame, scores: Tensor, groups: list[str]) -> pd.DataFrame:
    """The prediction, its lead over the runner-up, what else is known of the sample, and every group's score."""
    shares, best = (part.cpu().numpy() for part in beliefs(scores))
    second, first = np.sort(shares)[:, -2:].T
    samples = samples.reset_index(drop=True)
    own = {"predicted": np.array([*groups, ""], dtype=object)[best], "margin": (first - second).round(12)}
    rest = samples.drop(columns=["sample"] if samples["group"].any() else ["sample", "group"])
    numbers = pd.DataFrame(shares, columns=[f"score_{name}" for name in groups])
    return pd.concat([samples[["sample"]].assign(**own), rest, numbers], axis=1)


def _figures(scores: Tensor, truth: Tensor) -> dict[str, Any]:
    shares, best = beliefs(scores)
    counts = {"samples": len(truth), "right": int((best == truth).sum())}
    metrics = dict(zip(METRICS, quality(shares, best, truth).tolist(), strict=True))
    return {**counts, **metrics, "largest_group": int(truth.bincount().max()) / len(truth)}

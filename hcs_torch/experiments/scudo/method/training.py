"""From a training set to a model: its genes, its classifier, and what cross-validation says about it."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.errors import InputError, counted
from hcs_torch.experiments.scudo.method import calls, panels, tuning
from hcs_torch.experiments.scudo.method.cohorts import Cohort
from hcs_torch.experiments.scudo.method.depth import equalise_depth
from hcs_torch.experiments.scudo.method.design import Design
from hcs_torch.experiments.scudo.method.labels import DESIGN_COLUMNS, in_order
from hcs_torch.experiments.scudo.method.model import ScudoModel, Setting, training_centre
from hcs_torch.experiments.scudo.method.study import Study, prepare
from hcs_torch.experiments.scudo.options import ScudoOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.multiple_testing import adjust
from hcs_torch.ops.signatures.beliefs import METRICS, beliefs, levelling, quality
from hcs_torch.ops.signatures.distance import distances
from hcs_torch.ops.signatures.extract import Signatures, membership, mid_ranks, rank_samples
from hcs_torch.ops.signatures.group_tests import group_p_values

CLEAR_GAIN = 1.5  # standard errors of the rise in accuracy, by which a wider panel must win
MAP_END = 50  # genes at each end of the default map's signatures, at most; a cohort's distances cost in proportion


@dataclass
class Training:
    """A model, which has no groups if the samples have none, and the tables that describe it."""

    model: ScudoModel
    ranks: Tensor  # the training samples' mid-ranks in the model's genes
    features: pd.DataFrame
    tuning: pd.DataFrame = field(default_factory=pd.DataFrame)
    cross_validation: pd.DataFrame = field(default_factory=pd.DataFrame)
    duplicates: list[list[str]] = field(default_factory=list)  # the samples of each specimen that has several
    outliers: list[str] = field(default_factory=list)  # training samples that resemble no other
    design: Design | None = None
    is_thinned: bool = False
    is_noise_uneven: bool = False
    differs_only_in_noise: bool = False


class _Trial(NamedTuple):
    """One choice of panels, cross-validated."""

    scores: Tensor
    gains: bool  # whether it is clearly better than the choice before


def fit(train: Cohort, options: ScudoOptions, ledger: Ledger) -> Training:
    """Select genes, rank the training samples and, if they have groups, fit and cross-validate a classifier."""
    groups = in_order(train.samples["group"])
    if not groups:
        return _without_groups(train, options, ledger)
    with ledger.stage("select"):
        is_thinned = options.rule == "learned" and equalise_depth(train, groups, options.seed, ledger)
        study = prepare(train, groups, options, ledger)
    with ledger.stage("cross-validate"):
        training, scores = (_learned if options.rule == "learned" else _tuned)(study, options, ledger)
    training.model.reference = study.reference

    folds, design, truth = study.folds, study.by_fold.design, study.by_fold.design.group
    samples = train.samples.iloc[folds.samples]
    samples = samples.drop(columns="patient" if options.fold_by else DESIGN_COLUMNS, errors="ignore")
    training.duplicates, training.outliers = study.duplicates, samples["sample"][study.is_outlier].tolist()
    training.design, training.is_thinned = study.final.design, is_thinned
    training.is_noise_uneven, training.differs_only_in_noise = (
        study.final.is_noise_uneven,
        study.differs_only_in_noise(),
    )

    # These samples set the limits, and their groups are known, so each gets a call.
    called = calls.call(scores, options.rule == "learned", training.model.sharpness, study.reasons, rejects=False)
    figures = calls.evaluate(called, truth)
    training.model.lead = 0.0 if training.differs_only_in_noise else design.lead_over_chance(called.predicted == truth)
    if options.evaluate:
        called = calls.doubted_at_chance(called, training.model.lead)
        table = calls.call_table(samples.assign(fold=folds.fold + 1), called, groups)
        training.cross_validation = table.iloc[np.argsort(folds.samples)].reset_index(drop=True)
        training.model.evaluation = figures
    return training


def _without_groups(train: Cohort, options: ScudoOptions, ledger: Ledger) -> Training:
    needless = options.changed(("alpha", "fold_by"))
    if needless and options.alpha != (1,):
        raise InputError(f"{needless[0]} is set but labels is not; set labels, or drop {needless[0]} for a map alone")
    setting = next(iter(tuning.candidates(None, len(train.genes), options, ledger)))
    with ledger.stage("signatures"):
        every_gene = torch.arange(len(train.genes), device=train.values.device)
        return _signatures(train, [], every_gene, setting, options)


def _learned(study: Study, options: ScudoOptions, ledger: Ledger) -> tuple[Training, Tensor]:
    """The default classifier, and its left-out scores. The map is that of its largest panel."""
    train, final, truth = study.train, study.final, study.group[study.by_fold.samples]
    if len(train.genes) < tuning.FEWEST_GENES:
        raise InputError(
            f"the input has only {counted(len(train.genes), 'usable gene')}, but signatures need {tuning.FEWEST_GENES}"
        )
    tried = _try_panels(study, truth)
    chosen = max(at for at, trial in enumerate(tried) if trial.gains)
    sizes, scores = study.choices[chosen], tried[chosen].scores
    genes, end = final.markers.genes[0, : sizes[-1]], min(panels.end_sizes(sizes[-1])[0], MAP_END)
    training = _signatures(train, study.groups, genes, Setting(math.nan, end, end), options)
    training.features = training.features.assign(**study.marker_p_values(genes))

    model = training.model
    model.panels = panels.fit_panels(train.values, final, sizes)
    model.sharpness, model.scatter = study.calibration(scores)
    shares, called = calls.shares_of(torch.stack([trial.scores for trial in tried]), True, model.sharpness)
    metrics = dict(zip(METRICS, quality(shares, called, truth).cpu().numpy().T, strict=True))
    widest = [choice[-1] for choice in study.choices[: len(tried)]]
    ends = [panels.end_sizes(size)[0] for size in widest]
    surface = pd.DataFrame({"alpha": math.nan, "n_up": ends, "n_down": ends, "genes": widest, **metrics})
    training.tuning = surface.assign(chosen=surface.index == chosen)
    return training, scores


def _try_panels(study: Study, truth: Tensor) -> list[_Trial]:
    """Cross-validate the usual panels, and wider ones until one brings no clear gain."""
    fold = torch.tensor(study.folds.fold, device=truth.device)
    tried: list[_Trial] = []
    wrong = None
    for sizes in study.choices:
        scores = panels.left_out_scores(study.train.values, study.by_fold, fold, sizes)
        before, wrong = wrong, (scores.argmax(1) != truth).cpu().double()
        gains = before is None or bool((before - wrong).sum() > CLEAR_GAIN * (before - wrong).norm())
        tried.append(_Trial(scores=scores, gains=gains))
        if not gains or wrong.sum() <= CLEAR_GAIN**2:  # so few errors leave no room for a clear gain
            break
    return tried


def _tuned(study: Study, options: ScudoOptions, ledger: Ledger) -> tuple[Training, Tensor]:
    """The best setting of rScudo's selection, and the left-out scores of that whole procedure."""
    train, group, samples = study.train, study.group, study.by_fold.samples
    everyone = torch.arange(len(group), device=group.device)[None]
    p = group_p_values(train.values, group, everyone, options.parametric)[0]
    adjusted = adjust(p, options.adjust)
    settings = tuning.candidates(adjusted, len(train.genes), options, ledger)
    found = tuning.search(train, group, study.folds, settings, options)
    genes = everyone.new_tensor(np.flatnonzero((adjusted <= found.best.alpha).cpu().numpy()))
    training = _signatures(train, study.groups, genes, found.best, options)
    training.features["p"], training.tuning = p[genes].cpu().numpy(), found.surface
    if options.adjust != "none":
        training.features["adjusted_p"] = adjusted[genes].cpu().numpy()
    model = training.model
    model.lifts = found.lifts
    model.sharpness, model.scatter = study.calibration(beliefs(found.best_scores)[0])
    if len(samples) < len(group) and found.lifts.any():  # all samples select more genes, which changes every similarity
        model.lifts = _levelling_of(model.ranked, group, samples)
    return training, found.scores


def _signatures(train: Cohort, groups: list[str], genes: Tensor, setting: Setting, options: ScudoOptions) -> Training:
    """Rank the training samples in ``genes``. The model has no classifier yet."""
    group, names = train.codes(groups), train.genes[genes.cpu().numpy()]
    centre = training_centre(train.values, group, torch.ones_like(group, dtype=torch.bool)[None], train.log, options)
    kept = {key: getattr(options, key) for key in options.FITTING + options.CLASSIFYING}
    model = ScudoModel(
        genes=names,
        ranked=rank_samples(train.values, setting.n_up, setting.n_down, genes=genes[None], centre=centre),
        groups=groups,
        group=group,
        lifts=train.values.new_zeros(len(groups)),
        centre=centre and centre._replace(means=centre.means[:, genes]),
        setting=setting,
        options=kept | {"mode": options.rule, "centre": options.centring},
    )
    return Training(model=model, ranks=mid_ranks(train.values, genes, centre), features=pd.DataFrame({"gene": names}))


def _levelling_of(ranked: Signatures, group: Tensor, chosen: Tensor) -> Tensor:
    """The groups' lifts, from the similarities among the ``chosen`` training samples."""
    belongs = membership(group[chosen], int(group.max()) + 1)
    alike = 2 - distances(ranked.of_samples(chosen[None]))[0]
    return levelling(alike.fill_diagonal_(0) @ belongs / (belongs.sum(0) - belongs), group[chosen])

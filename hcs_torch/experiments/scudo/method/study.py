"""What every classifier starts from: the design, the folds, each fit's markers, and how far samples usually lie."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.errors import InputError
from hcs_torch.experiments.scudo.method import noise, novelty, panels
from hcs_torch.experiments.scudo.method.cohorts import Cohort
from hcs_torch.experiments.scudo.method.design import Design, design_of
from hcs_torch.experiments.scudo.method.folds import Folds, by_name, draw_folds, subset, turns
from hcs_torch.experiments.scudo.method.panels import MarkerFits
from hcs_torch.experiments.scudo.method.repeats import find_repeats, joined
from hcs_torch.experiments.scudo.options import ScudoOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.multiple_testing import adjust
from hcs_torch.ops.segments import take
from hcs_torch.ops.signatures.extract import membership
from hcs_torch.ops.signatures.group_tests import blocked_p_values
from hcs_torch.ops.signatures.markers import covariances, normal_scores, select_markers
from hcs_torch.ops.signatures.ridge import fit_sharpness
from hcs_torch.tables.columns import OFF

MARKER_FDR = 0.05


class Study(NamedTuple):
    """What a classifier is trained and judged with."""

    train: Cohort
    groups: list[str]
    group: Tensor
    scores: Tensor  # (samples, genes) normal scores
    choices: list[list[int]]  # of the marker panels' sizes
    folds: Folds
    by_fold: MarkerFits
    final: MarkerFits
    reference: novelty.Reference
    duplicates: list[list[str]]  # the samples of each specimen that has several
    reasons: np.ndarray  # what is wrong with each cross-validated sample, or nothing
    is_outlier: np.ndarray  # which of them resemble no other

    def calibration(self, scores: Tensor) -> tuple[float, float]:
        """A model's sharpness and scatter, from left-out ``scores``. Outliers get no call, so they play no part."""
        design, sound = self.by_fold.design, ~self.is_outlier
        parts = (design.group, design.effective_weights() * sound)
        sharpness = fit_sharpness(scores, *(torch.tensor(part, device=scores.device) for part in parts))
        logits = pd.DataFrame(sharpness * scores.cpu().numpy()[sound])
        residuals = logits - logits.groupby(design.group[sound]).transform("mean")
        return sharpness, 2 * float(residuals.var(axis=1).mean())  # log odds are a difference of two logits

    def marker_p_values(self, genes: Tensor) -> dict[str, np.ndarray]:
        """The p-values of ``genes`` within strata, on one sample of each unit. Adjusting counts other genes as 1."""
        design = self.final.design
        single = design.one_of_each()
        samples = self.final.samples.cpu()[single]
        group, stratum = torch.from_numpy(design.group[single]), torch.from_numpy(design.stratum[single])
        belongs, blocks = membership(group, len(self.groups)), membership(stratum, design.stratum.max() + 1)
        if self.final.is_noise_uneven:
            scores, spread = (part[samples] for part in noise.beyond_level(self.scores, genes))
            p = blocked_p_values(scores / spread, belongs / spread, blocks / spread)
        else:
            p = blocked_p_values(take(self.scores, genes).cpu()[samples].double(), belongs, blocks)
        adjusted = adjust(torch.nn.functional.pad(p, (0, len(self.train.genes) - len(p)), value=1))[: len(p)]
        return {"p": p.numpy(), "adjusted_p": adjusted.numpy()}

    def differs_only_in_noise(self) -> bool:
        """Whether one group is noisier, and no gene differs beyond that. A classifier learns the noise all the same."""
        if not self.final.is_noise_uneven:
            return False
        return bool((self.marker_p_values(self.final.markers.genes[0])["adjusted_p"] > MARKER_FDR).all())


def prepare(train: Cohort, groups: list[str], options: ScudoOptions, ledger: Ledger) -> Study:
    """Draw the folds, select each fit's markers, and measure how far left-out samples lie from the rest."""
    rng, device = np.random.default_rng(options.seed), train.values.device
    group, order = train.codes(groups), by_name(train.samples["sample"])
    labels, choices = group.cpu().numpy(), panels.panel_choices(len(groups), len(train.genes))
    compared = novelty.marker_panels(choices[0])
    among = subset(labels[order], options.cv_samples, rng)
    samples = order[among]
    if len(samples) < len(order):
        ledger.note(
            f"Cross-validation uses {len(samples):,} of the {len(order):,} training samples; cv_samples=null uses all."
        )
    scores = normal_scores(train.values)
    tried = scores[torch.tensor(samples, device=device)]
    covariance = covariances(tried)
    design, duplicates = _design(train.samples.iloc[order], labels[order], among, covariance.cpu().numpy())
    folds = _folds(train, samples, design.of(among), options, rng, ledger)
    failed = samples[novelty.failed_profiles(covariance, labels[samples])]
    is_noise_uneven = noise.is_uneven(covariance, labels[samples], folds.unit)

    def fits(places: np.ndarray, fitted: np.ndarray, their_design: Design) -> MarkerFits:
        rows, chosen = torch.tensor(places, device=device), torch.tensor(fitted, device=device)
        weights = their_design.training_weights(fitted) * ~np.isin(places, failed)
        belongs = membership(group[rows], len(groups)) * torch.tensor(weights, device=device)[..., None]
        if len(places) < len(scores):
            markers = select_markers(tried, belongs, choices[-1][-1], compared[-1])
        else:  # the scores of a cohort are not copied into another order
            markers = select_markers(scores, belongs[:, rows.argsort()], choices[-1][-1], compared[-1])
        landmarks = panels.choose_landmarks(chosen, torch.tensor(turns(labels[places], rng), device=device))
        return MarkerFits(
            samples=rows,
            design=their_design,
            belongs=belongs,
            markers=markers,
            landmarks=landmarks,
            is_noise_uneven=is_noise_uneven,
        )

    by_fold = fits(samples, folds.fitted(), design.of(among))
    final = fits(order, np.ones((1, len(order)), bool), design)
    fold = torch.tensor(folds.fold, device=device)
    left_out = novelty.left_out_novelty(tried, covariance, fold, by_fold.markers, by_fold.landmarks, compared)
    reference = novelty.Reference(
        genes=train.genes,
        profiles=scores[final.samples[final.landmarks.samples[0]]],
        markers=final.markers.raised[0],
        means=final.markers.means[0],
        sizes=compared,
        limits=novelty.limits_of(left_out, labels[samples]),
    )
    reasons = left_out.reasons(reference.limits)
    return Study(
        train=train,
        groups=groups,
        group=group,
        scores=scores,
        choices=choices,
        folds=folds,
        by_fold=by_fold,
        final=final,
        reference=reference,
        duplicates=duplicates,
        reasons=reasons,
        is_outlier=(reasons == novelty.FOREIGN) | novelty.failed_samples(left_out, labels[samples]),
    )


def _design(
    about: pd.DataFrame, labels: np.ndarray, among: np.ndarray, covariance: np.ndarray
) -> tuple[Design, list[list[str]]]:
    """The design, and the near-copies that the labels give to no one patient. ``covariance`` is of ``among``."""
    specimen, relatives = find_repeats(covariance, labels[among])
    family = np.arange(len(labels)) + len(among)
    family[among] = relatives
    patient = about["patient"].to_numpy() if "patient" in about else np.full(len(about), "")
    patients = pd.Series(patient).groupby(patient).indices
    family = joined(family, (same for name, same in patients.items() if name and len(same) > 1))
    repeats = [among[same] for same in pd.Series(specimen).groupby(specimen).indices.values() if len(same) > 1]
    unexplained = [same for same in repeats if len(set(patient[same])) > 1 or not patient[same[0]]]
    batch = about["batch"].to_numpy() if "batch" in about else None
    return design_of(labels, family, batch), [about["sample"].iloc[same].tolist() for same in unexplained]


def _folds(
    train: Cohort, samples: np.ndarray, design: Design, options: ScudoOptions, rng: np.random.Generator, ledger: Ledger
) -> Folds:
    batch = train.samples["batch"].to_numpy()[samples] if options.fold_by else None
    folds = Folds(samples, draw_folds(design, batch, options, rng, ledger), design.unit)
    if folds.fitted().any(1).all():
        return folds
    if options.fold_by:
        raise InputError(
            f"with fold_by={options.fold_by}, one batch has a repeat of every sample or patient; drop fold_by, "
            f"or set columns.patient={OFF}"
        )
    raise InputError(f"all training samples count as one patient's; add patients, or set columns.patient={OFF}")

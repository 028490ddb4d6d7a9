"""A fitted model: the selected genes and the training samples' rankings. It classifies samples one by one."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.errors import InputError, counted, some
from hcs_torch.experiments.scudo.method.cohorts import MOST_MISSING, Cohort
from hcs_torch.experiments.scudo.method.novelty import Reference
from hcs_torch.experiments.scudo.method.panels import Panels
from hcs_torch.experiments.scudo.options import ScudoOptions
from hcs_torch.ledger import Ledger
from hcs_torch.ops.graphs.maps import ZERO, shift_for, smallest
from hcs_torch.ops.signatures.beliefs import mean_similarity, network_votes
from hcs_torch.ops.signatures.extract import Centre, Signatures, fill_gaps, gene_means, membership

SCALE_RATIO = 4  # two batches on one scale differ by less in their mean level


class Setting(NamedTuple):
    """One point of the search."""

    alpha: float  # NaN where the genes are the best markers
    n_up: int
    n_down: int


@dataclass(repr=False, kw_only=True)
class ScudoModel:
    """What classifies new samples. Give it, or the folder that it was saved in, as ``model``."""

    genes: pd.Index  # the selected ones: markers from the best on, or else in the training file's order
    ranked: Signatures  # of the training samples
    groups: list[str]
    group: Tensor  # (training samples,) places in `groups`
    lifts: Tensor  # (groups,) added to the mean similarities; all 0 unless the groups are levelled
    centre: Centre | None  # the selected genes' training means
    setting: Setting
    options: dict[str, Any]  # those of ScudoOptions.FITTING and CLASSIFYING
    evaluation: dict[str, Any] = field(default_factory=dict)  # its cross-validated figures
    panels: Panels | None = None  # of the learned rule
    reference: Reference | None = None  # formats 1 and 2 have none ...
    sharpness: float = math.nan  # ... nor this factor, at which a softmax of the scores is calibrated
    scatter: float = 0.0  # the variance of left-out log odds within a group
    lead: float = math.nan  # standard errors by which its cross-validated balanced accuracy exceeds guessing

    @property
    def compared_genes(self) -> pd.Index:
        """All genes of a new sample that the model looks at."""
        return self.reference.genes if self.reference else self.genes

    def sharpness_at(self, batch_factor: np.ndarray) -> np.ndarray:
        """The sharpness for samples that lie ``batch_factor`` times as far from the training set as is usual.

        Half of the usual distance is a sample's own noise, so it has 2 (factor - 1) times as much again, and its log
        odds scatter by that much more. Averaging a logistic curve over normal noise flattens it as below.
        """
        return self.sharpness / np.sqrt(1 + math.pi / 8 * 2 * (batch_factor - 1) * self.scatter)

    def to(self, device: torch.device) -> "ScudoModel":
        """The same model on ``device``."""
        return replace(self, **{name: _moved(part, device) for name, part in vars(self).items()})

    def __repr__(self) -> str:
        return (
            f"ScudoModel({len(self.genes):,} genes, {len(self.group):,} samples of {some(self.groups)}, {self.setting})"
        )


def _moved(part: Any, device: torch.device) -> Any:
    """A tensor, or a named tuple with tensors in it, on ``device``."""
    if isinstance(part, tuple):
        return type(part)(*(_moved(item, device) for item in part))
    return part.to(device) if isinstance(part, Tensor) else part


def training_centre(values: Tensor, group: Tensor, chosen: Tensor, log: bool, options: ScudoOptions) -> Centre | None:
    """The genes' means in the ``chosen`` (fits, samples) training samples, if ``options`` ask for centring."""
    if options.centring == "none":
        return None
    if not options.grouped_centre or group.max() < 0:
        return Centre(gene_means(values, chosen), log)
    parts = chosen[:, None] * membership(group, int(group.max()) + 1).T
    return Centre(gene_means(values, parts.flatten(0, 1)).unflatten(0, parts.shape[:2]).nanmean(1), log)


def profiles_for(model: ScudoModel, test: Cohort, ledger: Ledger) -> tuple[Tensor, Tensor]:
    """Which test samples can be ranked, and their values (samples, the model's genes), centred and without gaps."""
    device, count = test.values.device, len(model.genes)
    values = test.values[:, torch.tensor(test.genes.get_indexer(model.genes), device=device)]
    gaps = values.isnan()
    absent = model.genes[gaps.all(0).cpu().numpy()]
    if len(absent) > MOST_MISSING * count:
        raise InputError(
            f"the test data lacks {len(absent):,} of the model's {count:,} genes ({some(absent, 3)}); give a matrix "
            "that has them, or train on the genes that both sets have"
        )
    ledger.leave_out("gene of the model", "not in the test data, where it takes its typical rank", absent)
    sparse = gaps.sum(1) > MOST_MISSING * count
    flat = ~sparse & (values.nan_to_num(torch.inf).amin(1) == values.nan_to_num(-torch.inf).amax(1))
    for reason, unusable in (
        ("lacks too many of the model's genes", sparse),
        ("the model's genes are all equal", flat),
    ):
        ledger.leave_out("test sample", reason, test.samples["sample"][unusable.cpu().numpy()])
    usable = ~(sparse | flat)
    if not usable.any():
        raise InputError(
            f"no test sample has distinct values for {1 - MOST_MISSING:.0%} of the model's genes; check them"
        )
    values = values[usable]
    if filled := int(gaps[usable].sum()) - len(absent) * len(values):
        ledger.note(f"{counted(filled, 'missing value')} in the test samples took their gene's typical rank.")
    values = _centred(values, model, test.log, ledger)
    if values.isnan().any():
        depth = model.ranked.positions[0].sum(0).double() / len(model.group)
        fill_gaps(values, 1 - (depth + 0.5) / count)
    return usable, values


def _centred(values: Tensor, model: ScudoModel, log: bool, ledger: Ledger) -> Tensor:
    """New ``values`` set against the training means or their own, as the model's were."""
    centre = model.centre
    if centre is None:
        return values
    if model.options["centre"] == "own":
        if len(values) < 2:
            raise InputError("centre=own cannot centre a single test sample; train with centre=train or centre=none")
        ledger.note("With centre=own, each test sample's result depends on the other test samples.")
        centre = Centre(gene_means(values, values.new_ones((1, len(values)))), log)
    elif centre.log != log:
        _check_scale(values, centre)
    values = centre.apply(values[None], torch.arange(values.shape[1], device=values.device)[None])[0]
    return values if centre.log else values.masked_fill_(centre.means <= 0, torch.nan)


def _check_scale(values: Tensor, centre: Centre) -> None:
    """The guess of log or linear is rough, so values are refused only if their size disagrees too."""
    ratio = float(values.abs().nanmean() / centre.means.abs().mean())
    if not 1 / SCALE_RATIO < ratio < SCALE_RATIO:
        kind = "log" if centre.log else "linear"
        raise InputError(
            f"centre=train sets the test values against {kind} training means, but they are {ratio:.2g} times as large "
            f"and do not look {kind}; put them on the training scale, or train with centre=none"
        )


def score_groups(
    across: Tensor, within: Tensor, belongs: Tensor, among: Tensor | None, options: ScudoOptions
) -> Tensor:
    """Scores (samples, groups) by one of rScudo's rules. The distances ``among`` the samples count in the shift."""
    if options.rule == "network":
        beta = options.beta if options.depth == 2 else 0
        return network_votes(across, within, belongs, options.edge_fraction, options.weighted, beta)
    least = torch.cat([smallest(part) for part in (across, within, among) if part is not None]).min()
    return mean_similarity(across - shift_for(least) * (across > ZERO), belongs)

"""The design of a training set: which samples count as one, and within which batches the groups can be compared."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from hcs_torch.experiments.scudo.method.repeats import joined

CONFOUNDED_P = 0.05  # of the chi-squared test of groups against batches; a lesser imbalance gives no lead over chance
WEIGHT_STEPS = 1024  # weights are whole numbers of these, so that weighted sums are exact on every device


class Design(NamedTuple):
    """A number of each kind for every sample."""

    group: np.ndarray
    unit: np.ndarray  # shared by samples that count as one: a patient's, relatives, a batch of one group alone
    stratum: np.ndarray  # shared by samples whose groups may be compared
    is_confounded: bool  # whether the groups are spread unevenly over the batches; if not, there is one stratum

    def of(self, samples: np.ndarray) -> "Design":
        """The design of some ``samples``."""
        unit, stratum = (pd.factorize(part[samples])[0] for part in (self.unit, self.stratum))
        return self._replace(group=self.group[samples], unit=unit, stratum=stratum)

    @property
    def cell(self) -> np.ndarray:
        """A number for each group in each stratum."""
        return self.group * (self.stratum.max() + 1) + self.stratum

    @property
    def replicate(self) -> np.ndarray:
        """A number for each unit in each cell."""
        return pd.factorize(self.cell * (self.unit.max() + 1) + self.unit)[0]

    def one_of_each(self) -> np.ndarray:
        """The first sample of each unit in each group."""
        return np.unique(self.unit * (self.group.max() + 1) + self.group, return_index=True)[1]

    def groups_compared(self) -> np.ndarray:
        """How many groups each sample's stratum has."""
        return _distinct(self.group, self.stratum)

    def balancing_weights(self) -> np.ndarray:
        """Weights by which the groups of a stratum count equally, and so do the units of a group within it.

        A stratum counts by the harmonic mean of its groups' units, so one that has few of some group counts little.
        """
        units, replicate = _distinct(self.unit, self.cell), self.replicate
        within_cell = 1 / (units * np.bincount(replicate)[replicate])
        reciprocals = np.bincount(self.stratum, within_cell / units)[self.stratum]
        return within_cell * self.groups_compared() / reciprocals

    def effective_weights(self) -> np.ndarray:
        """1 for each sample, or in a confounded design its balancing weight.

        Those sum to the number of equally weighted samples that would say as much.
        """
        if not self.is_confounded:
            return np.ones(len(self.group))
        weights = self.balancing_weights()
        weights = weights * weights.sum() / np.square(weights).sum()
        return (weights * WEIGHT_STEPS).round().clip(min=1) / WEIGHT_STEPS

    def training_weights(self, fitted: np.ndarray) -> np.ndarray:
        """The weights (fits, samples) of the ``fitted`` samples.

        No weights can part a group from the one batch that it fills, and they would waste the others' samples.
        """
        weights = fitted.astype(float)
        for row, chosen in zip(weights, fitted, strict=True):
            if self.is_confounded and not (part := self.of(chosen)).has_lone_batch():
                row[chosen] = part.effective_weights()
        return weights

    def has_lone_batch(self) -> bool:
        """Whether some group is one batch, which has no other group."""
        return self.is_confounded and bool(_distinct(self.unit, self.group).min() < 2)

    def lead_over_chance(self, right: np.ndarray) -> float:
        """By how many standard errors the balanced share of ``right`` calls exceeds guessing within each stratum."""
        weights, chance = self.balancing_weights(), 1 / self.groups_compared()
        weights = weights * (chance < 1)
        variance = np.square(np.bincount(self.replicate, weights * np.sqrt(chance * (1 - chance)))).sum()
        return float(weights @ (right - chance) / np.sqrt(variance)) if variance and not self.has_lone_batch() else 0.0


def design_of(group: np.ndarray, family: np.ndarray, batch: np.ndarray | None) -> Design:
    """The design of samples whose relatives share a number in ``family``.

    Where batches go with groups, each batch is a stratum. Those that hold one group alone form one more, in which a
    whole batch counts as one sample.
    """
    plain = Design(group=group, unit=pd.factorize(family)[0], stratum=np.zeros_like(group), is_confounded=False)
    if batch is None:
        return plain
    batch = pd.factorize(batch)[0]
    if not _are_associated(group, batch):
        return plain
    is_pure = _distinct(group, batch) == 1
    pure_batches = (np.flatnonzero(batch == number) for number in np.unique(batch[is_pure]))
    unit = joined(family * (group.max() + 1) + group, pure_batches)
    return Design(group=group, unit=unit, stratum=pd.factorize(np.where(is_pure, -1, batch))[0], is_confounded=True)


def _distinct(values: np.ndarray, within: np.ndarray) -> np.ndarray:
    """For each sample, how many distinct ``values`` there are among the samples that share its ``within``."""
    return pd.Series(values).groupby(within).transform("nunique").to_numpy()


def _are_associated(group: np.ndarray, batch: np.ndarray) -> bool:
    counts = pd.crosstab(group, batch).to_numpy()
    expected = counts.sum(1, keepdims=True) * counts.sum(0) / counts.sum()
    halves = np.array([np.prod(np.subtract(counts.shape, 1)), (np.square(counts - expected) / expected).sum()]) / 2
    return bool(halves[0] and torch.special.gammaincc(*torch.from_numpy(halves)) < CONFOUNDED_P)

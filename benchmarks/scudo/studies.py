"""Simulated diagnostic studies, and the flaws of real ones. A flaw changes a study in place."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

GENES, MOVED = 1200, 40  # MOVED by each disease, half of them upwards
TRAINING, NEW = 60, 60
NOISE = 0.5  # between patients of one group, in log2; each gene has its own, around this
EFFECT = 0.9  # the mean shift of a moved gene, in units of NOISE; about one patient in twenty is then hard to call
PROGRAMMES = 6  # sets of co-expressed genes, such as an immune infiltrate, that have nothing to do with the groups
NO_GROUP = -1


@dataclass
class Study:
    """Log2 expression (genes, samples) of a training set, and then of new samples."""

    rng: np.random.Generator
    levels: np.ndarray  # (genes, 1) of a healthy person
    effects: np.ndarray  # (genes, groups)
    values: np.ndarray
    group: np.ndarray  # each sample's true one, or NO_GROUP
    labels: pd.DataFrame  # of the training samples, as the laboratory wrote them down

    @property
    def is_new(self) -> np.ndarray:
        """Which samples are to be diagnosed."""
        return np.arange(len(self.group)) >= len(self.labels)

    def per_gene(self, spread: float, columns: int = 1) -> np.ndarray:
        """Effects (genes, columns) of a technical cause: most are small, and a few large."""
        return self.rng.laplace(0, spread / np.sqrt(2), (GENES, columns))

    def some(self, share: float) -> np.ndarray:
        """A random ``share`` of the samples."""
        return self.rng.random(len(self.group)) < share


Flaw = Callable[[Study], None]


def simulate(seed: int, effect: float, sizes: tuple[int, ...]) -> Study:
    """Healthy people and one disease or more, with ``sizes`` of each in training and equally many among the new."""
    rng, groups = np.random.default_rng(seed), len(sizes)
    group = np.r_[rng.permutation(np.arange(groups).repeat(sizes)), np.arange(NEW) % groups]
    levels, effects = rng.normal(7, 1.8, (GENES, 1)), np.zeros((GENES, groups))
    for disease, genes in enumerate(rng.permutation(GENES).reshape(-1, MOVED)[: groups - 1], 1):
        effects[genes, disease] = effect * NOISE * rng.gamma(4, 1 / 4, MOVED) * np.resize([1, -1], MOVED)
    loadings = rng.normal(0, NOISE, (GENES, PROGRAMMES)) * (rng.random((GENES, PROGRAMMES)) < 0.08)
    own = NOISE * rng.lognormal(0, 0.25, (GENES, 1)) * rng.standard_normal((GENES, len(group)))
    values = levels + effects[:, group] + own + loadings @ rng.standard_normal((PROGRAMMES, len(group)))
    return Study(rng, levels, effects, values, group, pd.DataFrame({"group": group[: sum(sizes)]}))


def heavy_tails(study: Study) -> None:
    """Noise of Student's t with two degrees of freedom."""
    study.values += NOISE / 2 * study.rng.standard_t(2, study.values.shape)


def drift_and_smears(study: Study) -> None:
    """Genes drift with the order of the runs, and a smear brightens a tenth of the rows on a fifth of the arrays."""
    study.values += study.per_gene(2 * NOISE) * np.linspace(0, 1, len(study.group))
    for sample in np.flatnonzero(study.some(0.2)):
        start = study.rng.integers(GENES)
        study.values[start : start + GENES // 10, sample] += 2


def batches(study: Study) -> None:
    """Three batches that nobody wrote down, and a fourth for the new samples."""
    batch = np.where(study.is_new, 3, study.rng.integers(3, size=len(study.group)))
    study.values += study.per_gene(NOISE, 4)[:, batch]


def confounded_batch(study: Study, share: float = 0.85) -> None:
    """A ``share`` of each training group is in a batch of its own, as the labels say. New samples are in either."""
    follows = np.where(study.is_new, study.some(0.5), study.some(share))
    batch = np.where(follows, study.group % 2, 1 - study.group % 2)
    study.values += study.per_gene(NOISE, 2)[:, batch]
    study.labels["batch"] = batch[~study.is_new]


def failed_samples(study: Study) -> None:
    """A tenth of all samples hold only background, or have slipped by a row."""
    for sample in np.flatnonzero(study.some(0.1)):
        slipped = np.roll(study.values[:, sample], 1)
        study.values[:, sample] = slipped if sample % 2 else study.rng.normal(4, 1, GENES)
        study.group[sample] = NO_GROUP


def repeats(study: Study, shared: float = 0.9, each: int = 3) -> None:
    """Each training patient gives several samples, with a ``shared`` part of the variance. The labels do not say so."""
    group = study.group[~study.is_new]
    for members in (np.flatnonzero(group == one) for one in np.unique(group)):
        mean = study.levels + study.effects[:, group[members]]
        own = study.values[:, members] - mean
        patient = NOISE * study.rng.standard_normal(own.shape)[:, np.arange(len(members)) // each]
        study.values[:, members] = mean + np.sqrt(shared) * patient + np.sqrt(1 - shared) * own


def named_donors(study: Study, each: int = 10) -> None:
    """A few donors give each group's training samples, as the labels say. So many would pass for a subtype."""
    repeats(study, shared=0.3, each=each)
    group = pd.Series(study.group[~study.is_new])
    study.labels["donor"] = group.astype(str) + "-" + (group.groupby(group).cumcount() // each).astype(str)


def sequenced(study: Study, depth: np.ndarray) -> None:
    """Turn the values into read counts. At a ``depth`` (samples,) of 1, the median gene has 32."""
    study.values = study.rng.poisson(depth * 2 ** (study.values.clip(max=25) - 2)).astype(float)


def unequal_depth(study: Study) -> None:
    """Raw counts, from libraries whose sizes span a factor of 50."""
    sequenced(study, 50 ** study.rng.uniform(-0.7, 0.3, len(study.group)))
    if study.rng.random() < 0.5:
        study.values = np.log2(1 + 1e6 * study.values / study.values.sum(0)).round(3)


def depth_follows_group(study: Study) -> None:
    """Raw counts, or else their logs per million. The training patients have ten times the controls' reads."""
    is_deep = np.where(study.is_new, study.some(0.5), study.group > 0)
    sequenced(study, np.where(is_deep, 1, 0.1) * study.rng.lognormal(0, 0.3, len(study.group)))
    if study.rng.random() < 0.5:
        study.values = np.log2(1 + 1e6 * study.values / study.values.sum(0)).round(3)


def wrong_labels(study: Study) -> None:
    """About one training sample in eight has another group's label."""
    swapped = study.some(0.125)[~study.is_new]
    study.labels["group"] = (study.labels["group"] + swapped) % study.effects.shape[1]


def degraded_rna(study: Study) -> None:
    """Fragile transcripts decay, a little in the training samples and four times as much in the new ones."""
    decay = study.rng.exponential(np.where(study.is_new, 1, 0.25))
    study.values -= study.rng.exponential(1.5 * NOISE, (GENES, 1)) * decay


def other_platform(study: Study) -> None:
    """The new samples have other probes, each with its own offset and gain, and come on a linear scale with gaps."""
    gain = study.rng.lognormal(0, 0.3, (GENES, 1))
    measured = study.levels + study.per_gene(2 * NOISE) + gain * (study.values - study.levels)
    measured[study.rng.random(GENES) < 0.08] = np.nan
    study.values[:, study.is_new] = 2 ** measured[:, study.is_new]


def other_tissue(study: Study) -> None:
    """Half the new samples are of another tissue, which lies as far from a healthy one as another platform does."""
    strange = study.some(0.5) & study.is_new
    study.values[:, strange] += study.per_gene(2 * NOISE, strange.sum()) - study.effects[:, study.group[strange]]
    study.group[strange] = NO_GROUP


def silent_patients(study: Study) -> None:
    """A fifth of the patients show no sign of their disease. In training they look just like wrong labels."""
    silent = study.some(0.2)
    study.values[:, silent] -= study.effects[:, study.group[silent]]


def noise_follows_group(study: Study) -> None:
    """The training patients' samples are twice as noisy, as archived tissue is. So are half the new samples."""
    is_noisy = np.where(study.is_new, study.some(0.5), study.group > 0)
    study.values += study.rng.normal(0, NOISE * np.sqrt(3), study.values.shape) * is_noisy


def contaminated(study: Study) -> None:
    """A third of the new samples are up to 90% another tissue, such as blood."""
    other = study.levels + study.per_gene(4 * NOISE)
    share = study.rng.uniform(0.1, 0.9, len(study.group)) * (study.some(1 / 3) & study.is_new)
    study.values = np.log2((1 - share) * 2**study.values + share * 2**other)


def absent_disease(study: Study) -> None:
    """Half the new healthy people have a disease that no training sample has, which moves other genes fourfold."""
    ill = np.flatnonzero(study.is_new & (study.group == 0))[::2]
    genes = study.rng.choice(GENES, MOVED, replace=False)
    study.values[np.ix_(genes, ill)] += 2 * study.rng.gamma(4, 1 / 4, (MOVED, 1)) * np.resize([1, -1], (MOVED, 1))
    study.group[ill] = NO_GROUP


def detection_limit(study: Study) -> None:
    """As in proteomics, low values are missing. The limit is higher for the new samples."""
    limit = np.where(study.is_new, 4.8, 4.2) + study.rng.normal(0, 0.3, study.values.shape)
    study.values[study.values < limit] = np.nan

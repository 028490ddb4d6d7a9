"""What experiments have in common that is no drug's doing: a batch, a response to everything, or a copied column.

Each is a group of experiments with a profile, the median z of its members. The profile is taken out of their z only
on evidence that it is no mechanism. Groups are few and of all sizes, so this runs on the host.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtri

from hcs_torch.experiments.llda.method.tree import clusters_within, distances_of
from hcs_torch.ops.sort import median
from hcs_torch.ops.topics.noise import FALSE_ALARMS, HIT_Z, TAIL_Z
from hcs_torch.ops.topics.profiles import chance_correlation

VEHICLE = re.compile(r"(?<![a-z])(dmso|vehicle|solvent|untreated|mock)(?![a-z])", re.IGNORECASE)
FEWEST_TREATMENTS = 4  # of a batch; the median of fewer is mostly one drug's own response
FEWEST_STRAINS = 5  # that make a pattern; by chance, groups of experiments share a strain or two
NEARLY_ALL = 6  # a response that under one experiment in so many lacks is common, which takes as many treatments
DENSE = 0.1  # the correlation of the genes that are no hits from which a batch shows in the tails
COPY = 0.95  # the same, which no second measurement reaches
ALIKE_HITS = 0.3  # the overlap of the hits of experiments that belong together, as a cosine
COMPARED_GENES = 2000  # are enough for a correlation of 0.1
CLEAR_Z = 2 * TAIL_Z  # noise alone can make a weaker response seem missing
LACKING = 4  # an experiment lacks a response if it has under one part in so many
STRAY_Z = 10.0  # a drug's hit that is as strong shows in any replicate that worked
MIRRORED = "it moves all genes, in both directions"


class Batch(NamedTuple):
    """Experiments that share more than their drugs."""

    members: np.ndarray  # their places
    evidence: str


@dataclass
class Background:
    """The ``z`` (experiments, genes) of a table, from which its methods take what they find."""

    z: np.ndarray  # NaN where there is no score
    names: pd.Index
    treatments: np.ndarray  # (experiments,) the same number for replicates
    has_noise: bool  # lists of hits have none: their z is 0 elsewhere
    device: torch.device
    batches: list[Batch] = field(default_factory=list)
    copies: list[np.ndarray] = field(default_factory=list)
    twins: list[np.ndarray] = field(default_factory=list)  # batches too small to be taken out
    strays: int = 0
    erratic: np.ndarray = field(default_factory=lambda: np.arange(0))  # the places of such genes
    common: np.ndarray | None = None  # (genes,) the z that nearly every experiment has

    def remove_dense_batches(self, two_ended: bool) -> None:
        """Batches that move every gene a little, as a day's control array does; and copies."""
        if not self.has_noise:
            return
        bulk = self.z[:, :: -(-self.z.shape[1] // COMPARED_GENES)]
        size = np.abs(np.nan_to_num(bulk))
        faded = np.copysign(np.minimum(size, HIT_Z - size).clip(min=0), bulk)  # to 0 at a hit's z, without a jump
        distances = distances_of(torch.from_numpy(faded).to(self.device))
        by_chance = chance_correlation(bulk.shape[1])
        self.copies = [*self._groups(distances, max(COPY, by_chance))]
        groups = [*self._groups(distances, max(DENSE, by_chance))]
        for members in groups:
            if not self._remove_witnessed(members) and two_ended:
                self._remove_mirrored(members, FALSE_ALARMS / len(groups))

    def remove_sparse_batches(self) -> None:
        """Batches that move a few strains far, and so differ from a mechanism only by who has them."""
        if self._vehicles().any() or len(set(self.treatments)) < len(self.treatments):
            repeated = self.z[:, (self.z > HIT_Z).sum(0) >= FEWEST_TREATMENTS]
            for members in self._groups(1 - _overlaps(repeated), ALIKE_HITS):
                self._remove_witnessed(members)

    def remove_common_response(self) -> None:
        """That of slow growers or essential genes. It cannot tell experiments apart, and would join inert ones."""
        everyone = np.arange(len(self.z))
        if len(set(self.treatments)) < NEARLY_ALL:
            return
        profile, unanimous = self._profile(everyone)
        # Where mechanisms overlap by chance, most of the usual responders are missing from some experiments.
        if unanimous <= 0.5 or not 0 < (profile > TAIL_Z).mean() < 0.5:
            return
        vehicles = self._vehicles()
        if not vehicles.any() or self._carriers(profile)[vehicles].any():
            self.common = profile
            subtract(self.z, everyone, profile)

    def remove_strays(self) -> None:
        """Wild scores, as from dust: above all hits that an experiment shares with its replicates, yet not in them."""
        wild = (self.z > STRAY_Z).any(1)
        for treatment in np.unique(self.treatments[wild]):
            members = np.flatnonzero(self.treatments == treatment)
            z = self.z[members]
            alike = _overlaps(z) > ALIKE_HITS
            np.fill_diagonal(alike, False)
            alone = ((z > TAIL_Z).sum(0) == 1) & ((~np.isnan(z)).sum(0) > 1)
            strongest_repeated = np.where(alone, 0, np.nan_to_num(z)).max(1, keepdims=True)
            rows, genes = np.nonzero((z > strongest_repeated.clip(min=STRAY_Z)) & alone & alike.any(1, keepdims=True))
            self.z[members[rows], genes] = np.nan
            self.strays += len(rows)

    def remove_erratic_strains(self) -> None:
        """Strains that fail at random, as scarce ones do, so that replicates lack most of their clear hits.

        A swap of two screens looks the same in two treatments, so those count only where plainer cases show the fault.
        """
        genes = np.flatnonzero((self.z > CLEAR_Z).sum(0) > 1)
        highest, second = _two_highest(self.z[:, genes], self.treatments)
        weights = np.where((highest > CLEAR_Z) & ~np.isnan(second), highest, 0) ** 2
        lacking = weights * (second < highest / LACKING)
        count, share = (lacking > 0).sum(0), lacking.sum(0) / weights.sum(0).clip(min=1)
        if ((count >= FEWEST_TREATMENTS) & (share > 0.5)).sum() >= FEWEST_STRAINS:
            self.erratic = genes[(count > 1) & (share > 1 / LACKING)]
            self.z[:, self.erratic] = np.nan

    def start_again(self, z: np.ndarray) -> None:
        """Forget what was found in a z that rested on the wrong noise. Copies stay copies."""
        self.z, self.batches, self.twins, self.common = z, [], [], None

    def unusable_pairs(self) -> np.ndarray:
        """Which pairs (experiments, experiments) share their noise, and so cannot vouch for each other."""
        pairs = np.zeros((len(self.z), len(self.z)), bool)
        for members in (*self.copies, *self.twins):
            pairs[np.ix_(members, members)] = True
        return pairs

    def _groups(self, distances: np.ndarray, correlation: float) -> Iterator[np.ndarray]:
        """The clusters of two or more, found in the order of the names so that the file's has no say."""
        by_name = self.names.argsort()
        clusters = clusters_within(distances[np.ix_(by_name, by_name)], 1 - correlation)
        return (by_name[members] for members in clusters if len(members) > 1)

    def _vehicles(self) -> np.ndarray:
        return np.array([bool(VEHICLE.search(name)) for name in self.names])

    def _profile(self, members: np.ndarray) -> tuple[np.ndarray, float]:
        """The members' median z, but 0 for a responder that some lack; and the share of responders that all have."""
        z = self.z[members]
        profile = median(torch.from_numpy(z).T).nan_to_num_().numpy()
        responders = np.flatnonzero(profile > TAIL_Z)
        lacking = (z[:, responders] < profile[responders] / LACKING).sum(0)
        partly = responders[NEARLY_ALL * lacking >= max(len(members), NEARLY_ALL + 1)]
        profile[partly[profile[partly] > CLEAR_Z]] = 0
        if not self.has_noise:
            profile[NEARLY_ALL * (z == 0).sum(0) >= len(members)] = 0
        return profile, 1 - len(partly) / max(len(responders), 1)

    def _carriers(self, profile: np.ndarray) -> np.ndarray:
        """Whether each experiment has at least half of the profile's response in most of its responders."""
        responders = profile > TAIL_Z
        z = self.z[:, responders]
        return 2 * (z > profile[responders] / 2).sum(1) > (~np.isnan(z)).sum(1)

    def _remove_witnessed(self, members: np.ndarray) -> bool:
        """A drug's effect is in its replicates too, and not in a vehicle's screen."""
        treatments, vehicles = np.unique(self.treatments[members]), self._vehicles()
        inside, screens = (np.bincount(of)[treatments] for of in (self.treatments[members], self.treatments))
        is_large = len(treatments) >= FEWEST_TREATMENTS
        if not vehicles[members].any() and not (is_large and (2 * inside <= screens).mean() > 0.5):
            return False
        profile = self._profile(members)[0]
        if not FEWEST_STRAINS <= (profile > TAIL_Z).sum() < len(profile) / 2:
            return False
        carriers = self._carriers(profile)
        carrying = np.bincount(self.treatments, carriers)[treatments]
        if (carriers & vehicles).any():
            evidence = "a vehicle has it too"
        elif is_large and ((carrying > 0) & (2 * carrying <= screens)).mean() > 0.5:
            evidence = "their replicates lack it"
        else:
            return False
        self._remove(np.union1d(members, np.flatnonzero(carriers)), profile, evidence)
        return True

    def _remove_mirrored(self, members: np.ndarray, level: float) -> None:
        """A batch moves as many genes down as up, and as far. ``level`` is its chance to pass for a drug's effect."""
        profile = self._profile(members)[0]
        # What experiments elsewhere have too is a mechanism that this batch happens to hold.
        responders = np.flatnonzero(profile > TAIL_Z)
        elsewhere = np.delete(self.z[:, responders], members, 0) > HIT_Z
        real = responders[NEARLY_ALL * elsewhere.sum(0) > max(len(elsewhere), NEARLY_ALL)]
        real = real if len(real) >= FEWEST_STRAINS else real[:0]
        profile[real] = 0
        if _is_one_sided(profile, level) or _pairs_lean(np.delete(self.z[members], real, 1), level):
            return
        if len(set(self.treatments[members])) >= FEWEST_TREATMENTS:
            self._remove(members, profile, MIRRORED)
        elif not _has_lone_target(profile, level):
            self.twins.append(members)

    def _remove(self, members: np.ndarray, profile: np.ndarray, evidence: str) -> None:
        subtract(self.z, members, profile)
        self.batches.append(Batch(members, evidence))


def subtract(z: np.ndarray, members: np.ndarray, profile: np.ndarray) -> None:
    """Take from each of the ``members`` of ``z`` as much of ``profile`` as its largest genes show."""
    weights, own = profile * np.abs(profile), z[members]
    scored = ~np.isnan(own)
    loadings = np.where(scored, own, 0) @ weights / (scored @ (profile * weights)).clip(min=np.finfo(z.dtype).tiny)
    left = own - np.outer(loadings.clip(min=0), profile)
    # A member that lacks part of the profile must not gain the opposite response.
    z[members] = np.maximum(left, np.minimum(own, -TAIL_Z))


def _two_highest(z: np.ndarray, treatments: np.ndarray) -> np.ndarray:
    """The highest and the second z (2, treatments, genes) of each treatment that has replicates; NaN if unknown."""
    replicated = np.flatnonzero(np.bincount(treatments) > 1)
    pairs = [-np.sort(-z[treatments == treatment], axis=0)[:2] for treatment in replicated]
    return np.stack(pairs, 1) if pairs else np.empty((2, 0, z.shape[1]))


def _overlaps(z: np.ndarray) -> np.ndarray:
    """The cosine of the rows' hits, each of which counts the same."""
    hits = (z > HIT_Z).astype(np.float32)
    shared = (hits @ hits.T).astype(float)
    counts = shared.diagonal().clip(min=1)
    return shared / np.sqrt(np.outer(counts, counts))


def _pairs_lean(z: np.ndarray, level: float) -> bool:
    """Whether most pairs of rows share more sensitive genes than resistant ones, each at that ``level``."""
    sides = ((sign * z > TAIL_Z).astype(np.float32) for sign in (1, -1))
    up, down = ((side @ side.T)[np.triu_indices(len(z), 1)] for side in sides)
    return bool((up - down > -ndtri(level) * np.sqrt(up + down)).mean() > 0.5)


def _is_one_sided(profile: np.ndarray, level: float) -> bool:
    """Whether far more genes lie above some z than below its negative: more than a fair coin gives at ``level``."""
    by_size = profile[np.argsort(-np.abs(profile))]
    up, down = np.cumsum(by_size > 0), np.cumsum(by_size < 0)
    return bool((up > (1 - np.log2(level)) * (down + 1)).any())


def _has_lone_target(profile: np.ndarray, level: float) -> bool:
    """Whether the top gene outruns the lowest by more than noise allows whose tails fall with the fourth power."""
    return bool(level * profile.max() ** 4 > profile.min() ** 4)

"""The null of replicate similarity, from sham treatments: control wells that the preparation has not seen.

Replicates may be alike only because they share a position, or a plate and the error of its centre. So each
treatment is compared with shams that lie as it does: on its plates, and sharing positions where its wells do. The
design is arranged in NumPy, so that every device gets the same shams.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import stdtr
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from hcs_torch import progress
from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.profiles.similarity import unit_length
from hcs_torch.ops.sort import MAD_TO_SD

HIDDEN_SHARE = 0.2  # of a plate's controls; more are hidden, up to half, where replicates share a plate
MOST_WELLS = 8  # of a sham; one that is smaller than its treatment varies more, which errs on the safe side
MOST_PER_FOLD = 8  # shams of one arrangement
WANTED_SHAMS, MOST_ROUNDS = 30, 8  # the controls are dealt afresh until an arrangement has about so many shams
PAIRED_WELLS = 100  # of a fold, whose cosines show how unrelated wells vary
FEWEST_RESIDUALS = 20  # of treatments; the tails of fewer pairs are a guess
FEWEST_CONTROLS = 4  # independent wells or positions behind a null; with fewer there is no p

Prepare = Callable[[Tensor, Tensor], Tensor]  # the profiles of the hidden wells, given the visible controls


class Arrangements(NamedTuple):
    """How the wells of treatments lie. Treatments that lie alike share one arrangement, and so their shams."""

    of_treatment: np.ndarray  # (treatments,)
    plate: np.ndarray  # (arrangements, wells) rising; -1 is padding
    first: np.ndarray  # (arrangements, wells) the first of its wells that has the same position


class Shams(NamedTuple):
    """The null of each treatment, on the scale of :func:`fisher_z`. NaN where the controls are too few."""

    mean: np.ndarray
    spread: np.ndarray  # of a new sham about that estimated mean
    freedom: np.ndarray
    wells: np.ndarray  # the mean size of its shams

    def similarity(self) -> np.ndarray:
        """The mean cosine of a typical sham."""
        ratio = np.exp(self.mean * self.wells)
        return (ratio - 1) / (ratio + self.wells - 1)

    def p_values(self, cosine: np.ndarray) -> np.ndarray:
        """The chance that a sham's replicates have so high a mean ``cosine`` (treatments,)."""
        return stdtr(self.freedom, (self.mean - fisher_z(cosine, self.wells)) / self.spread)


def fisher_z(cosine: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Fisher's transformation of the mean correlation among ``size`` wells, which makes it about normal.

    It is scaled to equal a small ``cosine``, so that shams of different sizes compare.
    """
    return np.log((1 + (size - 1) * cosine).clip(1e-3) / (1 - cosine).clip(1e-6)) / size


def views(profiles: Tensor) -> tuple[Tensor, Tensor]:
    """``profiles`` at length 1, as they are and with each value squared in size.

    The second view sees a large change in a few features, which the noise of all others hides in the first.
    """
    unit = unit_length(profiles)
    return unit, unit_length(unit.abs().mul_(unit))


def either(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Simes' p-value for two tests of one hypothesis.

    >>> either(np.array([0.01, 0.04]), np.array([0.5, 0.05]))
    array([0.02, 0.05])
    """
    return np.minimum(2 * np.minimum(first, second), np.maximum(first, second))


def sham_nulls(
    prepare: Prepare,
    plate: np.ndarray,
    position: np.ndarray,
    treatment: np.ndarray,
    device: torch.device,
    seed: int,
    borrowing: np.ndarray | None = None,
    treated_noise: Tensor | None = None,
) -> list[Shams]:
    """Hide each share of the controls in turn, ``prepare`` them as if they were treated, and score their groups.

    ``plate``, ``position`` and ``treatment`` (wells,) count from 0; the controls have the treatment -1. There is a
    null for each of the :func:`views`, or none if no control can be hidden. Treatments on a plate that is
    ``borrowing`` (plates,) take their shams from another. ``treated_noise`` holds a residual of each of some
    treatments, which shows if treated wells vary in ways that controls do not.
    """
    rng, control = np.random.default_rng(seed), treatment < 0
    lying = arrangements(plate, position, treatment, rng)
    controls = np.bincount(plate[control], minlength=plate.max() + 1)
    borrowing = np.zeros(len(controls), bool) if borrowing is None else borrowing
    lying = _on_lenders(lying, borrowing, controls)
    together = _wells_on_plate(lying.plate)
    hidden = _hidden_counts(controls, together)
    folds = list(_folds(plate, position, control, hidden, int(np.median(together.max(1))), rng))
    scores, sizes, cosines = [], [], []  # for each fold; the first and the last for each view too
    with progress.task("Scoring sham treatments", len(folds)) as advance:
        for rows in folds:
            visible = control.copy()
            visible[rows] = False
            seen = views(prepare(torch.tensor(rows, device=device), torch.tensor(visible, device=device)))
            members = _sham_wells(lying, plate[rows], position[rows], len(controls))
            sizes.append((members < len(rows)).sum(2))
            scores.append([_score(unit, members, sizes[-1]) for unit in seen])
            cosines.append([_pair_cosines(unit) for unit in seen])
            advance(1)
    if not folds:
        return []
    blind = ((together > 1) & (hidden[lying.plate] == 1)).any(1)  # one hidden well cannot show what a plate's share
    lacking = (borrowing[lying.plate] & (lying.plate >= 0)).sum(1)  # wells for which no plate was left to lend
    unrelated = np.array([_spread_and_tails(pairs) for pairs in np.concatenate(cosines, 1)])
    if treated_noise is not None and len(treated_noise) >= FEWEST_RESIDUALS:
        unrelated = np.maximum(unrelated, [_spread_and_tails(_pair_cosines(unit)) for unit in views(treated_noise)])
    by_view = zip(np.concatenate(scores, 2), unrelated, strict=True)
    nulls = [_summarise(score, np.hstack(sizes), pairs, lying, controls, lacking) for score, pairs in by_view]
    return [Shams(*(np.where(blind, np.nan, part)[lying.of_treatment] for part in null)) for null in nulls]


def arrangements(
    plate: np.ndarray, position: np.ndarray, treatment: np.ndarray, rng: np.random.Generator
) -> Arrangements:
    """The distinct ways in which the treatments' wells lie. Of many wells, a random few stand for all."""
    wells = np.flatnonzero(treatment >= 0)
    wells = wells[np.lexsort((rng.random(len(wells)), treatment[wells]))]
    wells = wells[_nth(treatment[wells]) < MOST_WELLS]
    wells = wells[np.lexsort((position[wells], plate[wells], treatment[wells]))]
    nth = _nth(treatment[wells])
    plates, positions = np.full((2, treatment.max() + 1, nth.max() + 1), -1)
    plates[treatment[wells], nth], positions[treatment[wells], nth] = plate[wells], position[wells]
    first = (positions[:, :, None] == positions[:, None]).argmax(2)
    distinct, inverse = np.unique(np.hstack([plates, first]), axis=0, return_inverse=True)
    return Arrangements(inverse.ravel(), *np.hsplit(distinct, 2))


def _on_lenders(lying: Arrangements, borrowing: np.ndarray, controls: np.ndarray) -> Arrangements:
    """``lying`` with each ``borrowing`` plate exchanged for another that has ``controls``, while any is left."""
    plates, first = lying.plate.copy(), lying.first.copy()
    lenders = np.argsort(-controls, kind="stable")[: np.count_nonzero(controls > 1)]
    for at in np.flatnonzero((borrowing[plates] & (plates >= 0)).any(1)):
        own = plates[at]
        wanting, spare = np.unique(own[borrowing[own] & (own >= 0)]), lenders[~np.isin(lenders, own)]
        for plate, lender in zip(wanting, spare, strict=False):
            own[own == plate] = lender
        order = np.where(own < 0, len(controls), own).argsort(kind="stable")
        plates[at], first[at] = own[order], (first[at, order, None] == first[at, order]).argmax(1)
    return Arrangements(lying.of_treatment, plates, first)


def _nth(ordered: np.ndarray) -> np.ndarray:
    """Each item's place in its run of equals."""
    return np.arange(len(ordered)) - np.searchsorted(ordered, ordered)


def _wells_on_plate(plates: np.ndarray) -> np.ndarray:
    """For each well of an arrangement, how many of its wells share that plate; 0 for padding."""
    return (plates[:, :, None] == plates[:, None]).sum(2) * (plates >= 0)


def _hidden_counts(controls: np.ndarray, together: np.ndarray) -> np.ndarray:
    """How many of each plate's ``controls`` to hide at a time: enough for a usual treatment, while some stay."""
    usual = max(int(np.median(together.max(1))), min(int(together.max()), 2))
    wanted = np.maximum(np.round(HIDDEN_SHARE * controls).astype(int), usual)
    return np.minimum(wanted, np.maximum(controls // 2, np.minimum(controls - 1, 2)))


def _folds(
    plate: np.ndarray,
    position: np.ndarray,
    control: np.ndarray,
    hidden: np.ndarray,
    together: int,
    rng: np.random.Generator,
) -> Iterator[np.ndarray]:
    """The wells to hide at each turn, by plate. A position is hidden on all plates at once, lest others tell of it."""
    if not hidden.any():
        return
    wells = np.flatnonzero(control)
    places, place = np.unique(position[wells], return_inverse=True)
    usual = np.median(hidden[hidden > 0])
    turns = math.ceil(np.median(np.bincount(plate[wells], minlength=len(hidden))[hidden > 0]) / usual)
    rounds = math.ceil(WANTED_SHAMS / (turns * max(usual // together, 1))) if usual > 1 else 1
    for _ in range(min(rounds, MOST_ROUNDS)):
        dealt = rng.permutation(len(places))[place]
        for turn in range(turns):
            queue = wells[np.lexsort(((dealt - turn * len(places) // turns) % len(places), plate[wells]))]
            yield queue[_nth(plate[queue]) < hidden[plate[queue]]]


def _sham_wells(lying: Arrangements, plate: np.ndarray, position: np.ndarray, plates: int) -> np.ndarray:
    """The shams (arrangements, shams, wells) among hidden wells with this rising ``plate``, padded with their count."""
    none, counts = len(plate), np.bincount(plate, minlength=plates + 1)  # the last plate, which is -1, has no wells
    starts, plate_of = counts.cumsum() - counts, lying.plate[:, None]
    is_first = lying.first == np.arange(lying.first.shape[1])
    nth_position = np.take_along_axis(is_first.cumsum(1) - 1, lying.first, 1)[:, None]
    turn = np.arange(min(counts.max(), MOST_PER_FOLD))[:, None]
    members = np.where(counts[plate_of] > 0, starts[plate_of] + (turn + nth_position) % counts[plate_of].clip(1), none)

    # Wells that share a position follow the first of them, wherever that position is hidden on their plate too.
    place = np.append(np.unique(position, return_inverse=True)[1], -1)
    grid = np.full((plates + 1, place.max() + 2), none)
    grid[plate, place[:-1]] = np.arange(none)
    following = grid[plate_of, place[np.take_along_axis(members, lying.first[:, None], 2)]]
    members = np.sort(np.where(following < none, following, members), 2)
    members[..., 1:][members[..., 1:] == members[..., :-1]] = none
    members[turn[:, 0] >= counts[lying.plate].max(1, keepdims=True)] = none  # these would repeat earlier ones
    return members


def _score(unit: Tensor, members: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """:func:`fisher_z` of each sham of ``members``; NaN for one of under two wells."""
    real = sizes > 1
    groups, padded = torch.tensor(members[real], device=unit.device), pad(unit, (0, 0, 0, 1))

    def length(block: slice) -> Tensor:
        return torch.linalg.vector_norm(embedding_bag(groups[block], padded, mode="sum"), dim=1)

    scores, size = np.full(sizes.shape, np.nan), sizes[real]
    if len(size):
        lengths = torch.cat(in_blocks(length, len(groups), 16 * unit.shape[1], unit.device, "Scoring")).cpu().numpy()
        scores[real] = fisher_z((lengths**2 / size - 1) / (size - 1), size)
    return scores


def _pair_cosines(unit: Tensor) -> np.ndarray:
    """The cosines between some of the hidden wells, wherever they lie."""
    some = unit[:: -(-len(unit) // PAIRED_WELLS)]
    return (some @ some.T).cpu().numpy()[np.triu_indices(len(some), 1)]


def _spread_and_tails(cosines: np.ndarray) -> tuple[float, float]:
    """The robust SD of ``cosines``, and their excess kurtosis if they have any."""
    if len(cosines) < 2 or not np.ptp(cosines):
        return 0.0, 0.0
    deviations = cosines.astype(np.float64) - np.median(cosines)
    kurtosis = np.mean(deviations**4) / np.mean(deviations**2) ** 2 - 3
    return MAD_TO_SD * float(np.median(np.abs(deviations))), max(float(kurtosis), 0.0)


def _summarise(
    scores: np.ndarray,
    sizes: np.ndarray,
    unrelated: np.ndarray,
    lying: Arrangements,
    controls: np.ndarray,
    lacking: np.ndarray,
) -> Shams:
    """Each arrangement's own mean, and a variance pooled over those with as many wells, plates and positions.

    Sharing a place can only add to either. So neither is let below that of ``unrelated`` wells (the SD and kurtosis of
    their cosines), as it would often be by chance among few shams. Their tails also weigh on the degrees of freedom.
    Where shams are ``lacking`` wells of their treatment, the part of the variance that more pairs average out is less.
    """
    real, used = np.isfinite(scores), lying.plate >= 0
    shams = real.sum(1)
    mean = np.nansum(scores, 1) / shams.clip(1)
    variance = np.nansum((scores - mean[:, None]) ** 2, 1) / shams.clip(1)
    spanned = (used & (np.diff(lying.plate, prepend=-1) != 0)).sum(1)
    positions = (used & (lying.first == np.arange(used.shape[1]))).sum(1)
    design = np.unique(np.stack([used.sum(1), spanned, positions], 1), axis=0, return_inverse=True)[1].ravel()

    # Shams overlap, so no more of them are independent than a plate has controls.
    independent = np.minimum(shams, (controls[lying.plate] * used).max(1))
    usable = independent > 1
    unbiased = variance * independent / (independent - 1).clip(1)
    pooled = np.bincount(design, unbiased * usable) / np.bincount(design, usable).clip(1)
    on_plate = np.zeros((design.max() + 1, len(controls) + 1))  # what a plate adds to the degrees of freedom
    np.maximum.at(on_plate, (design[:, None], lying.plate), ((independent - 1) * usable / spanned)[:, None])
    freedom = on_plate[:, :-1].sum(1)[design]
    wells = (sizes * real).sum(1) / shams.clip(1)
    pair_sd, kurtosis = unrelated
    sham_pairs, pairs = ((size * (size - 1) / 2).clip(1) for size in (wells, wells + lacking))
    of_shams = np.maximum(pooled[design], pair_sd**2 / sham_pairs)
    of_treatment = of_shams - pair_sd**2 * (1 / sham_pairs - 1 / pairs)
    spread = np.sqrt(of_treatment + of_shams / independent.clip(1)).clip(1e-6)
    known = usable & (freedom > FEWEST_CONTROLS - 1.5)
    freedom = 1 / (1 / freedom.clip(1) + kurtosis / (6 * pairs + 4 * kurtosis))  # Student's t has 6 / (freedom - 4)
    return Shams(*(np.where(known, part, np.nan) for part in (mean.clip(0), spread, freedom, wells + lacking)))

"""Each plate's samples beside their replicates on other plates, in a few features."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.arrayed import mixups
from hcs_torch.arrayed.dispensing import split_of_plates
from hcs_torch.arrayed.layout import WellIndex
from hcs_torch.arrayed.screen import Screen, has_doses
from hcs_torch.ops.plates.neighbours import ODD_WELL, SQUARE, STREAKS, as_low_nearby, odd_patches
from hcs_torch.ops.plates.normalize import correlation
from hcs_torch.ops.plates.readouts import is_rare_count, rounding_sd
from hcs_torch.ops.plates.scale import plate_levels, spread_about_zero
from hcs_torch.ops.segments import take, take_padded
from hcs_torch.ops.sort import mad, median

USUAL = 0.75  # the quantile of plates that stands for a good one, so that half of them may have failed
MOST_FEATURES = 16  # by which replicates are compared, evenly spread over all
CLIP = 5.0  # SDs; beyond it one well would decide a correlation
STRONG = 4.0  # SDs; noise takes one well in 40 plates beyond it
FEWEST_PAIRS = 24  # wells with a replicate on another plate
MOVED_R, MOVED_Z = 0.2, 5.0  # the gain in correlation when turned or shifted, and how far that is beyond chance
SWAPPED_Z = 6.0  # the same for the best of all other plates
AGREEING = 0.4  # the usual correlation from which disagreement means something
LEAST_AGREEMENT, GOOD_AGREEMENT, FULL_AGREEMENT = 0.25, 0.6, 0.8  # shares of the usual
UNTREATED_SD = 1.4  # times a plate's own, for its replicates to have had a treatment that it lacks
DEAD_GAP = 3.0  # SDs between two parts of a plate, and how many times its replicates' gap that must be
DEAD_FEATURES = 0.25  # the share that must show it; many, such as shapes, do not tell dead wells from living ones
COARSE = 3.0  # times the SD of rounding; a smaller MAD is 0 or one step, as chance has it
NO_SPREAD, ODD_SPREAD, WILD_SPREAD = 1e-6, 1.7, 3.0  # times the usual


class Replicates:
    """What the runs say of each other. ``trusted`` marks those that have not failed so far."""

    def __init__(self, screen: Screen, index: WellIndex) -> None:
        count = screen.features.shape[1]
        features = np.unique(np.linspace(0, count - 1, min(count, MOST_FEATURES)).round().astype(int)).tolist()
        self.index, self.dosed = index, has_doses(index.wells)
        self.raw = raw = screen.values(features, index.device)
        self.is_count = is_rare_count(raw)[:, None]
        samples = take_padded(raw, index.samples)
        level, gain, _ = plate_levels(samples)
        samples -= level[..., None]
        deviation = raw - take(level, index.run)
        self.relative = (deviation / take(gain, index.run)).float().masked_fill_(self.is_count, torch.nan)
        self.z = (deviation / take(spread_about_zero(samples), index.run)).clamp_(-CLIP, CLIP).float()
        self.stands_out = _is_strong(self.z)
        conditions = screen.runs["condition"]
        self.peers = [index.tensor(runs) for runs in conditions.groupby(conditions).indices.values()]
        spread = mad(samples) / gain
        sd = samples.square_().nanmean(2).sqrt_() / gain  # unlike the MAD, it grows with the hits
        spread = spread.where((median(spread) > COARSE * rounding_sd(raw))[:, None], sd)
        spread.masked_fill_(self.is_count | index.tensor(index.treatment_counts < FEWEST_PAIRS), torch.nan)
        self.log_spread = median(self._against_peers(spread).clamp_(min=NO_SPREAD / 2).log().T).float()
        self.log_sd = median((sd / median(sd)[:, None]).log().T).float()
        if screen.placed:
            # Gradients would agree, or agree when turned, whatever the wells hold.
            self.grid = index.grid(index.is_sample)
            grid = take_padded(self.z, self.grid)
            grid -= grid.nanmean(3, keepdim=True).where(_spread_out(grid, 3), 0)
            grid -= grid.nanmean(2, keepdim=True).where(_spread_out(grid, 2), 0)
            self.z = take(grid.flatten(1), index.place)

    def agreement(self, trusted: np.ndarray) -> np.ndarray:
        """Each run's correlation with its ``trusted`` replicates, in the features that replicate best."""
        if not self.index.has_replicate_plates:
            return np.full(self.index.runs, np.nan, np.float32)
        others = take_padded(self._trusting(self.z, trusted), self.index.samples)
        return self._compare(others, [self.z])[0][0]

    def copies(self) -> dict[int, int]:
        """The runs that only repeat another's values, each with that other.

        Of replicates the first stays. Of plates with different layouts, only one that its replicates bear out does.
        """
        copies: dict[int, int] = {}
        wells = self.index.wells
        for runs in mixups.equal_runs(self.index, self.raw.cpu().numpy()):
            contents = wells[wells["run"].isin(runs)].drop_duplicates(["well", "gene", "dose_label"])
            r = np.nan_to_num(self.agreement(~np.isin(np.arange(self.index.runs), runs))[runs])
            best = int(r.argmax())
            copies |= {int(run): int(runs[best]) for run in np.delete(runs, best)}
            if not contents["well"].is_unique and r[best] < MOVED_R:
                copies[int(runs[best])] = int(runs[best - 1])
        return copies

    def partly_dead(self, trusted: np.ndarray) -> np.ndarray:
        """The runs that fall into a living and a dead part, unlike their replicates or, without any, most plates."""
        living = take_padded(self.raw.float().masked_fill(self.is_count, torch.nan), self.grid)
        gap, halved = (part.cpu().numpy() for part in split_of_plates(living))
        expected = self._of_replicates(gap, trusted)
        if not self.dosed:  # high doses may well kill a part of one plate alone
            expected = np.where(np.isnan(expected), np.median(gap, 1, keepdims=True), expected)
        dead = halved & (gap > DEAD_GAP * np.maximum(expected, 1))
        return trusted & (dead.mean(0) >= DEAD_FEATURES) & (self.index.treatment_counts >= FEWEST_PAIRS)

    def patches(self, trusted: np.ndarray) -> np.ndarray:
        """The wells in a patch that stands out together, although they hold different treatments.

        Series of doses form such patches by right, so there it is a patch in which replicates differ. A streak of
        that kind is one series that failed, and nothing tells on which plate.
        """
        if self.dosed:
            values, shapes = self.relative - self._trusting(self.relative, trusted), [SQUARE]
            treatment = self.grid
        else:
            values, shapes = self.relative, [SQUARE, *STREAKS]
            treatment = self.index.tensor(np.append(pd.factorize(self.index.names)[0], -1))[self.grid]
        values = take_padded(values, self.grid)
        odd = odd_patches(values, treatment, shapes)
        if self.dosed and odd.any():  # where dead patches of two replicates overlap, those agree
            own = take_padded(self.relative, self.grid)
            margin = ODD_WELL * spread_about_zero(values.flatten(2))[..., None, None]
            odd |= as_low_nearby(own, odd & (values < 0), margin)
        return (odd.float().mean(0).flatten()[self.index.place] >= DEAD_FEATURES).cpu().numpy()

    def misplaced(self, trusted: np.ndarray, plates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Why each run fails if it is turned, shifted or swapped, and the runs of which only one of two can be."""
        reasons, moves = np.full(self.index.runs, "", object), mixups.moves(self.index)
        for way, move in reversed(moves.items()) if not self.dosed else ():
            lost = mixups.controls_match_moved(self.index, self.stands_out, move)
            reasons[lost] = f"its positive controls match the layout only when it is {way}"
        trusted = trusted & (reasons == "")
        if not self.index.has_replicate_plates:
            return reasons, np.zeros_like(trusted)
        ways, stranger = self._better_moved(trusted, moves), self._matching_strangers(trusted)
        suspect = (ways != "") | (stranger >= 0)
        if not suspect.any():
            return reasons, suspect
        has_witness = ~np.isnan(self.agreement(trusted & ~suspect))
        swapped = (stranger >= 0) & has_witness & ~suspect[stranger]  # two that match only each other share a flaw
        reasons[swapped] = "it matches " + plates[stranger[swapped]] + " instead of its replicates"
        sure = (ways != "") & (self._better_moved(trusted & ~suspect, moves) != "")
        reasons[sure] = "it matches its replicates only when " + ways[sure]
        return reasons, suspect & (reasons == "") & ~has_witness & trusted

    def faults(self, trusted: np.ndarray) -> np.ndarray:
        """Why each run fails, if it is unlike replicates that are themselves as usual."""
        r = self.agreement(trusted)
        usual = np.nanquantile(r[trusted], USUAL) if np.isfinite(r[trusted]).any() else np.nan
        spread, sd = self.log_spread.cpu().numpy(), self.log_sd.cpu().numpy()
        their_r, their_spread, their_sd = self._of_replicates(np.stack([r, spread, sd]), trusted)
        untreated = (their_sd - sd > np.log(UNTREATED_SD)) & (np.abs(their_sd) < np.abs(sd))
        odd = (np.abs(spread) > np.log(ODD_SPREAD)) & (np.abs(their_spread) < np.abs(spread) / 2)
        disagrees = (
            (usual >= AGREEING) & (r < LEAST_AGREEMENT * usual) & (odd | untreated | (their_r > GOOD_AGREEMENT * usual))
        )
        reasons = np.full(len(r), "", object)
        for at in np.flatnonzero(disagrees):
            reasons[at] = f"it disagrees with its replicates (r = {r[at]:.2f}; usually {usual:.2f})"
        for at in np.flatnonzero(
            odd & (spread > np.log(WILD_SPREAD)) & ~(r > np.fmax(AGREEING, FULL_AGREEMENT * usual))
        ):
            reasons[at] = f"its wells scatter {np.exp(spread[at]):.1f} times as widely as usual, unlike its replicates'"
        reasons[spread < np.log(NO_SPREAD)] = "most of its samples hold one value"
        return reasons

    def _against_peers(self, values: Tensor) -> Tensor:
        """``values`` (features, runs) over their median among the runs of the same condition."""
        ratio = torch.empty_like(values)
        for runs in self.peers:
            usual = median(values[:, runs])[:, None]
            ratio[:, runs] = values[:, runs] / usual.where(usual > 0, torch.nan)
        return ratio

    def _trusting(self, values: Tensor, trusted: np.ndarray) -> Tensor:
        return self.index.on_other_plates(values.where(self.index.tensor(trusted)[self.index.run], torch.nan))

    def _of_replicates(self, values: np.ndarray, trusted: np.ndarray) -> np.ndarray:
        """The ``values`` (kinds, runs) of the runs that hold each run's replicates."""
        if not self.index.has_replicate_plates:
            return np.full(values.shape, np.nan)
        by_well = take(self.index.tensor(np.where(np.isfinite(values), values, np.nan)), self.index.run)
        return median(take_padded(self._trusting(by_well, trusted), self.index.samples)).cpu().numpy()

    def _compare(self, others: Tensor, versions: list[Tensor]) -> tuple[np.ndarray, np.ndarray]:
        """The correlations (versions, runs) of z-scores with their replicates', and the pairs behind them."""
        found = [correlation(take_padded(z, self.index.samples), others) for z in versions]
        r, pairs = (torch.stack(part).float() for part in zip(*found, strict=True))
        r = r.where(pairs >= FEWEST_PAIRS, torch.nan)
        usual = median(r.nan_to_num(-torch.inf).amax(0).nan_to_num(neginf=torch.nan)).nan_to_num(-1)
        best = (usual >= usual.max() - usual.max().abs() / 2)[:, None]
        mean_r, mean_pairs = torch.stack([r, pairs]).where(best, torch.nan).nanmean(2).cpu().numpy()
        return mean_r, mean_pairs

    def _better_moved(self, trusted: np.ndarray, moves: dict[str, np.ndarray]) -> np.ndarray:
        """For each run, the move after which it matches its ``trusted`` replicates far better, or an empty text."""
        index, theirs = self.index, self._trusting(self.z, trusted)
        moved = [take_padded(self.z, index.tensor(move)) for move in moves.values()]
        r, pairs = self._compare(take_padded(theirs, index.samples), [self.z, *moved])
        better = (r[1:] > 2 * np.maximum(r[0], 0) + MOVED_R) & (r[1:] * np.sqrt(pairs[1:]) > MOVED_Z)
        strong = _is_strong(self.z), _is_strong(theirs)
        better |= np.stack([mixups.hits_match_moved(index, *strong, move) for move in moves.values()])
        best = np.where(better, np.nan_to_num(r[1:]), -np.inf).argmax(0)
        return np.where(better.any(0), np.array(list(moves), object)[best], "")

    def _matching_strangers(self, trusted: np.ndarray) -> np.ndarray:
        """For each run, one with other treatments that it matches far better than its replicates, or -1."""
        z = take_padded(self.z, self.grid).transpose(0, 1).flatten(1).nan_to_num_()
        z = torch.nn.functional.normalize(z * self.index.tensor(trusted)[:, None])
        r, best = (part.cpu().numpy() for part in (z @ z.T).fill_diagonal_(0).max(1))
        layouts = np.append(self.index.treatment, -1)[self.grid.flatten(1).cpu().numpy()]
        pairs = ((layouts >= 0) & (layouts[best] >= 0)).sum(1)
        is_stranger = 2 * ((layouts == layouts[best]) & (layouts >= 0)).sum(1) < pairs
        is_better = (r > 2 * np.maximum(self.agreement(trusted), 0) + MOVED_R) & (r * np.sqrt(pairs) > SWAPPED_Z)
        return np.where(is_stranger & is_better, best, -1)


def _is_strong(z: Tensor) -> np.ndarray:
    return (z.abs() > STRONG).any(0).cpu().numpy()


def _spread_out(grid: Tensor, axis: int) -> Tensor:
    """Whether a row or column has enough samples that their mean is no one well's."""
    return (~grid.isnan()).sum(axis, keepdim=True) > 3

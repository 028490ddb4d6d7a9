"""The plate stage: leave out the plates that failed, and put the others on one scale, free of position effects."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.arrayed.checks import check_neighbours, check_plates, check_position
from hcs_torch.arrayed.layout import WellIndex
from hcs_torch.arrayed.model import Normalised
from hcs_torch.arrayed.normalise import COUNT_ROOT, SKEW_ROOT, Normaliser
from hcs_torch.arrayed.options import PlateOptions
from hcs_torch.arrayed.quality import USED, Quality, judge_plates
from hcs_torch.arrayed.screen import Screen, has_doses
from hcs_torch.errors import InputError, counted, some
from hcs_torch.ledger import Ledger
from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.plates.normalize import correlation, present, thinned
from hcs_torch.ops.segments import take, take_padded
from hcs_torch.ops.sort import median, robust_sd
from hcs_torch.tables.identify import describe
from hcs_torch.tables.sequences import Strand

BYTES_PER_VALUE = 96  # float64 copies of one value: raw, corrected, padded, sorted, centred
CPU_BYTES = 64 << 20  # a block takes some thousand calls, during which threads wait for each other
MOST_MAPPED = 5_000_000  # values whose position effects are kept for the report's plate maps
FEWEST_FOR_PERCENT = 2  # negative controls on a plate; with fewer, its centre stands for them
LEAST_LEVEL = 0.25  # SDs; a readout that lies nearer to 0, such as a z-score, has no percentage
IN_PATCH = "in a patch that went wrong as a whole"
FEWEST_PAIRS = 3  # two points always correlate perfectly


@dataclass
class Plates:
    """The plates that passed, normalised. Tensors lie on the CPU."""

    wells: pd.DataFrame  # as `Screen.wells`
    conditions: pd.DataFrame  # as `Screen.conditions`
    features: pd.DataFrame  # name, usable, root, least_sd, by_controls, spill, and position: its SD over the noise's
    z: Tensor  # (features, wells) float32; the input's values under normalize=none
    position: Tensor  # (the first features, wells) what was taken off z
    centre: Tensor  # (features, runs): a well's corrected value is centre + z * scale, to the power of `root`
    scale: Tensor  # (features, runs)
    local: Tensor  # (features, spots) a further factor on the scale, where the rim, a row or a column is noisier
    spot: np.ndarray  # (wells,) each one's column of `local`
    control: Tensor  # (features, runs) the z of the negative controls, or without them that of the samples
    quality: Quality  # of all plates, failed ones too
    method: str  # the setting `normalize`
    position_removed: bool
    strand: Strand  # as `Screen.strand`

    def percent_of_control(self, features: slice | list[int], device: torch.device) -> Tensor:
        """Some features' corrected values (features, wells) as a percentage of their plates' negative controls."""
        run = torch.tensor(self.wells["run"].to_numpy(), device=device)
        parts = (self.z, self.centre, self.scale, self.local, self.control)
        z, centre, scale, local, control = (part[features].to(device) for part in parts)
        z = z * take(local, torch.tensor(self.spot, device=device))
        level = centre + control * scale
        if self.method != "none":
            level = level.where(level.abs() > LEAST_LEVEL * scale, torch.nan)
        ratio = (take(centre, run) + z * take(scale, run)) / take(level, run)
        if (root := self.features["root"].to_numpy()[features]).max() > 1:
            ratio = ratio.pow(torch.tensor(root[:, None], device=device))
        return 100 * ratio.nan_to_num_(torch.nan, torch.nan, torch.nan)

    def least_sd(self, runs: list[int] | slice = slice(None)) -> Tensor:
        """The SD (features,) that counting or rounding alone gives the z of a typical one of some ``runs``."""
        least = torch.tensor(self.features["least_sd"].to_numpy(), device="cpu")
        return (least / median(self.scale[:, runs])).float().nan_to_num_()

    def table(self, condition: str = "condition") -> pd.DataFrame:
        """Each well's identifiers and z-scores. ``condition`` is the name of that column."""
        about = self.wells[["plate", "condition", "well", "role", "gene", "reagent"]]
        about = about.rename(columns={"condition": condition})
        if (self.wells["dose_label"] != "").any():
            about = about.assign(dose=self.wells["dose_label"])
        return wide_table(about, self.z, self.features["name"])


def wide_table(about: pd.DataFrame, values: Tensor, names: pd.Series) -> pd.DataFrame:
    """The columns of ``about``, then ``values`` (columns, rows) under ``names``."""
    header = [f"{name} (feature)" if name in about else name for name in names]
    numbers = pd.DataFrame(values.cpu().numpy().T, columns=header, copy=False)
    return pd.concat([about.reset_index(drop=True), numbers], axis=1)


def correct_plates(
    screen: Screen,
    options: PlateOptions,
    device: torch.device,
    ledger: Ledger,
    *,
    leave_position: bool = False,
    unskew: bool = False,
) -> Plates:
    """Judge, normalise and check the plates of ``screen``, a block of features at a time.

    ``leave_position`` is for a caller that has a position model of its own. ``unskew`` is for one that tests single
    features in both directions: a skewed readout cannot fall by many SDs, but its cube root can.
    """
    with ledger.stage("judge plates"):
        index = WellIndex(screen.wells, device)
        quality = judge_plates(screen, index, options)
        used = (quality.runs["status"] == USED).to_numpy()
        failed = quality.runs[~used]
        for label, reason in zip(run_labels(failed), failed["reason"], strict=True):
            ledger.leave_out("plate", reason, [label])
        patched = screen.wells[quality.in_patch]
        ledger.leave_out("well", IN_PATCH, describe(patched))
        if not (kept := used[screen.wells["run"]] & ~quality.in_patch).all():
            screen = screen.only(kept)
            index = WellIndex(screen.wells, device)
    options = replace(options, position=False) if leave_position else options
    with ledger.stage("normalise"):
        normaliser = Normaliser(index, screen.placed, options, unskew)
        plates = _normalise(screen, normaliser, quality, ledger)
    check_plates(quality, ledger)
    if options.normalize == "auto" and options.position and screen.placed:
        check_position(plates.features, normaliser, ledger)
    check_neighbours(patched, plates.features, ledger)
    return plates


def note_doses(plates: Plates, ledger: Ledger) -> None:
    """Point to the experiment that fits curves, if the screen has doses."""
    if has_doses(plates.wells):
        ledger.note(
            "Treatments come at several doses, and each dose is scored by itself; experiment=doses fits curves."
        )


def _normalise(screen: Screen, normaliser: Normaliser, quality: Quality, ledger: Ledger) -> Plates:
    index, names = normaliser.index, screen.features.columns
    # float32: it halves the memory, and values that differ only by rounding become the ties that they are.
    z = torch.empty((len(names), len(screen.wells)), dtype=torch.float32, device="cpu")
    position = torch.empty_like(z[: max(MOST_MAPPED // len(screen.wells), 1)])

    def work(block: slice) -> dict[str, Tensor]:
        raw = screen.values(block, index.device)
        done = normaliser(raw)
        z[block].copy_(done.z)
        position[block].copy_(done.position[: len(position[block])])
        kept = ("centre", "scale", "root", "least_sd", "by_controls", "noisier", "local", "spill")
        return {name: getattr(done, name) for name in kept} | _described(raw, done, index)

    bytes_each = len(screen.wells) * BYTES_PER_VALUE
    blocks = in_blocks(work, len(names), bytes_each, index.device, "Normalising plates", CPU_BYTES)
    parts = {name: torch.cat([block[name] for block in blocks]).cpu() for name in blocks[0]}
    flags = {name: parts[name].numpy() for name in ("usable", "root", "least_sd", "by_controls", "position", "spill")}
    features = pd.DataFrame({"name": names, **flags})
    _account(features, parts, run_labels(screen.runs), normaliser.method, ledger)

    used = (quality.runs["status"] == USED).to_numpy()
    agreement = np.full((len(used), len(names)), np.nan, np.float32)
    agreement[used] = parts["replicate_r"].numpy().T
    quality.by_feature["replicate_r"] = agreement.repeat(len(quality.by_feature) // agreement.size)
    return Plates(
        wells=screen.wells,
        conditions=screen.conditions,
        features=features,
        z=z,
        position=position,
        centre=parts["centre"],
        scale=parts["scale"],
        local=parts["local"],
        spot=normaliser.spot,
        control=parts["control"],
        quality=quality,
        method=normaliser.method,
        position_removed=normaliser.removes_position or normaliser.method == "bscore",
        strand=screen.strand,
    )


def _described(raw: Tensor, done: Normalised, index: WellIndex) -> dict[str, Tensor]:
    """Of some features: the controls' level, the strength of position, the replicates' agreement, and what is lost."""
    samples, control = take_padded(done.z, index.samples), median(take_padded(done.z, index.negatives))
    if (few := index.negative_counts < FEWEST_FOR_PERCENT).any():
        control = median(samples).where(index.tensor(few), control)
    r = torch.full_like(control, torch.nan)
    if index.has_replicate_plates:
        r, pairs = correlation(samples, take_padded(index.on_other_plates(done.z), index.samples))
        r = r.where(pairs >= FEWEST_PAIRS, torch.nan)
    surface = take_padded(done.position, thinned(index.samples.flatten())).square_().nanmean(1).sqrt_()
    usable = present(take_padded(done.z, index.members))
    is_whole = bool((usable.sum(1) == raw.shape[1]).all())
    measured = usable if is_whole else present(take_padded(raw, index.members))
    return {
        "control": control,
        "position": surface / robust_sd(thinned(samples.flatten(1))).clamp_(min=1),
        "replicate_r": r,
        "lost": (measured > 0) & (usable == 0),
        "usable": (usable > 0).any(1),
        "missing": raw.shape[1] - measured.long().sum(1),
    }


def run_labels(runs: pd.DataFrame) -> np.ndarray:
    """The plate of each row, with its condition if it has one."""
    return (runs["plate"] + (" at " + runs["condition"]).where(runs["condition"] != "", "")).to_numpy(object)


def _account(features: pd.DataFrame, parts: dict[str, Tensor], labels: np.ndarray, method: str, ledger: Ledger) -> None:
    """Say what could not be normalised, and what was done otherwise than usual."""
    names, usable = features["name"], features["usable"]
    if not usable.any():
        raise InputError(
            f"no feature varies among the reference wells of a plate ({some(names)}); "
            "choose other features, or set normalize=none"
        )
    lost, missing = parts["lost"].numpy(), parts["missing"].numpy()
    where = (f"{names[at]}, {label}" for at in np.flatnonzero(lost.any(1) & usable) for label in labels[lost[at]])
    ledger.leave_out("feature of a plate", "no spread (MAD 0), or too few reference wells", where)
    ledger.leave_out("feature", "no values, or no spread (MAD 0) on any plate", names[~usable])
    if missing.any():
        ledger.note(
            f"Missing or infinite: {counted(missing.sum(), 'value')} in {counted((missing > 0).sum(), 'feature')}."
        )
    if (counts := names[(features["root"] == COUNT_ROOT) & usable]).size:
        ledger.note(f"Rare counts were scored by their square roots: {some(counts, 3)}.")
    if (skewed := names[(features["root"] == SKEW_ROOT) & usable]).size:
        ledger.note(f"Skewed readouts were scored by their cube roots: {some(skewed, 3)}.")
    if method == "auto" and (active := names[features["by_controls"] & usable]).size:
        ledger.note(f"The negative controls set the centre and scale, not the samples, for {some(active, 3)}.")
    if (noisy := labels[(parts["noisier"] > 1).float().mean(0).numpy() >= 0.5]).size:
        ledger.note(f"Noisier than the other plates, and scaled by their own spread: {some(noisy)}.")

"""Normalising a screen's plates, judging their quality, and averaging replicates."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.errors import InputError, counted, some
from hcs_torch.experiments.mram.method.screen import Screen
from hcs_torch.ledger import Ledger
from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.plates.normalize import FEWEST_REFERENCES, b_score, replicate_correlation, robust_z, separation
from hcs_torch.ops.segments import Segments, padded_members, take, take_padded
from hcs_torch.tables.roles import NEGATIVE, POSITIVE, SAMPLE

BYTES_PER_VALUE = 64  # float64 copies of one value: raw, padded, sorted, centred


@dataclass
class Plates:
    """A screen after normalisation."""

    wells: pd.DataFrame  # each well's identifiers and normalised values
    quality: pd.DataFrame  # Z', SSMD and replicate correlation by plate, time and feature
    reagents: Tensor  # (columns, reagents), replicates averaged
    columns: pd.DataFrame  # name, feature and time of each column of `reagents`


def normalise(screen: Screen, method: str, device: torch.device, ledger: Ledger) -> Plates:
    """Normalise every plate, time and feature by ``method``, a block of features at a time."""
    wells, names, times = screen.wells, screen.features.columns, len(screen.times)
    runs = wells.drop_duplicates("run")[["plate", "time"]].reset_index(drop=True)
    layout = _Layout(screen, runs, method, device)
    source = torch.tensor(screen.source, device=device)
    # float32: it halves the memory, and values that differ only by rounding become the ties that they are.
    z = np.empty((len(names), len(wells)), np.float32)
    reagents = torch.empty((len(names), times * len(screen.reagents)), device=device)

    def work(block: slice) -> tuple[Tensor, ...]:
        given = np.require(screen.features.iloc[:, block].to_numpy(np.float64).T, requirements=["C", "W"])
        raw = take(torch.from_numpy(given).to(device), source).nan_to_num_(torch.nan, torch.nan, torch.nan)
        scaled = layout.scale(raw)
        torch.from_numpy(z[block]).copy_(scaled.float())
        means = scaled if layout.alone else layout.replicates.mean(scaled)
        reagents[block] = take_padded(means.float(), layout.mean_of)
        measured, usable = (take_padded(part, layout.members).isnan().all(2).logical_not() for part in (raw, scaled))
        return measured & ~usable, raw.isnan().sum(1), layout.quality(raw, scaled)

    parts = in_blocks(work, len(names), len(wells) * BYTES_PER_VALUE, device, "Normalising plates")
    flat, missing, quality = (torch.cat(part).cpu().numpy() for part in zip(*parts, strict=True))
    reagents = reagents.view(len(names) * times, -1)
    columns = pd.DataFrame({"feature": names.repeat(times), "time": screen.times * len(names)})
    columns["name"] = columns["feature"] + ("@" + columns["time"] if times > 1 else "")
    usable = torch.cat([~rows.isnan().all(1) for rows in reagents.split(64)]).cpu().numpy()
    if not usable.any():
        raise InputError(
            f"no feature varies among the reference wells of a plate ({some(names)}); "
            "choose other features, or set normalize=none"
        )

    labels = (runs["plate"] + (" at " + runs["time"] if times > 1 else "")).to_numpy()
    partly = np.flatnonzero(flat.any(1) & usable.reshape(-1, times).any(1))
    where = (f"{names[at]}, {label}" for at in partly for label in labels[flat[at]])
    ledger.leave_out("feature of a plate", "no spread (MAD 0), or too few reference wells", where)
    ledger.leave_out("feature", "no values, or no spread (MAD 0) on any plate", columns["name"][~usable])
    if missing.any():
        ledger.note(
            f"Missing or infinite: {counted(missing.sum(), 'value')} in {counted((missing > 0).sum(), 'feature')}."
        )

    reagents = _without_blank_groups(
        reagents if usable.all() else reagents[torch.tensor(usable, device=device)], screen, ledger
    )
    about = wells[["plate", "time", "well", "role", "gene", "reagent"]]
    normalised = pd.DataFrame(
        z.T, columns=[f"{name} (feature)" if name in about else name for name in names], copy=False
    )
    return Plates(
        pd.concat([about, normalised], axis=1),
        _quality_table(quality, runs, names, layout),
        reagents,
        columns[usable].reset_index(drop=True),
    )


def _without_blank_groups(reagents: Tensor, screen: Screen, ledger: Ledger) -> Tensor:
    """A gene with no value at all cannot be ranked."""
    measured = torch.stack([~rows.isnan().all(0) for rows in reagents.split(64)]).any(0).cpu().numpy()
    kept = np.bincount(screen.reagents["group"], measured) > 0
    if kept.all():
        return reagents
    ledger.leave_out("gene", "no values", (screen.groups["gene"] + " " + screen.groups["plate"])[~kept].str.strip())
    return reagents[:, torch.tensor(screen.keep_groups(kept), device=reagents.device)]


class _Layout:
    """Which wells belong together, as index tensors."""

    def __init__(self, screen: Screen, runs: pd.DataFrame, method: str, device: torch.device) -> None:
        wells = screen.wells
        self.method, self.runs = method, len(runs)
        self.run, self.row, self.column, unit = (
            torch.tensor(wells[name].to_numpy(np.int64), device=device) for name in ("run", "row", "column", "unit")
        )
        self.members = padded_members(self.run, self.runs)
        sample, negative, positive = (wells["role"] == role for role in (SAMPLE, NEGATIVE, POSITIVE))
        reference = negative if method == "controls" else sample
        if method != "none":
            _require_references(wells, reference, runs, method)
        self.reference = self._wells(reference)
        if method == "bscore":
            self.row, self.column = self.row - 1, self.column - 1
            shape = (self.runs, int(self.row.max()) + 1, int(self.column.max()) + 1)
            at = torch.tensor(np.flatnonzero(sample), device=device)
            self.grid = at.new_full(shape, len(wells)).index_put_((self.run[at], self.row[at], self.column[at]), at)

        # A well without a gene has no replicates, and no place among the reagents.
        time = torch.tensor(pd.Index(screen.times).get_indexer(wells["time"]), device=device)
        places = len(screen.times) * len(screen.reagents)
        own = torch.arange(len(wells), device=device)
        place, self.replicate = (
            (time * len(screen.reagents) + unit).where(unit >= 0, places + own).unique(return_inverse=True)
        )
        self.replicates, self.alone = Segments.of(self.replicate), len(place) == len(wells)
        source = self.replicate.argsort() if self.alone else own[: len(place)]
        self.mean_of = own.new_full((places,), len(place)).index_put_((place[place < places],), source[place < places])

        self.against = NEGATIVE if negative.any() else SAMPLE
        self.baseline = self._wells(negative if negative.any() else sample)
        # Positive controls may pull in opposite directions, so each is judged by itself if it has the wells for it.
        counts = wells[positive].groupby(["gene", "run"]).size().groupby("gene").max()
        kinds = {str(gene): positive & (wells["gene"] == gene) for gene in counts.index[counts > 1]}
        self.positives = {
            name: self._wells(chosen) for name, chosen in (kinds or {"all" if positive.any() else "": positive}).items()
        }

    def _wells(self, chosen: pd.Series) -> Tensor:
        return padded_members(
            self.run.where(torch.tensor(chosen.to_numpy(bool), device=self.run.device), -1), self.runs
        )

    def scale(self, raw: Tensor) -> Tensor:
        if self.method == "bscore":
            return b_score(raw, self.run, self.row, self.column, self.grid)
        return raw if self.method == "none" else robust_z(raw, self.run, self.reference)

    def quality(self, raw: Tensor, scaled: Tensor) -> Tensor:
        """Z', SSMD and replicate correlation: (features, positive controls, runs, 3)."""
        baseline = take_padded(raw, self.baseline)
        agreement = raw.new_full(baseline.shape[:2], torch.nan)
        if not self.alone:
            agreement = replicate_correlation(scaled, self.replicate, self.replicates, self.members)
        judged = [separation(take_padded(raw, wells), baseline) for wells in self.positives.values()]
        return torch.stack([torch.stack([*pair, agreement], 2) for pair in judged], 1).float()


def _require_references(wells: pd.DataFrame, reference: pd.Series, runs: pd.DataFrame, method: str) -> None:
    if method == "bscore" and not wells["row"].all():
        raise InputError("normalize=bscore needs well positions, and the input has none; set columns.well")
    few = runs["plate"][np.bincount(wells["run"][reference], minlength=len(runs)) < FEWEST_REFERENCES].unique()
    if method == "controls" and len(few):
        raise InputError(
            f"normalize=controls needs {FEWEST_REFERENCES} negative controls on every plate, and {some(few)} "
            "have fewer; name them with negative_controls, or set normalize=samples"
        )
    if len(few) == runs["plate"].nunique():
        raise InputError(f"no plate has {FEWEST_REFERENCES} sample wells; check columns.plate, or set normalize=none")


def _quality_table(quality: np.ndarray, runs: pd.DataFrame, features: pd.Index, layout: _Layout) -> pd.DataFrame:
    feature, positive, run = np.indices(quality.shape[:3]).transpose(0, 3, 1, 2).reshape(3, -1)
    table = runs.iloc[run].reset_index(drop=True).assign(feature=features[feature])
    table["positive"] = np.array(list(layout.positives), dtype=object)[positive]
    table["against"] = layout.against
    table[["z_prime", "ssmd", "replicate_r"]] = quality.transpose(2, 0, 1, 3).reshape(-1, 3)
    return table

"""From a block of raw features to z-scores, by the default model or by a classical method."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.arrayed.layout import WellIndex
from hcs_torch.arrayed.model import LARGEST_Z, ConditionModel, Normalised
from hcs_torch.arrayed.options import PlateOptions
from hcs_torch.arrayed.screen import has_doses
from hcs_torch.errors import InputError, some
from hcs_torch.ops.plates.normalize import FEWEST_REFERENCES, b_score, centre_and_spread
from hcs_torch.ops.plates.readouts import POISSON_SD, is_rare_count, is_skewed, rounding_sd
from hcs_torch.ops.segments import take, take_padded

COUNT_ROOT, SKEW_ROOT = 2, 3  # the square root evens the noise of counts, and the cube root that of a skewed readout
DOSE_FOLLOWS_POSITION = 0.25  # the share of the variance of dose steps that rows or columns explain


class Normaliser:
    """Normalises each condition by itself, since a treatment or a later time changes the spread too."""

    def __init__(self, index: WellIndex, placed: bool, options: PlateOptions, unskew: bool) -> None:
        self.index, self.method, self.unskew, wells = index, options.normalize, unskew, index.wells
        self.grid = index.grid(index.is_sample) if self.method == "bscore" and placed else None
        wanted = self.method == "auto" and options.position and placed
        self.doses_in_the_way = wanted and _doses_follow_position(wells)
        self.conditions: list[tuple[Tensor, Tensor, ConditionModel]] = []  # each one's wells, runs and model
        self.spot = np.zeros(len(wells), np.int64)  # a number for each condition and place on the plate
        spots = 0
        for rows in wells.groupby("condition").indices.values() if self.method == "auto" else ():
            runs, run = np.unique(wells["run"].to_numpy()[rows], return_inverse=True)
            part = index if len(rows) == len(wells) else WellIndex(wells.iloc[rows].assign(run=run), index.device)
            model = ConditionModel(part, options.centre, position=wanted and not self.doses_in_the_way)
            self.conditions.append((index.tensor(rows), index.tensor(runs), model))
            self.spot[rows] = spots + model.spot.cpu().numpy()
            spots += model.spots
        self.removes_position = any(model.position is not None for *_, model in self.conditions)
        _require_references(index, placed, options, any(model.always_controls for *_, model in self.conditions))

    def __call__(self, raw: Tensor) -> Normalised:
        """Normalise ``raw`` (features, wells)."""
        if self.method != "auto":
            return self._classically(raw)
        is_count = is_rare_count(raw)
        skewed = torch.zeros_like(is_count)
        if self.unskew:
            skewed = is_skewed(take_padded(raw, self.index.samples), take_padded(raw, self.index.negatives))
        root = torch.where(is_count, COUNT_ROOT, torch.where(skewed, SKEW_ROOT, 1))
        values = raw
        if len(rooted := (root > 1).nonzero()[:, 0]):
            values = raw.index_copy(0, rooted, raw[rooted].pow(1 / root[rooted, None].to(raw.dtype)))
        least_sd = rounding_sd(values).masked_fill_(is_count, POISSON_SD)
        if len(self.conditions) == 1:
            return self.conditions[0][2].normalise(values, least_sd)._replace(root=root)
        parts = [model.normalise(take(values, wells), least_sd) for wells, _, model in self.conditions]
        wells = torch.cat([wells for wells, _, _ in self.conditions]).argsort()
        runs = torch.cat([runs for _, runs, _ in self.conditions]).argsort()
        orders = {"z": wells, "position": wells, "centre": runs, "scale": runs, "noisier": runs}
        joined = {name: take(torch.cat([getattr(x, name) for x in parts], 1), order) for name, order in orders.items()}
        return Normalised(
            **joined,
            root=root,
            least_sd=least_sd,
            by_controls=torch.stack([x.by_controls for x in parts]).any(0),
            local=torch.cat([x.local for x in parts], 1),
            spill=torch.stack([x.spill for x in parts]).amax(0),
        )

    def _classically(self, raw: Tensor) -> Normalised:
        index = self.index
        centre, scale = centre_and_spread(
            take_padded(raw, index.negatives if self.method == "controls" else index.samples)
        )
        if self.method == "none":
            centre, scale = torch.zeros_like(centre), torch.ones_like(scale)
        z = plain = (raw - take(centre, index.run)).div_(take(scale, index.run))
        if self.grid is not None:
            z, scale = b_score(raw, index.run, index.row - 1, index.column - 1, self.grid)
            plain = (raw - take(centre, index.run)).div_(take(scale, index.run))
        never = raw.new_zeros(len(raw), dtype=torch.bool)
        return Normalised(
            z=(z if self.method == "none" else z.clamp(-LARGEST_Z, LARGEST_Z)).float(),
            position=(plain - z).float(),
            centre=centre,
            scale=scale,
            root=torch.ones_like(never, dtype=torch.long),
            least_sd=never.to(raw.dtype),
            by_controls=never | (self.method == "controls"),
            noisier=torch.ones_like(scale),
            local=torch.ones_like(scale[:, :1]),
            spill=never.float(),
        )


def _doses_follow_position(wells: pd.DataFrame) -> bool:
    """Whether doses run along rows or columns, so that their effect would be taken for one of position."""
    if not has_doses(wells):
        return False
    dosed = wells[wells["dose_label"] != ""]
    step = dosed["dose"].fillna(0).groupby(dosed["gene"]).rank(method="dense", pct=True)
    on_plate = step - step.groupby(dosed["run"]).transform("mean")  # a series may have a plate for each dose
    explained = max(on_plate.groupby([dosed["run"], dosed[axis]]).transform("mean").var() for axis in ("row", "column"))
    return bool(explained > DOSE_FOLLOWS_POSITION * step.var())


def _require_references(index: WellIndex, placed: bool, options: PlateOptions, by_controls: bool) -> None:
    method, plates = options.normalize, index.wells.drop_duplicates("run")["plate"]
    if method == "bscore" and not placed:
        raise InputError("normalize=bscore needs well positions, and the input has none; set columns.well")
    if method == "controls" and (few := index.negative_counts < FEWEST_REFERENCES).any():
        raise InputError(
            f"normalize=controls needs {FEWEST_REFERENCES} negative controls on every plate, and "
            f"{some(plates[few].unique())} have fewer; name them with negative_controls, or set normalize=samples"
        )
    if method == "auto" and options.centre == "controls" and not index.negative_counts.any():
        raise InputError("the centre needs negative controls, and no well is one; name them with negative_controls")
    samples = np.bincount(index.wells["run"][index.is_sample], minlength=index.runs)
    by_samples = method in ("samples", "bscore") or (method == "auto" and not by_controls)
    if by_samples and (samples < FEWEST_REFERENCES).all():
        raise InputError(f"no plate has {FEWEST_REFERENCES} sample wells; check columns.plate, or set normalize=none")

"""A score, a rank and an FDR for every treatment and feature."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hcs_torch.arrayed.reagents import Library
from hcs_torch.arrayed.stage import Plates
from hcs_torch.ops.blocks import in_blocks
from hcs_torch.ops.multiple_testing import adjust
from hcs_torch.ops.plates.hits import Design, treatment_test
from hcs_torch.ops.segments import take
from hcs_torch.ops.sort import argsort
from hcs_torch.tables.roles import NEGATIVE, SAMPLE

BYTES_PER_VALUE = 96
CENTRE_VARIANCE = 1.2  # of a biweight of n wells, times n
MOST_TEXT_ROWS = 1_000_000  # in a longer table, names are categories, which take a tenth of the memory
DIRECTIONS = ("low", "high")


def treatment_names(table: pd.DataFrame) -> pd.Series:
    """The gene or compound of each row, with its dose if the screen has several."""
    return table["gene"] + (" @ " + table["dose"]).where(table["dose"] != "", "")


def score_table(plates: Plates, library: Library, by_seeds: Tensor | None, device: torch.device) -> pd.DataFrame:
    """A row a treatment and column of the ``library``, the most significant of each column first.

    ``by_seeds`` (columns, library reagents) is what their seeds add to the reagents.
    """
    groups, columns = library.groups[library.groups["role"] == SAMPLE], library.columns
    kinds = dict.fromkeys(("effect", "robust_z", "ssmd", "percent_of_control"), torch.float32)
    kinds |= {
        "p": torch.float64,
        "fdr": torch.float64,
        "treatment": torch.int32,
        "rank": torch.int32,
        "wells": torch.int32,
    }
    parts = {name: torch.zeros((len(columns), len(groups)), dtype=kind, device="cpu") for name, kind in kinds.items()}
    for condition, rows in columns.groupby("condition").indices.items():
        _score_condition(plates, library, str(condition), rows, by_seeds, device, parts)

    scored = (parts["wells"] > 0).flatten().numpy()
    column = np.arange(len(columns), dtype=np.int32).repeat(len(groups))
    flat = {name: parts.pop(name).flatten().numpy() for name in kinds}
    if not scored.all():
        column, flat = column[scored], {name: flat.pop(name)[scored] for name in kinds}
    about = {
        "treatment": _names(treatment_names(groups), flat["treatment"]),
        "feature": _names(columns["name"], column),
    }
    table = {
        **about,
        "effect": flat["effect"],
        "direction": _names(DIRECTIONS, (flat["effect"] > 0).astype(np.int8)),
        **{name: flat[name] for name in ("rank", "p")},
        "fdr": _over_features(flat["p"], flat["fdr"], device) if len(columns) > 1 else flat["fdr"],
        **{name: flat[name] for name in ("robust_z", "ssmd", "percent_of_control", "wells")},
        "unconfirmed": flat["wells"] < 2,
    }
    if len(plates.conditions) > 1:
        table["condition"] = _names(columns["condition"], column)
    if (groups["dose"] != "").any():
        table["dose"] = _names(groups["dose"], flat["treatment"])
    return pd.DataFrame(table, copy=False)


def _score_condition(
    plates: Plates,
    library: Library,
    condition: str,
    columns: np.ndarray,
    by_seeds: Tensor | None,
    device: torch.device,
    parts: dict[str, Tensor],
) -> None:
    """Fill the rows ``columns`` of ``parts``, which all belong to one condition."""
    here = plates.wells["condition"] == condition
    wells = np.flatnonzero(here & (plates.wells["role"] == SAMPLE) & (library.unit >= 0))
    if not len(wells):
        return
    reagents, reagent = np.unique(library.unit[wells], return_inverse=True)
    treatments, treatment = np.unique(library.reagents["group"].to_numpy()[reagents], return_inverse=True)
    design = Design(torch.tensor(reagent, device=device), torch.tensor(treatment, device=device))
    chosen, unit, numbers = (torch.tensor(x, device=device) for x in (wells, library.unit[wells], treatments))
    features = library.columns["at"].to_numpy()[columns]
    controls = (here & (plates.wells["role"] == NEGATIVE)).sum() / plates.wells["run"][here].nunique()
    control_error = np.where(plates.features["by_controls"], CENTRE_VARIANCE / max(controls, 1), np.nan)
    least_sd = plates.least_sd(plates.wells["run"][here].unique().tolist())

    def work(block: slice) -> None:
        rows, at = columns[block].tolist(), features[block].tolist()
        z = take(plates.z[at].to(device), chosen)
        corrected = z if by_seeds is None else z - take(by_seeds[rows], unit)
        test = treatment_test(
            corrected, design, torch.tensor(control_error[at], device=device), least_sd[at].to(device)
        )
        # Of equal p-values, such as those that one spoilt well sets, the larger effect comes first.
        order = argsort(test.log_p - 1e-9 * test.effect.abs())
        high = (test.effect > 0).gather(1, order)
        percent = take(plates.percent_of_control(at, device).float(), chosen)
        found = {
            "effect": test.effect,
            "p": test.log_p.exp(),
            "ssmd": test.ssmd,
            "wells": test.wells,
            "robust_z": design.treatment_wells.mean(z),
            "percent_of_control": design.treatment_wells.mean(percent),
        }
        found = {name: part.gather(1, order) for name, part in found.items()}
        found |= {
            "fdr": adjust(found["p"]),
            "treatment": numbers[order],
            "rank": high.cumsum(1).where(high, (~high).cumsum(1)),
        }
        for name, part in found.items():
            parts[name][rows, : len(treatments)] = part.to("cpu", parts[name].dtype)

    in_blocks(work, len(columns), len(plates.wells) * BYTES_PER_VALUE, device, "Scoring treatments")


def _over_features(p: np.ndarray, by_feature: np.ndarray, device: torch.device) -> np.ndarray:
    """The larger of the FDR within a feature and that over all, so that one cut holds for the whole table too."""
    overall = adjust(torch.tensor(p, device=device)).cpu().numpy()
    return np.maximum(by_feature, overall, out=by_feature)


def _names(names: Sequence[str] | pd.Series, at: np.ndarray) -> pd.Series:
    codes, distinct = pd.factorize(pd.Index(list(names)))
    if len(at) > MOST_TEXT_ROWS:
        return pd.Series(pd.Categorical.from_codes(codes.astype(np.int32)[at], distinct))
    return pd.Series(distinct.take(codes[at]))

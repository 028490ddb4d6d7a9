"""SCUDO's saved model."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from hcs_torch.experiments.scudo.method.design import design_of
from hcs_torch.experiments.scudo.method.model import ScudoModel, Setting
from hcs_torch.experiments.scudo.method.novelty import Limits, Reference
from hcs_torch.experiments.scudo.method.panels import Panels
from hcs_torch.io.model import load_model, save_model
from hcs_torch.ops.signatures.extract import Centre, Signatures
from hcs_torch.ops.signatures.ridge import Ridge

VERSION = 3


def write_model(model: ScudoModel, path: Path) -> None:
    """Write ``model``. It holds ranks and groups, but neither the samples' names nor their values."""
    ranked = model.ranked
    arrays = {"positions": ranked.positions[0], "up": ranked.up[0].int(), "down": ranked.down[0].int()}
    arrays |= {"group": model.group, "lifts": model.lifts} | ({"means": model.centre.means[0]} if model.centre else {})
    details = {
        "genes": model.genes.tolist(),
        "groups": model.groups,
        "log": model.centre.log if model.centre else None,
        "setting": _nan_as_null(model.setting._asdict()),
        "options": model.options,
        "evaluation": _nan_as_null(model.evaluation),
    }
    if panels := model.panels:
        arrays |= {"landmarks": panels.landmarks, **panels.ridge._asdict()}
        details["panels"] = panels.sizes
    if reference := model.reference:
        arrays |= {"profiles": reference.profiles, "markers": reference.markers, "marker_means": reference.means}
        details["reference"] = {
            "genes": reference.genes.tolist(),
            "sizes": reference.sizes,
            "limits": reference.limits._asdict(),
        }
        details |= {"sharpness": model.sharpness, "scatter": model.scatter, "lead": model.lead}
    save_model(path, "scudo", VERSION, {name: array.cpu().numpy() for name, array in arrays.items()}, details)


def read_model(paths: Sequence[Path]) -> ScudoModel:
    """Read a model of any release, onto the CPU."""
    stored, details, version = load_model(paths, "scudo", VERSION)
    if version < 2:  # groups were never levelled
        stored["lifts"], details["options"]["level_groups"] = np.zeros(len(details["groups"])), False
    arrays = {name: torch.from_numpy(array) for name, array in stored.items()}
    lengths = torch.tensor([len(details["genes"])], device="cpu")
    return ScudoModel(
        genes=pd.Index(details["genes"], dtype=object),
        ranked=Signatures(
            positions=arrays["positions"][None],
            up=arrays["up"].long()[None],
            down=arrays["down"].long()[None],
            lengths=lengths,
        ),
        groups=details["groups"],
        group=arrays["group"],
        lifts=arrays["lifts"],
        centre=Centre(arrays["means"][None], details["log"]) if "means" in arrays else None,
        setting=Setting(**_null_as_nan(details["setting"])),
        options=details["options"],
        evaluation=_null_as_nan(details["evaluation"]),
        panels=_panels(arrays, details["panels"]) if "panels" in details else None,
        reference=_reference(arrays, details["reference"]) if "reference" in details else None,
        sharpness=details.get("sharpness", math.nan),
        scatter=details.get("scatter", 0.0),
        lead=details["lead"] if "lead" in details else _lead(stored["group"], details["evaluation"]),
    )


def _lead(group: np.ndarray, evaluation: Mapping[str, Any]) -> float:
    """The lead over chance of a model that stores only its figures."""
    if not evaluation:
        return math.nan
    right = np.full(len(group), evaluation["balanced_accuracy"])
    lead = design_of(group, np.arange(len(group)), None).lead_over_chance(right)
    return lead * math.sqrt(evaluation["samples"] / len(group))


def _panels(arrays: Mapping[str, torch.Tensor], sizes: list[int]) -> Panels:
    ridge = Ridge(weights=arrays["weights"], intercepts=arrays["intercepts"])
    return Panels(sizes=sizes, landmarks=arrays["landmarks"], ridge=ridge)


def _reference(arrays: Mapping[str, torch.Tensor], details: Mapping[str, Any]) -> Reference:
    return Reference(
        genes=pd.Index(details["genes"], dtype=object),
        profiles=arrays["profiles"],
        markers=arrays["markers"],
        means=arrays["marker_means"],
        sizes=details["sizes"],
        limits=Limits(**details["limits"]),
    )


def _nan_as_null(numbers: Mapping[str, Any]) -> dict[str, Any]:
    return {name: None if pd.isna(value) else value for name, value in numbers.items()}


def _null_as_nan(numbers: Mapping[str, Any]) -> dict[str, Any]:
    return {name: math.nan if value is None else value for name, value in numbers.items()}

"""SCUDO's saved model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from hcs_torch.experiments.scudo.method.model import ScudoModel, Setting
from hcs_torch.io.model import load_model, save_model
from hcs_torch.ops.signatures.extract import Centre, Signatures

VERSION = 2


def write_model(model: ScudoModel, path: Path) -> None:
    """Write ``model``. It holds ranks and groups, but neither the samples' names nor their values."""
    ranked = model.ranked
    arrays = {"positions": ranked.positions[0], "up": ranked.up[0].int(), "down": ranked.down[0].int()}
    arrays |= {"group": model.group, "lifts": model.lifts} | ({"means": model.centre.means[0]} if model.centre else {})
    details = {
        "genes": model.genes.tolist(),
        "groups": model.groups,
        "log": model.centre.log if model.centre else None,
        "setting": model.setting._asdict(),
        "options": model.options,
        "evaluation": {name: None if pd.isna(value) else value for name, value in model.evaluation.items()},
    }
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
        ranked=Signatures(arrays["positions"][None], arrays["up"].long()[None], arrays["down"].long()[None], lengths),
        groups=details["groups"],
        group=arrays["group"],
        lifts=arrays["lifts"],
        centre=Centre(arrays["means"][None], details["log"]) if "means" in arrays else None,
        setting=Setting(**details["setting"]),
        options=details["options"],
        evaluation={name: float("nan") if value is None else value for name, value in details["evaluation"].items()},
    )

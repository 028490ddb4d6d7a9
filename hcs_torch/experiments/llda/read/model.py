"""Labeled LDA's saved model."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from hcs_torch.experiments.llda.method.model import LldaModel
from hcs_torch.experiments.llda.method.recipe import Recipe
from hcs_torch.io.model import load_model, save_model

VERSION = 1
_ARRAYS = ("alpha", "beta", "eta", "emitted", "shares", "unexplained")
_NAMES = ("identifiers", "genes", "functions", "experiments")


def write_model(model: LldaModel, path: Path) -> None:
    """Write ``model``."""
    details = {"recipe": asdict(model.recipe), **{name: getattr(model, name).tolist() for name in _NAMES}}
    save_model(path, "llda", VERSION, {name: getattr(model, name) for name in _ARRAYS}, details)


def read_model(paths: Sequence[Path]) -> LldaModel:
    """Read a model of any release."""

    arrays, details, _ = load_model(paths, "llda", VERSION)
    names = {name: pd.Index(details[name], dtype=object) for name in _NAMES}
    return LldaModel(Recipe(**details["recipe"]), **names, **{name: arrays[name] for name in _ARRAYS})

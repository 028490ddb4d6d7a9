"""The saved model of ``phenotypes``."""

from collections.abc import Sequence
from pathlib import Path

import torch

from hcs_torch.experiments.phenotypes.method.model import PhenotypeModel
from hcs_torch.io.model import load_model, save_model

VERSION = 1


def write_model(model: PhenotypeModel, path: Path) -> None:
    """Write ``model``."""
    save_model(path, "phenotypes", VERSION, *model.parts())


def read_model(paths: Sequence[Path]) -> PhenotypeModel:
    """Read a model of any release, onto the CPU."""
    arrays, details, _ = load_model(paths, "phenotypes", VERSION)
    return PhenotypeModel.of(arrays, details, torch.device("cpu"))

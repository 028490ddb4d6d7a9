"""Labeled LDA's saved model. Format 2 adds what its experiments did to every gene, and 3 their common response."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from hcs_torch.experiments.llda.method.model import Library, LldaModel
from hcs_torch.experiments.llda.method.recipe import Recipe
from hcs_torch.io.model import load_model, save_model

VERSION = 3
_ARRAYS = ("alpha", "beta", "eta", "emitted", "shares", "unexplained")
_NAMES = ("identifiers", "genes", "functions", "experiments")
_LIBRARY_ARRAYS = ("cells", "tails", "topic", "common")
_LIBRARY_NAMES = ("identifiers", "genes")


def write_model(model: LldaModel, path: Path) -> None:
    """Write a ``model`` that this release has fitted."""
    arrays = {name: getattr(model, name) for name in _ARRAYS}
    arrays |= {name: getattr(model.library, name) for name in _LIBRARY_ARRAYS}
    details = {"recipe": asdict(model.recipe), **{name: getattr(model, name).tolist() for name in _NAMES}}
    details["library"] = {name: getattr(model.library, name).tolist() for name in _LIBRARY_NAMES}
    save_model(path, "llda", VERSION, arrays, details)


def read_model(paths: Sequence[Path]) -> LldaModel:
    """Read a model of any release."""
    arrays, details, version = load_model(paths, "llda", VERSION)
    library = None
    if version == 2:
        arrays["common"] = np.zeros(len(details["library"]["genes"]), np.float32)
    if version > 1:
        library = Library(
            **{name: pd.Index(details["library"][name], dtype=object) for name in _LIBRARY_NAMES},
            **{name: arrays[name] for name in _LIBRARY_ARRAYS},
        )
    return LldaModel(
        recipe=Recipe(**{"plain_defects": version == 1, **details["recipe"]}),
        library=library,
        **{name: pd.Index(details[name], dtype=object) for name in _NAMES},
        **{name: arrays[name] for name in _ARRAYS},
    )

"""A run without input: simulated files, the keys that name them, and the command that would analyse them."""

import os
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from hcs_torch.options import as_typed
from hcs_torch.run.config import RunConfig

OF_ONE_RUN = {"out", "overwrite", "report", "progress"}  # keys that a command to repeat the analysis leaves out


@dataclass(frozen=True, kw_only=True)
class Demo:
    """What ``write(folder, config)`` of an experiment's ``demo.py`` has put in the folder."""

    files: Mapping[str, str]  # by key: a file or a subfolder
    found: Callable[[Any, Path], list[str]]  # from the result and its folder: how much of the planted truth it holds
    settings: Mapping[str, Any] = field(default_factory=dict)  # other keys that these files need

    def applied_to(self, config: RunConfig, folder: Path) -> RunConfig:
        """``config`` with the demo's keys, but for those that the user has set."""
        keys = {**{key: str(folder / name) for key, name in self.files.items()}, **self.settings}
        chosen = changed_settings(config)
        unset = {key: value for key, value in keys.items() if key not in chosen}
        return replace(config, decimal="auto", **unset)  # the user's decimal mark is not that of these files


def changed_settings(config: RunConfig) -> dict[str, Any]:
    """The keys that are not at their defaults. A table in memory has no truth value, so their texts are compared."""
    defaults = type(config)()
    values = {key.name: getattr(config, key.name) for key in fields(config)}
    return {key: value for key, value in values.items() if as_typed(value) != as_typed(getattr(defaults, key))}


def command_for(config: RunConfig) -> str:
    """The line to type for the analysis of ``config``."""
    chosen = {key: value for key, value in changed_settings(config).items() if key not in OF_ONE_RUN}
    ordered = {"experiment": config.NAME, "input": config.input} | chosen
    program = os.environ.get("HCS_TORCH_COMMAND", "hcs-torch")  # scripts/run puts its own name there
    return shlex.join([program, *(as_override(key, value) for key, value in ordered.items())])


def as_override(key: str, value: Any) -> str:
    """A setting as the command takes it.

    >>> as_override("features", ["Area", "Intensity"]), as_override("columns", {"gene": "Symbol"})
    ('features=[Area,Intensity]', 'columns={gene:Symbol}')
    """
    return f"{key}={as_typed(value)}"

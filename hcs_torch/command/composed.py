"""Composing a job's settings with Hydra; and what it refuses, in our words."""

import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from hcs_torch.command.overrides import unpack
from hcs_torch.errors import InputError, suggest
from hcs_torch.experiments import EXPERIMENTS
from hcs_torch.run.config import RunConfig

CONFIGS = "hcs_torch.configs"
PRIMARY = "config"  # the one among them that composing begins with
MENDABLE = (InputError, OSError, HydraException, OmegaConfBaseException, YAMLError)
# Hydra's keys that would have no effect here, and what to do instead.
UNUSED_KEYS = {
    "hydra.job.chdir": "a run stays in the current folder; name its results with out",
    "hydra.job.env_set": "set the variables before the command; jobs inherit them",
    "hydra.output_subdir": "run.json in out holds every setting",
    "hydra.callbacks": "a run calls none; use the Python functions",
}


def register_schemas() -> None:
    """Tell Hydra each experiment's keys and defaults, and how many GPUs a job of it needs."""
    for name, kind in EXPERIMENTS.items():
        defaults = {**asdict(kind()), "method": name, "columns": dict.fromkeys(kind.COLUMNS)}
        ConfigStore.instance().store(name, defaults, group="schema", package="_global_")
    OmegaConf.register_new_resolver("gpus_needed", _gpus_needed, replace=True)


def _gpus_needed(*, _root_: DictConfig) -> int | None:
    kind, device = EXPERIMENTS.get(_root_.get("method")), _root_.get("device", "auto")
    wanted = kind.USES_GPU if kind and device == "auto" else device != "cpu"
    return 1 if wanted else None


@contextmanager
def composing(config_dir: str | None, config_name: str) -> Iterator["Composer"]:
    """Yield a composer of our configs, and of the user's in ``config_dir``."""
    if config_dir is not None and not Path(config_dir).is_dir():
        raise InputError(f"--config-dir {config_dir}: no such folder; check the path (from {Path.cwd()})")
    folder = None if config_dir is None else Path(config_dir).absolute()
    # Hydra looks for the primary config in one place, and only for the others along its search path.
    if folder and config_name != PRIMARY:
        with hydra.initialize_config_dir(str(folder), job_name="hcs-torch", version_base="1.3"):
            yield Composer(f"pkg://{CONFIGS}", config_name)
    else:
        with hydra.initialize_config_module(CONFIGS, job_name="hcs-torch", version_base="1.3"):
            yield Composer(f"file://{folder}" if folder else None, config_name)


class Composer:
    """Turns overrides into configs. All that it composes share one time for ``${now:...}``."""

    def __init__(self, further_configs: str | None, config_name: str) -> None:
        self._config_name = config_name
        self._search_path: list[str] = []
        if further_configs is not None:
            self._search_path = [f"hydra.searchpath=[{QuotedString(further_configs, Quote.single).with_quotes()}]"]
        self._resolved_before: DictConfig | None = None

    def combinations(self, overrides: list[str]) -> list[list[str]]:
        """The overrides of each job of a sweep: every combination of the keys' values."""
        parser = OverridesParser.create(config_loader=GlobalHydra.instance().config_loader())
        by_key = {parsed.key_or_group: _alternatives(parsed) for parsed in parser.parse_overrides(overrides)}
        if not all(by_key.values()):
            raise InputError("the sweep has no job, as a key has no value; check each range()")
        return [list(combination) for combination in itertools.product(*by_key.values())]

    def compose(self, overrides: list[str], job_number: int = 0) -> DictConfig:
        """One job's config, with Hydra's own part. ``${hydra:...}`` refers to it until the next is composed."""
        composed = hydra.compose(self._config_name, [*self._search_path, *overrides], return_hydra_config=True)
        for key, remedy in UNUSED_KEYS.items():
            if OmegaConf.select(composed, key):
                raise InputError(f"{key} would have no effect: {remedy}")
        composed.hydra.job.num, composed.hydra.job.id = job_number, str(job_number)
        HydraConfig.instance().set_config(composed)
        OmegaConf.set_readonly(composed.hydra, False)
        if self._resolved_before is not None:
            OmegaConf.copy_cache(self._resolved_before, composed)
        self._resolved_before = composed
        return composed

    @staticmethod
    def settings(composed: DictConfig) -> dict[str, Any]:
        """A job's own settings, with their references resolved."""
        return {str(key): unpack(plain(composed[key])) for key in composed if key != "hydra"}


def plain(value: Any) -> Any:
    """A value of a config as plain lists and dicts, with its references resolved."""
    return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value


def _alternatives(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [cast(str, override.input_line)]
    if not override.is_discrete_sweep():
        raise InputError(f"{override.input_line} has no list of values; give them with commas, or as a range()")
    try:
        return [f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()]
    except ValueError as error:
        raise InputError(f"{override.key_or_group} has no list of values: {error}") from None


def run_config(settings: dict[str, Any], default_out: str | None = None) -> RunConfig:
    """The config of the experiment that ``settings`` choose."""
    if str(settings.get("method")) not in EXPERIMENTS:
        raise InputError(f"no experiment is chosen; add experiment=NAME, one of {', '.join(EXPERIMENTS)}")
    if "experiment" in settings:  # where Hydra puts the keys of a file that names no package
        raise InputError("the experiment's file lacks its first line, `# @package _global_`; add it")
    chosen = {key: value for key, value in settings.items() if key != "method"}
    if chosen.get("out") is None:
        chosen["out"] = default_out
    return EXPERIMENTS[settings["method"]].of(chosen)


def explain(error: Exception) -> Exception:
    """Hydra's complaint as one line with a remedy; any other error as it is."""
    if isinstance(error, YAMLError):
        return InputError(f"a config file is not valid YAML: {' '.join(str(error).split())}")
    if not isinstance(error, HydraException | OmegaConfBaseException):
        return error
    first = next(iter(str(error).strip().splitlines()), "Hydra cannot combine these settings")
    if missing := re.search("Could not find '(experiment|cluster)/(.*)'", first):
        known = getattr(error, "options", None) or EXPERIMENTS
        return InputError(f"there is no {missing[1]} {missing[2]!r}; {suggest(missing[2], known)}")
    if re.search("Could not find 'hydra/launcher/submitit_(slurm|local)'", first):
        return InputError("cluster= needs hydra-submitit-launcher; pip install it, or hcs_torch's extra [cluster]")
    if key := re.search(r"Could not override 'hydra\.launcher\.(.*)'", first):
        return InputError(f"there is no key 'cluster.{key[1]}'; set cluster=slurm, whose keys `--cfg hydra` shows")
    if swept := re.search("Ambiguous value for argument '\\+*(.*)'", first):
        return InputError(f"{swept[1]} gives several values where there is no sweep; give one")
    return InputError(f"{first.rstrip('.')}; write settings as key=value, and see --help")

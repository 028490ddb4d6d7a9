"""What Hydra has composed, as an experiment's config; and what it has refused, in our words."""

import re
from typing import Any, cast

from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from hcs_torch.command import overrides
from hcs_torch.errors import InputError, suggest
from hcs_torch.experiments import EXPERIMENTS
from hcs_torch.run.config import RunConfig

MENDABLE = (InputError, OSError, HydraException, OmegaConfBaseException)


def settings_of(composed: DictConfig) -> dict[str, Any]:
    """A job's own settings, with their references resolved."""
    own = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    OmegaConf.copy_cache(composed, own)  # the time that ${now:...} stands for
    settings = cast(dict[str, Any], OmegaConf.to_container(own, resolve=True))
    return {key: overrides.unpack(value) for key, value in settings.items()}


def run_config(settings: dict[str, Any]) -> RunConfig:
    """The config of the experiment that ``settings`` choose."""
    if settings.get("method") not in EXPERIMENTS:
        raise InputError(f"no experiment is chosen; add {' or '.join(f'experiment={name}' for name in EXPERIMENTS)}")
    return EXPERIMENTS[settings["method"]].of({key: value for key, value in settings.items() if key != "method"})


def explain(error: Exception) -> Exception:
    """Hydra's complaint as one line with a remedy; any other error as it is."""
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

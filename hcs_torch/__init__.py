"""From raw screening files to ranked hits, in batched PyTorch. Each function is one experiment of the command."""

from importlib import import_module
from typing import TYPE_CHECKING

from hcs_torch.errors import InputError
from hcs_torch.version import __version__

__all__ = [
    "InputError",
    "__version__",
    "context",
    "count",
    "doses",
    "hitselect",
    "images",
    "llda",
    "mram",
    "phenotypes",
    "plates",
    "profiles",
    "scudo",
]

if TYPE_CHECKING:
    from hcs_torch import functional as functional
    from hcs_torch.experiments.context.api import context
    from hcs_torch.experiments.count.api import count
    from hcs_torch.experiments.doses.api import doses
    from hcs_torch.experiments.hitselect.api import hitselect
    from hcs_torch.experiments.images.api import images
    from hcs_torch.experiments.llda.api import llda
    from hcs_torch.experiments.mram.api import mram
    from hcs_torch.experiments.phenotypes.api import phenotypes
    from hcs_torch.experiments.plates.api import plates
    from hcs_torch.experiments.profiles.api import profiles
    from hcs_torch.experiments.scudo.api import scudo
else:
    # Loaded when first used, so that the command is ready for a Ctrl-C from its first instant.
    def __getattr__(name: str) -> object:
        if name == "functional":
            return import_module(f"{__name__}.functional")
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.experiments.{name}.api"), name)

    def __dir__() -> list[str]:
        return [*__all__, "functional"]

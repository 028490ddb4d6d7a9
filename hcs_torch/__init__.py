"""From raw screening files to ranked hits, in batched PyTorch. Each function is one experiment of the command."""

from hcs_torch.errors import InputError
from hcs_torch.experiments.context.api import context
from hcs_torch.experiments.hitselect.api import hitselect
from hcs_torch.experiments.images.api import images
from hcs_torch.experiments.llda.api import llda
from hcs_torch.experiments.mram.api import mram
from hcs_torch.experiments.phenotypes.api import phenotypes
from hcs_torch.experiments.scudo.api import scudo
from hcs_torch.version import __version__

__all__ = ["InputError", "__version__", "context", "hitselect", "images", "llda", "mram", "phenotypes", "scudo"]

"""The experiments: each one's settings, and its way from files through the method to files.

Importing them loads neither torch nor pandas, so help and refusals come at once.
"""

from hcs_torch.experiments.context.api import ContextConfig
from hcs_torch.experiments.count.api import CountConfig
from hcs_torch.experiments.doses.api import DosesConfig
from hcs_torch.experiments.hitselect.api import HitselectConfig
from hcs_torch.experiments.images.api import ImagesConfig
from hcs_torch.experiments.llda.api import LldaConfig
from hcs_torch.experiments.mram.api import MramConfig
from hcs_torch.experiments.phenotypes.api import PhenotypesConfig
from hcs_torch.experiments.plates.api import PlatesConfig
from hcs_torch.experiments.profiles.api import ProfilesConfig
from hcs_torch.experiments.scudo.api import ScudoConfig
from hcs_torch.run.config import RunConfig

CONFIGS = (
    CountConfig,
    HitselectConfig,
    PlatesConfig,
    MramConfig,
    DosesConfig,
    ImagesConfig,
    PhenotypesConfig,
    ProfilesConfig,
    ScudoConfig,
    LldaConfig,
    ContextConfig,
)
EXPERIMENTS: dict[str, type[RunConfig]] = {config.NAME: config for config in CONFIGS}

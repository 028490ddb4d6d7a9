import pytest

from hcs_torch.experiments.profiles.api import profiles
from hcs_torch.experiments.profiles.simulate import profile_screen


@pytest.fixture(scope="session")
def screen():
    return profile_screen(compounds=24, replicates=3, mechanisms=3, features=80, moved_features=20, effect=3)


@pytest.fixture(scope="session")
def result(screen, tmp_path_factory):
    """A whole run; its folder is `result.folder`."""
    folder = tmp_path_factory.mktemp("profiles")
    found = profiles(screen.wells, out=folder, device="cpu")
    found.folder = folder
    return found

"""The experiment ``profiles``: wells to profiles, active treatments, neighbours and mechanisms."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Unpack

from hcs_torch.experiments.profiles.options import ProfilesOptions
from hcs_torch.io.files import TABLE_SUFFIXES
from hcs_torch.options import option
from hcs_torch.run.config import RunConfig
from hcs_torch.run.keys import NameList, RunKeys, TableSource
from hcs_torch.run.runner import result_of, with_settings

if TYPE_CHECKING:
    from anndata import AnnData

    from hcs_torch.experiments.profiles.method.result import ProfilesResult
    from hcs_torch.run.result import Result


@dataclass(frozen=True, kw_only=True)
class ProfilesConfig(ProfilesOptions, RunConfig):
    """Profiles: find the active treatments of a Cell Painting screen, and those that act alike."""

    NAME: ClassVar[str] = "profiles"
    TITLE: ClassVar[str] = "Profiles"

    input: Any = option(
        None,
        "a row a well or a cell: tables, AnnData, CellProfiler's exports or an images run (default: simulated)",
        files=(*TABLE_SUFFIXES, ".sqlite", ".sqlite3", ".db", ".h5ad"),
    )
    layout: Any = option(None, "each well's treatment, if the input does not say: tables or grids", files=True)


class ProfilesKeys(RunKeys, total=False):
    """The further keys of :func:`profiles`."""

    control: NameList
    features: NameList
    exclude_features: NameList
    aggregate: Literal["mean", "median"]
    normalize: Literal["controls", "none"]
    position: bool
    select: bool
    whiten: bool
    fdr: float
    neighbours: int | None


@with_settings(ProfilesConfig)
def profiles(
    input: "TableSource | AnnData | Result | None" = None,
    layout: "TableSource | None" = None,
    **settings: Unpack[ProfilesKeys],
) -> "ProfilesResult":
    """Profile the wells of an imaging screen, as ``hcs-torch experiment=profiles`` does.

    ``input`` is a path, a DataFrame or AnnData, with a row a well or a cell, or the result of ``images``. Nothing is
    written unless ``out`` is given. Without ``input``, a simulated screen is analysed.

    >>> result = profiles()
    >>> len(result.activity), int((result.mechanisms["fdr"] < 0.05).sum())
    (160, 8)
    """
    return result_of(ProfilesConfig, {"input": input, "layout": layout, **settings})

"""Types for the experiments' Python functions, so that an editor completes their keys and mypy checks them.

Each experiment adds its own keys to :class:`RunKeys`. A test holds them to its config's fields.
"""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Literal, TypeAlias, TypedDict

if TYPE_CHECKING:
    import pandas as pd

PathName: TypeAlias = str | PathLike[str]
Paths: TypeAlias = PathName | Iterable[PathName]  # files, folders or globs
TableSource: TypeAlias = "Paths | pd.DataFrame"
NameList: TypeAlias = str | Iterable[str]  # one name or glob, or several
GeneSource: TypeAlias = "Paths | pd.DataFrame | Mapping[str, Iterable[str]]"  # also a plain list of genes


class RunKeys(TypedDict, total=False):
    """The keys of every experiment."""

    columns: Mapping[str, str]
    device: str
    block_mb: float | None
    seed: int
    out: PathName | None
    overwrite: bool
    report: bool
    progress: bool
    decimal: Literal["auto", "point", "comma"]

"""The settings that every experiment has, and what an experiment hands back."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from hcs_torch.errors import InputError
from hcs_torch.ledger import Ledger
from hcs_torch.options import Options, option

if TYPE_CHECKING:
    from hcs_torch.report import Report

Files = Mapping[str, list[Path]]  # by the key that named them


@dataclass
class Outcome:
    """A finished analysis, ready to be written."""

    result: Any  # what the Python function returns
    files: Mapping[str, Any]  # by name: a table, or a function that writes the path it is given
    summary: list[str]  # the answer, in a few sentences
    sections: Callable[[], "Report"]  # builds the report, unless report=false
    figures: Mapping[str, float]  # headline numbers, by which a sweep compares its jobs
    written: list[str] = field(default_factory=list)  # files and folders that `analyse_into` has written itself
    folder: Path | None = None  # where the runner has put them all

    @property
    def ledger(self) -> Ledger:
        """What the run left out and assumed."""
        return self.result.ledger


@dataclass(frozen=True, kw_only=True)
class RunConfig(Options):
    """An experiment is a subclass: its own settings, and nothing that loads torch or pandas."""

    NAME: ClassVar[str]
    TITLE: ClassVar[str]
    DEMO: ClassVar[str] = "this is a simulated screen"  # what the summary says where there is no input
    USES_GPU: ClassVar[bool] = True  # whether it has enough work for a GPU that a cluster should give it one
    RESUMES: ClassVar[bool] = False  # whether `analyse_into` can carry on from what it wrote before a kill

    input: Any = option(None, "a file, a folder, a glob or a list (default: a simulated screen)", files=True)
    out: str | None = option(None, "the folder for the results (default: a new dated one under results/)")
    overwrite: bool = option(False, "replace the results of an earlier run in `out`")
    report: bool = option(True, "write report.html")
    progress: bool = option(True, "show the progress of long steps")
    decimal: Literal["auto", "point", "comma"] = option("auto", "the decimal mark, for files that leave it open")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.out == "":
            raise InputError("out is empty; name a folder")
        for key, value in [*vars(self).items()]:
            object.__setattr__(self, key, _lasting(value))

    def out_folder(self) -> Path | None:
        """The folder that ``out`` names."""
        return None if self.out is None else Path(os.path.expanduser(self.out))  # noqa: PTH111 (~ may begin a name)

    def analyse(self, files: Files, ledger: Ledger) -> Outcome:
        """Read ``files``, run the method, and say what to write: ``analyse`` of the experiment's ``run.py``."""
        return self.program(ledger).analyse(self, files, ledger)

    def program(self, ledger: Ledger, module: Literal["run", "demo"] = "run") -> ModuleType:
        """The experiment's ``run.py`` or ``demo.py``. They load torch and pandas, so they wait until there is work."""
        with ledger.stage("import"):
            return import_module(f"hcs_torch.experiments.{self.NAME}.{module}")

    def analyse_into(self, staging: Path, files: Files, ledger: Ledger) -> Outcome:
        """:meth:`analyse` for a run that is written. Results too large for memory go to ``staging`` as they come."""
        return self.analyse(files, ledger)

    def bulk(self, files: Files) -> Files:
        """The files that are too many to checksum; their names, sizes and times stand for them."""
        return {}


def table_files(tables: Mapping[str, Any], large: Collection[str] = ()) -> dict[str, Any]:
    """``tables`` by the names of their files: CSV, but Parquet for those that are as ``large`` as the input."""
    return {f"{name}.{'parquet' if name in large else 'csv'}": table for name, table in tables.items()}


def in_memory(value: object) -> bool:
    """Whether a setting that may name files holds the data itself."""
    return not isinstance(value, str | int | os.PathLike | list | tuple | set | Iterator)


def listed(value: Any) -> list[Any]:
    """A setting that takes one item or several as a list."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _lasting(value: Any) -> Any:
    """``value`` with lists for its generators: the record reads it again, and so does a second attempt."""
    if isinstance(value, Mapping) and any(isinstance(item, Iterator) for item in value.values()):
        return {key: _lasting(item) for key, item in value.items()}
    return list(value) if isinstance(value, Iterator) else value

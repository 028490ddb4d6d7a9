"""Finding input files, and naming them."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from pathlib import Path

from hcs_torch.errors import InputError, some
from hcs_torch.io.demo_files import refuse_mixed, without_demo_inputs
from hcs_torch.io.records import RECORD, read_record
from hcs_torch.io.sweep_jobs import of_present_jobs
from hcs_torch.io.walk import STORE, files_below, is_store, matching_paths, require_reachable
from hcs_torch.ledger import Ledger

TABLE_SUFFIXES = (
    *(".csv", ".tsv", ".tab", ".txt", ".gmt", ".gmx", ".grp"),
    *(".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".pq"),
)
MODEL_SUFFIXES = (".safetensors",)
_FILE_NAME = re.compile(rf"(?i)({'|'.join(map(re.escape, TABLE_SUFFIXES))}|\.sif|\.rnk|\.gz|\.zip)$")

Source = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def find_files(
    source: Source, key: str, suffixes: Collection[str] = (), ledger: Ledger | None = None
) -> tuple[list[Path], list[Path]]:
    """The files that ``source`` (a file, folder, glob or a list of them) names, and the others in its folders.

    Of a sweep, only its present jobs count. ``ledger`` is told of any others, and of results that are passed over.
    """
    ledger = ledger or Ledger()
    found: list[Path] = []
    passed_over: list[Path] = []
    for entry in _entries(source, key):
        name = os.path.expanduser(entry)  # noqa: PTH111 (an unknown ~user stays a name)
        literal = Path(name) if name and os.path.lexists(name) else None
        matches = [literal] if literal else matching_paths(name)
        if not matches:
            hint = f"write a list as '{key}=[a,b]'" if "," in name else f"check the path (from {Path.cwd()})"
            raise InputError(f"{key}={entry}: no such file or folder; {hint}")
        chosen: list[Path] = []
        for path in matches:
            require_reachable(path)
            is_folder = path.is_dir() and not (STORE in suffixes and is_store(path))
            inputs, others = _in_folder(path, suffixes or TABLE_SUFFIXES, key, ledger) if is_folder else ([path], [])
            chosen += inputs
            passed_over += others
        found += of_present_jobs(chosen, literal, ledger)
    if not found:
        raise InputError(f"{key} names no file; name one")
    return _distinct(found), passed_over


def _entries(source: Source, key: str) -> list[str]:
    entries = list(source) if isinstance(source, Iterable) and not isinstance(source, str) else [source]
    if others := [entry for entry in entries if not isinstance(entry, str | int | float | os.PathLike)]:
        raise InputError(f"{key} is a list that holds a {type(others[0]).__name__}; give paths, or one table")
    return [str(entry) for entry in entries]


def _in_folder(folder: Path, suffixes: Collection[str], key: str, ledger: Ledger) -> tuple[list[Path], list[Path]]:
    """The inputs in ``folder``, and its files of other kinds. Earlier results are inputs only where no other is."""
    files = without_demo_inputs(files_below(folder), ledger)
    results = _results(files)
    fitting = _fitting(files, suffixes)
    inputs = [file for file in fitting if file not in results] or fitting
    if not inputs:
        raise InputError(f"{key}={folder} holds no file that ends in {some(suffixes, 20)}; name the file")
    refuse_mixed(folder, inputs, key)
    if len(inputs) < len(fitting):
        runs = [file.parent for file in files if file.name == RECORD]
        ledger.leave_out("result folder", f"of an earlier run, beside other files for {key}; name it to read it", runs)
    accounted = {*fitting, *results}
    return inputs, [file for file in files if file not in accounted]


def _fitting(files: list[Path], suffixes: Collection[str]) -> list[Path]:
    """Those with one of the ``suffixes``; failing any, zipped tables. A download often lies beside its contents."""
    fitting = [file for file in files if ending(file) in suffixes]
    if fitting or ".csv" not in suffixes:
        return fitting
    return [file for file in files if ending(file) == ".zip"]


def _distinct(paths: list[Path]) -> list[Path]:
    """``paths`` with each file once, however it was reached."""
    real = cache(os.path.realpath)  # once a folder
    places = (os.path.split(path.resolve() if path.is_symlink() else path) for path in paths)
    return [*{(real(folder), name): path for (folder, name), path in zip(places, paths, strict=True)}.values()]


def names_files(value: object) -> bool:
    """Whether a setting that takes genes or files, one or a list of them, names files.

    A folder may have a gene's name, so folders count only if every item is one.

    >>> names_files(["TP53", "ATM"]), names_files("hits.txt")
    (False, True)
    """
    items = value if isinstance(value, list | tuple | set) else [value]
    if any(isinstance(item, os.PathLike) for item in items):
        return True
    names = [os.path.expanduser(item) for item in items if isinstance(item, str)]  # noqa: PTH111
    if any(_FILE_NAME.search(name) or os.path.isfile(name) for name in names):  # noqa: PTH113 (never raises)
        return True
    return 0 < len(names) == len(items) and all(map(os.path.isdir, names))


def ending(file: Path) -> str:
    """A file's ending in lower case, without .gz."""
    return os.path.splitext(file.name.lower().removesuffix(".gz"))[1]  # noqa: PTH122


def _results(files: list[Path]) -> set[Path]:
    """Those of ``files`` that earlier runs wrote, which are no input while there is any other."""
    records = [file for file in files if file.name == RECORD]
    written = {
        file.parent / name for file in records for name in [RECORD, *read_record(file.parent).get("outputs", ())]
    }
    return {file for file in files if not written.isdisjoint((file, *file.parents))} if written else set()


def stem(path: Path) -> str:
    """A file's name without the endings that say only what kind of file it is.

    >>> stem(Path("plates/P1.2.result.txt.gz"))
    'P1.2'
    """
    return re.sub(
        r"(\.result(\.\d+)?)?\.[a-z]{2,7}$", "", re.sub(r"(?i)\.(gz|zip)$", "", path.name), flags=re.IGNORECASE
    )


def source_names(paths: Sequence[Path]) -> list[str]:
    """A name a file: its own, or its folder's where files share one."""
    for names in ([stem(path) for path in paths], [path.parent.name for path in paths]):
        if len(set(names)) == len(names):
            return names
    return [str(path) for path in paths]


def sheet_source(source: str, sheet: str, several: bool) -> str:
    """What to call a ``sheet`` of the file ``source``, which may be one of ``several`` files."""
    return f"{source} {sheet}" if sheet and several else sheet or source

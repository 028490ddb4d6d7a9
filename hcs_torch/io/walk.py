"""Listing what a folder or a glob holds. Links are followed, and nothing that cannot be read is passed over."""

import fnmatch
import glob
import os
from collections.abc import Iterator
from pathlib import Path

from hcs_torch.errors import InputError
from hcs_torch.io.records import is_sweep_table

HIDDEN = (".", "~$", "__MACOSX", "lost+found", "System Volume Information", "$RECYCLE.BIN")  # how such names start
ANY_DEPTH = "**"
STORE = ".zarr"  # how the name of a folder ends that holds one dataset, and so counts as one file


def files_below(root: Path) -> list[Path]:
    """The files in and below ``root``, in order, but for hidden ones. A screen may have a million."""
    return [path for path, entry in _walk(root) if (entry.is_file() or _is_store(entry)) and not is_sweep_table(path)]


def is_store(path: Path) -> bool:
    """Whether a ``path`` that was named is a Zarr group: by its ending, or by its metadata if it has none."""
    if path.suffix:
        return path.suffix.lower() == STORE
    return any(os.path.exists(path / name) for name in (".zgroup", "zarr.json"))  # noqa: PTH110 (never raises)


def _is_store(entry: os.DirEntry[str]) -> bool:
    return entry.name.lower().endswith(STORE)


def _walk(root: Path) -> Iterator[tuple[Path, os.DirEntry[str]]]:
    """All that is in and below ``root``, in order, and each folder once."""
    real_root = root.resolve()
    entered = {real_root}

    def is_new(link: Path) -> bool:
        """A link upwards is a loop, and a folder that the walk reaches anyway keeps its own name."""
        target = link.resolve()
        if target in entered or target in link.parent.resolve().parents or target in real_root.parents:
            return False
        entered.add(target)
        inside = target.relative_to(real_root).parts if real_root in target.parents else None
        return inside is None or any(part.startswith(HIDDEN) for part in inside)

    def visit(folder: Path) -> Iterator[tuple[Path, os.DirEntry[str]]]:
        require_reachable(folder)
        with os.scandir(folder) as listing:
            entries = sorted((entry for entry in listing if not entry.name.startswith(HIDDEN)), key=lambda e: e.name)
        for entry in entries:
            path = folder / entry.name
            if entry.is_symlink():
                require_reachable(path)
                if entry.is_dir() and not is_new(path):
                    continue
            yield path, entry
            if entry.is_dir() and not _is_store(entry):
                yield from visit(path)

    return visit(root)


def matching_paths(pattern: str) -> list[Path]:
    """The files and folders that the glob ``pattern`` matches, in order.

    Python's own glob passes over a folder that it cannot enter, and its ``**`` goes round a loop of links.
    """
    if not glob.has_magic(pattern):
        return []
    parts = Path(pattern).parts
    parts += ("*",) if parts[-1] == ANY_DEPTH else ()
    first_open = next(at for at, part in enumerate(parts) if glob.has_magic(part))
    found = [Path(*parts[:first_open])]
    for part in parts[first_open:]:
        found = [match for folder in filter(os.path.lexists, found) for match in _matches_in(folder, part)]
    if pattern.endswith("/"):
        found = [path for path in found if not path.is_file()]
    return sorted((path for path in found if not is_sweep_table(path)), key=str)


def _matches_in(folder: Path, part: str) -> list[Path]:
    """What one ``part`` of a glob stands for in ``folder``. A name that exists, brackets and all, stands for itself."""
    require_reachable(folder)
    if not folder.is_dir():
        return []
    if part == ANY_DEPTH:
        return [folder, *(path for path, entry in _walk(folder) if entry.is_dir())]
    if os.path.lexists(folder / part):
        return [folder / part]
    names = fnmatch.filter(os.listdir(folder), part)  # noqa: PTH208
    return [folder / name for name in names if part.startswith(HIDDEN) or not name.startswith(HIDDEN)]


def require_reachable(path: Path) -> None:
    """Refuse a link that leads nowhere, or a folder that cannot be read: either may hide a whole plate."""
    if not os.path.exists(path):  # noqa: PTH110 (never raises)
        raise InputError(
            f"{path} is a link to {path.readlink()}, which cannot be reached; mount or restore it, or remove the link"
        )
    if path.is_dir() and not os.access(path, os.R_OK | os.X_OK):
        raise InputError(f"the folder {path} cannot be read; get permission to read it, or name the other folders")

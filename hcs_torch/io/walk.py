"""Listing what a folder or a glob holds. Links are followed, and nothing that cannot be read is passed over."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path

from hcs_torch.errors import InputError
from hcs_torch.io.records import is_sweep_table

HIDDEN = (".", "~$", "__MACOSX", "lost+found", "System Volume Information", "$RECYCLE.BIN")  # how such names start


def files_below(root: Path) -> list[Path]:
    """The files in and below ``root``, in order, but for hidden ones. A screen may have a million."""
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

    def walk(folder: Path) -> Iterator[Path]:
        require_reachable(folder)
        with os.scandir(folder) as listing:
            entries = sorted((entry for entry in listing if not entry.name.startswith(HIDDEN)), key=lambda e: e.name)
        for entry in entries:
            path = folder / entry.name
            if entry.is_symlink():
                require_reachable(path)
            if entry.is_dir():
                yield from walk(path) if not entry.is_symlink() or is_new(path) else ()
            elif entry.is_file() and not is_sweep_table(path):
                yield path

    return list(walk(root))


def matching_paths(pattern: str) -> list[Path]:
    """The files and folders that the glob ``pattern`` matches, in order."""
    # glob says nothing of a folder on its way that it cannot enter.
    for folder_pattern in filter(lambda parent: glob.has_magic(str(parent)), reversed(Path(pattern).parents)):
        for name in glob.iglob(str(folder_pattern), recursive=True):  # noqa: PTH207
            if not Path(name).name.startswith(HIDDEN):
                require_reachable(Path(name))
    names = sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
    return [path for path in map(Path, names) if not is_sweep_table(path)]


def require_reachable(path: Path) -> None:
    """Refuse a link that leads nowhere, or a folder that cannot be read: either may hide a whole plate."""
    if not os.path.exists(path):  # noqa: PTH110 (never raises)
        raise InputError(
            f"{path} is a link to {path.readlink()}, which cannot be reached; mount or restore it, or remove the link"
        )
    if path.is_dir() and not os.access(path, os.R_OK | os.X_OK):
        raise InputError(f"the folder {path} cannot be read; get permission to read it, or name the other folders")

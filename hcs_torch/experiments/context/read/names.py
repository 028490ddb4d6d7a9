"""Tables of genes and of edges go by their files' names."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from hcs_torch.io.files import stem
from hcs_torch.io.reader.sheets import Sheet, read_sheets
from hcs_torch.ledger import Ledger


def short_names(paths: Sequence[Path]) -> list[str]:
    """A short name for each file or folder: its own, or with its folder's where two are the same."""
    short = [path.resolve().name if path.is_dir() else stem(path) for path in paths]
    longer = [f"{path.resolve().parent.name}/{name}" for path, name in zip(paths, short, strict=True)]
    return next((names for names in (short, longer) if len(set(names)) == len(names)), [*map(str, paths)])


def named_sheets(paths: Sequence[Path], ledger: Ledger) -> Iterator[tuple[str, Sheet]]:
    """Every sheet of ``paths``, with a short name."""
    for path, name in zip(paths, short_names(paths), strict=True):
        yield from ((f"{name} {sheet.name}".strip(), sheet) for sheet in read_sheets(path, ledger))

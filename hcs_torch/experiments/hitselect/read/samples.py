"""Finding samples by the names, globs and lists that a setting or a design's cell holds."""

import re
from collections.abc import Iterable

import pandas as pd

from hcs_torch.tables.columns import matching, select

LONGEST_NAME = 60  # of a contrast that is named after its samples
NUMBERED = re.compile(r"(.+) \(\d+\)")  # one of several columns with the same name


def named_samples(samples: list[str], patterns: Iterable[str], key: str) -> list[str]:
    """The samples that ``patterns`` name. One that is no sample's name may be a list, as MAGeCK takes them."""
    known = set(samples)
    parts = [part for text in patterns for part in ([text] if text in known else _split(samples, text))]
    if known.issuperset(parts):
        return [*filter(set(parts).__contains__, samples)]
    parts = [name for part in parts for name in _repeats(samples, part) or [part]]
    return select(samples, parts, key, "sample")


def _repeats(samples: list[str], pattern: str) -> list[str]:
    """The columns that share the name ``pattern``, unless it matches samples as it is."""
    shared = {name: found[1] for name in samples if name.endswith(")") and (found := NUMBERED.fullmatch(name))}
    if not shared or matching(samples, pattern.strip()):
        return []
    return [name for name, stem in shared.items() if matching([stem], pattern.strip())]


def _split(samples: list[str], text: str) -> list[str]:
    """The names in a list, whose separators may also stand inside a name: the longest piece that is one comes first.

    >>> _split(["a;1", "a;2", "b"], "a;1;a;2, b")
    ['a;1', 'a;2', 'b']
    """
    if matching(samples, text.strip()):
        return [text]
    pieces, names = re.split("([,;|])", text.strip("[]")), []
    while pieces:
        longer = (end for end in range(min(len(pieces), 7), 1, -2) if matching(samples, "".join(pieces[:end]).strip()))
        end = next(longer, 1)
        names.append("".join(pieces[:end]).strip())
        pieces = pieces[end + 1 :]
    return [name for name in names if name]


def in_rows(samples: list[str], cells: pd.Series) -> list[str]:
    """The samples that ``cells``, a part of a design's column, name."""
    found = (named_samples(samples, [cell], f"design, row {row}: {cells.name}") for row, cell in cells.items() if cell)
    return [*filter({name for names in found for name in names}.__contains__, samples)]


def title(control: list[str], treated: list[str]) -> str:
    """The name of a contrast that was given none."""

    def side(names: list[str]) -> str:
        joined = "+".join(names)
        return joined if len(joined) <= LONGEST_NAME or len(names) == 1 else f"{names[0]}+{len(names) - 1} more"

    return f"{side(treated)} vs {side(control)}"

"""The one exception for failures that the user can mend, and helpers to word it."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A file or a setting cannot be used. The message names the cause and the remedy."""

    @property
    def cause(self) -> str:
        """The message without its remedy, for a file that is left out instead."""
        return str(self).partition("; ")[0]


def some(names: Iterable[object], limit: int = 5) -> str:
    """List the first few ``names`` and count the rest.

    >>> some("abcd", limit=2)
    'a, b and 2 more'
    """
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest if listed else "none"


def counted(count: int, noun: str) -> str:
    """A count with its noun.

    >>> counted(1, "plate"), counted(1200, "feature of a plate")
    ('1 plate', '1,200 features of a plate')
    """
    head, of, rest = noun.partition(" of ")
    return f"{count:,} {head}{'' if count == 1 else 's'}{of}{rest}"


def suggest(name: str, known: Iterable[str]) -> str:
    """Offer the closest of the ``known`` names, or else list them.

    >>> suggest("trainig", ["layout", "training"])
    "did you mean 'training'?"
    """
    known = list(known)
    close = difflib.get_close_matches(name, known, n=1, cutoff=0.7)
    return f"did you mean {close[0]!r}?" if close else f"choose from {some(known, 12)}"


def suggest_for_list(key: str, name: str, known: Iterable[str]) -> str:
    """:func:`suggest` for a ``key`` that takes a list, where a ``name`` with a comma was meant as one."""
    return f"write a list as '{key}=[a,b]'" if "," in name else suggest(name, known)

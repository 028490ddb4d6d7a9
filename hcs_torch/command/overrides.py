"""Rewriting ``key=value`` arguments so that Hydra takes paths and names as they were typed.

Hydra's grammar rejects commas, brackets and µ in a value, and reads 1E5 and 1.10 as numbers.
"""

import glob
import os
import re

from hydra.core.override_parser.types import Quote, QuotedString

_OVERRIDE = re.compile(r"(?:\+{0,2})([\w.-]+)=(.*)", re.DOTALL)
_SWEEP = re.compile(r"(range|choice|interval|sort|shuffle|glob|tag)\(.*\)")
_MULTIRUN, _SHOW = {"-m", "--multirun"}, {"-c", "--cfg", "-i", "--info"}  # Hydra's flags, which exclude each other
_CLOSERS = {"[": "]", "{": "}", "(": ")", "'": "'", '"': '"'}


def protect(arguments: list[str]) -> list[str]:
    """Quote the values of ``arguments``. Every key is forced in, so that the experiment can refuse a wrong one.

    >>> protect(["experiment=mram", "input=run 1, µ", "features=[1E5,Area [px]]"])
    ['experiment=mram', "++input='run 1, µ'", "++features=['1E5','Area [px]']"]
    >>> protect(["-m", "seed=1,2"])
    ['-m', '++seed=1,2']
    >>> protect(["cluster=slurm", "cluster.partition=a,b", "seed=1,2"])
    ['cluster=slurm', "hydra.launcher.partition='a,b'", '++seed=1,2']
    """
    sweep = any(text in (*_MULTIRUN, "hydra.mode=MULTIRUN") or text.startswith("cluster=") for text in arguments)
    if any(text.partition("=")[0] in _SHOW for text in arguments):
        arguments = [text for text in arguments if text not in _MULTIRUN]
    protected = []
    # Hydra takes no flag, such as -m, between two overrides.
    for argument in sorted(arguments, key=lambda text: "=" in text and not text.startswith("-")):
        match = _OVERRIDE.fullmatch(argument)
        if not match or match[1] in ("experiment", "cluster") or match[1].startswith(("hydra.", "-")):
            protected.append(argument)
        elif match[1].startswith("cluster."):  # short for the launcher's keys, of which only maps take new ones
            key, value = match[1].removeprefix("cluster."), match[2]
            value = value if value == "true" else _value(value)  # an option of sbatch that takes no value
            protected.append(f"{'++' if '.' in key else ''}hydra.launcher.{key}={value}")
        elif sweep and _SWEEP.fullmatch(match[2]):
            protected.append(f"++{match[1]}={match[2]}")
        else:
            several = sweep and match[1] != "out" and not _names_files(match[2])
            values = _split(match[2], ",") if several else [match[2]]
            protected.append(f"++{match[1]}={','.join(map(_value, values))}")
    return protected


def unpack(value: object) -> object:
    """Turn ``{key:value,...}``, which travels through Hydra as text, into a dict.

    >>> unpack("{*Area [µm²]*:size}")
    {'*Area [µm²]*': 'size'}
    """
    if not isinstance(value, str) or not _wrapped(value, "{") or _names_files(value):
        return value
    pairs = [_split(pair, ":") for pair in _split(value[1:-1], ",") if pair]
    return {_bare(":".join(pair[:-1])): _bare(pair[-1]) for pair in pairs}


def verbatim(text: str) -> str:
    """``text`` as a value in which nothing is special."""
    return QuotedString(text.replace("${", r"\${"), Quote.single).with_quotes()


def _value(text: str) -> str:
    if text == "null" or re.fullmatch(r"0|[1-9][0-9]*", text):
        return text
    if _names_files(text):
        return verbatim(text)
    if _wrapped(text, "["):
        return f"[{','.join(_value(item) for item in _split(text[1:-1], ',') if item)}]"
    if _wrapped(text, "'") or _wrapped(text, '"'):
        return text
    return QuotedString(text, Quote.single).with_quotes()


def _names_files(text: str) -> bool:
    path = os.path.expanduser(text)  # noqa: PTH111
    return os.path.lexists(path) or ("*" in text and not text.endswith("]") and any(glob.iglob(path)))  # noqa: PTH207


def _bare(text: str) -> str:
    return text[1:-1] if _wrapped(text, "'") or _wrapped(text, '"') else text


def _wrapped(text: str, opener: str) -> bool:
    """Whether ``text`` is one bracketed or quoted whole."""
    return len(text) > 1 and text[0] == opener and _depths(text)[-1] == 0 and 0 not in _depths(text)[:-1]


def _split(text: str, separator: str) -> list[str]:
    """Split at the separators outside brackets and quotes."""
    cuts = [at for at, depth in enumerate(_depths(text)) if not depth and text[at] == separator]
    return [text[start + 1 : end].strip() for start, end in zip([-1, *cuts], [*cuts, len(text)], strict=True)]


def _depths(text: str) -> list[int]:
    """How many brackets and quotes are open after each character. A quote opens only at the start of an item."""
    waiting: list[str] = []
    depths = []
    for at, character in enumerate(text):
        if waiting and character == waiting[-1]:
            waiting.pop()
        elif character in _CLOSERS and not (waiting and waiting[-1] in "'\""):
            starts_item = text[:at].rstrip()[-1:] in "[{,:"
            if starts_item or character not in "'\"":
                waiting.append(_CLOSERS[character])
        depths.append(len(waiting))
    return depths

"""Rewriting ``key=value`` arguments so that Hydra takes paths and names as they were typed.

Hydra's grammar rejects commas, brackets and µ in a value, and reads 1E5 and 1.10 as numbers.
"""

import glob
import os
import re

from hydra.core.override_parser.types import Quote, QuotedString

GROUPS = ("experiment", "cluster")  # the keys that choose a config file
_OVERRIDE = re.compile(r"(?:\+{0,2})([\w.-]+)=(.*)", re.DOTALL)
_SWEEP = re.compile(r"(range|choice|interval|sort|shuffle|glob|tag)\(.*\)")
_CLOSERS = {"[": "]", "{": "}", "(": ")", "'": "'", '"': '"'}


def protect(overrides: list[str], sweep: bool = False) -> list[str]:
    """Quote the values of ``overrides``. Every key is forced in, so that the experiment can refuse a wrong one.

    >>> protect(["+experiment=mram", "input=run 1, µ", "features=[1E5,Area [px]]"])
    ['experiment=mram', "++input='run 1, µ'", "++features=['1E5','Area [px]']"]
    >>> protect(["cluster=slurm", "cluster.partition=a,b", "seed=1,2"], sweep=True)
    ['cluster=slurm', "hydra.launcher.partition='a,b'", '++seed=1,2']
    """
    return [_protect_one(override, sweep) for override in overrides]


def _protect_one(override: str, sweep: bool) -> str:
    match = _OVERRIDE.fullmatch(override)
    if not match or match[1].startswith("hydra."):
        return override
    key, value = match.groups()
    if key in GROUPS:
        return f"{key}={value}"
    if key.startswith("cluster."):  # short for the launcher's keys, of which only maps take new ones
        key = key.removeprefix("cluster.")
        value = value if value == "true" else _value(value)  # an option of sbatch that takes no value
        return f"{'++' if '.' in key else ''}hydra.launcher.{key}={value}"
    if sweep and _SWEEP.fullmatch(value):
        return f"++{key}={value}"
    several = sweep and key != "out" and not _is_on_disk(value)
    return f"++{key}={','.join(map(_value, _split(value, ',') if several else [value]))}"


def unpack(value: object) -> object:
    """Turn ``{key:value,...}``, which travels through Hydra as text, into a dict.

    >>> unpack("{*Area [µm²]*:size}")
    {'*Area [µm²]*': 'size'}
    """
    if not isinstance(value, str) or not _wrapped(value, "{") or _is_on_disk(value):
        return value
    pairs = [_split(pair, ":") for pair in _split(value[1:-1], ",") if pair]
    return {_bare(":".join(pair[:-1])): _bare(pair[-1]) for pair in pairs}


def _verbatim(text: str) -> str:
    """``text`` as a value in which nothing is special."""
    return QuotedString(text.replace("${", r"\${"), Quote.single).with_quotes()


def _value(text: str) -> str:
    if text == "null" or re.fullmatch(r"0|[1-9][0-9]*", text):
        return text
    if _is_on_disk(text):
        return _verbatim(text)
    if _wrapped(text, "["):
        return f"[{','.join(_value(item) for item in _split(text[1:-1], ',') if item)}]"
    if _wrapped(text, "'") or _wrapped(text, '"'):
        return text
    return QuotedString(text, Quote.single).with_quotes()


def _is_on_disk(text: str) -> bool:
    """Whether ``text``, with all its commas and brackets, is the name or the glob of something that exists."""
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

"""Settings, declared once as dataclass fields for the command, its help and the Python functions.

Nothing heavy is imported here, so that a wrong setting is refused at once.
"""

import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from types import NoneType, UnionType
from typing import Any, ClassVar, Literal, Self, Union, get_args, get_origin, get_type_hints

from hcs_torch.errors import InputError, suggest

Names = tuple[str, ...]

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
# Text that the command would not take as it stands: as a whole value, and as an item of a list or a map.
_SPECIAL_VALUE = re.compile(r"""^(null$|[\['"])|\$\{""")
_SPECIAL_ITEM = re.compile(r"""^(null)?$|^\s|\s$|[][(){},:'"]""")


def option(
    default: Any, about: str, *, least: float = -math.inf, most: float = math.inf, files: bool | Names = False
) -> Any:
    """Declare a setting: its default, its help text and the range of its value, or of each of its values.

    ``files`` says that it names input files: tables if true, or else the endings to look for in a folder.
    """
    metadata = {"about": about, "least": least, "most": most, "files": files}
    if isinstance(default, dict):
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The settings that every method has. Values are checked, and converted from text, on creation."""

    COLUMNS: ClassVar[Names] = ()  # what `columns.NAME=` may name

    columns: dict[str, str] = option({}, "names of columns that are not found by themselves: columns.gene=Symbol")
    device: str = option("auto", "auto, cpu, cuda or cuda:N")
    block_mb: float | None = option(
        None,
        "the most MB that a block of work may take (default: by the free GPU memory or the CPU's cache)",
        least=1e-3,
    )
    seed: int = option(0, "seed of every random draw", least=0)

    def __post_init__(self) -> None:
        hints = get_type_hints(type(self))
        for setting in fields(self):
            value = _convert(setting.name, getattr(self, setting.name), hints[setting.name])
            _require_in_range(setting.name, value, setting.metadata["least"], setting.metadata["most"])
            object.__setattr__(self, setting.name, value)
        if unknown := sorted(self.columns.keys() - set(self.COLUMNS)):
            raise InputError(f"there is no key 'columns.{unknown[0]}'; {suggest(unknown[0], self.COLUMNS)}")
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device):
            raise InputError(f"device={self.device} is not a device; choose auto, cpu, cuda or cuda:N")

    def changed(self, keys: Names) -> list[str]:
        """Those of ``keys`` that are not at their defaults."""
        return [key for key in keys if getattr(self, key) != getattr(type(self), key)]

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """Build the options from ``settings``, refusing a key that does not exist."""
        known = [setting.name for setting in fields(cls)]
        if unknown := [key for key in settings if key not in known]:
            raise InputError(f"there is no key {unknown[0]!r}; {suggest(str(unknown[0]), known)}")
        return cls(**settings)


def as_typed(value: Any, special: re.Pattern[str] = _SPECIAL_VALUE) -> str:
    """A setting's value as the command takes it, but for the shell's quotes.

    >>> print(as_typed(["T0", "a, b"]), as_typed({"gene": "Symbol"}), as_typed(True), as_typed("a, b"))
    [T0,"a, b"] {gene:Symbol} true a, b
    """
    item = partial(as_typed, special=_SPECIAL_ITEM)
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{item(name)}:{item(part)}" for name, part in value.items()) + "}"
    if isinstance(value, list | tuple | set):
        return f"[{','.join(map(item, value))}]"
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    text = str(value)
    quote = "'" if '"' in text else '"'
    return quote + text.replace("${", r"\${") + quote if special.search(text) else text


def _require_in_range(key: str, value: object, least: float, most: float) -> None:
    numbers = [one for one in (value if isinstance(value, tuple) else [value]) if isinstance(one, int | float)]
    if numbers and min(numbers) < least:
        raise InputError(f"{key}={min(numbers)} is too small; give {least} or more")
    if numbers and max(numbers) > most:
        raise InputError(f"{key}={max(numbers):g} is too large; give a number from {least} to {most}")


def _convert(key: str, value: Any, kind: Any) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if kind is Any:
        return value
    if origin in (Union, UnionType):
        return None if value is None else _convert(key, value, next(part for part in parts if part is not NoneType))
    if origin is Literal:
        return _convert_choice(key, value, parts)
    if origin is tuple:
        return _convert_list(key, value, parts[0])
    if origin is dict:
        return _convert_map(key, value)
    return _convert_single(key, value, kind)


def _convert_choice(key: str, value: Any, choices: Names) -> str:
    choice = "none" if value is None else str(value).lower()
    if choice not in choices:
        raise InputError(f"{key}={value} is not a choice; choose from {', '.join(choices)}")
    return choice


def _convert_list(key: str, value: Any, item_kind: Any) -> tuple[Any, ...]:
    items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return tuple(_convert(key, item, item_kind) for item in items if item is not None)


def _convert_map(key: str, value: Any) -> dict[str, str]:
    if not isinstance(value, Mapping | None):
        raise InputError(f"{key} takes named values; write {key}.NAME=VALUE")
    return {str(name): str(item) for name, item in (value or {}).items() if item is not None}


def _convert_single(key: str, value: Any, kind: type) -> Any:
    try:
        if value is None or isinstance(value, list | tuple | dict):
            raise ValueError
        converted = _TRUTH[str(value).lower()] if kind is bool else kind(str(value))
        if kind is float and not math.isfinite(converted):
            raise ValueError
    except (KeyError, ValueError):
        wanted = {bool: "true or false", int: "a whole number", float: "a number", str: "one value"}[kind]
        raise InputError(f"{key}={value} cannot be used; give {wanted}") from None
    return converted

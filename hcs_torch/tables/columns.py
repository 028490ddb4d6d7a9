"""Finding columns by their usual names, in any letter case and spelling, or by the user's names and globs."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from hcs_torch.errors import InputError, some, suggest, suggest_for_list
from hcs_torch.tables.vocabulary import DOSE_HEADERS, DOSE_UNIT_HEADER, GENE_HEADERS

REMEMBERED = 1 << 15  # names; every plate of a screen repeats its header

# What a column of a well table or layout holds, and its usual names, the most trusted first.
WELL_COLUMNS: dict[str, tuple[str, ...]] = {
    role: tuple(names.split())
    for role, names in {
        "plate": "platename barcode platebarcode assayplatebarcode plate assayplate plateid platenumber plateno plates",
        "well": "well wellname wellposition wellid wellpos",
        "row": "row wellrow",
        "column": "column col wellcolumn wellcol",
        "time": "timepoint time hour hours day",
        "condition": "cellline celltype",
        "field": "field fieldid site fov plane",
        "gene": " ".join(GENE_HEADERS),
        "treatment": "treatment perturbation pertiname compound drug broadsample condition",
        "reagent": "reagent reagentid sirna sirnaid sirnaidentifier shrna shrnaid hairpin construct guide sgrna "
        "reagents clone cloneid constructid guideid sgrnaid oligoid duplexcatalognumber catalognumber",
        "role": "role roles controltype welltype wellrole finalwellanno wellanno content perttype sampletype "
        "control type",
        "replicate": "replicate rep replicatenumber",
        "library_plate": "libraryplate sourceplate platemapname",
    }.items()
}
SOURCE = "file"  # the column in which readers give each row's file name, which may serve as its plate's
OFF = "none"  # columns.time=none ignores a column that would be found
WELL_NAMES = frozenset(name for names in WELL_COLUMNS.values() for name in names)

# Numbers that describe the run or somebody's verdict, not the cells.
_BOOKKEEPING = re.compile(
    r"^(image[_ ])?metadata[_ ]|(^|[\W_])(id|identifier|rank|date|barcode)$|(?-i:[a-z]ID\b)|\(manual\)|reproducibility"
    r"|^(number of analy[sz]ed (image )?fields|(time|height|concentration|dose) ?[\[(].*|(target )?(temperature|co2)"
    r"|(screen|measurement|plate|well|image|object|table)[_ ]?(id|name|number|index)|column \d+|unnamed: \d+"
    r"|batch|index|position|concentration|dose|link|file|quality control)$",
    re.IGNORECASE,
)


@lru_cache(REMEMBERED)
def plain(name: object) -> str:
    """A column name without case, spaces, punctuation, CellProfiler's prefix or a unit of time.

    >>> plain("Metadata_Plate Name"), plain("Time [h]")
    ('platename', 'time')
    """
    word = re.sub(r"^(image)?metadata", "", re.sub(r"[\W_]", "", str(name).casefold()))
    return re.sub(r"^(time(point)?)(s|sec|min|minutes|h|hr|hrs|hours|d|days)$", r"\1", word)


@lru_cache(REMEMBERED)
def is_bookkeeping(name: str) -> bool:
    """Whether a column of a well table, though it may hold numbers, measures nothing about the cells."""
    about_dose = any(header.fullmatch(plain(name)) for header in (*DOSE_HEADERS.values(), DOSE_UNIT_HEADER))
    return plain(name) in WELL_NAMES or about_dose or bool(_BOOKKEEPING.search(name))


def candidates(header: Iterable[str], usual: Sequence[str], named: str | None = None) -> list[str]:
    """The columns that may be the one sought, best first: the ``named`` one, or those with a ``usual`` name."""
    header = list(header)
    if named is not None:
        return [name for name in header if name == named] or [name for name in header if plain(name) == plain(named)]
    by_plain = {plain(name): name for name in reversed(header)}
    return [by_plain[name] for name in usual if name in by_plain]


def find_well_columns(header: Iterable[str], named: Mapping[str, str]) -> dict[str, list[str]]:
    """The candidates for each of :data:`WELL_COLUMNS` that ``header`` has. A named column serves only as named."""
    header, taken = list(header), {plain(name) for name in named.values()}
    plains = {name: plain(name) for name in header}
    found = {}
    for role, usual in WELL_COLUMNS.items():
        columns = candidates(header, (), named[role]) if role in named else []
        free = [name for name, key in plains.items() if key in usual and key not in taken]
        columns = columns or candidates(free, usual)
        if columns and named.get(role) != OFF:
            found[role] = columns
    return found


def require_named(header: Iterable[str], named: Mapping[str, str], where: str) -> None:
    """Refuse a ``columns.NAME=`` setting that names no column of ``header``."""
    header = list(dict.fromkeys(header))
    for role, name in named.items():
        if name != OFF and not candidates(header, (), name):
            raise InputError(f"columns.{role}={name}: {where} has no such column; {suggest(name, header)}")


def matching(names: Iterable[str], pattern: str) -> list[str]:
    """The ``names`` that equal ``pattern`` or else match it, in any case. Only ``*`` and ``?`` are special.

    >>> matching(["Area [µm²]", "Spots"], "area [*")
    ['Area [µm²]']
    """
    names = list(names)
    if pattern in names:
        return [pattern]
    wild = {"*": ".*", "?": "."}
    glob = re.compile("".join(wild.get(part) or re.escape(part) for part in re.sub(r"\*+", "*", pattern)), re.I | re.S)
    return [name for name in names if glob.fullmatch(name)]


def select(names: Iterable[str], patterns: Iterable[str], key: str, kind: str) -> list[str]:
    """The ``names``, in order, that match any of ``patterns``. One that matches nothing is an error about ``key``."""
    names, chosen = list(names), set()
    for pattern in patterns:
        matches = matching(names, pattern.strip())
        if not matches:
            remedy = suggest_for_list(key, pattern, names)
            found = "" if remedy.startswith("choose") else f" (found: {some(names)})"
            raise InputError(f"{key}={pattern} matches no {kind}{found}; {remedy}")
        chosen.update(matches)
    return [name for name in names if name in chosen]

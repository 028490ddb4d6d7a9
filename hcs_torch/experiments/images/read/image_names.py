"""What a microscope's file names and index files say: plate, well, field, channel, plane and time."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.images.read.markup import xml_elements

GROUPS = ("plate", "well", "row", "column", "field", "channel", "z", "time")
_WELL = r"(?P<row>[A-Z]{1,2})(?P<column>\d{2})"
_SURE_WELL = r"(?=(?-i:[A-Z]|A[A-F])\d|[a-p]\d\d_[sw]\d)"  # x_z01, x_t01 and x_ch01 are no wells
_GUID = r"(?:[0-9A-F]{8}(?:-[0-9A-F]{4}){3}-[0-9A-F]{12})?"
_PLAIN_WELL = r"(?:(?P<plate>.*?)[-_ ])?(?P<row>(?-i:[A-P]))(?P<column>\d\d?)"
_FIELD_TAG = r"(?:s|f|site|fld|field)[-_]?(?P<field>\d+)"
_FIELD = rf"[-_ ](?:{_FIELD_TAG}|(?P<number>0*\d\d?))"
# Not any words, or P_A01_s1_DAPI_overlay would be a channel: w1, Cy5, Texas Red, Alexa Fluor 488, Hoechst_33342.
_STAIN = r"(?!(?:site|fld|field)\d)[a-z]{2}[a-z0-9]*(?:[-_ ](?:red|fluor))?(?:[-_ ][1-9]\d{2,4})?"
_CHANNEL = rf"[-_ ](?:(?:w|c|ch|channel)(?=\d))?(?P<channel>(?<=[a-z])\d+|{_STAIN})"
_PLANE_AND_TIME = r"(?:[-_ ](?:z(?P<z>\d+)|t(?P<time>\d+))){0,2}"
VENDORS = {
    name: re.compile(pattern, re.IGNORECASE)
    for name, pattern in {
        "Opera": r"r(?P<row>\d\d)c(?P<column>\d\d)f(?P<field>\d+)(?:p(?P<z>\d+))?-ch(?P<channel>\d+)"
        r"(?:(?:sk|t)(?P<time>\d+))?(?:fk\d+fl\d+)?",
        "Yokogawa": rf"(?P<plate>.*)_{_WELL}_T(?P<time>\d+)F(?P<field>\d+)L\d+A(?P<action>\d+)"
        r"Z(?P<z>\d+)C(?P<channel>\d+)",
        "Cellomics": rf"(?P<plate>.*)_{_WELL}f(?P<field>\d+)d(?P<channel>\d+)",
        "IN Cell": r"(?:(?P<plate>.*?)[ _])?(?P<row>[A-Z]{1,2}) - (?P<column>\d+) ?\((?:fld (?P<field>\d+) ?)?"
        r"(?:wv (?P<channel>.+?))?(?: ?z (?P<z>\d+))?(?: ?time (?P<time>\d+)[^)]*)?\)",
        "IN Cell, newer": r"(?:(?P<plate>.*)_)?(?P<row>[A-Z]{1,2})_(?P<column>\d+)_f(?P<field>\d+)_c(?P<channel>\d+)"
        r"(?:_x[^_]*)?(?:_m(?P<name>.+?))?(?:_z(?P<z>\d+))?(?:_t(?P<time>\d+))?",
        "ImageXpress, newer": rf"(?:(?P<plate>.*)_)?t(?P<time>\d+)_{_WELL}_s(?P<field>\d+)_w(?P<channel>\d+)"
        r"(?:_z(?P<z>\d+))?",
        "BBBC013": r"Channel(?P<channel>\d+)-\d+-(?P<row>[A-Z])-(?P<column>\d+)",
    }.items()
}
PLAIN = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?:(?P<plate>.*)_)?{_SURE_WELL}{_WELL}(?:_s(?P<field>\d+))?(?:_w(?P<channel>\d))?_?{_GUID}",  # ImageXpress
        rf"{_PLAIN_WELL}(?:[-_ ]{_FIELD_TAG})?(?:[-_ ]z(?P<z>\d+))?"
        r"(?:[-_ ](?:(?P<number>\d+)|(?:(?:w|c|ch|channel)(?=\d))?(?P<channel>[a-z0-9]+)))?",
        rf"{_PLAIN_WELL}(?:{_FIELD})?{_CHANNEL}{_PLANE_AND_TIME}",
        rf"{_PLAIN_WELL}{_CHANNEL}{_FIELD}{_PLANE_AND_TIME}",
    )
]
REFERENCE = ("SC_", "DC_")  # how Yokogawa's shading and dark references begin
MASK_ENDING = re.compile(r"(?i)[-_.](cp_masks|masks?|labels?|seg|stardist)$")
INDEX = re.compile(r"index(\.idx|\.ref)?\.xml|measurementdata\.mlf", re.IGNORECASE)
_ENDING = re.compile(r"(?i)(\.ome)?\.[a-z0-9]{3,4}$")
_INNER = re.compile(r"(TimePoint|ZStep|timepoint)_?(\d+)|images?|r\d\dc\d\d|(?-i:[A-P]\d\d)", re.IGNORECASE)


def image_stem(path: Path) -> str:
    """A file's name without .tif, .ome.tif or the like."""
    return _ENDING.sub("", path.name)


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """The user's regular expression, whose groups may have CellProfiler's names."""
    try:
        spelled = re.sub(r"\(\?P?<(?:Metadata_)?(\w+)>", lambda group: f"(?P<{group[1].lower()}>", pattern)
        compiled = re.compile(spelled.replace("<site>", "<field>").replace("<col>", "<column>"))
    except re.error as error:
        raise InputError(f"pattern={pattern} is no regular expression ({error}); correct it") from None
    if not compiled.groupindex or compiled.groupindex.keys() - set(GROUPS):
        raise InputError(f"pattern={pattern} must name its groups, as in (?P<well>...), from {some(GROUPS, 8)}")
    return compiled


def parse_name(path: Path, pattern: re.Pattern[str] | None = None) -> dict[str, str] | None:
    """The parts of a file's name and of its folders; None if no known naming, or not the user's ``pattern``, fits.

    >>> parse_name(Path("TimePoint_2/P_E07_s1_w1.tif"))
    {'plate': 'P', 'row': 'E', 'column': '07', 'field': '1', 'channel': '1', 'time': '2'}
    """
    if pattern:
        match = pattern.search(path.name) or pattern.search(path.as_posix())
    else:
        stem = image_stem(path)
        match = next(filter(None, (naming.fullmatch(stem) for naming in (*VENDORS.values(), *PLAIN))), None)
    if not match:
        return None
    parts = {key: value for key, value in match.groupdict().items() if value}
    for folder in path.parts[-3:-1]:
        if (inner := _INNER.fullmatch(folder)) and inner[1]:
            parts.setdefault("z" if inner[1].lower() == "zstep" else "time", inner[2])
    return parts


def of_no_field(images: list[Path]) -> set[Path]:
    """The thumbnails, masks and references among ``images``. A plate may well be called SC_1, though."""
    others = {path for path in images if "_thumb" in path.name.lower() or MASK_ENDING.search(image_stem(path))}
    if references := [path for path in images if path.name.startswith(REFERENCE)]:
        fields = {path for path in images if VENDORS["Yokogawa"].fullmatch(image_stem(path))}
        others |= {path for path in references if (path not in fields if fields else parse_name(path) is None)}
    return others


def among_a_vendors(images: list[Path]) -> set[Path]:
    """Those of ``images`` that lie among more of a microscope's own names, and may only seem to name a well."""
    stems = {path: image_stem(path) for path in images}
    by_vendor = {path for path, stem in stems.items() if any(naming.fullmatch(stem) for naming in VENDORS.values())}
    named, every = (Counter(path.parent for path in paths) for paths in (by_vendor, images))
    return {path for path in images if path not in by_vendor and 2 * named[path.parent] > every[path.parent]}


def home(folder: Path) -> Path:
    """The folder of a plate, above those for its images, wells, times and planes."""
    while _INNER.fullmatch(folder.name) and not (re.fullmatch(r"P\d\d", folder.name)):
        folder = folder.parent
    return folder


def read_index(path: Path) -> Iterator[dict[str, str]]:
    """The images that Harmony's or Yokogawa's index lists: path, and plate and channel name if it has them."""
    plate, names, files = "", {}, []
    with path.open("rb") as stream:
        for element in xml_elements(stream, path):
            tag = element.tag.rpartition("}")[2]
            if tag == "PlateID":
                plate = plate or (element.text or "").strip()
            elif tag == "MeasurementRecord" and (element.text or "").lower().endswith((".tif", ".tiff")):
                files.append((str(element.text), ""))
                element.clear()
            elif tag in ("Image", "Entry"):
                channel = element.findtext("{*}ChannelID") or element.get("ChannelID", "")
                if name := element.findtext("{*}ChannelName"):
                    names[channel] = name
                if url := element.findtext("{*}URL"):
                    files.append((url, channel))
                element.clear()
    folder = _folder_of_images(path.parent, [name for name, _ in files])
    for name, channel in files:
        yield {"path": str(folder / name.replace("\\", "/")), "plate": plate, "name": names.get(channel, "")}


def _folder_of_images(beside: Path, names: list[str]) -> Path:
    """Where an index's paths start: beside it, or in the folder of images that Harmony 7 puts below it."""
    below = [folder for folder in (beside / "images", beside / "Images") if folder.is_dir()]
    if not below or any(os.path.exists(beside / name.replace("\\", "/")) for name in names):  # noqa: PTH110 (never raises)
        return beside
    return below[0]

"""A row for each plane of a file: what every reader of names, tables and metadata gives."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hcs_torch.experiments.images.read.pixels import Series, describe

FIELD = ["plate", "time", "well", "field"]
INSIDE = {"series": 0, "plane": -1, "moment": 0, "frame": -1}  # where in its file a row lies, as read_plane takes it
ABOUT = "about "  # before the name of a column in which a table of files says what is in the wells

Row = dict[str, Any]


def plate_at(plate: str, time: str) -> str:
    """The name of a plate at one of several times, so that plate, well and field name one image."""
    return f"{plate} T{time}" if time else plate


def names_well(row: Row) -> bool:
    """Whether ``row`` says where on a plate it lies."""
    return "row" in row or "well" in row


def opened(row: Row, planes: str) -> Iterator[Row]:
    """The row itself if it names its channel; else one for each field, time and channel that the file holds."""
    if "channel" in row and ".ome." not in row["path"].lower():
        yield row
        return
    for field, series in _fields(row, describe(Path(row["path"]), planes)):
        yield from planes_of(field, series)


def _fields(row: Row, found: list[Series]) -> Iterator[tuple[Row, Series]]:
    """Each series that starts in a file, placed by its metadata where the file's name cannot place it."""
    here = {at: series for at, series in enumerate(found) if not series.elsewhere}
    plates = {series.place.plate for series in found if series.place}
    name_is_no_plate = len(plates) > 1 or (len(here) < len(found) and not names_well(row))
    for number, (at, series) in enumerate(here.items(), 1):
        field = row | {"series": at} | ({"field": number} if len(here) > 1 else {})
        if (place := series.place) and (len(found) > 1 or not names_well(row)):
            field |= {"well": "", "row": place.row, "column": place.column}
            field |= {"field": place.field} if len(found) > 1 else {}
            field |= {"plate": place.plate} if name_is_no_plate else {}
        yield field, series


def planes_of(field: Row, series: Series) -> Iterator[Row]:
    """A row for each time and channel of a ``series``."""
    for moment in range(series.times):
        when = {"moment": moment} | ({"time": moment + 1} if series.times > 1 else {})
        for plane, name in enumerate(series.channels):
            channel = field.get("channel", 1) if len(series.channels) == 1 else plane + 1
            yield field | when | {"plane": plane, "channel": channel, "name": name}

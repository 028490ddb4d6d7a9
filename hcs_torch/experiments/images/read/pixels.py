"""Image files as grey planes, by the axes that their metadata give and never by their shape."""

import io
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
import tifffile
from PIL import Image

from hcs_torch.errors import InputError
from hcs_torch.experiments.images.read.markup import xml_elements
from hcs_torch.experiments.images.read.ngff import read_image
from hcs_torch.io import limits

COLOURS = ("red", "green", "blue")
TIFF = (".tif", ".tiff", ".btf", ".tf8", ".flex")


class Unreadable(InputError):
    """An image that cannot be used. It costs its field, not the run."""


class Place(NamedTuple):
    """Where OME metadata put an image. Numbers count from 1."""

    plate: str
    row: int
    column: int
    field: int


class Series(NamedTuple):
    """One field in a file."""

    channels: list[str]  # their names, or empty strings
    times: int = 1
    place: Place | None = None
    elsewhere: bool = False  # each file of an OME set describes them all; a series belongs to the one it starts in


def describe(path: Path, planes: str) -> list[Series]:
    """The fields that a file holds, where its name does not say that it is one channel of one field."""
    try:
        if path.suffix.lower() not in TIFF:
            return [Series(_colours(*_load(path, 0, planes)))]
        with _open(path) as file:
            names, places = _ome(file.ome_metadata) if file.is_ome else ([], {})
            found = []
            for at, series in enumerate(file.series if file.is_ome else file.series[:1]):
                sizes = dict(zip(_axes(series.axes, planes), series.shape, strict=True))
                if not file.is_ome and _written_apart(file):
                    sizes = dict(zip(_axes("Q" + series.axes, planes), (len(file.series), *series.shape), strict=True))
                channels = _colours(*_load(path, at, planes)) if "S" in sizes else [""] * sizes.get("C", 1)
                first = next(page for page in series if page is not None)
                named = names[at] if at < len(names) and len(names[at]) == len(channels) else channels
                found.append(Series(named, sizes.get("T", 1), places.get(at), first.parent is not file))
            return found or [Series([""])]
    except Exception:  # each decoder has its own; reading the pixels will report it
        return [Series([""])]


def read_plane(
    path: Path, series: int, channel: int, time: int, planes: str, frame: int = -1
) -> tuple[np.ndarray, bool]:
    """One channel (-1: the only one), and whether it is the maximum of several planes.

    A ``frame`` is instead one plane by its place in the series, as CellProfiler counts them.
    """
    try:
        pixels, axes = _load(path, series, planes, {"C": channel, "T": time} if channel >= 0 else None)
        pixels, axes = _as_grey(*(_frame(pixels, axes, frame) if frame >= 0 else (pixels, axes)))
        if channel < 0 and any(pixels.shape[axes.index(axis)] > 1 for axis in "CT" if axis in axes):
            raise ValueError("it holds several colours, channels or times; save one grey image a file")
        pixels = pixels[tuple({"C": max(channel, 0), "T": time}.get(axis, slice(None)) for axis in axes)]
        stack = pixels.reshape(-1, *pixels.shape[-2:])
        if not stack.size:
            raise ValueError("it holds no pixels")
        if stack.dtype.kind == "f" and not np.isfinite(stack).all():
            raise ValueError("it holds NaN or infinite values")
    except Exception as error:
        raise Unreadable(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    return stack.max(0) if len(stack) > 1 else stack[0], len(stack) > 1


def _frame(pixels: np.ndarray, axes: str, frame: int) -> tuple[np.ndarray, str]:
    plane = axes.index("Y")
    frames = pixels.reshape(-1, *pixels.shape[plane:])
    if frame >= len(frames):
        raise ValueError(f"it has {len(frames)} planes, and so no frame {frame}")
    return frames[frame], axes[plane:]


def _as_grey(pixels: np.ndarray, axes: str) -> tuple[np.ndarray, str]:
    """Grey that was saved as RGB is one plane, and true colours are channels."""
    if "S" in axes and len(_colours(pixels, axes)) == 1:
        return np.moveaxis(pixels, axes.index("S"), 0)[:3].max(0), axes.replace("S", "")
    return pixels, axes.replace("S", "C")


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it logs what it then raises or mends
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        _require_size(page.imagelength * page.imagewidth, page.nbytes)
        if file.is_ome:
            _ome(file.ome_metadata)  # before tifffile reads it without limits
        yield file


def _require_size(pixels: int, size: int) -> None:
    """Refuse an image by what its header claims, before room is made for it."""
    limits.require_at_most(pixels, limits.MOST_PIXELS, "pixels in a plane", "it", "save it as tiles")
    limits.require_at_most(size, limits.MOST_STACK_BYTES, "bytes in a stack", "it", "save a file a plane")


def _written_apart(file: Any) -> bool:
    """Whether a stack was saved a plane at a time, which makes each a series."""
    return len(file.series) > 1 and all(one.shape == file.series[0].shape for one in file.series)


def _narrowed(series: Any, axes: str, only: dict[str, int]) -> tuple[np.ndarray, str]:
    """A series at one place along the axes in ``only``. A long film is not decoded whole for each of its planes."""
    outer = series.ndim - series.keyframe.ndim
    paged = set(axes[:outer]) & ({"T"} if "S" in axes else {"T", "C"})
    only = {axis: only[axis] for axis in only.keys() & paged}
    index, left = tuple(only.get(axis, slice(None)) for axis in axes[:outer]), "".join(x for x in axes if x not in only)
    picked = math.prod(size for axis, size in zip(axes, series.shape, strict=True) if axis in only)
    _require_size(series.keyframe.imagelength * series.keyframe.imagewidth, series.nbytes // picked)
    if only and series.dataoffset is not None and series.keyframe.is_memmappable:
        return series.asarray(out="memmap")[index].astype(series.dtype, subok=False), left
    if not (only or series.kind == "ome") or len(series) != math.prod(series.shape[:outer]):
        return series.asarray(maxworkers=1)[index], left
    numbers = np.arange(len(series)).reshape(series.shape[:outer])[index]
    return _pages(series, numbers).reshape(*numbers.shape, *series.shape[outer:]), left


def _pages(series: Any, numbers: np.ndarray) -> np.ndarray:
    found = []
    for number in numbers.ravel().tolist():
        if (page := series[number]) is None:  # tifffile would make it black
            raise ValueError("a plane that its metadata list has no file, or was never taken")
        handle = page.parent.filehandle
        with handle if handle.closed else nullcontext():  # another file of an OME set
            handle.open()
            found.append(page.asarray(maxworkers=1))
    return np.stack(found)


def _load(path: Path, series: int, planes: str, only: dict[str, int] | None = None) -> tuple[np.ndarray, str]:
    """A palette image gives its raw indices. The axes in ``only`` may be gone, taken at that place."""
    if only is not None and path.suffix.lower() not in TIFF and path.is_dir():
        return read_image(path, only)
    if path.suffix.lower() in TIFF:
        with _open(path) as file:
            if series >= len(file.series):
                raise ValueError(f"it holds {len(file.series)} images, too few")
            chosen = file.series[series]
            if not file.is_ome and _written_apart(file):
                _require_size(0, chosen.nbytes * len(file.series))
                return np.stack([x.asarray() for x in file.series]), _axes("Q" + chosen.axes, planes)
            return _narrowed(chosen, _axes(chosen.axes, planes), only or {})
    with Image.open(path) as image:
        pixels = np.array(image)
    return pixels, _axes("YXS"[: pixels.ndim], planes)


def _axes(axes: str, planes: str) -> str:
    """``planes`` settles the axes that a file leaves open."""
    meant = {"auto": {}, "z": {"S": "Z"}, "channels": dict.fromkeys("QIZ", "C")}[planes]
    return axes if "C" in axes or axes.endswith("S") else "".join(meant.get(axis, axis) for axis in axes)


def _colours(pixels: np.ndarray, axes: str) -> list[str]:
    """The channels of an image that may be RGB: one if its colours are equal or all but one are black."""
    if "S" not in axes:
        return [""] * (pixels.shape[axes.index("C")] if "C" in axes else 1)
    samples = np.moveaxis(pixels, axes.index("S"), 0)
    lit = [plane for plane in samples[: 3 if len(samples) > 2 else 1] if plane.any()]
    return [""] if all(np.array_equal(plane, lit[0]) for plane in lit) else list(COLOURS)


@lru_cache(4)
def _ome(text: Any) -> tuple[list[list[str]], dict[int, Place]]:
    *_, root = xml_elements(io.StringIO(text), "its OME description")
    return ome_images(root)


def ome_images(root: Element) -> tuple[list[list[str]], dict[int, Place]]:
    """Each image's channel names, and its place."""
    images, plates = root.findall("{*}Image"), root.findall(".//{*}Plate")
    number = {image.get("ID"): at for at, image in enumerate(images)}
    titles = [plate.get("Name", "") for plate in plates]
    if len(set(titles)) < len(titles):
        titles = [f"{title} {at}".strip() for at, title in enumerate(titles, 1)]
    places = {
        number[reference.get("ID")]: Place(title, int(well.get("Row", 0)) + 1, int(well.get("Column", 0)) + 1, field)
        for plate, title in zip(plates, titles, strict=True)
        for well in plate.iterfind("{*}Well")
        for field, reference in enumerate(well.iterfind(".//{*}ImageRef"), 1)
        if reference.get("ID") in number
    }
    return [[one.get("Name", "") for one in image.iterfind(".//{*}Channel")] for image in images], places

"""OME-Zarr plates and images (NGFF 0.4 and 0.5), through the zarr library."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hcs_torch.errors import InputError
from hcs_torch.experiments.images.read.image_names import image_stem, parse_name
from hcs_torch.io import limits

DAMAGE = (OSError, ValueError, LookupError, TypeError, AttributeError)  # what wrong or missing metadata raise


class Field(NamedTuple):
    """An image in a store."""

    path: Path
    place: dict[str, Any]  # its plate, and its well and field if it has any
    channels: list[str]
    times: int


def store_fields(store: Path) -> list[Field]:
    """The images of a plate, the series of a converted file, or the one image that the ``store`` is."""
    try:
        group, about = _group(store)
        name = image_stem(store)
        if "plate" in about:
            return [*_plate_fields(store, about["plate"], about["plate"].get("name") or name)]
        parts = parse_name(store) or {}
        place = {"plate": name} if not parts or parts.keys() & {"channel", "number"} else parts
        if "bioformats2raw.layout" not in about or "multiscales" in about:
            return [Field(store, place, *_described(store))]
        series = sorted(filter(str.isdigit, group.group_keys()), key=int) or ["0"]
        numbers = [{"field": number} for number in range(1, len(series) + 1)] if series[1:] else [{}]
        return [
            Field(store / key, place | number, *_described(store / key))
            for key, number in zip(series, numbers, strict=True)
        ]
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(f"{store} is no OME-Zarr plate or image of NGFF 0.4 or 0.5 ({error!r}); name one") from None


def _plate_fields(store: Path, plate: dict[str, Any], name: str) -> Iterator[Field]:
    several = len(plate.get("acquisitions", ())) > 1
    for well in plate["wells"]:
        row, column = well["path"].split("/")
        if not (row.isalpha() and column.isdigit()):
            row, column = well["rowIndex"] + 1, well["columnIndex"] + 1
        taken: Counter[str] = Counter()
        for image in _images(store / well["path"]):
            # Rounds of imaging show the same cells again, which must not count twice in one plate.
            title = f"{name} acquisition {image.get('acquisition', 0)}" if several else name
            taken[title] += 1
            path = store / well["path"] / image["path"]
            try:
                channels, times = _described(path)
            except DAMAGE:
                channels, times = [""], 1  # reading its pixels will report it
            yield Field(path, {"plate": title, "row": row, "column": column, "field": taken[title]}, channels, times)


def _images(well: Path) -> list[dict[str, Any]]:
    try:
        return _group(well)[1]["well"]["images"]
    except DAMAGE:
        # Its folders are its images. If it has none, reading the first will report that.
        return [{"path": image.name} for image in sorted(well.glob("*/"))] or [{"path": "0"}]


def _group(path: Path) -> tuple[Any, dict[str, Any]]:
    """A group on this machine, and its metadata, which 0.5 keeps under a key of their own."""
    try:
        import zarr
    except ImportError:
        raise InputError(f"{path} is an OME-Zarr store; pip install 'hcs_torch[zarr]' to read it") from None
    group = zarr.open_group(zarr.storage.LocalStore(path, read_only=True), mode="r")
    attributes: dict[str, Any] = dict(group.attrs)
    return group, attributes.get("ome", attributes)


def _array(image: Path) -> tuple[Any, str, dict[str, Any]]:
    """An image at its full resolution, its axes, and its metadata."""
    group, about = _group(image)
    scales = about["multiscales"][0]
    kinds = {"channel": "C", "time": "T"}
    axes = [kinds.get(axis.get("type"), {"c": "C", "t": "T"}.get(axis["name"].lower(), "Z")) for axis in scales["axes"]]
    return group[scales["datasets"][0]["path"]], "".join(axes[:-2]) + "YX", about


def _described(image: Path) -> tuple[list[str], int]:
    array, axes, about = _array(image)
    sizes = dict(zip(axes, array.shape, strict=True))
    limits.require_at_most(sizes.get("C", 1) * sizes.get("T", 1), 1 << 20, "channels and times", image, "split it")
    names = [str(channel.get("label") or "") for channel in about.get("omero", {}).get("channels", ())]
    return names if len(names) == sizes.get("C", 1) else [""] * sizes.get("C", 1), sizes.get("T", 1)


def read_image(image: Path, only: dict[str, int]) -> tuple[np.ndarray, str]:
    """An image at one place along the axes in ``only``, and the axes that are left."""
    array, axes, _ = _array(image)
    left = [size for axis, size in zip(axes, array.shape, strict=True) if axis not in only]
    limits.require_at_most(math.prod(left[-2:]), limits.MOST_PIXELS, "pixels in a plane", "it", "save it as tiles")
    size = math.prod(left) * array.dtype.itemsize
    limits.require_at_most(size, limits.MOST_STACK_BYTES, "bytes in a stack", "it", "save its projection")
    if "C" not in axes and only.get("C"):
        raise ValueError("it has only one channel")
    return array[tuple(only.get(axis, slice(None)) for axis in axes)], "".join(x for x in axes if x not in only)

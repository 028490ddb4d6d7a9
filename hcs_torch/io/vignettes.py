"""Pictures of single cells, cut from the 8-bit picture that an ``images`` run keeps of each field.

One JPEG a field is a small part of what one picture a cell would take, and the raw images may then move.
"""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from PIL import Image

from hcs_torch.errors import InputError
from hcs_torch.tables.values import as_text

PICTURES = "pictures"  # a folder of Arrow files, which can be read a row at a time
VERSION = 1
KEYS = ["plate", "well", "field"]
OUTLINE, SECOND_OUTLINE = (255, 255, 255), (255, 170, 40)
SCHEMA = pa.schema(
    [
        *((key, pa.string()) for key in KEYS),
        ("side", pa.int32()),  # of a vignette, in the picture's pixels
        ("jpeg", pa.binary()),
        ("outline", pa.list_(pa.int32())),  # the edge pixels of the nuclei, as row * width + column ...
        ("cells", pa.list_(pa.int64())),  # ... for these cells in turn ...
        ("lengths", pa.list_(pa.int32())),  # ... so many each
    ],
    {"format_version": str(VERSION)},
)


def encode(picture: np.ndarray, kind: str = "PNG", quality: int = 88, subsampling: int = 0) -> bytes:
    """An RGB ``picture`` as a PNG or JPEG file's bytes."""
    stream = io.BytesIO()
    Image.fromarray(picture).save(stream, kind, quality=quality, subsampling=subsampling)
    return stream.getvalue()


def data_uri(picture: np.ndarray, kind: str = "PNG") -> str:
    """An RGB ``picture`` as text that a page can show. A page holds hundreds, so its JPEGs are coarser."""
    return f"data:image/{kind.lower()};base64,{base64.b64encode(encode(picture, kind, 72, 2)).decode()}"


def lines_uri(lines: np.ndarray) -> str:
    """A transparent picture as text that a page can show: white where ``lines`` is 1, and orange where it is 2."""
    picture, stream = Image.fromarray(lines), io.BytesIO()
    picture.putpalette([0, 0, 0, *OUTLINE, *SECOND_OUTLINE])
    picture.save(stream, "PNG", transparency=0, bits=2)
    return f"data:image/png;base64,{base64.b64encode(stream.getvalue()).decode()}"


def picture_row(picture: np.ndarray, outlines: np.ndarray, ids: np.ndarray, side: int) -> dict[str, Any]:
    """What is kept of a field. On the edge of each nucleus, ``outlines`` holds its place in ``ids``, from 1."""
    at = np.flatnonzero(outlines > 0)
    owner = ids[outlines.ravel()[at] - 1]
    cells, lengths = np.unique(owner, return_counts=True)
    outline = at[owner.argsort(kind="stable")]
    return {"side": side, "jpeg": encode(picture, "JPEG"), "outline": outline, "cells": cells, "lengths": lengths}


def write_pictures(rows: Sequence[dict[str, Any]], path: Path) -> None:
    """Write :func:`picture_row` rows, each with its plate, well and field as text."""
    with pa.OSFile(str(path), "wb") as sink, pa.ipc.new_file(sink, SCHEMA) as writer:
        writer.write_table(pa.Table.from_pylist(list(rows), SCHEMA))


def read_vignettes(folder: Path, cells: pd.DataFrame) -> list[str | None]:
    """A PNG data URI for each row of ``cells`` (plate, well, field, cell), or None where there is no picture.

    ``folder`` is the ``out`` of an ``images`` run, or the folder that holds its shards' folders.
    """
    found: list[str | None] = [None] * len(cells)
    if not {*KEYS, "cell"} <= set(cells.columns):
        return found
    wanted: dict[tuple[str, ...], list[tuple[int, str]]] = {}
    for at, (*field, cell) in enumerate(zip(*(as_text(cells[key]) for key in (*KEYS, "cell")), strict=True)):
        wanted.setdefault(tuple(field), []).append((at, cell))
    paths = sorted(Path(folder).glob(f"{PICTURES}/*.arrow")) or sorted(Path(folder).glob(f"[!.]*/{PICTURES}/*.arrow"))
    for path in paths:
        if not wanted:
            break
        with pa.memory_map(str(path)) as source:
            table = _open(source, path)
            for row, key in enumerate(zip(*(table[key].to_pylist() for key in KEYS), strict=True)):
                if key in wanted:
                    places, numbers = zip(*wanted.pop(key), strict=True)
                    for at, vignette in zip(places, _cut(table.slice(row, 1).to_pylist()[0], numbers), strict=True):
                        found[at] = vignette
    return found


def _open(source: Any, path: Path) -> pa.Table:
    try:
        table = pa.ipc.open_file(source).read_all()
    except pa.ArrowException:
        raise InputError(f"{path} is damaged; copy it again, or remove it to go without its pictures") from None
    if int(table.schema.metadata[b"format_version"]) > VERSION:
        raise InputError(f"{path} was written by a newer hcs_torch; upgrade")
    return table


def _cut(field: dict[str, Any], cells: Sequence[str]) -> list[str | None]:
    """Squares about the nuclei of ``cells``, black beyond the field, each with a faint outline of its own nucleus."""
    picture, side = Image.open(io.BytesIO(field["jpeg"])), field["side"]
    pieces = np.split(np.array(field["outline"], np.int64), np.cumsum(field["lengths"], dtype=np.int64))
    outlines = dict(zip(map(str, field["cells"]), pieces, strict=False))

    def vignette(outline: np.ndarray) -> str:
        y, x = np.divmod(outline, picture.width)
        top, left = round(y.mean()) - side // 2, round(x.mean()) - side // 2
        square = np.array(picture.crop((left, top, left + side, top + side)))
        y, x = y - top, x - left
        inside = (np.minimum(y, x) >= 0) & (np.maximum(y, x) < side)
        square[y[inside], x[inside]] = 0.65 * square[y[inside], x[inside]] + 0.35 * np.array(OUTLINE)
        return data_uri(square)

    return [vignette(outlines[cell]) if cell in outlines else None for cell in cells]

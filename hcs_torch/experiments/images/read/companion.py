"""OME-TIFFs whose metadata lie in a ``.companion.ome`` file."""

import math
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from hcs_torch.errors import InputError
from hcs_torch.experiments.images.read import image_names as naming
from hcs_torch.experiments.images.read.markup import xml_elements
from hcs_torch.experiments.images.read.pixels import Place, ome_images
from hcs_torch.experiments.images.read.rows import Row
from hcs_torch.io import limits
from hcs_torch.io.reader.text import refusing

COMPANION = ".companion.ome"
MOST_PLANES = 1 << 20  # of one image


def companion_rows(path: Path) -> list[Row]:
    """A row for each plane that the companion at ``path`` lists."""
    with path.open("rb") as stream:
        *_, root = xml_elements(stream, path)
    rows: list[Row] = []
    with refusing(f"{path} is not OME's XML ({{}}); export it again", ValueError, LookupError, ArithmeticError):
        names, places = ome_images(root)
        for at, image in enumerate(root.findall("{*}Image")):
            planes = [plane for pixels in image.iterfind("{*}Pixels") for plane in _planes(pixels, names[at], path)]
            where = _place(places.get(at), at, planes, path) | {"home": str(naming.home(path.parent.absolute()))}
            rows += [where | plane for plane in planes]
    return rows


def _place(place: Place | None, at: int, planes: list[Row], path: Path) -> Row:
    """Where the metadata put an image, or else its first file's name."""
    name = path.name[: -len(COMPANION)]
    if place:
        return place._asdict() | {"plate": place.plate or name}
    parts = naming.parse_name(Path(planes[0]["path"])) if planes else None
    if parts:
        return {"field": at + 1} | {key: parts[key] for key in ("plate", "row", "column", "field") if key in parts}
    return {"plate": name, "field": at + 1}


def _planes(pixels: Element, names: list[str], path: Path) -> Iterator[Row]:
    order = pixels.get("DimensionOrder", "XYCZT")[2:]  # the first changes fastest
    sizes = [int(pixels.get(f"Size{axis}", 1)) for axis in order]
    strides = dict(zip(order, (1, sizes[0], sizes[0] * sizes[1]), strict=True))
    limits.require_at_most(math.prod(sizes), MOST_PLANES, "planes in an image", path, "export it again")
    for data in pixels.iterfind("{*}TiffData"):
        if (file := data.find("{*}UUID[@FileName]")) is None:
            raise InputError(f"{path} does not name the file of each plane; export it again")
        first = sum(int(data.get(f"First{axis}", 0)) * stride for axis, stride in strides.items())
        left = math.prod(sizes) - first
        for offset in range(min(int(data.get("PlaneCount", 1 if "IFD" in data.attrib else left)), left)):
            at = {axis: (first + offset) // strides[axis] % size for axis, size in zip(order, sizes, strict=True)}
            yield {
                "path": str(path.parent / file.attrib["FileName"]),
                "frame": int(data.get("IFD", 0)) + offset,
                "channel": at["C"] + 1,
                "name": names[at["C"]] if at["C"] < len(names) else "",
                "z": at["Z"] + 1,
                "time": at["T"] + 1,
            }

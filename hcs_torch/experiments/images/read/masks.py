"""Which of the user's label images belongs to which field."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.images.read import image_names as naming
from hcs_torch.experiments.images.read.rows import FIELD, plate_at
from hcs_torch.tables.values import plain_number

Key = tuple[str, ...]  # a field's plate, time, well and number


def match_masks(planes: pd.DataFrame, masks: Sequence[Path], nuclei: str) -> dict[Key, Path]:
    """Each field's label image: the one named as its file of ``nuclei``, as another, or for its well and field."""
    by_name, by_place = _indexed(masks)
    claims: dict[Path, list[tuple[int, Key]]] = defaultdict(list)
    several = len(planes.drop_duplicates(["plate", "time"])) > 1
    nuclei_first = planes.sort_values("channel", key=lambda channel: channel != nuclei, kind="stable")
    for key, paths in nuclei_first.groupby(FIELD, sort=False)["path"]:
        files, plate = [Path(path) for path in paths], plate_at(*key[:2])
        named = [mask for file in files for mask in by_name[naming.image_stem(file)]]
        placed = [x for x in by_place[key[2:]] if not several or plate in x.parts or x.name.startswith(f"{plate}_")]
        if named or placed:
            nearness, mask = _nearest(named or placed, {plate, *files[0].absolute().parts})
            claims[mask].append((nearness, key))
    if not claims:
        raise InputError(f"masks: no file ({some(masks, 2)}) is named as an image is; name them IMAGE_masks.tif")
    return {_claimant(mask, fields): mask for mask, fields in claims.items()}


def _indexed(masks: Sequence[Path]) -> tuple[dict[str, list[Path]], dict[Key, list[Path]]]:
    """The masks by the name of their image, and by their well and field."""
    by_name, by_place = defaultdict(list), defaultdict(list)
    for path in masks:
        stem = naming.MASK_ENDING.sub("", naming.image_stem(path))
        by_name[stem].append(path)
        parts = naming.parse_name(path.with_name(f"{stem}.tif"))
        if parts and parts["row"].isalpha():
            place: Key = f"{parts['row'].upper()}{int(parts['column']):02}", plain_number(parts.get("field", "1"))
            by_place[place].append(path)
    return by_name, by_place


def _nearest(masks: list[Path], folders: set[str]) -> tuple[int, Path]:
    """How many of a field's ``folders`` the nearest of ``masks`` shares, and that mask."""
    shared = {mask: len(folders & set(mask.absolute().parts)) for mask in masks}
    best = [mask for mask, count in shared.items() if count == max(shared.values())]
    if len({mask.name for mask in best}) < len(best):
        raise InputError(
            f"masks has several files for one field: {some(best, 2)}; keep one, or use the plates' folders"
        )
    return shared[best[0]], best[0]


def _claimant(mask: Path, fields: list[tuple[int, Key]]) -> Key:
    """The field nearest to a mask that several claim, as plates and time points repeat their file names."""
    nearest = [key for nearness, key in fields if nearness == max(fields)[0]]
    if len(nearest) > 1:
        fits = some((f"{plate_at(*key[:2])} {key[2]} field {key[3]}" for key in nearest), 2)
        raise InputError(f"masks: {mask} fits several fields ({fits}); name them PLATE/WELL_fFIELD_masks.tif")
    return nearest[0]

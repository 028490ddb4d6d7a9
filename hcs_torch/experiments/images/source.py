"""The fields of an ``images`` run: which there are, in which order, and their pixels."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import ndimage

from hcs_torch.errors import InputError, some
from hcs_torch.experiments.images.method.channels import choose_channels
from hcs_torch.experiments.images.method.margins import without_margin
from hcs_torch.experiments.images.method.wells import join_layout
from hcs_torch.experiments.images.read.file_tables import listed_layout
from hcs_torch.experiments.images.read.image_files import list_planes
from hcs_torch.experiments.images.read.masks import match_masks
from hcs_torch.experiments.images.read.pixels import Unreadable, read_plane
from hcs_torch.experiments.images.read.rows import FIELD, INSIDE, plate_at
from hcs_torch.ledger import Ledger
from hcs_torch.tables.values import natural_key

if TYPE_CHECKING:
    from hcs_torch.experiments.images.api import ImagesConfig

CHANNEL_SAMPLE = 9  # fields in which to look for the nuclear channel


@dataclass
class Pixels:
    """A field as its files hold it."""

    raw: np.ndarray  # (channels, height, width)
    mask: np.ndarray | None
    projected: bool
    margin: np.ndarray | None  # where any channel was blank


def evenly(items: Sequence[int], most: int) -> list[int]:
    """At most ``most`` of ``items``, spread over all of them."""
    return [items[at] for at in np.unique(np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int))]


class Source:
    """``fields`` has plate, time, well, field, control and unit, its row of ``wells``, which has the layout."""

    def __init__(
        self, images: Any, layout: Any, masks: list[Path] | None, config: "ImagesConfig", ledger: Ledger
    ) -> None:
        given = [name for name in (config.nuclei, *(config.markers or ()), config.cytoplasm) if name]
        planes = list_planes(images, config.pattern, config.planes, given, ledger)
        for key in (*FIELD, "channel"):
            order = sorted(planes[key].unique(), key=(lambda x: (len(x), x)) if key == "well" else natural_key)
            planes[f"{key} order"] = pd.Index(order).get_indexer(planes[key])
        planes = planes.sort_values([f"{key} order" for key in (*FIELD, "channel")], kind="stable", ignore_index=True)
        fields = planes.drop_duplicates(FIELD)[FIELD]
        self._bounds, self.fields = [*fields.index, len(planes)], fields.reset_index(drop=True)
        self._planes, self._stacks = planes[["channel", "path", *INSIDE]].to_numpy(object), config.planes

        names = (
            planes.groupby(["channel order", "channel"])["name"].unique().droplevel(0).map(lambda x: [*filter(None, x)])
        )
        if mixed := [f"{channel} ({some(said)})" for channel, said in names.items() if len(said) > 1]:
            raise InputError(f"channel {mixed[0]} differs between files; run the plates of each kind by themselves")
        self.keys, self.channels = choose_channels(names.map("".join).to_dict(), config, self._sample, ledger)
        self._masks = None if masks is None else match_masks(planes, masks, self.keys[0])

        self.fields["unit"] = self.fields.groupby(FIELD[:3], sort=False).ngroup()
        wells = self.fields.drop_duplicates("unit")[FIELD[:3]].reset_index(drop=True)
        said, control = pd.DataFrame(index=wells.index), np.zeros(len(wells), bool)
        layout = listed_layout(planes) if layout is None else layout
        if layout is not None:
            said, control = join_layout(wells[["plate", "well"]], layout, config, ledger)
        self.fields["control"] = control[self.fields["unit"]]
        if wells["time"].any():
            said = said.rename(columns={"time": "layout_time"}).assign(time=wells["time"])
            wells = wells.assign(plate=[*map(plate_at, wells["plate"], wells["time"])])
        self.wells = pd.concat([wells[["plate", "well"]], said], axis=1)

    def share(self, shard: int, shards: int) -> pd.DataFrame:
        """The ``fields`` of a shard: a stretch of whole wells, so that few plates need their settings found twice.

        Only wells that have a file count, or a shard might get nothing but wells that were listed and never imaged.
        """
        if shards == 1:
            return self.fields
        units = self.fields.groupby("unit").indices
        imaged = np.cumsum([any(map(self.present, rows)) for rows in units.values()])
        if shards > imaged[-1]:
            raise InputError(f"shards={shards} is more than the {imaged[-1]} wells; give {imaged[-1]} or fewer")
        owners = np.maximum(imaged - 1, 0) * shards // imaged[-1]
        return self.fields[owners[self.fields["unit"]] == shard]

    def read(self, field: int) -> Pixels:
        """The chosen channels of a field, and its mask; :class:`Unreadable` if any cannot be had."""
        planes, projected = zip(*(self._channel(field, key) for key in self.keys), strict=True)
        if len({plane.shape for plane in planes}) > 1:
            raise Unreadable("its channels differ in size")
        planes, margins = zip(*map(without_margin, planes), strict=True)
        blank = [margin for margin in margins if margin is not None]
        return Pixels(
            raw=np.stack(planes),
            mask=self._mask(field, planes[0].shape),
            projected=any(projected),
            margin=np.logical_or.reduce(blank) if blank else None,
        )

    def _mask(self, field: int, shape: tuple[int, ...]) -> np.ndarray | None:
        if self._masks is None:
            return None
        if not (path := self._masks.get(tuple(self.fields.loc[field, FIELD]))):
            raise Unreadable("masks has no file for it")
        mask, stacked = read_plane(path, 0, -1, 0, "auto")
        if stacked or mask.shape != shape or (mask != mask.astype(np.int64)).any():
            raise Unreadable(f"{path} is not one plane of whole numbers of the image's size, {shape}")
        if mask.dtype == bool or (mask.max() == 255 and np.isin(mask, (0, 255)).all()):  # black and white, not labels
            mask = ndimage.label(mask)[0]
        return mask.astype(np.int64)

    def _channel(self, field: int, channel: str) -> tuple[np.ndarray, bool]:
        rows = [row[1:] for row in self._planes[self._bounds[field] : self._bounds[field + 1]] if row[0] == channel]
        if not rows:
            raise Unreadable(f"channel {channel} has no file")
        top, projected = None, len(rows) > 1
        for path, series, plane, moment, frame in rows:
            pixels, stacked = read_plane(Path(path), series, plane, moment, self._stacks, frame)
            if top is not None and top.shape != pixels.shape:
                raise Unreadable(f"{path} differs in size from the other planes")
            top, projected = pixels if top is None else np.maximum(top, pixels), projected or stacked
        assert top is not None
        return top, projected

    def present(self, field: int) -> bool:
        """Whether a field's first file exists: an index may list many that were never taken."""
        return Path(self._planes[self._bounds[field], 1]).exists()

    @property
    def has_masks(self) -> bool:
        """Whether the user brought the nuclei."""
        return self._masks is not None

    def field_pixels(self) -> int:
        """The size of a field, from the first of a few that can be read."""
        return next(self._spread(lambda field: self._channel(field, self.keys[0])[0].size), 1)

    def readable(self) -> bool:
        """Whether any of some fields from all over the screen can be read."""
        return any(self._spread(self.read))

    def _sample(self, channel: str) -> list[np.ndarray]:
        return [*self._spread(lambda field: without_margin(self._channel(field, channel)[0])[0])]

    def _spread(self, read: Callable[[int], Any]) -> Iterator[Any]:
        for field in evenly([at for at in evenly(range(len(self.fields)), 500) if self.present(at)], CHANNEL_SAMPLE):
            with suppress(Unreadable):  # the run reports it
                yield read(field)

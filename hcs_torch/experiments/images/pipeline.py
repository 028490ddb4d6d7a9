"""An ``images`` run, a few wells at a time: workers read and write, and the device segments and measures."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import tifffile
import torch

from hcs_torch import progress
from hcs_torch.experiments.images.method import features, picture, quality
from hcs_torch.experiments.images.method.field import Fields
from hcs_torch.experiments.images.method.nuclei import DEBRIS_BRIGHTNESS
from hcs_torch.experiments.images.method.result import ImagesResult
from hcs_torch.experiments.images.method.segmenter import Labels
from hcs_torch.experiments.images.parts import MOST_SHOWN, Measured, Parts, set_aside
from hcs_torch.experiments.images.plate_settings import Calibration, settings_rows
from hcs_torch.experiments.images.read.pixels import Unreadable
from hcs_torch.experiments.images.source import Source, evenly
from hcs_torch.io import vignettes
from hcs_torch.ledger import Ledger
from hcs_torch.ops.blocks import budget, thread_pool
from hcs_torch.ops.morphology.network import NucleusNetwork
from hcs_torch.tables.threads import bounded_map

if TYPE_CHECKING:
    from hcs_torch.experiments.images.api import ImagesConfig

MASKS = "masks"
REPORT_PIXELS, SHOWN_SIDES = 20e6, (256, 1100)  # of all pictures in the report, and the least and most a side
BYTES_PER_PIXEL = 250  # of the temporaries of segmenting and measuring
BATCH_FIELDS = 16  # on a GPU; more are no faster
REUSED_BYTES = 31 << 20  # just under the most that glibc keeps
WORKER_PIXELS = 5 << 20  # threads share a larger field, so that the memory a thread needs has a limit


@dataclass
class InFlight:
    """A field between its files and its part. What the device has made of it is NumPy's."""

    at: int
    done: Measured
    raw: np.ndarray | None = None
    labels: Labels | None = None
    margin: np.ndarray | None = None
    mask: np.ndarray | None = None
    vignette: tuple[np.ndarray, np.ndarray] | None = None  # a picture, and its nuclei's edges
    shown: tuple[np.ndarray, np.ndarray] | None = None  # a picture, and its lines


class Run:
    """Measures a shard's fields into ``folder``, passing over the parts that are there already."""

    def __init__(
        self,
        source: Source,
        config: "ImagesConfig",
        network: NucleusNetwork | None,
        device: torch.device,
        folder: Path,
        ledger: Ledger,
    ) -> None:
        self.source, self.config, self.device, self.folder, self.ledger = source, config, device, folder, ledger
        self.calibrate = Calibration(source, config, network, device, self._each)
        self.share = source.share(config.shard, config.shards)
        self.parts = Parts(folder, source, self.share, config.vignettes)
        self.shown = set(evenly(self.share.drop_duplicates("unit").index, MOST_SHOWN))  # beside those with a flag
        self.shown_side = np.clip(math.sqrt(REPORT_PIXELS / len(self.shown)), *SHOWN_SIDES)

    def __call__(self) -> ImagesResult:
        """Do what is left to do, and gather the parts."""
        todo = self.parts.to_do()
        left = sum(map(len, todo))
        if left < len(self.share):
            self.ledger.note(f"Carried on an unfinished run, which had done {len(self.share) - left:,} fields.")
        # glibc keeps freed blocks for reuse only up to the size of the largest that it has seen freed. Without this
        # one, it would fetch each temporary plane from the kernel anew, which takes a fifth of a field's time.
        np.empty(REUSED_BYTES, np.uint8)
        threads = torch.get_num_threads()
        self.workers = int(np.clip(threads * WORKER_PIXELS // self.source.field_pixels(), 1, threads))
        torch.set_num_threads(threads // self.workers)  # whole fields side by side scale better than passes over one
        self.pool = thread_pool(self.workers)
        try:
            with progress.task("Measuring fields", max(left, 1)) as self.advance:
                for name, parts in groupby(todo, lambda part: self.share["plate"][part[0]]):
                    self._plate(name, list(parts))
        finally:
            self.pool.shutdown(cancel_futures=True)
            torch.set_num_threads(threads)
        return self.parts.gather(self.ledger)

    def _each(self, work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        return bounded_map(self.pool, work, items, ahead=2 * self.workers)

    def _plate(self, name: str, parts: list[list[int]]) -> None:
        with self.ledger.stage("plate settings"):
            self.segmenter = self.calibrate(name)
        self.settings = self.segmenter.plate
        columns = features.column_names(self.settings, self.source.channels)
        about = settings_rows(name, self.settings, self.source.channels)
        with self.ledger.stage("segment and measure"):
            if self.device.type == "cpu":  # a worker does all for a field, while it is in the cache
                done = self._each(lambda at: self._finish(*self._analyse([self._read(at)])), chain(*parts))
            else:
                batches = self._batches(self._each(self._read, chain(*parts)))
                done = chain.from_iterable(self.pool.map(self._finish, self._analyse(batch)) for batch in batches)
            for part in parts:
                fields = list(islice(done, len(part)))
                set_aside(fields, self.config.exclude_flaws)
                self.parts.write(part, fields, columns, about)
                self.advance(len(part))

    def _read(self, at: int) -> InFlight:
        source = self.source
        unit, number = int(source.fields["unit"][at]), source.fields["field"][at]
        record = {"plate": source.wells["plate"][unit], "well": source.wells["well"][unit], "field": number}
        record |= {"unit": unit, "mask": "", "problem": "", "imaged": True}
        try:
            pixels = source.read(at)
        except Unreadable as error:
            return InFlight(at, Measured(record | {"problem": str(error), "imaged": source.present(at)}))
        labels, clipped = self.segmenter.on_host(pixels.raw, pixels.mask), quality.saturation(pixels.raw)
        record |= {"saturation": clipped, "saturated": clipped > quality.SATURATED_SHARE}
        record |= {"projected": pixels.projected, "strays": labels.strays if labels else 0}
        record |= {"fingerprint": quality.fingerprint(pixels.raw), "uniform": not np.ptp(pixels.raw[0])}
        return InFlight(at, Measured(record), raw=pixels.raw, labels=labels, margin=pixels.margin)

    def _batches(self, fields: Iterator[InFlight]) -> Iterator[list[InFlight]]:
        batch: list[InFlight] = []
        room = budget(self.device) // BYTES_PER_PIXEL
        for field in fields:
            batch.append(field)
            if len(batch) >= BATCH_FIELDS or sum(one.raw[0].size for one in batch if one.raw is not None) >= room:
                yield batch
                batch = []
        yield batch

    def _analyse(self, batch: list[InFlight]) -> list[InFlight]:
        """All that the device does: from raw pixels to features, flags and pictures."""
        readable = [(field, field.raw) for field in batch if field.raw is not None]
        for _, pairs in groupby(readable, lambda pair: pair[1].shape):
            alike, raws = zip(*pairs, strict=True)
            fields = self.segmenter(raws, [field.labels for field in alike], [field.margin for field in alike])
            rows = features.as_rows(fields, self.settings, self.source.channels) if any(fields.counts) else None
            for field, count, end in zip(alike, fields.counts, np.cumsum(fields.counts), strict=True):
                field.done.ids = field.labels.ids if field.labels and self.source.has_masks else np.arange(1, count + 1)
                field.done.rows = None if rows is None else rows[end - count : end]
                field.raw = field.labels = field.margin = None
            self._judge(fields, alike)
            self._draw(fields, alike)
        return batch

    def _judge(self, fields: Fields, batch: tuple[InFlight, ...]) -> None:
        settings = self.settings
        focus = quality.focus(fields, settings.diameter)
        is_blurred = focus < quality.SOFT_EDGES * settings.focus
        if is_blurred.any():
            is_blurred &= quality.detail(fields, settings.diameter) < quality.LITTLE_DETAIL * settings.detail
        has_debris = quality.brightest(fields, settings.diameter) > DEBRIS_BRIGHTNESS * settings.brightness
        shares = [1.0] * len(batch) if fields.clear is None else fields.clear.tolist()
        is_dark = fields.background[:, 0] < (settings.background.darkest if settings.background else -math.inf)
        judged = {"focus": focus, "blurred": is_blurred, "debris": has_debris, "dark": is_dark}
        rows = zip(*(values.tolist() for values in judged.values()), strict=True)
        for field, count, clear, row in zip(batch, fields.counts, shares, rows, strict=True):
            field.done.record |= dict(zip(judged, row, strict=True)) | {
                "cells": count,
                "used": clear,
                "empty": not count and clear >= quality.LEAST_CLEAR,
                "obscured": clear < quality.OBSCURED,
            }

    def _draw(self, fields: Fields, batch: tuple[InFlight, ...]) -> None:
        config, settings = self.config, self.settings
        if config.save_masks:
            for field, labels in zip(batch, fields.nuclei.cpu().numpy(), strict=True):
                field.mask = labels
        if config.vignettes and any(fields.counts):
            step = self._vignette_step()
            drawn = picture.pictures(fields, settings, step), picture.outlines(fields.nuclei, step)
            for field, colours, edges in zip(batch, *(part.cpu().numpy() for part in drawn), strict=True):
                field.vignette = colours, edges
        wanted = [field.at in self.shown or any(map(field.done.record.get, quality.FLAGS)) for field in batch]
        if config.report and any(wanted):
            step = math.ceil(max(fields.nuclei.shape[1:]) / self.shown_side)
            drawn = picture.pictures(fields, settings, step), picture.lines(fields, settings, step)
            for field, is_wanted, colours, lines in zip(batch, wanted, *(x.cpu().numpy() for x in drawn), strict=True):
                field.shown = (colours, lines) if is_wanted else None
                field.done.record["width"] = lines.shape[1] * step

    def _vignette_step(self) -> int:
        return max(int(self.settings.diameter // picture.SHOWN_DIAMETER), 1)

    def _finish(self, field: InFlight) -> Measured:
        """Save a field's mask, and compress its pictures."""
        done, ids = field.done, np.concatenate([[0], field.done.ids])
        ids = ids.astype(np.uint16 if ids[-1] < 1 << 16 else np.uint32)
        key = {name: done.record[name] for name in vignettes.KEYS}
        if field.mask is not None:
            done.record["mask"] = (
                f"{MASKS}/{_file_name(key['plate'])}/{key['well']}_f{_file_name(key['field'])}_masks.tif"
            )
            path = self.folder / done.record["mask"]
            path.parent.mkdir(parents=True, exist_ok=True)
            tifffile.imwrite(path, ids[field.mask], compression="zlib", compressionargs={"level": 1})
        if field.vignette and len(done.ids):
            side = round(picture.VIGNETTE_SIDE * self.settings.diameter / self._vignette_step())
            done.picture = key | vignettes.picture_row(*field.vignette, done.ids, side)
        if field.shown:
            colours, lines = field.shown
            done.shown = {"picture": vignettes.data_uri(colours, "JPEG"), "outlines": vignettes.lines_uri(lines)}
        return done


def _file_name(text: str) -> str:
    return re.sub(r"[^\w.+ -]|^\.", lambda character: f"%{ord(character[0]):X}", text)

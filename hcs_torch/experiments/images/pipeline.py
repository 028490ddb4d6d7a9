"""An ``images`` run, a few wells at a time: workers read and segment, and the device measures."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from itertools import chain, groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import tifffile
import torch

from hcs_torch import progress
from hcs_torch.experiments.images.method import features, picture
from hcs_torch.experiments.images.method.field import SATURATED_SHARE, focus, saturation
from hcs_torch.experiments.images.method.result import ImagesResult
from hcs_torch.experiments.images.parts import Measured, Parts
from hcs_torch.experiments.images.plate_settings import calibrate, segmented, settings_rows
from hcs_torch.experiments.images.read.pixels import Unreadable
from hcs_torch.experiments.images.source import Source, evenly
from hcs_torch.io import vignettes
from hcs_torch.ledger import Ledger
from hcs_torch.ops.blocks import budget, thread_pool
from hcs_torch.ops.device import choose_device

if TYPE_CHECKING:
    from hcs_torch.experiments.images.api import ImagesConfig

MASKS = "masks"
SHOWN_FIELDS, SHOWN_SIDE = 6, 1100  # in the report
BLURRED = 0.5  # of the plate's typical focus
BYTES_PER_PIXEL = 250  # of the temporaries of measuring
BATCH_FIELDS = 16  # on a GPU; more are no faster


class Run:
    """Measures a shard's fields into ``folder``, passing over the parts that are there already."""

    def __init__(self, source: Source, config: "ImagesConfig", folder: Path, ledger: Ledger) -> None:
        self.source, self.config, self.folder, self.ledger = source, config, folder, ledger
        self.device, self.workers = choose_device(config.device), torch.get_num_threads()
        self.own = source.share(config.shard, config.shards)
        self.shown = set(evenly(self.own.index, SHOWN_FIELDS))
        self.parts = Parts(folder, source, self.own, config.vignettes)

    def __call__(self) -> ImagesResult:
        """Do what is left to do, and gather the parts."""
        todo = self.parts.to_do()
        left = sum(map(len, todo))
        if left < len(self.own):
            self.ledger.note(f"Carried on an unfinished run, which had done {len(self.own) - left:,} fields.")
        torch.set_num_threads(1)  # whole fields side by side scale better than the short passes over one
        self.pool = thread_pool(self.workers)
        try:
            with progress.task("Measuring fields", max(left, 1)) as self.advance:
                for name, parts in groupby(todo, lambda part: self.own["plate"][part[0]]):
                    self._plate(name, list(parts))
        finally:
            self.pool.shutdown(cancel_futures=True)
            torch.set_num_threads(self.workers)
        return self.parts.gather(self.ledger)

    def _ahead(self, work: Callable[[int], Any], items: Iterable[int]) -> Iterator[Any]:
        """Map in order, with only so many results waiting that memory stays flat."""
        waiting: deque[Future[Any]] = deque()
        for item in items:
            waiting.append(self.pool.submit(work, item))
            if len(waiting) > 2 * self.workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()

    def _plate(self, name: str, parts: list[list[int]]) -> None:
        with self.ledger.stage("plate settings"):
            self.settings = calibrate(self.source, name, self.config, self._ahead)
        columns = features.column_names(self.settings, self.source.channels)
        about = settings_rows(name, self.settings, self.source.channels)
        with self.ledger.stage("segment and measure"):
            done = self._measured(self._ahead(self._prepare, chain(*parts)))
            for part in parts:
                self.parts.write(part, list(islice(done, len(part))), columns, about)

    def _prepare(self, at: int) -> Measured:
        """All that a worker does for a field. On the CPU that includes measuring it, while it is in the cache."""
        source, settings, config = self.source, self.settings, self.config
        unit, number = int(source.fields["unit"][at]), source.fields["field"][at]
        key = {"plate": source.wells["plate"][unit], "well": source.wells["well"][unit], "field": number}
        try:
            pixels = source.read(at)
        except Unreadable as error:
            return Measured({**key, "unit": unit, "mask": "", "problem": str(error)})
        one = segmented(pixels, settings, source.channels, config)
        sharpness, clipped = focus(one.pixels[0], settings.noise[0]) if len(one.ids) else np.nan, saturation(pixels.raw)
        record = {**key, "unit": unit, "cells": len(one.ids), "mask": "", "problem": "", "focus": sharpness}
        record |= {"saturation": clipped, "empty": not len(one.ids), "blurred": sharpness < BLURRED * settings.focus}
        record |= {"saturated": clipped > SATURATED_SHARE, "projected": pixels.projected}
        done, ids = Measured(record, one, ids=one.ids), np.concatenate([[0], one.ids])
        if config.save_masks:
            folder, name = (
                re.sub(r"[^\w.+ -]|^\.", lambda x: f"%{ord(x[0]):X}", text) for text in (key["plate"], number)
            )
            record["mask"] = f"{MASKS}/{folder}/{key['well']}_f{name}_masks.tif"
            (self.folder / MASKS / folder).mkdir(parents=True, exist_ok=True)
            labels = ids.astype(np.uint16 if ids[-1] < 1 << 16 else np.uint32).take(one.nuclei)
            tifffile.imwrite(self.folder / record["mask"], labels, compression="zlib", compressionargs={"level": 1})
        if config.vignettes and len(one.ids):
            step = max(int(settings.diameter // picture.SHOWN_DIAMETER), 1)
            side, edges = round(picture.VIGNETTE_SIDE * settings.diameter / step), picture.outlines(one.nuclei, step)
            done.picture = key | vignettes.picture_row(picture.picture(one, settings, step), ids.take(edges), side)
        if config.report and at in self.shown:
            done.shown = vignettes.data_uri(picture.outlined(one, settings, SHOWN_SIDE), "JPEG")
        if self.device.type == "cpu":
            self._measure([done])
        return done

    def _measured(self, prepared: Iterator[Measured]) -> Iterator[Measured]:
        batch: list[Measured] = []
        room = 0 if self.device.type == "cpu" else budget(self.device) // BYTES_PER_PIXEL
        for done in prepared:
            self.advance(1)
            batch.append(done)
            if len(batch) >= BATCH_FIELDS or sum(x.field.nuclei.size for x in batch if x.field) >= room:
                yield from self._measure(batch)
                batch = []
        yield from self._measure(batch)

    def _measure(self, batch: list[Measured]) -> list[Measured]:
        waiting = [(done, done.field) for done in batch if done.field and len(done.ids)]
        for _, group in groupby(waiting, lambda pair: pair[1].nuclei.shape):
            own, fields = zip(*group, strict=True)
            rows = features.as_rows(features.measure(fields, self.settings, self.source.channels, self.device))
            for done, piece in zip(own, np.split(rows, np.cumsum([len(x.ids) for x in own])), strict=False):
                done.rows = piece
        for done in batch:
            done.field = None
        return batch

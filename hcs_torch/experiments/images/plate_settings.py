"""The settings of a plate in an ``images`` run, from a sample of its fields."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from hcs_torch.experiments.images.method import plate
from hcs_torch.experiments.images.method.field import Channels, Field, segment
from hcs_torch.experiments.images.options import ImagesOptions
from hcs_torch.experiments.images.read.pixels import Unreadable
from hcs_torch.experiments.images.source import Pixels, Source, evenly

SAMPLE_FIELDS, SAMPLE_CONTROLS = 20, 8

Map = Callable[[Callable[[int], Any], Iterable[int]], Iterator[Any]]


def calibrate(source: Source, name: str, options: ImagesOptions, each: Map) -> plate.Plate:
    """The settings of the plate ``name``, from fields spread over all of it, so that every shard finds the same."""
    fields = source.fields[source.fields["plate"] == name]
    there = [at for at in fields.index if source.present(at)]
    controls = [at for at in there if fields["control"][at]]
    sample = sorted({*evenly(there, SAMPLE_FIELDS), *evenly(controls, SAMPLE_CONTROLS)})

    def glance(at: int) -> plate.Glance | None:
        try:
            pixels = source.read(at)
        except Unreadable:
            return None  # it is reported when its turn comes
        return plate.glance(pixels.raw, pixels.mask)

    seen = {at: one for at, one in zip(sample, each(glance, sample), strict=True) if one}
    if not seen:
        seen = dict(islice(((at, one) for at in there if (one := glance(at))), SAMPLE_FIELDS))
    glances = list(seen.values()) or [plate.glance(np.zeros((len(source.keys), 16, 16)), None)]
    settings = plate.first_settings(glances, options.diameter)

    def survey(at: int) -> plate.Survey | None:
        one = segmented(source.read(at), settings, source.channels, options)
        return plate.survey(one, settings, source.channels, at in controls)

    plate.settle(settings, glances, [one for one in each(survey, seen) if one], options.illumination)
    settings.positive = [source.channels.positive.get(at, level) for at, level in enumerate(settings.positive)]
    return settings


def segmented(pixels: Pixels, settings: plate.Plate, channels: Channels, options: ImagesOptions) -> Field:
    """A field, corrected and segmented with its plate's ``settings``."""
    return segment(
        settings.correct(pixels.raw), pixels.mask, channels, settings.diameter, settings.grey_levels, options
    )


def settings_rows(name: str, settings: plate.Plate, channels: Channels) -> list[dict[str, Any]]:
    """A plate's rows of plates.csv."""
    rows = []
    for at, channel in enumerate(channels.names):
        thresholds = (*settings.spot_thresholds[at], settings.positive[at]) if at in channels.markers else [np.nan] * 3
        gain = settings.gain
        rows.append(
            {"plate": name, "channel": channel, "diameter": settings.diameter, "noise": settings.noise[at]}
            | dict(zip(("grey_low", "grey_high"), settings.ranges[at], strict=True))
            | {
                "corrected": gain is not None,
                "gain_range": 1.0 if gain is None else float(gain[at].max() / gain[at].min()),
            }
            | dict(zip(("object_threshold", "focus_threshold", "positive_threshold"), thresholds, strict=True))
        )
    return rows

"""The settings of a plate in an ``images`` run, from a sample of its fields."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch

from hcs_torch.experiments.images.method import plate, typical, wavelet
from hcs_torch.experiments.images.method.field import Channels
from hcs_torch.experiments.images.method.nuclei import Typical
from hcs_torch.experiments.images.method.segmenter import Segmenter
from hcs_torch.experiments.images.options import ImagesOptions
from hcs_torch.experiments.images.read.pixels import Unreadable
from hcs_torch.experiments.images.source import Source, evenly
from hcs_torch.ops.morphology.network import NucleusNetwork

SAMPLE_FIELDS, SAMPLE_CONTROLS = 20, 8
SEARCHED_FIELDS = 4  # with nuclei, in which the network tries every size and brightness
# Where no sampled field shows a nucleus, the others are searched for clear ones of a common size.
USUAL_DIAMETER, CLEAR_CONTRAST = 20.0, 50.0  # pixels, and noise SDs

Map = Callable[[Callable[[int], Any], Iterable[int]], Iterator[Any]]


class Calibration:
    """Finds each plate's settings from fields spread over all of it, so that every shard finds the same."""

    def __init__(
        self, source: Source, options: ImagesOptions, network: NucleusNetwork | None, device: torch.device, each: Map
    ) -> None:
        self.source, self.options, self.network, self.device, self.each = source, options, network, device, each

    def __call__(self, name: str) -> Segmenter:
        """What segments the plate ``name``, with its settings."""
        source, options = self.source, self.options
        fields = source.fields[source.fields["plate"] == name]
        there = [at for at in fields.index if source.present(at)]
        controls = [at for at in there if fields["control"][at]]
        sample = sorted({*evenly(there, SAMPLE_FIELDS), *evenly(controls, SAMPLE_CONTROLS)})
        seen = {at: one for at, one in zip(sample, self.each(self._glance, sample), strict=True) if one}
        if not seen:
            seen = dict(islice(((at, one) for at in there if (one := self._glance(at))), SAMPLE_FIELDS))
        glances = list(seen.values()) or [plate.glance(np.zeros((len(source.keys), 16, 16)))]

        settings = plate.first_settings(glances)
        settings.diameter, settings.brightness = self._typical(list(seen), settings.noise[0])
        by_centre, excludes = options.territory == "centre", options.exclude_flaws and not source.has_masks
        segmenter = Segmenter(settings, source.channels, self.network, by_centre, self.device, excludes)

        def survey(at: int) -> plate.Survey | None:
            pixels = source.read(at)
            field = segmenter([pixels.raw], [segmenter.on_host(pixels.raw, pixels.mask)], [pixels.margin])
            return plate.survey(field, settings, source.channels, at in controls)

        plate.settle(settings, glances, [one for one in self.each(survey, seen) if one], options.illumination)
        settings.positive = [source.channels.positive.get(at, level) for at, level in enumerate(settings.positive)]
        return segmenter

    def _glance(self, at: int) -> plate.Glance | None:
        try:
            return plate.glance(self.source.read(at).raw)
        except Unreadable:
            return None  # it is reported when its turn comes

    def _dna(self, at: int) -> torch.Tensor:
        return torch.from_numpy(self.source.read(at).raw[0].astype(np.float32))

    def _typical(self, sample: list[int], noise: float) -> Typical:
        """The nuclei's diameter, unless it is given, and their brightness if the network needs it."""
        given, brightness = self.options.diameter, np.nan
        if self.network is not None:
            found = self._by_network(self.network, sample, noise)
            diameter, brightness = found or (USUAL_DIAMETER, CLEAR_CONTRAST * noise)
        elif given:
            diameter = given
        elif self.source.has_masks:
            sizes = [size for size in self.each(self._diameter_in_mask, sample) if size]
            diameter = max(round(float(np.median(sizes or [0])), 1), wavelet.LEAST_DIAMETER)
        else:
            diameter = wavelet.plate_diameter([*self.each(lambda at: wavelet.look_at(self._dna(at), noise), sample)])
        return Typical(diameter=given or diameter, brightness=brightness)

    def _diameter_in_mask(self, at: int) -> float:
        mask = self.source.read(at).mask
        assert mask is not None
        areas = np.unique(mask[mask > 0], return_counts=True)[1]
        return 2 * float(np.sqrt(np.median(areas) / np.pi)) if len(areas) else 0.0

    def _by_network(self, network: NucleusNetwork, sample: list[int], noise: float) -> Typical | None:
        """Search a few fields that lie far apart, and more while they are empty; then measure all of the sample."""

        def search(at: int) -> typical.Sighting | None:
            return typical.search(network, self._dna(at).to(self.device), noise, self.options.diameter)

        rough: list[typical.Sighting] = []
        rounds = -(-len(sample) // SEARCHED_FIELDS)
        for turn in range(rounds):
            if len(rough) < SEARCHED_FIELDS:  # the plate's first well, in its corner, comes late
                rough += filter(None, self.each(search, sample[(turn + rounds // 2) % rounds :: rounds]))
        if not rough:
            return None
        roughly = typical.agreed(rough)
        roughly = roughly._replace(diameter=self.options.diameter or roughly.diameter)
        exact = self.each(lambda at: typical.measure(network, self._dna(at).to(self.device), noise, roughly), sample)
        return typical.agreed([*filter(None, exact)] or rough)


def settings_rows(name: str, settings: plate.Plate, channels: Channels) -> list[dict[str, Any]]:
    """A plate's rows of plates.csv."""
    rows, gain = [], settings.gain
    for at, channel in enumerate(channels.names):
        thresholds = (*settings.spot_thresholds[at], settings.positive[at]) if at in channels.markers else [np.nan] * 3
        rows.append(
            {
                "plate": name,
                "channel": channel,
                "diameter": settings.diameter,
                "noise": settings.noise[at],
                **dict(zip(("grey_low", "grey_high"), settings.ranges[at], strict=True)),
                "corrected": gain is not None,
                "gain_range": 1.0 if gain is None else float(gain[at].max() / gain[at].min()),
                **dict(zip(("object_threshold", "focus_threshold", "positive_threshold"), thresholds, strict=True)),
                "found_diameter": settings.found_diameter,
                "brightness": settings.brightness if at == 0 else np.nan,
            }
        )
    return rows

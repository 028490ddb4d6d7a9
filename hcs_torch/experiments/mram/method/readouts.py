"""Which readout (stain or channel) each feature belongs to."""

import re
from collections.abc import Iterable, Mapping

from hcs_torch.tables.columns import select

OTHER = "other"

_CHANNELS = [
    # CellProfiler: Nuclei_Intensity_MeanIntensity_DNA, Cells_Granularity_3_ER
    r"(?:^|_)(?:Intensity|Texture|Granularity|RadialDistribution|Correlation)_[A-Za-z0-9]+_([A-Za-z][A-Za-z0-9]*)",
    r"(BP ?\d{3}/\d{2,3})",  # emission filters
    r"(?i)(?<![a-z])(alexa ?(?:fluor ?)?\d{3}|af\d{3}|hoechst(?: ?\d{5})?|dapi|draq5|[em]?[gyrc]fp|fitc|tritc|mcherry"
    r"|texas ?red|cy[2357]|brightfield|[gγy]?-?h2ax|53bp1|edu|brdu|phh3|cc3|tubulin|actin|phalloidin|golgi|mito|dna)"
    r"(?![a-z])",
    r"(?:(?<![A-Za-z])[Cc]|C)h(?:annel)? ?_?(\d+)",  # Cellomics: MEAN_AvgIntenCh2
    r"(?i)(?<![a-z0-9])w(\d)(?![a-z0-9])",  # MetaXpress
]


def channels_in(features: list[str]) -> dict[str, str]:
    """The channel in each feature's name, by the first way of naming channels that any of them follows.

    >>> list(channels_in(["EdU Pos - Spot BP525/50 Mean", "EdU Pos - Area"]).values())
    ['BP525/50', 'other']
    """
    pattern = next((way for way in _CHANNELS if any(re.search(way, name) for name in features)), _CHANNELS[0])
    spelling: dict[str, str] = {}
    found = {name: match[1] if (match := re.search(pattern, name)) else OTHER for name in features}
    return {name: spelling.setdefault(x.casefold(), f"channel {x}" if x.isdigit() else x) for name, x in found.items()}


def assign_readouts(features: Iterable[str], given: Mapping[str, str] | None) -> dict[str, str]:
    """Each feature's readout, from a map of names or globs to readouts (the first match wins) or else by channel."""
    features = list(features)
    if not given:
        return channels_in(features)
    readouts = dict.fromkeys(features, OTHER)
    for pattern, readout in reversed(list(given.items())):
        readouts |= dict.fromkeys(select(features, [pattern], "readouts", "feature"), readout)
    return readouts

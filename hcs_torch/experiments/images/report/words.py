"""What the columns and terms of an ``images`` report mean, and its methods paragraph."""

from hcs_torch.errors import counted
from hcs_torch.experiments.images.method import plate
from hcs_torch.experiments.images.method.features import PLACE
from hcs_torch.experiments.images.method.field import REACH, Channels
from hcs_torch.experiments.images.method.nuclei import DEBRIS_BRIGHTNESS
from hcs_torch.experiments.images.method.result import ImagesResult
from hcs_torch.experiments.images.options import ImagesOptions, Origin
from hcs_torch.report import Column
from hcs_torch.report.glossary import Columns
from hcs_torch.tables.values import span

_FLAGS = {
    "empty": "No nucleus was found in the field.",
    "blurred": "The nuclei have softer edges and less detail than is usual on the plate. They are left out.",
    "saturated": "Some pixels are at the camera's limit, so bright cells read too low.",
    "debris": f"A lump in the DNA channel is over {DEBRIS_BRIGHTNESS:g} times as bright as a typical nucleus.",
    "obscured": "A fifth or more of the field is blank, shaded or under foreign light. The cells there are left out.",
    "repeated": "The field is a copy of another in its well, and is left out.",
}
_FEATURES = {
    "*_area": "The area, in pixels.",
    "*_eccentricity": "How long the shape is: 0 is a circle, and near 1 a line.",
    "*_solidity": "The share of its convex hull that the shape fills. Lobed nuclei and merged pairs have less.",
    "*_dna_content": "The DNA stain over background, summed in the nucleus. Cells in G2 have twice that of G1.",
    "*_intensity_mean": "The mean brightness in the nucleus, or of a marker in the cell, in the camera's units.",
    "*_log2_nucleus_to_ring": "The marker in the nucleus against just outside it: 1 is twice as much inside.",
    "*_objects_count": "The number of separate bright structures in the cell, such as Golgi stacks.",
    "*_foci_count": "The number of bright spots in the nucleus.",
}
TERMS = {
    **{flag: about for flag, about in _FLAGS.items() if flag != "empty"},
    "territories": "The area around each nucleus in which its markers are measured.",
    "focus": "How steep the nuclei's edges are. It compares the fields of one plate: lower is more blurred.",
    "whole cell": "A cell whose nucleus the field's border does not cut.",
}
COLUMNS: Columns = {
    "place": Column("Well", "The well, after its plate if there are several. Click it to see its picture."),
    "cells_per_field": Column("Cells a field", "The mean number of cells in the well's fields."),
    "flagged": Column("Flagged fields", "How many of the well's fields have a flag, such as blurred or obscured."),
    "focus": TERMS["focus"],
    "used": Column("Used", "The share of the field whose cells were measured.", percent=True),
    "saturation": Column("Saturated pixels", "The share of a channel's pixels at its highest value.", percent=True),
    **_FLAGS,
    "channel": "The stain or colour, as the files name it.",
    "diameter": Column(
        "Diameter (px)", "The size of nucleus that was looked for. It also sets the territories' reach."
    ),
    "found_diameter": Column("Found (px)", "The median diameter of the nuclei that were found in the sampled fields."),
    "brightness": "The DNA stain of a typical nucleus over the background, in the camera's units.",
    "noise": "The standard deviation of the camera's noise.",
    "grey_low": "The darkest value that the texture features tell apart.",
    "grey_high": "The brightest value that the texture features tell apart.",
    "corrected": f"Whether uneven light was corrected, which takes {plate.FEWEST_FIELDS} fields or more.",
    "gain_range": "How much brighter the light was in the brightest part of a field than in the dimmest.",
    "object_threshold": "How far a structure must stand above its surroundings to be counted.",
    "focus_threshold": Column("Foci threshold", "How far a spot in the nucleus must stand out to be counted."),
    "positive_threshold": "The marker's mean in the nucleus, over background, above which a cell is positive.",
    **_FEATURES,
    **{
        f"{pattern}_mean": f"{about} This is the mean of the well's whole cells."
        for pattern, about in _FEATURES.items()
    },
}


def methods(result: ImagesResult, options: ImagesOptions, channels: Channels, origin: Origin) -> str:
    """What this run did, for a paper."""
    corrected = result.plates.groupby("plate")["corrected"].any()
    sentences = [
        "Stacks of planes were reduced to their maximum projections." if result.fields["projected"].any() else "",
        f"Uneven illumination was corrected on {corrected.sum():,} of {counted(len(corrected), 'plate')}, by a smooth "
        "background and a gain fitted to a sample of each plate's fields."
        if corrected.any()
        else "Illumination was not corrected.",
        _nuclei(result, options, channels.names[0], origin),
        _cells(options, channels),
        f"For each cell, {len(result.sample.columns) - len(PLACE)} features of shape, intensity and texture were "
        "measured, in the families of Hussain et al. (2017, Molecular Biology of the Cell).",
        _thresholds(channels),
        "Wells were summarised by the mean, standard deviation, median and median absolute deviation of their cells, "
        "without those whose nucleus touched the border of a field.",
        _exclusions(result) if options.exclude_flaws else "No field was excluded for its quality.",
    ]
    return " ".join(filter(None, sentences))


def _exclusions(result: ImagesResult) -> str:
    used = result.fields["used"]
    return (
        f"Of {counted(len(used), 'field')}, {(used == 0).sum():,} were excluded as out of focus, repeated or obscured, "
        f"and {used.between(0, 1, inclusive='neither').sum():,} in part; cell counts were scaled to the whole well."
    )


def _nuclei(result: ImagesResult, options: ImagesOptions, channel: str, origin: Origin) -> str:
    if origin == "masks":
        return "Nuclei were taken from label images that were made beforehand."
    sizes = span(result.plates["diameter"], ".0f")
    if origin == "wavelet":
        how = "by thresholding a wavelet plane and splitting clumps with a watershed"
    elif origin == "network":
        how = "by a U-Net trained on simulated nuclei and on BBBC038 (Caicedo et al. 2019, Nature Methods)"
    else:
        how = "by a U-Net with weights supplied for this analysis"
    chosen = "set to" if options.diameter else "estimated for each plate as"
    return f"Nuclei were segmented in the {channel} channel {how}, with their typical diameter {chosen} {sizes} pixels."


def _cells(options: ImagesOptions, channels: Channels) -> str:
    if channels.cytoplasm is not None:
        return f"Cells were grown from the nuclei by a watershed on the {channels.names[channels.cytoplasm]} channel."
    territory = (
        f"Each pixel within {REACH:g} diameters of a nucleus was given to the nearest nuclear {options.territory}."
    )
    return territory if channels.markers else ""


def _thresholds(channels: Channels) -> str:
    if not channels.markers:
        return ""
    given = ", ".join(f"{level:g} for {channels.names[at]}" for at, level in channels.positive.items())
    return (
        f"Structures of {', '.join(channels.names[at] for at in channels.markers)} were counted where they exceeded "
        f"the cells' texture by {plate.SPOT_SDS:g} robust standard deviations, and a cell was positive where its "
        f"nuclear mean was {plate.POSITIVE_SDS:g} of them above the median{f' (or above {given})' if given else ''}; "
        "both were set once a plate, from its negative controls if it had any and otherwise from all sampled fields."
    )

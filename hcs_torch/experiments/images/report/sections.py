"""The sections of the report of an ``images`` run."""

import re

import numpy as np
import pandas as pd

from hcs_torch.errors import counted
from hcs_torch.experiments.images.method.field import REACH
from hcs_torch.experiments.images.method.result import ImagesResult
from hcs_torch.experiments.images.options import ImagesOptions
from hcs_torch.experiments.images.report.summary import FLAGS
from hcs_torch.report.figures import BLUE, plate_maps, titled
from hcs_torch.report.gallery import gallery
from hcs_torch.report.page import METHOD, Choice, Figure, Part, Section, Table, label

MOST_PLATES = 64  # on a map
_TELLING = re.compile(
    r"(nucleus|cell)_(area|eccentricity|solidity|dna_content)|.*_(intensity_mean|log2_nucleus_to_ring|(objects|foci)_count)"
)


def sections(result: ImagesResult, options: ImagesOptions, masks: bool) -> list[Section]:
    """Outlines, plate maps, distributions and the method. With ``masks``, the user brought the nuclei."""
    fields = result.fields[result.fields["plate"].isin(result.fields["plate"].unique()[:MOST_PLATES])]
    wells = fields.groupby(["plate", "well"], sort=False)[["cells", "focus"]].mean().reset_index()
    key = "Nuclei are outlined in white, territories or cells in orange. DNA is blue; markers are green, then red."
    maps: list[Part] = [
        plate_maps(title, wells["plate"], wells["well"], wells[name], None, caption)
        for name, title, caption in (
            ("cells", "Cells a field", "The mean over each well's fields."),
            ("focus", "Focus", "Fine structure over coarse in the DNA stain; under half a plate's usual is blurred."),
        )
    ]
    flagged = result.fields[result.fields[FLAGS].any(axis=1)].drop(columns=["mask", "projected"])
    whole = result.sample[result.sample["on_border"] == 0]
    histograms: list[Part] = [
        _histogram(name, whole[name].dropna()) for name in whole if _TELLING.fullmatch(name) and whole[name].any()
    ]
    outlines: dict[str, list[Part]] = {
        name: [gallery("Outlines", [uri], [name], f"{key} Drag to zoom.", across=1, aspect=0.8)]
        for name, uri in result.outlines.items()
    }
    return [
        Section(
            "Segmentation", [Choice("Field", outlines)] if outlines else ["None of the sampled fields could be read."]
        ),
        Section("Plates", [*maps, Table("Settings of each plate", result.plates, wide=True)]),
        Section("Flagged fields", [Table("Fields", flagged, wide=True) if len(flagged) else "None."]),
        Section("Features", [f"From {counted(len(whole), 'whole cell')}, spread over the run.", *histograms]),
        Section(METHOD, [_method(result, options, masks)]),
    ]


def _method(result: ImagesResult, options: ImagesOptions, masks: bool) -> str:
    plates = result.plates.groupby("plate")["corrected"].any()
    nuclei = "taken from the masks" if masks else "found in a wavelet plane and parted by a watershed"
    cells = (
        f"Cells were grown from them through the channel {options.cytoplasm}."
        if options.cytoplasm
        else f"Each pixel within {REACH:g} diameters of a nucleus was given to the nearest nuclear {options.territory}."
    )
    return (
        f"Uneven illumination was corrected on {plates.sum():,} of {counted(len(plates), 'plate')}. Nuclei were "
        f"{nuclei}. {cells} Grey ranges and thresholds were set once a plate, the thresholds from its negative "
        "controls if it has any. The families of features are those of Hussain et al. (2017), Molecular Biology of "
        "the Cell; their exact definitions are ours."
    )


def _histogram(name: str, values: pd.Series) -> Figure:
    low, high = np.quantile(values.to_numpy(np.float64), [0.002, 0.998])
    whole = name.endswith("_count") and high - low < 60
    edges = np.arange(int(low), high + 2) - 0.5 if whole else np.histogram_bin_edges([low, high], 40)
    bars = {"x": (edges[1:] + edges[:-1]) / 2, "y": np.histogram(values, edges)[0], "marker": {"color": BLUE}}
    return Figure(name, [{"type": "bar", **bars}], titled(label(name), "cells", height=220, bargap=0.05))
